"""Small parameters laid end to end, so that an optimizer's equations run once and not once each.

Adam makes a dozen NumPy calls for each array, and on a small one their cost is all overhead. So the
weights and biases of a small network are joined into one vector, and each is given back its slice.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import Value, gradient_of
from ..ops.op import Array

Pack = tuple[Value, ...]  # parameters that step together
State = dict[str, Any]


def packs_of(params: list[Value]) -> list[Pack]:
    """Small parameters of one dtype share a pack. Copying a large one would cost too much."""
    packs: dict[Any, list[Value]] = {}
    for p in params:
        kind = (p.dtype.char, p.requires_grad) if p.size <= 8192 else p
        packs.setdefault(kind, []).append(p)
    return list(map(tuple, packs.values()))


def joined(arrays: list[Array]) -> Array:
    """Several arrays of one dtype, end to end. One alone keeps its shape."""
    if len(arrays) == 1:
        return arrays[0]
    try:  # the same as the last line, with a third of its overhead
        return np.frombuffer(b"".join(arrays), arrays[0].dtype)
    except TypeError:  # one is not contiguous
        return np.concatenate(arrays, axis=None)


def slices(vector: Array, like: Sequence[Array]) -> list[Array]:
    """The reverse of `joined`: `vector`, cut into parts with the shapes of those in `like`."""
    if len(like) == 1:
        return [vector]
    parts, start = [], 0
    for x in like:
        ndim, stop = x.ndim, start + x.size
        part = vector[start:stop] if ndim else vector[start]
        parts.append(part.reshape(x.shape) if ndim > 1 else part)
        start = stop
    return parts


def split(states: dict[Pack, State]) -> dict[Pack, State]:
    """Cut each pack, and its state, in two: the parameters that will step now, and the others."""
    new: dict[Pack, State] = {}
    for pack, state in states.items():
        will_step = {p: p.node.needs_grad and gradient_of(p) is not None for p in pack}
        arrays = {key: dict(zip(pack, slices(x, pack))) for key, x in state.items() if np.ndim(x)}
        for answer in set(will_step.values()):
            half = tuple(p for p in pack if will_step[p] == answer)
            new[half] = state | {key: joined([x[p] for p in half]) for key, x in arrays.items()}
    return new
