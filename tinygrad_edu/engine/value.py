"""A Value is a number or an array that remembers how it was computed.

It inherits `.data` and `.grad` from `storage.py`, and its operators from `interface.py`. Those hand
the work to an op, which calls `_record` below. Only `+`, `-` and `*` on scalars take a short cut to
the same result, in `scalars.py`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ops.op import Array, Op, Options, numbers_of
from . import refusals
from .arrays import constant, frozen, output, sealed
from .call import DETACHED, LEAF, Call
from .conversion import as_floats
from .mode import ORDINARY, current_mode
from .storage import Storage, accumulate
from .traversal import gradients, topological_order

clock = itertools.count().__next__


class Value(Storage):
    """A scalar or tensor that records the ops applied to it. It copies `data`.

    >>> a, b = Value(2.0), Value(-3.0)
    >>> (a * b + a).backward()
    >>> a.grad, b.grad
    (-2.0, 2.0)
    """

    __slots__ = ("__weakref__", "_call", "_modules", "_time", "label", "requires_grad")
    _call: Call  # how it was computed
    _time: int  # when it was made
    _modules: tuple[tuple[str, int], ...]  # the Modules that returned it, and when each began
    label: str

    def __init__(self, data: Any, label: str = "") -> None:
        if isinstance(data, Value) and (tape := current_mode().tape) is not None:
            data = tape.adopt(self, data)  # an argument of a compiled function
        numbers = np.float64(data) if type(data) is float else sealed(as_floats(data, "Value"))
        if not isinstance(label, str):
            raise refusals.not_a_label(label)
        self._start(numbers, LEAF)
        self.label = label

    def _start(self, numbers: Array, call: Call) -> Value:
        self._data, self._call = numbers, call
        self._time, self._modules = clock(), ()
        self.label, self.requires_grad = "", call is not DETACHED
        self._grad = self._loan = None  # this line and the next are Storage's bookkeeping
        self._reached, self._cleared = False, True
        return self

    @staticmethod
    def _result(numbers: Array, call: Call) -> Value:
        return object.__new__(Value)._start(numbers, call)

    def _record(self, op: Op, inputs: Sequence[Array], options: Options) -> Value:
        """The forward pass of one op: compute its output, and remember where that came from."""
        mode, needs_grad = current_mode(), False

        # Take each input's numbers in a form that nobody can change before the backward pass.
        numbers: list[Array] = []
        parents: list[Value | None] = []
        for x, rule in zip(inputs, op.rules_for(len(inputs))):
            parent = None
            if not isinstance(x, Value):
                numbers.append(constant(x, self._data.dtype, rule is not None, op.name))
            else:
                numbers.append(x._data if x._loan is None else x._numbers())
                if x.requires_grad and rule and mode.recording:
                    parent, needs_grad = x, True
            parents.append(parent)
        settings = frozen(options, op) if options else options

        y = output(op.forward(*numbers, **settings), op, self._data.dtype)
        call = Call(op, parents, y, numbers, settings) if needs_grad else DETACHED
        result = self._result(y, call)

        if mode is not ORDINARY:  # inside a transform, `compile` or `explain`, someone listens
            for watch in mode.watchers:
                watch(inputs)
            if mode.tape is not None:
                mode.tape.take_down(result, op, inputs, numbers, options)
        return result

    def _answer(self, question: Op, inputs: Sequence[Array], options: Options) -> Array:
        """A question about the data has a plain answer, except that a tape must ask it anew."""
        if (tape := current_mode().tape) is not None:
            tape.admit(question)
            return self._record(question, inputs, options)
        return question.forward(*map(numbers_of, inputs), **frozen(options, question))

    def backward(self, seed: Any = None) -> None:
        """Fill `.grad` on every Value below this one. `seed` is the gradient here, 1 by default.

        Leaves accumulate from pass to pass; inner Values hold the last pass alone.
        """
        seed = refusals.checked_start(self, seed)
        order = topological_order(self)
        leaves = [node for node in order if node._call is LEAF or node._call is DETACHED]
        grads = gradients(order, seed, leaves)  # backpropagation itself: see traversal.py
        accumulate(leaves, map(grads.pop, leaves))
        for inner, g in grads.items():
            inner._grad = g

    def __repr__(self) -> str:
        fields = {"data": self._data}
        if not self.ndim:
            fields["grad"] = 0.0 if self._grad is None else self._grad
        text = ", ".join(f"{name}={_numerals(x)}" for name, x in fields.items())
        text += "" if self.dtype == np.float64 else f", dtype={self.dtype}"
        return f"Value({text}, label={self.label!r})" if self.label else f"Value({text})"

    def __getstate__(self) -> tuple[Any, ...]:
        """A leaf is stored whole; an inner Value as its numbers, detached."""
        refusals.check_copyable(self)
        is_leaf, trains = self._call is LEAF, self.requires_grad and not self._call.parents
        return (
            self._numbers(),
            self._grad if self._has_grad() else None,
            self.label,
            is_leaf,
            trains,
        )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        numbers, grad, label, is_leaf, trains = state
        self._start(sealed(as_floats(numbers, "Value")), LEAF if is_leaf else DETACHED)
        self.grad, self.label, self.requires_grad = grad, label, trains


def _numerals(x: Array) -> str:
    return np.array2string(x, separator=", ", prefix="Value(data=") if np.ndim(x) else str(x)
