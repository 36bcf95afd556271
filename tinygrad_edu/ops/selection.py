"""Ops that choose between entries. At a kink they follow PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .elementwise import symmetric
from .op import Array, NonDifferentiable, Selection


def _maximum_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    """All of `g` where `a` is the greater or either is NaN, and half of it at a tie."""
    return g * (np.logical_not(a <= b) + np.float32(0.5) * (a == b))  # float32 widens nothing


maximum = Selection("maximum", np.maximum, *symmetric(_maximum_rule))
minimum = Selection("minimum", np.minimum, *reversed(symmetric(_maximum_rule)))
# The rule tests y != 0, not x > 0, so that a NaN input gets the gradient and is not hidden.
relu = Selection("relu", lambda x: np.maximum(x, 0), lambda g, y, x: g * (y != 0))
chosen = Selection(
    "where",
    np.where,
    None,
    lambda g, y, condition, a, b: np.where(condition, g, 0),
    lambda g, y, condition, a, b: np.where(condition, 0, g),
)
clipped = Selection(
    "clip",
    np.clip,
    lambda g, y, x, low, high: g * np.logical_not((x < low) | (x > high)),
    lambda g, y, x, low, high: g * ((x < low) & (low <= high)),
    lambda g, y, x, low, high: g * ((x > high) | (low > high)),  # if low > high, y is high
)
_partitioned = NonDifferentiable(np.partition)


def where(condition: Array, *branches: Array) -> Array:
    if len(branches) not in (0, 2):
        raise ValueError("where: give both branches or neither, as in np.where(condition, a, b).")
    return chosen(condition, *branches) if branches else np.nonzero(condition)


def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError("select: give as many choices as conditions.")
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):  # so the first one wins
        default = chosen(condition, choice, default)
    return default


def nan_to_num(x: Array, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    largest = np.finfo(x.dtype).max
    x = chosen(x == np.inf, largest if posinf is None else posinf, x)
    x = chosen(x == -np.inf, -largest if neginf is None else neginf, x)
    return chosen(np.isnan(x), nan, x)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = next(bound for bound in (a_min, min, -np.inf) if bound is not None)
    high = next(bound for bound in (a_max, max, np.inf) if bound is not None)
    return clipped(a, low, high)


def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool = True) -> Array:
    # Always stable, whatever the kind, so that equal entries are credited in their order.
    return np.take_along_axis(a, np.argsort(a, axis=axis, stable=True), axis)


def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    # np.argpartition may choose another order than np.partition, so rank the latter's own result.
    ranks = _partitioned(a, kth=kth, axis=axis).argsort(axis=axis).argsort(axis=axis)
    return np.take_along_axis(sort(a, axis), ranks, axis)
