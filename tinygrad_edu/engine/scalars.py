"""A short cut for `+`, `-` and `*` on float64 scalars. It changes no result, so skip it at first.

A network of scalars is nearly all such nodes, and its time goes to making objects and to the
garbage collector's visits to them. So this record holds no list or dict, and checks no shape.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.indexing import Patches
from ..ops.op import Array, Op, Recorder
from .call import Call, Shares
from .mode import ORDINARY, current_mode

if TYPE_CHECKING:
    from .value import Value

_SCALARS = {np.float64, float, int}


class ScalarCall:
    """A `Call` with two scalar inputs, `a` and `b`, from the parents `left` and `right`."""

    __slots__ = ("a", "b", "left", "op", "right", "y")
    op: Any
    y: Array
    a: Array
    b: Array
    left: Any
    right: Any

    parents = property(attrgetter("left", "right"))
    inputs = property(lambda self: (np.float64(self.a), np.float64(self.b)))
    options = property(lambda self: {})
    apply_rule, fitted = Call.apply_rule, Call.fitted

    def shares(self, g: Array) -> Shares:
        for_left, for_right = self.op.rules
        y, a, b = self.y, self.a, self.b
        return (self.left, for_left(g, y, a, b)), (self.right, for_right(g, y, a, b))


def with_short_cut(op: Op) -> Callable[[Any, Any], Value]:
    """`op` as an operator of Value."""
    forward, new = op.forward, object.__new__

    def apply(left: Any, right: Any) -> Value:
        a = left._data if isinstance(left, Recorder) and left.requires_grad else left
        b = right._data if isinstance(right, Recorder) and right.requires_grad else right
        if type(a) not in _SCALARS or type(b) not in _SCALARS or current_mode() is not ORDINARY:
            return NotImplemented if type(right) is Patches else op(left, right)
        call = ScalarCall()
        call.op, call.a, call.b = op, a, b
        call.left = None if a is left else left
        call.right = None if b is right else right
        call.y = y = forward(a, b)
        return new(type(right if a is left else left))._start(y, call)

    return apply
