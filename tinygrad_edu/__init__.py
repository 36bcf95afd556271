"""A small autograd framework on NumPy. To learn how it works, start at `engine/value.py`."""

from . import nn, optim
from .check import GradientError, Report, delta_rule, gradcheck
from .compiler import compile
from .engine import Value, no_grad
from .nn.weights import load_weights, save_weights
from .ops import Op
from .show import draw, explain, plot_boundary, plot_gradients
from .training import History, fit
from .check import *  # noqa
from .compiler import *  # noqa
from .show import *  # noqa
from .training import *  # noqa
from .transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "GradientError",
    "History",
    "Op",
    "Report",
    "Value",
    "compile",
    "delta_rule",
    "draw",
    "explain",
    "fit",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "jvp",
    "load_weights",
    "nn",
    "no_grad",
    "optim",
    "plot_boundary",
    "plot_gradients",
    "save_weights",
    "value_and_grad",
    "vjp",
]
