"""Formulas, found by running an op's own rule on named Values and writing down what it did."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..check.names import printable
from ..compiler.notation import ATOM, COMPARISON, PRODUCT, Text, numpy_name, spell
from ..engine import Node, ancestors
from ..ops.op import Array, Op
from .numerals import digits_for, has_rows, is_small, rounded
from .terms import Derivative, Name, Terms, math, term_for

LONGEST = 60  # characters; a longer part of a formula gets a name and a line of its own
MOST_NUMBERS = 36  # a formula on arrays with more entries than this is not repeated in numbers
CONSTANT_DIGITS = 6  # a constant keeps more digits than a result, since the user may have typed it


def shape_of(x: Array) -> str:
    return f", shape {x.shape}" if np.ndim(x) else ""


class Writer:
    """Writes the names and numbers of one graph into its `terms`."""

    def __init__(self, nodes: list[Node], digits: int) -> None:
        self.nodes, self.terms, self.digits = nodes, Terms(), digits
        self.taken = {node.label for node in nodes}

    def symbol(self, node: Node) -> Text:
        name = Name(node.label, node.y.ndim)
        return Text(self.terms.mark(name), ATOM if name.operand == name.label else COMPARISON)

    def derivative(self, by: Node, of: Node | None = None) -> Text:
        term = Derivative(Name((of or self.nodes[-1]).label), Name(by.label), by.y.ndim)
        return Text(self.terms.mark(term), PRODUCT)

    def numeral(self, x: Array, digits: int = 0) -> Text:
        mark = self.terms.mark(term_for(x, max(digits, self.digits)))
        return Text(mark, COMPARISON if not np.ndim(x) and x < 0 else ATOM)

    def equation(self, left: str, sides: list[str], x: Array, digits: int = 0) -> str:
        """`left`, which ends in = or +=, then `sides` and the numbers `x`, with none said twice."""
        kept = {self.terms.text(side): side for side in [*sides, self.numeral(x, digits).code]}
        return math(f"{left} {' = '.join(kept.values())}") + shape_of(x)


class Formula:
    """How `result` comes from the Nodes that have a name, or a symbol among those `given`."""

    def __init__(
        self,
        writer: Writer,
        result: Node,
        given: dict[Node, Text] | None = None,
        may_split: bool = True,
    ) -> None:
        self.writer, self.result, self.symbols = writer, result, dict(given or {})
        self.steps: set[Node] = set()  # the ops that are written out within the expression
        self.definitions: list[str] = []  # of the parts that were too long for that
        self.digits = writer.digits  # as many as its operands need
        for node in ancestors(result, keep=lambda x: x.inputs and not x.label):
            if node.inputs:
                self.steps.add(node)
                code = (text := _spelled(node, self.symbol)).code
                if may_split and node is not result and len(writer.terms.text(code)) > LONGEST:
                    text = self.define([code, *self.in_numbers(node)], node.y)
                    self.steps.remove(node)
                self.symbols[node] = text
        self.code = self.symbol(result).code

    def symbol(self, x: Node) -> Text:
        if x in self.symbols or x.label:
            return self.symbols.get(x) or self.writer.symbol(x)
        if x.y.size > 6 or has_rows(x.y):
            return self.define([], x.y)
        return self.writer.numeral(x.y, CONSTANT_DIGITS)

    def define(self, sides: list[str], x: Array) -> Text:
        name = f"t{len(self.definitions) + 1}"
        while name in self.writer.taken:
            name += "_"
        mark = self.writer.terms.mark(Name(name, np.ndim(x)))
        self.definitions.append(f"where {self.writer.equation(f'{mark} =', sides, x)}")
        return Text(mark)

    def in_numbers(self, node: Node) -> list[str]:
        """The expression for `node` with numbers for symbols; nothing, if they are too many.

        To four digits, 1000.25 - 1000 would read `1000 - 1000 = 0.25`. So we do the sum as a reader
        would, on the rounded numbers, and add digits until it gives the result.
        """
        steps = ancestors(node, keep=self.steps.__contains__)
        arrays = [x.y for step in steps for x in step.inputs if x.y.ndim and x not in self.steps]
        is_short = sum(map(np.size, arrays)) <= MOST_NUMBERS and all(map(is_small, arrays))
        if node not in self.steps or not is_short or not is_small(node.y):
            return []
        self.digits = next(
            (n for n in range(self.digits, 18) if self.adds_up(node, n)), self.digits
        )
        return [self.numerals(node, self.digits).code]

    def digits_of(self, x: Node, digits: int) -> int:
        return digits if x.label or x in self.symbols else max(digits, CONSTANT_DIGITS)

    def numerals(self, x: Node, digits: int) -> Text:
        if x in self.steps:
            return _spelled(x, partial(self.numerals, digits=digits))
        return self.writer.numeral(x.y, self.digits_of(x, digits))

    def by_hand(self, x: Node, digits: int) -> Array:
        if x in self.steps:
            return x.op.forward(*(self.by_hand(part, digits) for part in x.inputs), **x.options)
        return rounded(x.y, digits_for(x.y, self.digits_of(x, digits)))

    @np.errstate(all="ignore")
    def adds_up(self, node: Node, digits: int) -> bool:
        """Whether the rounded numbers give `node`, to a unit in the last place that is shown."""
        places = digits_for(node.y, self.writer.digits)
        result = np.asarray(rounded(node.y, places), float)
        unit = 10 ** (np.floor(np.log10(np.abs(result))) + 1 - places)
        unit = np.where(np.abs(result) < 1e9, np.minimum(unit, 1), unit)  # see `number`
        try:
            error = np.abs(self.by_hand(node, digits) - result)
        except Exception:  # rounded inputs may not suit the op: a matrix can turn singular
            return False
        return bool(np.all((error <= unit) | ~np.isfinite(result)))


def _spelled(node: Node, operand: Callable[[Node], Text]) -> Text:
    """The op of `node` as Python, with each Node and array written by `operand`."""

    def name(x: Any) -> Text:
        if isinstance(x, (Node, np.ndarray)):
            return operand(x if isinstance(x, Node) else Node(x))
        return Text(printable(x.name if isinstance(x, Op) else getattr(x, "__name__", x)))

    op = node.op
    if numpy_name(op) and op.name != op.forward.__name__:
        op = Op(op.name, partial(op.forward), None)  # go by the name that its author chose
    floats = {key: x for key, x in node.options.items() if isinstance(x, (float, np.generic))}
    options = node.options | {key: Node(np.asarray(x)[()]) for key, x in floats.items()}
    return spell(op, node.inputs, options, name)
