"""Errors for what would otherwise give a wrong gradient in silence. Each names what works."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..conversion import as_numbers
from ..ops.op import Array, Recorder, numbers_of
from .arrays import read_only
from .mode import refuse_if_tracing


def checked_start(root: Recorder, seed: Any) -> Array:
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


def checked_share(node: Any, i: int, share: Any) -> Array:
    """A rule may return the shape of its input, or the one that the input was broadcast to."""
    if isinstance(share, (int, float)):
        share = np.float64(share)
    numbers = share.layout if isinstance(share, Recorder) else share
    if not isinstance(numbers, (np.ndarray, np.generic)):
        raise TypeError(
            f"{node.op.name}: the rule for input {i} returned {type(share).__name__}. Return "
            "one array, the gradient for that input; each input has a rule of its own."
        )
    own, shape = node.inputs[i].y.shape, numbers.shape
    with suppress(ValueError):  # the shapes do not broadcast
        holds = shape[len(shape) - len(own) :] == own or np.broadcast_shapes(own, shape) == shape
        shapes = (x.y.shape for x in node.inputs)
        if holds and (shape in (own, node.y.shape) or shape == np.broadcast_shapes(*shapes)):
            return share
    raise ValueError(
        f"{node.op.name}: the rule for input {i} returned shape {shape}, but that input has shape "
        f"{own}. Return the input's shape, or the shape that it was broadcast to."
    )


def assigning_a_part(name: str) -> TypeError:
    return TypeError(
        f"v[i] and v.T are Values of their own, so assigning their .{name} would leave v as it is. "
        f"Index the array instead: v.{name}[i] = x."
    )
