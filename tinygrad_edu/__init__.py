"""A small autograd framework on NumPy. To learn how it works, start at `engine/value.py`."""

from . import nn, optim
from .check import delta_rule
from .compiler import compile
from .engine import Value, no_grad
from .nn.weights import load_weights, save_weights
from .ops import Op
from .show import plot_boundary, plot_gradients
from .training import History, fit
from .transforms import grad, hessian, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "History",
    "Op",
    "Value",
    "compile",
    "delta_rule",
    "fit",
    "grad",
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
