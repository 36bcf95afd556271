"""The mathematics: each op's forward function beside its derivative rules, by family.

A name that NumPy also has replaces NumPy's on a Value: `np.tanh(v)` runs `elementwise.tanh(v)`.
"""

import functools
import itertools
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
from .errors import scipy_advice
from .nondifferentiable import ABOUT_LAYOUT, NON_DIFFERENTIABLE
from .op import Op

__all__ = ["ABOUT_LAYOUT", "DIFFERENTIABLE", "NON_DIFFERENTIABLE", "Op", "lookup", "scipy_advice"]


def _paired_by_name(namespace: ModuleType, *families: ModuleType) -> dict[Any, Callable[..., Any]]:
    """{np.tanh: elementwise.tanh, ...}, for each name that `namespace` and a family share."""
    return {
        getattr(namespace, name): ours
        for family in families
        for name, ours in vars(family).items()
        if name in namespace.__all__ and callable(ours)
    }


DIFFERENTIABLE = {
    **_paired_by_name(np, elementwise, selection, indexing, shape, joining, rearranging),
    **_paired_by_name(np, reductions, cumulative, statistics, products, polynomials),
    **_paired_by_name(np.linalg, linalg, determinants, factorizations),
    np.lib.stride_tricks.sliding_window_view: rearranging.sliding_window_view,
}


@functools.cache
def special_functions() -> dict[Any, Callable[..., Any]]:
    from . import special

    return _paired_by_name(sys.modules["scipy.special"], special)


def lookup(function: Any) -> Callable[..., Any] | None:
    """Our version of a function of NumPy or SciPy, or None if it has no rule."""
    ours = DIFFERENTIABLE.get(function) or NON_DIFFERENTIABLE.get(function)
    if ours is None and isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        return _ufunc_method(ufunc, function.__name__)
    if ours is None and "scipy.special" in sys.modules:
        return special_functions().get(function)
    return ours


_SAME_AS: dict[Any, Callable[..., Any]] = {
    np.add.reduce: reductions.sum,
    np.multiply.reduce: reductions.prod,
    np.maximum.reduce: reductions.max,
    np.minimum.reduce: reductions.min,
    np.add.accumulate: cumulative.cumsum,
    np.multiply.accumulate: cumulative.cumprod,
}


def _ufunc_method(ufunc: np.ufunc, name: str) -> Callable[..., Any] | None:
    def accumulate(a: Any, axis: int = 0) -> Any:
        return np.stack(list(itertools.accumulate(np.moveaxis(a, axis, 0), ufunc)), axis)

    if function := _SAME_AS.get(getattr(ufunc, name)):
        return lambda a, axis=0, **options: function(a, axis, **options)
    if name == "outer":
        return lambda a, b: ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)
    if name == "reduce" and ufunc in DIFFERENTIABLE:
        return lambda a, axis=0: functools.reduce(ufunc, reductions.merge_axes(a, axis).T).T
    return accumulate if name == "accumulate" and ufunc in DIFFERENTIABLE else None
