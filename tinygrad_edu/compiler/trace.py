"""One run of a loss function on a tape: its forward pass, and then its rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.arrays import is_immutable, sealed
from ..engine.call import DETACHED, Call
from ..engine.conversion import as_numbers
from ..engine.higher_order import on_values
from ..engine.mode import refuse_on_tape
from ..engine.refusals import checked_start
from ..engine.tape import Tape
from ..engine.traversal import backpropagate, topological_order
from ..engine.value import Value, clock


def is_data(x: Any, fixed_ints: bool) -> bool:
    """Whether an argument is read on every call. Any other, such as a flag, selects a program."""
    if is_int(x):
        return not fixed_ints
    return type(x) is float or hasattr(x, "__array__") and not callable(x)


def is_int(x: Any) -> bool:
    return type(x) is int or isinstance(x, np.integer)


def is_ours(function: Callable[..., Any]) -> bool:
    """Whether this package wrote `function`. A user's may do anything."""
    module = getattr(function, "__module__", None) or ""
    return module.partition(".")[0] == __name__.partition(".")[0]


class _Argument(Value):
    """Stands in for a piece of data. `k in {0, 1}` must not quietly answer for the stand-in."""

    __slots__ = ()

    def __hash__(self) -> int:
        refuse_on_tape("Looking an argument up in a set or dict", "Use np.where or np.isin.")
        return super().__hash__()


class Trace:
    def __init__(
        self, loss_fn: Callable[..., Any], args: Any, options: Any, fixed_ints: bool
    ) -> None:
        self._fixed_ints = fixed_ints
        self._grads: dict[Value, Any] = {}
        self.arguments: dict[Value, str] = {}  # a stand-in for each piece of data, and its name
        titles = _parameter_names(loss_fn, len(args))
        args = [self._stand_ins(x, title) for x, title in zip(args, titles)]
        options = {key: self._stand_ins(x, key) for key, x in options.items()}

        self.start, self.tape = clock(), Tape()
        with self.tape.running():
            self.loss = loss_fn(*args, **options)
        if not isinstance(self.loss, Value):
            found = type(self.loss).__name__
            raise TypeError(f"compile: the function returned {found}, not the loss as a Value.")

        self._seed, self._order = checked_start(self.loss, None), topological_order(self.loss)
        self.trained = [x for x in self._order if x._time < self.start]
        _refuse_inner(*self.trained)
        if any(x._call.parents and x not in self.tape for x in self._order):
            raise TypeError(
                "compile: part of the loss came from another thread. Compute it in one."
            )
        # The same forward pass leads to the same backward pass, unless a user's rule reads state.
        ops = {step.op for step in self.tape.values()}
        self._is_all_ours = all(is_ours(f) for op in ops for f in (op.each, *op.rules) if f)
        if not self._is_all_ours:
            self.backward()
        self.fingerprint = self._fingerprint()

    def backward(self) -> dict[Value, Any]:
        """The gradient at each Value. The first call adds the backward pass to the tape."""
        if self._grads:
            return self._grads
        wanted, done = {*self._order, None}, len(self.tape)

        def call_of(node: Value) -> Call:
            nonlocal done
            # The numbers take a weight's size for each use of it, and only a user would look.
            if self._is_all_ours:
                self.tape.hollow(len(self.tape) - done)
            done = len(self.tape)
            return on_values(node, wanted)

        with self.tape.running(), np.errstate(all="ignore"):
            self._grads = backpropagate(self._order, self._seed, call_of)
        return self._grads

    def _stand_ins(self, tree: Any, title: str) -> Any:
        def stand_in(x: Any) -> Any:
            if not is_data(x, self._fixed_ints):
                return x
            _refuse_inner(x)
            numbers = x._data if isinstance(x, Value) else as_numbers(x, "compile")
            kind = Value if isinstance(x, Value) else _Argument
            value = object.__new__(kind)._start(sealed(np.array(numbers, order="C")), DETACHED)
            value.requires_grad = isinstance(x, Value) and x.requires_grad
            self.arguments[value] = title
            return value

        return trees.apply(stand_in, tree)

    def outer_values(self) -> list[Value]:
        """Each Value from before the call that any step read."""
        read = {x for step in self.tape.values() for x in step.inputs if isinstance(x, Value)}
        return [x for x in read if x._time < self.start and x not in self.arguments]

    def _fingerprint(self) -> list[Any]:
        """Equal for two traces that take the same steps, on the same leaves and constants."""
        places = {x: i for i, x in enumerate([*self.arguments, *self.tape])}

        def mark(x: Any) -> Any:
            if isinstance(x, Value):
                if x in places or x._time < self.start:
                    return "Value", places.get(x, -x._time - 1)
                x = x._data
            if isinstance(x, (np.ndarray, np.generic, float)):
                array = np.asarray(x)
                return array.shape, hash(array.tobytes())
            return x

        return [mark(self.loss)] + [
            (
                op.forward,
                *map(mark, inputs),
                *(parent is None for parent in result._call.parents),
                options if is_immutable(options) else trees.apply(mark, options),
            )
            for result, (op, inputs, options) in self.tape.items()
        ]


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with suppress(ValueError):  # some built-in functions have no signature
        names = list(inspect.signature(function).parameters)
    return names + ["argument"] * count


def _refuse_inner(*inputs: Any) -> None:
    if any(isinstance(x, Value) and x._call.parents for x in inputs):
        raise TypeError(
            "compile: the loss uses a Value that was computed from leaves before the call, and "
            "would go stale. Compute it inside the function, or .detach() it."
        )
