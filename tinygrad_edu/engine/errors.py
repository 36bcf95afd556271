"""Errors for what would otherwise give a wrong gradient in silence. Each names what works."""

from typing import Any

import numpy as np

from ..conversion import as_numbers
from ..ops.op import Array, Recorder, numbers_of
from .arrays import read_only
from .mode import refuse_if_tracing


def starting_seed(root: Recorder, seed: Any) -> Array:
    """The seed for `root.backward(seed)`, if that call makes sense."""
    refuse_if_tracing("backward()")
    if not root.node.needs_grad:
        raise ValueError(
            "backward: no gradient can flow from this Value. It was made under tg.no_grad(), or "
            "only from detached and frozen Values. Compute it outside no_grad, from a Value that "
            "requires_grad."
        )
    return checked_seed(numbers_of(root, "backward()"), seed, "backward: the seed")


def checked_seed(y: Array, seed: Any, who: str) -> Array:
    """The gradient to start from, in the shape and dtype of the array `y`."""
    if seed is None and y.size == 1:
        return np.ones(y.shape, y.dtype) if y.ndim else y.dtype.type(1)
    if seed is None:
        raise ValueError(
            f"backward: this Value has shape {y.shape}, so it needs a seed. Write "
            "y.sum().backward(), or pass the gradient at y: y.backward(np.ones(y.shape))."
        )
    seed = as_numbers(seed, who)
    if seed.shape != y.shape:
        raise ValueError(
            f"{who} has shape {seed.shape}, but it belongs to a Value of shape {y.shape}. "
            "Pass one number for each entry of that Value."
        )
    return read_only(seed.astype(y.dtype))


def assigning_a_part(name: str) -> TypeError:
    return TypeError(
        f"v[i] and v.T are Values of their own, so assigning their .{name} would leave v as it is. "
        f"Index the array instead: v.{name}[i] = x."
    )
