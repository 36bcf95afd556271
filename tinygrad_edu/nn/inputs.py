"""How layers take their input and their settings, and refuse what does not fit."""

from typing import Any

import numpy as np

from ..conversion import as_numbers
from ..engine import Value
from ..ops.op import Array


def as_array(x: Any, who: str) -> Array:
    """A Value as it is, a list of Values stacked, and anything else as an array of numbers."""
    if isinstance(x, Value):
        return x
    if isinstance(x, (list, tuple)) and any(isinstance(item, Value) for item in x):
        return np.stack(x)
    return as_numbers(x, who)


def as_input(x: Any, who: str, like: Array = None) -> Array:
    """`x` as floats. Unless it is a Value that trains, it takes the dtype of `like`, a weight."""
    if isinstance(x, Value) and x.requires_grad:
        return x
    x = as_numbers(x, who) if type(x) is np.ndarray else as_array(x, who)
    if like is None:
        return x if x.dtype.kind == "f" else x.astype(float)
    return (
        x if x.dtype == like.dtype or getattr(x, "requires_grad", False) else x.astype(like.dtype)
    )


def misfit(who: str, x: Array, wanted: str, fix: str) -> ValueError:
    return ValueError(f"{who}: the input has shape {x.shape}, but this layer takes {wanted}. {fix}")


def check_sizes(who: str, *sizes: Any) -> None:
    if not all(isinstance(size, (int, np.integer)) and size > 0 for size in sizes):
        raise ValueError(f"{who}: the sizes are {list(sizes)}. Write whole numbers of 1 or more.")


def check_fraction(who: str, name: str, number: float) -> None:
    if not 0 <= number <= 1:
        raise ValueError(f"{who}: {name} is {number}. Write a number from 0 to 1.")
