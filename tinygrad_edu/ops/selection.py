"""Ops that choose between entries. At a kink they follow PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .op import Array, NonDifferentiable, Selection

# The rule tests y != 0, not x > 0, so that a NaN input gets the gradient and is not hidden.
relu = Selection("relu", lambda x: np.maximum(x, 0), lambda g, y, x: g * (y != 0))


def _share_of_max(a: Array, b: Array) -> Array:
    """1 where `a` is the greater or either is NaN, and a half at a tie."""
    return np.logical_not(a <= b) + np.float32(0.5) * (a == b)  # float32 widens nothing


maximum = Selection(
    "maximum",
    np.maximum,
    lambda g, y, a, b: g * _share_of_max(a, b),
    lambda g, y, a, b: g * _share_of_max(b, a),
)
minimum = Selection(
    "minimum",
    np.minimum,
    lambda g, y, a, b: g * _share_of_max(b, a),
    lambda g, y, a, b: g * _share_of_max(a, b),
)

_where = Selection(
    "where",
    np.where,
    None,
    lambda g, y, condition, a, b: np.where(condition, g, 0),
    lambda g, y, condition, a, b: np.where(condition, 0, g),
)


def where(condition: Array, *branches: Array) -> Array:
    if len(branches) not in (0, 2):
        raise ValueError("where: give both branches or neither, as in np.where(condition, a, b).")
    return _where(condition, *branches) if branches else np.nonzero(condition)


def fmax(a: Array, b: Array) -> Array:
    return maximum(_where(np.isnan(a), b, a), _where(np.isnan(b), a, b))


def fmin(a: Array, b: Array) -> Array:
    return minimum(_where(np.isnan(a), b, a), _where(np.isnan(b), a, b))


def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError("select: give as many choices as conditions.")
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):  # so the first one wins
        default = _where(condition, choice, default)
    return default


def nan_to_num(
    x: Array, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    largest = np.finfo(x.dtype).max
    x = _where(x == np.inf, largest if posinf is None else posinf, x)
    x = _where(x == -np.inf, -largest if neginf is None else neginf, x)
    return _where(np.isnan(x), nan, x)


_clip = Selection(
    "clip",
    np.clip,
    lambda g, y, x, low, high: g * np.logical_not((x < low) | (x > high)),
    lambda g, y, x, low, high: g * ((x < low) & (low <= high)),
    lambda g, y, x, low, high: g * ((x > high) | (low > high)),  # if low > high, y is high
)


def clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    low = next(bound for bound in (a_min, min, -np.inf) if bound is not None)
    high = next(bound for bound in (a_max, max, np.inf) if bound is not None)
    return _clip(a, low, high)


def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool = True) -> Array:
    # Always stable, whatever the kind, so that equal entries are credited in their order.
    return np.take_along_axis(a, np.argsort(a, axis=axis, stable=True), axis)


def partition_order(a: Array, kth: Any, axis: int | None) -> Array:
    """The positions that np.partition takes from. np.argpartition may choose another order."""
    ranks = np.argsort(np.argsort(np.partition(np.asarray(a), kth, axis), axis), axis)
    return np.take_along_axis(np.argsort(a, axis, stable=True), ranks, axis)


_partition_order = NonDifferentiable(partition_order)


def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    return np.take_along_axis(a, _partition_order(a, kth=kth, axis=axis), axis)


def tril(m: Array, k: int = 0) -> Array:
    return _where(np.tril(np.ones(np.shape(m)[-2:], bool), k), m, 0)


def triu(m: Array, k: int = 0) -> Array:
    return _where(np.triu(np.ones(np.shape(m)[-2:], bool), int(k)), m, 0)
