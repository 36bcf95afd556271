"""A small autograd framework on NumPy. To learn how it works, start at `engine/graph.py`."""

import sys as _sys
import types as _types

import numpy as _np

from . import nn, optim
from .check import GradientError, Report, check_steps, delta_rule, gradcheck, label
from .compiler import compile, jit
from .engine import Value, no_grad
from .nn.weights import load_weights, save_weights
from .ops import Op
from .show import animate, draw, explain, plot_boundary, plot_gradients, watch
from .training import History, fit
from .transforms import (
    checkpoint,
    grad,
    hessian,
    jacobian,
    jvp,
    ravel_tree,
    value_and_grad,
    vjp,
    vmap,
)

__version__ = "0.2.0"

__all__ = ["Op", "Value", "no_grad"]
__all__ += ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"]
__all__ += ["checkpoint", "compile", "jit", "ravel_tree", "vmap"]
__all__ += ["History", "fit", "load_weights", "nn", "optim", "save_weights"]
__all__ += ["GradientError", "Report", "check_steps", "delta_rule", "gradcheck", "label"]
__all__ += ["animate", "draw", "explain", "plot_boundary", "plot_gradients", "watch"]

# A pickle names a class or function by its __module__. With the public one there, files can move.
for _home in (_sys.modules[__name__], nn, optim):
    for _name in set(_home.__all__) - {"nn", "optim"}:
        getattr(_home, _name).__module__ = _home.__name__
for _method in (Value.tanh, Value.sigmoid, Value.relu):
    _method.__module__, _method.__qualname__ = __name__, f"Value.{_method.__name__}"

# Pickles of version 0.1 name files that are gone, and a class whose attributes `Optimizer` reads.
for _name in ("embedding", "gating", "linear"):
    _sys.modules[f"{__name__}.nn.{_name}"] = nn
_packing = _sys.modules[f"{__name__}.engine.packing"] = _types.ModuleType("packing")
vars(_packing)["Pack"] = _types.SimpleNamespace

# glibc keeps freed blocks as large as the largest that it has seen freed, up to 32 MB. Without this
# untouched one, each step of a conv net would give its memory back, and fault it in again.
_np.empty(2**25 - 2**16, _np.uint8)
