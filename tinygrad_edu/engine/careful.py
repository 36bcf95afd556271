"""A second, slower backward pass, for when the first ends in NaN.

In `np.where(x > 0, np.sqrt(x), 0)`, the entries that `where` left out get the gradient 0, which
sqrt multiplies by NaN. The right answer is 0. Yet in `np.sqrt(x) ** 2` at 0, zero times infinity
is 1. So this pass tracks which entries are *live*, that is, not left out, and clears the others
alone. A NaN that remains is real, and gets a warning that says where it was born.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..ops.op import Array, Selection, numbers_of
from ..ops.shape import sum_to
from .arrays import has_nan, sealed
from .call import Call, Shares

if TYPE_CHECKING:
    from .value import Value


class Care:
    """The state of one careful pass, whose calls come from `call_of`."""

    def __init__(self, root: Value, seed: Array, plain: Callable[[Value], Call]) -> None:
        self.plain, self.seed_varies = plain, getattr(seed, "requires_grad", False)
        self.live = {root: numbers_of(seed) != 0}  # for each Value, the entries that reach the root
        self.nans: dict[Value, tuple[Value, Array]] = {}  # a child that sent it NaN, and where

    def call_of(self, node: Value) -> _Careful:
        return _Careful(node, self.plain(node), self)


@dataclass
class _Careful:
    node: Value
    call: Call
    care: Care

    def shares(self, g: Array) -> Shares:
        shares, care = [], self.care
        for i, parent in enumerate(self.call.parents):
            if parent is None:
                continue
            share = sealed(self.call.apply_rule(i, g))
            reached = self.reached(i, np.asarray(numbers_of(share)))
            # If the seed is itself a variable, what its zeros left out still has a slope in it.
            share = np.where(reached | (care.seed_varies and np.isfinite(share)), share, 0)
            shares.append((parent, self.call.fitted(i, share)))
            care.live[parent] = care.live.get(parent, False) | (sum_to(reached, parent.shape) > 0)
            if has_nan(share):
                care.nans[parent] = self.node, np.isnan(numbers_of(share))
        return shares

    def reached(self, i: int, share: Array) -> Array:
        """Which entries of `share`, the gradient for input `i`, come from live entries."""
        call, live = self.node._call, self.care.live[self.node]
        if not live.any():
            return np.zeros(share.shape, bool)
        if isinstance(call.op, Selection):
            chosen = self.probe(i, 1) != 0
            return chosen | (live & np.isnan(call.y)) if share.shape == live.shape else chosen
        # NaN survives all arithmetic, so it marks whatever the live entries can reach.
        reached = np.isnan(self.probe(i, np.nan)) | (share != 0)
        if share.shape == live.shape:
            suspects = np.isnan(share) & ~live
            if suspects.any() and self.is_unaffected_by(i, suspects):
                return reached & ~suspects
        return reached

    def probe(self, i: int, mark: float) -> Array:
        call = self.node._call
        marked = np.where(self.care.live[self.node], mark, 0).astype(call.y.dtype)
        return np.asarray(sealed(call.apply_rule(i, sealed(marked))))

    def is_unaffected_by(self, i: int, entries: Array) -> bool:
        """Whether the live outputs ignore these entries of input `i`, as in an elementwise op."""
        call, live = self.node._call, self.care.live[self.node]
        for replacement in (np.nan, 1):
            inputs = list(call.inputs)
            inputs[i] = np.where(entries, replacement, inputs[i])
            try:
                y = np.asarray(call.op.forward(*inputs, **call.options))
            except ValueError:  # it objects to them, so it does not ignore them
                return False
            if not np.allclose(y[live], call.y[live], atol=0, equal_nan=True):
                return False
        return True
