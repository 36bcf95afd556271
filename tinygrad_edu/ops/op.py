"""An operation: a forward function, and one derivative rule for each of its inputs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array or scalar, or a Value: the mathematics treats them alike
Rule: TypeAlias = Callable[..., Array]
Shape: TypeAlias = tuple[int, ...]
Options: TypeAlias = dict[str, Any]


class TraceError(TypeError):
    """A traced function did something that cannot be replayed on other numbers."""

    count = 0  # how many were ever made, so that one which the function caught is still noticed

    def __init__(self, message: str) -> None:
        super().__init__(message)
        TraceError.count += 1


class Recorder:
    """What an op needs to know of a Value: that it takes the call over, in order to record it."""

    __slots__ = ()
    node: Any  # its place in the graph; `node.y` holds its numbers
    layout: Any  # an array of its shape and dtype, whose numbers may be from before a write
    strided: Any  # an array with the strides that it would have in NumPy
    from_array: Any  # makes a Value with no gradient from a copy of an array
    from_node: Any  # makes a new Value for a Node
    traced: Any  # whether `jit` or `vmap` will replay the ops on it with other numbers
    is_view: Any  # whether it shares the entries of another Value

    def _record(self, op: Op, inputs: Sequence[Array], options: Options) -> Array:
        """Run `op`, and return a Value that remembers the call."""
        raise NotImplementedError

    def _record_view(self, op: Op, inputs: Sequence[Array], options: Options) -> Array:
        """The same, for an op whose result may share the entries of this Value."""
        raise NotImplementedError


class _RuleOfEach(dict[int, "Rule | None"]):
    """The rules of an op with any number of inputs, each made when it is first looked up."""

    def __init__(self, each: Callable[[int], Rule | None]) -> None:
        self.each = each

    def __missing__(self, i: int) -> Rule | None:
        return self.setdefault(i, self.each(i))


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
        for code in (rule.__code__ for rule in rules if inspect.isfunction(rule)):
            if code.co_argcount < 2 + len(rules) and not code.co_flags & inspect.CO_VARARGS:
                raise TypeError(
                    f"Op {name!r}: a rule takes {code.co_argcount} arguments, but it will be given "
                    f"{2 + len(rules)}: the gradient, the output and every input, used or not. For "
                    "one input write lambda g, y, x: ..., and for two lambda g, y, a, b: ..."
                )
        self.name, self.forward, self.each = name, forward, each
        self.rules: Any = _RuleOfEach(each) if each else rules  # rules[i] is for input i

    def __call__(self, *inputs: Array, **options: Any) -> Array:
        for x in inputs:
            if isinstance(x, Recorder):
                if len(inputs) != len(self.rules) and not self.each:
                    raise TypeError(
                        f"{self.name}: called with {len(inputs)} inputs, but it has "
                        f"{len(self.rules)} rules. Give one rule (or None) per input, and pass "
                        "options by keyword."
                    )
                return x._record(self, inputs, options)
        return self.forward(*map(operand, inputs), **options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"rules": ()} if self.each else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, rules=state["rules"] or _RuleOfEach(state["each"]))

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


class Selection(Op):
    """An op that passes some entries on and leaves the others out.

    A zero from its rule means "left out", which is stronger than "slope 0": it cancels even an
    infinite derivative nearer the inputs.
    """


class View(Op):
    """An op such as a slice, whose result shares the entries of its first input if NumPy's does."""

    def __call__(self, *inputs: Array, **options: Any) -> Array:
        if isinstance(inputs[0], Recorder) and (len(inputs) == 1 or not self.rules[1]):
            return inputs[0]._record_view(self, inputs, options)
        return super().__call__(*inputs, **options)


class NonDifferentiable(Op):
    """A function such as `>` or `argmax`. Its result is plain data, unless it must be replayed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function.__name__, function, each=lambda i: None)

    def __call__(self, *inputs: Array, **options: Any) -> Array:
        options = {name: numbers_of(x) for name, x in options.items()}
        for x in inputs:
            if isinstance(x, Recorder) and x.traced:
                return x._record(self, inputs, options)
        return self.forward(*map(numbers_of, inputs), **options)


def checked_share(node: Any, i: int, share: Any) -> Array:
    """A rule may return the shape of its input, or the one that the input was broadcast to."""
    if isinstance(share, (int, float)):
        share = np.float64(share)
    numbers = share.layout if isinstance(share, Recorder) else share
    if not isinstance(numbers, (np.ndarray, np.generic)):
        raise TypeError(
            f"{node.op.name}: the rule for input {i} returned {type(share).__name__}. Return "
            "one array, the gradient for that input; each input has a rule of its own."
        )
    own, shape = node.inputs[i].y.shape, numbers.shape
    with suppress(ValueError):  # the shapes do not broadcast
        covers = shape[len(shape) - len(own) :] == own or np.broadcast_shapes(own, shape) == shape
        shapes = (x.y.shape for x in node.inputs)
        if covers and (shape in (own, node.y.shape) or shape == np.broadcast_shapes(*shapes)):
            return share
    raise ValueError(
        f"{node.op.name}: the rule for input {i} returned shape {shape}, but that input has shape "
        f"{own}. Return the input's shape, or the shape that it was broadcast to."
    )


_READY = (np.ndarray, Recorder, np.generic, float, int)


def operand(x: Any) -> Array:
    """`x` as something to do arithmetic on: lists, DataFrames and the like become arrays."""
    return x if isinstance(x, _READY) else np.asarray(x)


def numbers_of(x: Any, what: str = "Reading a Value's numbers") -> Any:
    """The read-only array inside a Value, with no copy. Anything else, as it is."""
    if not isinstance(x, Recorder):
        return x
    if x.traced:
        raise TraceError(f"{what} cannot be replayed with other numbers.")
    return x.node.y


def is_ours(x: Any) -> bool:
    """Whether this package wrote the function or class `x`. A user's may do anything."""
    return str(getattr(x, "__module__", "")).partition(".")[0] == __name__.partition(".")[0]


class NoRuleError(TypeError):
    """A NumPy function or keyword that cannot be differentiated here."""


def no_rule(what: str) -> NoRuleError:
    return NoRuleError(
        f"{what} has no derivative rule. Write it with other functions, pass v.data if no gradient "
        "should flow, or add a rule: f = tg.Op('f', forward, lambda g, y, x: g * <dy/dx>)."
    )
