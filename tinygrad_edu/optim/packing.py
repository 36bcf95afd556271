"""Small parameters laid end to end, so that an optimizer's equations run once and not once each.

Adam makes a dozen NumPy calls for each array, and on a small one their cost is all overhead. So the
weights and biases of a small network are joined into one vector, and each is given back its slice.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ..engine import Value, assign
from ..ops.op import Array

Pack = tuple[Value, ...]  # parameters that step together
State = dict[str, Any]


def packs_of(params: list[Value]) -> list[Pack]:
    """Small parameters of one dtype share a pack. To copy a large one costs more than it saves."""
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
        part = vector[start : start + x.size] if x.ndim else vector[start]
        parts.append(part.reshape(x.shape) if x.ndim > 1 else part)
        start += x.size
    return parts


def unpacked(states: dict[Pack, State], pack: Pack) -> dict[Pack, State]:
    """`states`, with each parameter of `pack` alone and with its own part of the state."""
    new: dict[Pack, State] = states | {(p,): {} for p in pack}
    for key, x in new.pop(pack).items():
        for p, part in zip(pack, slices(x, like=pack) if np.ndim(x) else repeat(x)):
            new[(p,)][key] = part
    return new


def weights_of(pack: Pack) -> Array:
    return joined([p.node.y for p in pack])


def store(pack: Pack, vector: Array) -> None:
    """Give each parameter its part of `vector`, which must be read-only."""
    assign(pack, slices(vector, like=pack))
