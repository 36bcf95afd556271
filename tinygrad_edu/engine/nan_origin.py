"""The warning for a NaN gradient: which op it was born in, and from which numbers."""

import numpy as np

from ..ops.elementwise import exp
from ..ops.op import Array
from .graph import Node


def describe_origin(leaf: Node, nans: dict[Node, tuple[Node, Array]], order: list[Node]) -> str:
    """Follow the NaN at `leaf` upstream; `nans` says which Node sent one to each."""
    node, entries = leaf, None
    while node in nans:
        node, entries = nans[node]
    if entries is None:
        text = "The gradient is NaN: the seed holds one, or infinities of opposite sign were added."
    else:
        text = f"The gradient is NaN. It was born in the derivative of {_call(node, entries)}."
        source = node
        while with_nan := [x for x in source.inputs if x.needs_grad and np.isnan(x.y).any()]:
            source = with_nan[0]
        if source is not node and source.inputs:  # it arose in the forward pass already
            text += f" That nan came from {_call(source, np.isnan(source.y))}."
    if any(node.op is exp and np.isinf(node.y).any() for node in order):
        stable = "nn.sigmoid, nn.softplus, nn.softmax, nn.log_softmax or nn.logsumexp"
        return f"{text} An exp overflowed on the way: use the stable {stable}."
    return f"{text} Keep the inputs in the op's domain, or leave such entries out with np.where."


def _call(node: Node, entries: Array) -> str:
    """The op and its inputs at the first of `entries`, as in "log(-2.0), at entry [3]"."""
    index = tuple(np.argwhere(entries)[0].tolist())

    def entry(x: Array) -> str:
        try:
            return str(np.broadcast_to(x, entries.shape)[index])
        except ValueError:  # the op is not elementwise
            return f"an array of shape {x.shape}" + (" that holds nan" if np.isnan(x).any() else "")

    inputs = [entry(x.y) for x in node.inputs]
    inputs += [str(n) for n in node.options.values() if type(n) in (int, float)]
    return f"{node.op.name}({', '.join(inputs)})" + (f", at entry {list(index)}" if index else "")
