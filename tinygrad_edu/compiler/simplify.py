"""From a tape to the steps that an expert would write: in plain NumPy, and each of them once."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.arrays import constant
from ..engine.higher_order import lifted
from ..engine.tape import Step, Tape, values_in
from ..engine.value import Value
from ..ops import elementwise, shape
from ..ops.op import Array, Question
from .notation import Text, is_elementwise, is_flip, is_plain, spell
from .trace import is_ours

_BROADCASTING = (elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.divide)


class Steps(dict[Value, Step]):
    """The simplified steps of a tape. Its forward pass runs from `start` to `end` on the clock."""

    def __init__(self, tape: Tape, start: int, end: int) -> None:
        self.start, self.end = start, end
        self._stands_for: dict[Value, Array] = {}
        self._known: dict[str, Value] = {}
        self._constants: dict[Any, Any] = {}
        with np.errstate(all="ignore"):  # some of the numbers are hollow
            self._take(tape)

    def resolve(self, x: Any) -> Any:
        """What is used in place of `x`: the result of a step, an input, or a constant."""
        if isinstance(x, Value):
            if x in self._stands_for:
                return self._stands_for[x]
            if x._time < self.start:
                return x
            x = x._numbers()  # made from data along the way
        if isinstance(x, np.ndarray):
            return self._constants.setdefault((x.shape, x.dtype, x.tobytes()), x)
        return x

    def _take(self, tape: Tape) -> None:
        for result, step in tape.items():
            self._stands_for[result] = self._simplified(result, step)

    def _simplified(self, result: Value, step: Step) -> Array:
        step = _with_numpy_scalars(step)
        op, inputs, options = trees.apply(self.resolve, step)
        if op in (shape.same, shape.detach):
            return inputs[0]
        if not (is_plain(op) or is_ours(op.forward)):  # a user's function is just called
            self[result] = Step(op, inputs, options)
            return result
        if not result.ndim and not values_in((inputs, options)):
            return result._data
        if not is_plain(op) and (expanded := self._expanded(step)) is not None:
            return expanded
        if op in _BROADCASTING:
            inputs = self._without_broadcasts(inputs, result)
        if is_elementwise(op):
            inputs = _with_python_numbers(inputs)
        if op is elementwise.multiply:
            for one, other in (inputs, inputs[::-1]):
                if type(one) is float and one == 1 and self._is_new_array(other):
                    return other
        step = Step(op, inputs, options)
        if is_flip(step) and (flipped := self._flipped(inputs[0])) is not None:
            return flipped
        twin = self._known.setdefault(spell(step, lambda x: Text(f"_{id(x)}")).code, result)
        if twin is result:
            self[result] = step
        return twin

    def _expanded(self, step: Step) -> Array | None:
        """Run an op's forward function on Values, in order to write out what it does."""
        tape = Tape()
        try:
            with tape.running():
                result = step.op.forward(*map(lifted, step.inputs), **step.options)
        except (TypeError, AttributeError, ValueError):  # it needs real arrays, so it stays a call
            return None
        if any(inner.op is step.op for inner in tape.values()):
            return None
        return self._in_place_of_a_step(tape, result)

    def _flipped(self, x: Array) -> Array | None:
        """A simpler form of `x.T`, if there is one: a.T.T is a, and (a.T @ b).T is b.T @ a."""
        step = self.get(x) if isinstance(x, Value) else None
        if step and is_flip(step):
            return step.inputs[0]
        # In the backward pass, a product that is transposed has no other use.
        if not (step and step.op.forward is operator.matmul and x._time > self.end):
            return None
        (a, b), tape = map(lifted, step.inputs), Tape()
        if (a.ndim, b.ndim) != (2, 2):
            return None
        with tape.running():
            result = b.T @ a.T
        return self._in_place_of_a_step(tape, result)

    def _in_place_of_a_step(self, tape: Tape, result: Value) -> Array:
        self._take(tape)
        tape.hollow(len(tape))
        return self.resolve(result)

    def _without_broadcasts(self, inputs: list[Array], result: Value) -> list[Array]:
        """Arithmetic broadcasts by itself, if one side has the full shape."""
        for i in (0, 1):
            step = self.get(inputs[i]) if isinstance(inputs[i], Value) else None
            if (
                step
                and step.op.forward is np.broadcast_to
                and np.shape(inputs[1 - i]) == result.shape
            ):
                inputs[i] = step.inputs[0]
        return inputs

    def _is_new_array(self, x: Array) -> bool:
        """A gradient must not share its memory with an argument, as a view of one would."""
        return (
            isinstance(x, Value)
            and x in self
            and x.dtype.kind == "f"
            and is_elementwise(self[x].op)
        )


def _with_numpy_scalars(step: Step) -> Step:
    """`step` with Python's numbers converted as they were for the eager call."""
    if isinstance(step.op, Question):  # which gets them as they are
        return step
    op, dtype = step.op, values_in((step.inputs, step.options))[0].dtype
    return step._replace(
        inputs=[
            constant(x, dtype, rule is not None, op.name) if type(x) in (int, float) else x
            for x, rule in zip(step.inputs, op.rules_for(len(step.inputs)))
        ]
    )


def _with_python_numbers(inputs: list[Array]) -> list[Array]:
    """Beside an array of its own dtype, a NumPy scalar acts like a number, which reads better."""
    dtypes = [x.dtype for x in values_in(inputs)]
    return [x.item() if isinstance(x, np.generic) and x.dtype in dtypes else x for x in inputs]
