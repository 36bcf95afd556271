"""The warning for a NaN gradient: which op it was born in, and from which numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..ops.elementwise import exp
from ..ops.op import Array
from .arrays import has_nan
from .call import Call

if TYPE_CHECKING:
    from .value import Value


def birth_of_nan(leaf: Value, nans: dict[Value, tuple[Value, Array]], order: list[Value]) -> str:
    """Follow the NaN at `leaf` upstream; `nans` says which child sent one to each Value."""
    node, entries = leaf, None
    while node in nans:
        node, entries = nans[node]
    if entries is None:
        text = "The gradient is NaN: the seed holds one, or infinities of opposite sign were added."
    else:
        text = f"The gradient is NaN. It was born in the derivative of {_at(node._call, entries)}."
        source = _source_of_nan(node)
        if source is not node and source._call.parents:
            text += f" That nan came from {_at(source._call, np.isnan(source._call.y))}."
    if any(v._call.op is exp and np.isinf(v._call.y).any() for v in order):
        return (
            f"{text} An exp overflowed on the way: use the stable nn.sigmoid, nn.softplus, "
            "nn.softmax, nn.log_softmax or nn.logsumexp."
        )
    return (
        f"{text} Keep the inputs inside the op's domain, or leave such entries out with np.where."
    )


def _source_of_nan(node: Value) -> Value:
    """The Value at which a NaN among the inputs of `node` arose in the forward pass."""
    while True:
        pairs = zip(node._call.parents, node._call.inputs)
        parent = next((p for p, x in pairs if p is not None and has_nan(x)), None)
        if parent is None:
            return node
        node = parent


def _at(call: Call, entries: Array) -> str:
    """The op and its inputs at the first of `entries`."""
    index = tuple(np.argwhere(entries)[0].tolist())
    inputs = [_entry(x, entries.shape, index) for x in call.inputs]
    inputs += [str(n) for n in call.options.values() if type(n) in (int, float)]
    return f"{call.op.name}({', '.join(inputs)})" + (f", at entry {list(index)}" if index else "")


def _entry(x: Array, shape: tuple[int, ...], index: tuple[int, ...]) -> str:
    try:
        return str(np.broadcast_to(x, shape)[index])
    except ValueError:  # the op is not elementwise
        return f"an array of shape {x.shape}" + (" that holds nan" if has_nan(x) else "")
