"""One use of an op: the link from a Value to its parents, along which its gradient flows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ..ops.indexing import Patches
from ..ops.op import Array, Op, Options
from ..ops.shape import detach, same, sum_to
from . import refusals

if TYPE_CHECKING:
    from .value import Value

Shares = Sequence[tuple["Value | None", Array]]


class Link(Protocol):
    """All that the traversal asks of a call."""

    def shares(self, g: Array) -> Shares: ...


@dataclass(slots=True, eq=False)
class Call:
    """`y = op(*inputs, **options)`, with the numbers as they were at the time."""

    op: Op
    parents: Sequence[Value | None]  # the Value behind each input; None if it needs no gradient
    y: Array
    inputs: Sequence[Array]
    options: Options

    def shares(self, g: Array) -> Shares:
        """The chain rule: each parent's share of `g`, the gradient at the output."""
        shares = []
        for i, parent in enumerate(self.parents):
            if parent is not None:
                shares.append((parent, self.fitted(i, self.apply_rule(i, g))))
        return shares

    def apply_rule(self, i: int, g: Array) -> Array:
        """What the rule for input `i` makes of `g`."""
        rule: Array = self.op.each(i) if self.op.each else self.op.rules[i]
        return rule(g, self.y, *self.inputs, **self.options)

    def fitted(self, i: int, share: Array) -> Array:
        """`share` with the shape and dtype of input `i`."""
        x = self.inputs[i]
        if type(share) is type(x) and share.shape == x.shape and share.dtype is x.dtype:
            return share
        if type(share) is Patches:  # indexing's gradient, which has them already
            return share
        share = refusals.checked_share(self, i, share)
        if share.shape != x.shape:
            share = sum_to(share, x.shape)
        return share if share.dtype == x.dtype else share.astype(x.dtype)


# Two calls with no parents, at which the traversal ends. Their ops never run.
LEAF = Call(same, (), None, (), {})  # stands behind a Value made from data
DETACHED = Call(detach, (), None, (), {})  # and this behind a result that keeps no graph
