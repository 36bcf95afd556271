"""How a layer's parameters start."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Value
from ..ops.op import Shape

Rng = int | np.random.Generator | None
Init = Callable[[np.random.Generator, Shape], Any]


def glorot(rng: np.random.Generator, shape: Shape) -> Any:
    """Uniform weights (out, in, ...) that keep the variance level both forwards and backwards."""
    limit = np.sqrt(6 / ((shape[0] + shape[1]) * np.prod(shape[2:])))
    return rng.uniform(-limit, limit, shape)


def parameter(numbers: Any, label: str, dtype: Any) -> Value:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"dtype is {np.dtype(dtype)}. Write np.float32 or np.float64.")
    return Value(np.asarray(numbers, dtype), label)


def drawn(label: str, shape: Shape, init: Init, rng: Rng, dtype: Any) -> Value:
    """A parameter that starts as `init(rng, shape)`."""
    numbers = init(np.random.default_rng(rng), shape)
    if np.shape(numbers) != shape:
        raise ValueError(f"{label}: init returned shape {np.shape(numbers)}. Return {shape}.")
    return parameter(numbers, label, dtype)
