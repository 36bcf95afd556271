"""The mathematics: each op's forward function beside its derivative rules, by family.

Whatever bears the name of a NumPy function in these files is what that function does on a Value.
"""

import functools
import inspect
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from . import (
    cumulative,
    determinants,
    elementwise,
    factorizations,
    indexing,
    joining,
    linalg,
    polynomials,
    products,
    rearranging,
    reductions,
    selection,
    shape,
    statistics,
)
from .nondifferentiable import ABOUT_LAYOUT, NON_DIFFERENTIABLE
from .op import Op

__all__ = [
    "DIFFERENTIABLE",
    "ABOUT_LAYOUT",
    "NON_DIFFERENTIABLE",
    "Op",
    "lookup",
    "name_of",
    "scipy_advice",
]


def _namesakes(namespace: ModuleType, *families: ModuleType) -> dict[Any, Callable[..., Any]]:
    return {
        getattr(namespace, name): ours
        for family in families
        for name, ours in vars(family).items()
        if name in namespace.__all__ and callable(ours)
    }


DIFFERENTIABLE = {
    **_namesakes(np, elementwise, selection, indexing, shape, joining, rearranging),
    **_namesakes(np, reductions, cumulative, statistics, products, polynomials),
    **_namesakes(np.linalg, linalg, determinants, factorizations),
    np.lib.stride_tricks.sliding_window_view: rearranging.sliding_window_view,
}


@functools.cache
def special_functions() -> dict[Any, Callable[..., Any]]:
    from . import special

    return _namesakes(sys.modules["scipy.special"], special)


def lookup(function: Any) -> Callable[..., Any] | None:
    """Our version of a function of NumPy or SciPy, or None if it has no rule."""
    ours = DIFFERENTIABLE.get(function) or NON_DIFFERENTIABLE.get(function)
    if ours is None and isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return _ufunc_method(ufunc, function.__name__)
    if ours is None and "scipy.special" in sys.modules:
        return special_functions().get(function)
    return ours


def _ufunc_method(ufunc: np.ufunc, method: str) -> Callable[..., Any] | None:
    if method == "outer":
        return lambda a, b: ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)
    same_as: dict[str, dict[Any, Callable[..., Any]]] = {
        "reduce": {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min},
        "accumulate": {np.add: np.cumsum, np.multiply: np.cumprod},
    }
    function = same_as.get(method, {}).get(ufunc)
    return function and (lambda a, axis=0, **options: function(a, axis, **options))


def name_of(function: Any) -> str:
    """A function as its users write it: np.linalg.eig, np.add.reduceat, scipy.special.zeta."""
    name = function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(function.__self__)}.{name}"
    for module in ("numpy", "numpy.linalg", "numpy.fft", "scipy.special"):
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module.replace('numpy', 'np')}.{name}"
    return name


def scipy_advice() -> str:
    """If SciPy is what turns a Value into an array: in which function, and what would serve."""
    entry = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("scipy", "numpy", "tinygrad_edu"):  # the user's own line
            break
        entry = frame if package == "scipy" else entry
    if entry is None:
        return ""
    module, name = entry.f_globals["__name__"], entry.f_code.co_name
    if "wrapper" in name:  # a decorator, which holds the function that was called
        for x in filter(inspect.isfunction, entry.f_locals.values()):
            module, name = x.__module__, x.__name__
    part = module.split(".")[1]
    advice = "Write it with NumPy's functions"
    if part in ("linalg", "special", "stats"):
        advice = f"Write `from tinygrad_edu.scipy import {part}` if docs/numpy.md lists it"
    return f"scipy.{part}: {name} does not take Values. {advice}, or give it a rule with tg.Op. "
