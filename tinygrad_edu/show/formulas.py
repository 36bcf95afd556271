"""Formulas, found by running an op's own rule on named Values and writing down what it did."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..compiler.notation import ATOM, COMPARISON, PRODUCT, Text, numpy_name, spell
from ..engine.call import DETACHED, Call
from ..engine.tape import Step, Tape, count_uses
from ..engine.value import Value
from ..ops.op import Array, Op
from .graph import Node
from .numerals import digits_for, has_rows, is_small, rounded
from .terms import Derivative, Name, Numbers, Terms, math, printable

LONGEST = 60  # characters; a longer part of a formula gets a name and a line of its own
MOST_NUMBERS = 36  # a formula on arrays with more entries than this is not repeated in numbers
CONSTANT_DIGITS = 6  # a constant keeps more digits than a result, since the user may have typed it


def shape_of(x: Array) -> str:
    return f", shape {x.shape}" if np.ndim(x) else ""


class Writer:
    """Writes the names and numbers of one derivation into its `terms`."""

    def __init__(self, nodes: list[Node], digits: int) -> None:
        self.terms, self.digits = Terms(), digits
        self.names = {node: Name(node.name, np.ndim(node.numbers)) for node in nodes}
        self.taken, self.root = {node.name for node in nodes}, nodes[-1]

    def symbol(self, node: Node) -> Text:
        name = self.names[node]
        return Text(self.terms.mark(name), ATOM if name.operand == name.label else COMPARISON)

    def derivative(self, by: Node, of: Node | None = None) -> Text:
        term = Derivative(self.names[of or self.root], self.names[by])
        return Text(self.terms.mark(term), PRODUCT)

    def numeral(self, x: Array, digits: int | None = None) -> Text:
        is_negative = not np.ndim(x) and x < 0
        term = Numbers(x, digits_for(x, digits or self.digits))
        return Text(self.terms.mark(term), COMPARISON if is_negative else ATOM)

    def equation(self, left: str, sides: list[str], x: Array, digits: int | None = None) -> str:
        """`left`, which ends in = or +=, then `sides` and the numbers `x`, with none said twice."""
        result = self.numeral(x, digits).code
        kept = {self.terms.text(side): side for side in [*sides, result]}
        return math(f"{left} {' = '.join(kept.values())}") + shape_of(x)


class Formula:
    """An expression on Values, which can be written in symbols and in numbers."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.symbols: dict[Value, Text] = {}
        self.steps: dict[Value, Step] = {}  # those that are written out within the expression
        self.definitions: list[str] = []  # of the parts that were too long for that
        self.digits = writer.digits  # of its operands

    def given(self, name: Text, numbers: Array) -> Value:
        """A stand-in, so that running a rule leaves the user's Values alone."""
        value = Value._result(numbers, DETACHED)
        self.symbols[value] = name
        return value

    def inputs_of(self, node: Node) -> list[Array]:
        pairs = zip(node.inputs, node.call.inputs)
        return [x if at is None else self.given(self.writer.symbol(at), x) for at, x in pairs]

    def write_all(self, tape: Tape, result: Value) -> None:
        """Write the steps on `tape` that `result` depends on."""
        needed = count_uses(tape, [result])
        for value, step in tape.items():
            if value in needed:
                self.write(value, step)
                text = self.writer.terms.text(self.symbols[value].code)
                if value is not result and len(text) > LONGEST:
                    sides = [self.symbols[value].code, *self.in_numbers(value, value._data)]
                    self.symbols[value] = self.define(sides, value._data)
                    del self.steps[value]

    def write(self, value: Value, step: Step) -> None:
        self.steps[value], self.symbols[value] = step, _spelled(step, self.symbol)

    def symbol(self, x: Any) -> Text:
        if isinstance(x, Value) and x in self.symbols:
            return self.symbols[x]
        x = x._data if isinstance(x, Value) else x
        if np.size(x) > 6 or has_rows(x):
            return self.define([], x)
        return self.writer.numeral(x, max(self.writer.digits, CONSTANT_DIGITS))

    def define(self, sides: list[str], x: Array) -> Text:
        name = f"t{len(self.definitions) + 1}"
        while name in self.writer.taken:
            name += "_"
        mark = self.writer.terms.mark(Name(name, np.ndim(x)))
        self.definitions.append(f"where {self.writer.equation(f'{mark} =', sides, x)}")
        return Text(mark)

    def in_numbers(self, value: Value, result: Array) -> list[str]:
        """The expression with numbers for its symbols; nothing, if they are too many to read.

        To four digits, 1000.3 - 1000 would read `1000 - 1000 = 0.3`. So we do the sum as a reader
        would, on the rounded numbers, and add digits until it gives the result.
        """
        arrays = [x for x in self.operands(value) if np.ndim(x)]
        if value not in self.steps or sum(map(np.size, arrays)) > MOST_NUMBERS:
            return []
        if not all(map(is_small, [*arrays, result])):
            return []
        enough = (n for n in range(self.digits, 18) if self.adds_up(value, n))
        self.digits = next(enough, self.digits)
        return [self.numerals(value, self.digits).code]

    def operands(self, x: Any) -> list[Array]:
        if isinstance(x, Value) and x in self.steps:
            return [operand for part in self.steps[x].inputs for operand in self.operands(part)]
        return [x._data if isinstance(x, Value) else x]

    def numerals(self, x: Any, digits: int) -> Text:
        if isinstance(x, Value) and x in self.steps:
            return _spelled(self.steps[x], partial(self.numerals, digits=digits))
        return self.writer.numeral(*self.shown(x, digits))

    def shown(self, x: Any, digits: int) -> tuple[Array, int]:
        """An operand's numbers, and the digits that it is written with."""
        return (x._data, digits) if isinstance(x, Value) else (x, max(digits, CONSTANT_DIGITS))

    def by_hand(self, x: Any, digits: int) -> Array:
        if isinstance(x, Value) and x in self.steps:
            op, inputs, options = self.steps[x]
            return op.forward(*(self.by_hand(part, digits) for part in inputs), **options)
        numbers, digits = self.shown(x, digits)
        return rounded(numbers, digits_for(numbers, digits))

    def adds_up(self, value: Value, digits: int) -> bool:
        """Whether the rounded numbers give `value`, to a unit in the last place that is shown."""
        places = digits_for(value._data, self.writer.digits)
        result = np.asarray(rounded(value._data, places), float)
        try:
            with np.errstate(all="ignore"):
                unit = 10 ** (np.floor(np.log10(np.abs(result))) + 1 - places)
                unit = np.where(np.abs(result) < 1e9, np.minimum(unit, 1), unit)  # see `number`
                error = np.abs(self.by_hand(value, digits) - result)
                return bool(np.all((error <= unit) | ~np.isfinite(result)))
        except (ArithmeticError, ValueError):  # rounding can make a matrix singular
            return False


