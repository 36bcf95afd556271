"""The mathematics: each op's forward function beside its derivative rules, by family.

Whatever bears the name of a NumPy function in these files is what that function does on a Value.
"""

import functools
import sys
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
from .naming import name_of, scipy_advice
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
