"""How layers take their input and their settings, and refuse what does not fit."""

from typing import Any

import numpy as np

from ..engine.arrays import as_dtype, as_numbers
from ..engine.value import Value
from ..ops.op import Array, Shape
from .linear import Init, Rng, parameter


def as_array(x: Any, who: str) -> Array:
    """A Value as it is, and anything else as an array of numbers."""
    return x if isinstance(x, Value) else as_numbers(x, who)


def as_input(x: Any, who: str, weight: Array = None) -> Array:
    """`x` as floats: of the dtype of the layer's `weight`, if it has one."""
    x = as_array(x, who)
    if weight is not None:
        return as_dtype(x, weight.dtype)
    return x if x.dtype.kind == "f" else x.astype(float)


def misfit(who: str, x: Array, wanted: str, fix: str) -> ValueError:
    return ValueError(f"{who}: the input has shape {x.shape}, but this layer takes {wanted}. {fix}")


def drawn(label: str, shape: Shape, init: Init, rng: Rng, dtype: Any) -> Value:
    """A parameter that starts as `init(rng, shape)`."""
    numbers = init(np.random.default_rng(rng), shape)
    if np.shape(numbers) != shape:
        raise ValueError(f"{label}: init returned shape {np.shape(numbers)}. Return {shape}.")
    return parameter(numbers, label, dtype)


def check_fraction(who: str, name: str, number: float) -> None:
    if not 0 <= number <= 1:
        raise ValueError(f"{who}: {name} is {number}. Write a number from 0 to 1.")