def _spelled(step: Step, numbers: Any) -> Text:
    """`step` as Python, with each Value, array and float written by `numbers`."""

    def name(x: Any) -> Text:
        if isinstance(x, (Value, np.ndarray, np.generic, float)):
            return numbers(x)
        if isinstance(x, Text):
            return x
        return Text(printable(x.name if isinstance(x, Op) else getattr(x, "__name__", x)))

    def early(x: Any) -> Any:  # `spell` would write a float itself, to all its digits
        return name(x) if isinstance(x, (float, np.generic)) else x

    op, inputs, options = step
    if numpy_name(op) and op.name != op.forward.__name__:
        op = Op(op.name, partial(op.forward), None)  # go by the name that its author chose
    options = {key: early(x) for key, x in options.items()}
    return spell(Step(op, list(map(early, inputs)), options), name)


def forward(writer: Writer, node: Node) -> tuple[Formula, Value]:
    """How `node` was computed, and the stand-in for its result."""
    formula, call = Formula(writer), node.call
    result = Value._result(call.y, DETACHED)
    formula.write(result, Step(call.op, formula.inputs_of(node), call.options))
    return formula, result


def backward(writer: Writer, node: Node, i: int) -> tuple[Formula, Tape, Array]:
    """Run the rule for input `i` of `node` on symbols. The result is None if it does not run so."""
    formula, call, tape = Formula(writer), node.call, Tape()
    g = formula.given(writer.derivative(node), node.grad)
    y = formula.given(writer.symbol(node), call.y)
    on_symbols = Call(call.op, call.parents, y, formula.inputs_of(node), call.options)
    try:
        with tape.running():
            return formula, tape, on_symbols.fitted(i, on_symbols.apply_rule(i, g))
    except Exception:  # it has just run on arrays, so what it objects to is the Values
        return formula, tape, None
