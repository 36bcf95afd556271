"""Formulas, found by running an op's own rule on named Values and writing down what it did."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from ..compiler.notation import ATOM, COMPARISON, PRODUCT, Text, numpy_name, spell
from ..engine.call import DETACHED, Call
from ..engine.tape import Step, Tape, count_uses
from ..engine.value import Value
from ..ops.op import Array, Op
from .graph import Node, printable
from .numerals import FEW, described, entries

LONGEST = 60  # characters; a longer part of a formula gets a name and a line of its own


def symbol(name: str) -> Text:
    """A name as an operand. One like `x*w` needs brackets."""
    return Text(name, ATOM if re.fullmatch(r"[\w.']+", name) else COMPARISON)


def derivative(root: Node, node: Node) -> Text:
    return Text(f"d{symbol(root.name).at_least(ATOM)}/d{symbol(node.name).at_least(ATOM)}", PRODUCT)


def numeral(x: Array, digits: int = 4) -> Text:
    code = entries(x, digits)
    return Text(code, COMPARISON if code.startswith("-") else ATOM)


class Formula:
    """An expression in symbols and, side by side, in numbers."""

    def __init__(self, taken: set[str]) -> None:
        self.taken = taken  # the names that mean something else
        self.symbols: dict[Value, Text] = {}
        self.numerals: dict[Value, Text] = {}
        self.definitions: list[str] = []  # of the parts that were too long to stay inline

    def given(self, name: Text, numbers: Array) -> Value:
        """A stand-in, so that running a rule leaves the user's Values alone."""
        value = Value._result(numbers, DETACHED)
        self.symbols[value], self.numerals[value] = name, numeral(numbers)
        return value

    def inputs_of(self, node: Node) -> list[Array]:
        pairs = zip(node.inputs, node.call.inputs)
        return [x if parent is None else self.given(symbol(parent.name), x) for parent, x in pairs]

    def write(self, result: Value, step: Step) -> None:
        self.symbols[result] = self.spelled(step, self.symbols)
        self.numerals[result] = self.spelled(step, self.numerals)

    def write_all(self, tape: Tape, result: Value) -> None:
        """Write the steps on `tape` that `result` depends on."""
        needed = count_uses(tape, [result])
        for value, step in tape.items():
            if value in needed:
                self.write(value, step)
                if value is not result and len(self.symbols[value].code) > LONGEST:
                    self.symbols[value] = self.define(self.equation(value, value._data))
                    self.numerals[value] = numeral(value._data)

    def define(self, meaning: str) -> Text:
        name = f"t{len(self.definitions) + 1}"
        while name in self.taken:
            name += "_"
        self.definitions.append(f"{name} = {meaning}")
        return Text(name)

    def equation(self, value: Value, result: Array) -> str:
        """`symbols = numbers = result`, without a part that would tell nothing new."""
        numbers = self.numerals[value].code
        parts = [self.symbols[value].code]
        if "...]" not in numbers and (len(numbers) <= LONGEST or "[" not in numbers):
            parts.append(numbers)
        parts = [part for part in dict.fromkeys(parts) if part != entries(result)]
        return " = ".join([*parts, described(result)])

    def spelled(self, step: Step, known: dict[Value, Text]) -> Text:
        def name(x: Any) -> Text:
            if isinstance(x, Value):
                return known[x] if x in known else name(x._data)
            if isinstance(x, Op):
                return Text(printable(x.name))
            if isinstance(x, np.ndarray) and x.size > FEW and known is not self.numerals:
                return self.define(described(x))
            if isinstance(x, (np.ndarray, np.generic)):
                return numeral(x, 6)
            return x if isinstance(x, Text) else Text(printable(getattr(x, "__name__", x)))

        op, inputs, options = step
        if numpy_name(op) and op.name != op.forward.__name__:
            op = Op(op.name, partial(op.forward), None)  # go by the name that its author chose
        inputs = list(map(_rounded, inputs))
        return spell(Step(op, inputs, {key: _rounded(x) for key, x in options.items()}), name)


def _rounded(x: Any) -> Any:
    """A constant keeps more digits than a result, since the user may have typed them."""
    return numeral(x, 6) if isinstance(x, (float, np.generic)) else x


def forward(node: Node, taken: set[str]) -> tuple[Formula, Value]:
    """How `node` was computed, and the stand-in for its result."""
    formula, call = Formula(taken), node.call
    result = Value._result(call.y, DETACHED)
    formula.write(result, Step(call.op, formula.inputs_of(node), call.options))
    return formula, result


def backward(root: Node, node: Node, i: int, taken: set[str]) -> tuple[Formula, Tape, Array]:
    """Run the rule for input `i` of `node` on symbols. The result is None if it does not run so."""
    formula, call, tape = Formula(taken), node.call, Tape()
    g = formula.given(derivative(root, node), node.grad)
    y = formula.given(symbol(node.name), call.y)
    on_symbols = Call(call.op, call.parents, y, formula.inputs_of(node), call.options)
    try:
        with tape.running():
            return formula, tape, on_symbols.fitted(i, on_symbols.apply_rule(i, g))
    except Exception:  # it has just run on arrays, so what it objects to is the Values
        return formula, tape, None
