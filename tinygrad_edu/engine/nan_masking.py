"""A second, slower backward pass, for when the first ends in NaN.

In `np.where(x > 0, np.sqrt(x), 0)`, the entries that `where` left out get the gradient 0, which
sqrt multiplies by NaN. The right answer is 0. But not every such product is 0: `np.sqrt(x) ** 2`
meets 0 * inf at 0, and has slope 1. So this pass tracks which entries are *live*, that is, not left
out, and zeroes only the others. A NaN that remains is real, and a warning says where it arose.
"""

import math
from collections.abc import Callable

import numpy as np

from ..ops.op import Array, Recorder, Selection
from ..ops.shape import sum_to
from .arrays import read_only
from .graph import Node


def has_nan(x: Array) -> bool:
    if type(x) is np.ndarray:
        x = x.ravel("K")
        return math.isnan(x.dot(x))  # NaN only if an entry is, and it needs no memory
    if isinstance(x, Recorder):  # masks cannot be replayed, so a replay looks for NaN by itself
        return not x.traced and has_nan(x.node.y)
    return x is not None and math.isnan(x)


def _plain(x: Array) -> Array:
    return np.asarray(x.node.y if isinstance(x, Recorder) else read_only(x))


class NanMasking:
    """Its `send` clears the entries of each share that no live entry reached."""

    def __init__(self, order: list[Node], seed: Array, send: Callable[..., Array]) -> None:
        self.send_on = send
        self.live = {order[-1]: _plain(seed) != 0}  # for each Node, the entries that reach the root
        self.nans: dict[Node, tuple[Node, Array]] = {}  # the Node that sent it NaN, and where
        # jvp differentiates with respect to the seed. There a zero of the seed may move, so the
        # entries that it leaves out must stay in the graph, if they are finite.
        self.keeps_finite = isinstance(seed, Recorder) and seed.node.needs_grad

    def send(self, node: Node, i: int, share: Array) -> Array:
        x, share = node.inputs[i], read_only(share)
        reached = self.reached(node, i, _plain(share))
        share = np.where(reached | (self.keeps_finite and np.isfinite(_plain(share))), share, 0)
        self.live[x] = self.live.get(x, False) | (sum_to(reached, x.y.shape) > 0)
        if has_nan(share):
            self.nans[x] = node, np.isnan(_plain(share))
        return self.send_on(node, i, share)

    def reached(self, node: Node, i: int, share: Array) -> Array:
        """Which entries of `share`, the gradient for input `i`, come from live entries."""
        live = self.live[node]

        def rule_on(mark: float) -> Array:
            g = read_only(np.where(live, mark, 0).astype(node.y.dtype))
            return _plain(node.op.rules[i](g, node.y, *(x.y for x in node.inputs), **node.options))

        if not live.any():
            return np.zeros(share.shape, bool)
        if isinstance(node.op, Selection):
            chosen = rule_on(1) != 0
            return chosen | (live & np.isnan(node.y)) if share.shape == live.shape else chosen
        # NaN survives all arithmetic, so it marks whatever the live entries can reach.
        reached = np.isnan(rule_on(np.nan)) | (share != 0)
        if share.shape == live.shape:
            suspects = np.isnan(share) & ~live
            if suspects.any() and self.is_unaffected_by(node, i, suspects):
                return reached & ~suspects
        return reached

    def is_unaffected_by(self, node: Node, i: int, entries: Array) -> bool:
        """Whether the live outputs ignore these entries of input `i`, as in an elementwise op."""
        for replacement in (np.nan, 1):
            inputs, live = [x.y for x in node.inputs], self.live[node]
            inputs[i] = np.where(entries, replacement, inputs[i])
            try:
                y = np.asarray(node.op.forward(*inputs, **node.options))
            except ValueError:  # it objects to them, so it does not ignore them
                return False
            if not np.allclose(y[live], node.y[live], atol=0, equal_nan=True):
                return False
        return True
