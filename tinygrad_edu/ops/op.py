"""An operation: a forward function, and one derivative rule for each of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array or scalar, or a Value: the mathematics treats them alike
Rule: TypeAlias = Callable[..., Array]
Shape: TypeAlias = tuple[int, ...]
Options: TypeAlias = dict[str, Any]


class Recorder:
    """What an op needs to know of a Value: that it takes the call over, in order to record it."""

    __slots__ = ()
    _data: Array
    requires_grad: bool

    def _record(self, op: Op, inputs: Sequence[Array], options: Options) -> Array:
        """Run `op`, and return a Value that remembers the call."""
        raise NotImplementedError

    def _answer(self, op: Op, inputs: Sequence[Array], options: Options) -> Array:
        """Run a `Question` on the numbers."""
        raise NotImplementedError


class Op:
    """A differentiable function, callable on Values and on plain data.

    A rule `(g, y, *inputs, **options)` turns `g`, the gradient at the output `y`, into the gradient
    at one input. `None` marks an input that has no gradient. An op with any number of inputs gives
    `each=lambda i: rule` instead.

    >>> from tinygrad_edu import Value
    >>> cube = Op("cube", lambda x: x**3, lambda g, y, x: g * 3 * x**2)
    >>> x = Value(2.0)
    >>> cube(x).backward()
    >>> x.grad
    12.0
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *rules: Rule | None,
        each: Callable[[int], Rule | None] | None = None,
    ) -> None:
        functions = [forward, *(rule for rule in (*rules, each) if rule is not None)]
        if bool(rules) == bool(each) or not all(map(callable, functions)):
            raise TypeError(
                f"Op {name!r} needs a name, a forward function, and then either one rule (or None) "
                "per input or each=. Write Op('square', np.square, lambda g, y, x: g * 2 * x)."
            )
        self.name, self.forward, self.rules, self.each = name, forward, rules, each

    def __call__(self, *inputs: Array, **options: Any) -> Array:
        for x in inputs:
            if isinstance(x, Recorder):
                return x._record(self, inputs, options)
        return self.forward(*map(operand, inputs), **options)

    def rules_for(self, count: int) -> Sequence[Rule | None]:
        """The rules for a call with `count` inputs."""
        if self.each:
            return [self.each(i) for i in range(count)]
        if count != len(self.rules):
            raise TypeError(
                f"{self.name}: called with {count} inputs, but it has {len(self.rules)} rules. "
                "Give one rule (or None) per input, and pass options by keyword."
            )
        return self.rules

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


class Selection(Op):
    """An op that passes some entries on and leaves the others out.

    A zero from its rule means "left out", which is stronger than "slope 0": it cancels even an
    infinite derivative further down.
    """


class Question(Op):
    """A function such as `>` or `argmax`, whose answer is plain data and has no gradient."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function.__name__, function, each=lambda i: None)

    def __call__(self, *inputs: Array, **options: Any) -> Array:
        for x in (*inputs, *options.values()):
            if isinstance(x, Recorder):
                return x._answer(self, inputs, options)
        return self.forward(*inputs, **options)


_READY = (np.ndarray, Recorder, np.generic, float, int)


def operand(x: Any) -> Array:
    """`x` as something to do arithmetic on: lists, DataFrames and the like become arrays."""
    return x if isinstance(x, _READY) else np.asarray(x)


def shaped(x: Any) -> Array:
    """`x` as something with a `.shape`: like `operand`, but Python's numbers become arrays too."""
    return x if isinstance(x, Recorder) else np.asarray(x)


def numbers_of(x: Any) -> Any:
    """The array inside a Value, for a look that leaves no record. Anything else, as it is."""
    return x._data if isinstance(x, Recorder) else x


def no_rule(what: str) -> TypeError:
    """The error for a NumPy function or keyword that cannot be differentiated here."""
    return TypeError(
        f"{what} has no derivative rule. Write it with other functions, pass v.data if no gradient "
        "should flow, or add a rule: f = tg.Op('f', forward, lambda g, y, x: g * <dy/dx>)."
    )
