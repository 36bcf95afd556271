"""Formulas, found by running an op's own rule on named Values and writing down what it did."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..check.names import printable
from ..compiler.notation import ATOM, COMPARISON, Text, numpy_name, spell
from ..engine import Node, ancestors
from ..ops.op import Array, Op, Shape
from ..ops.shape import copied
from ..ops.undefined import nan_check
from .markup import math, needs_brackets, tag, untagged
from .numerals import is_small, rounded, rounds_to, rows_in, written

LONGEST = 60  # characters; a longer part of a formula gets a name and a line of its own
MOST_NUMBERS = 36  # a formula on arrays with more entries than this is not repeated in numbers
MOST_KEPT = 10_000  # entries of a large array, for the page to show on request
CONSTANT_DIGITS = 6  # a constant keeps more digits than a result, since the user may have typed it


def name_of(node: Node) -> Text:
    binding = COMPARISON if needs_brackets(node.label) else ATOM
    return Text(tag("name", node.y.ndim, node.label), binding)


def shape_of(x: Array) -> str:
    return f", shape {x.shape}" if np.ndim(x) else ""


class Writer:
    """Writes the numbers of one graph, and keeps the start of each `large` array that it meets."""

    def __init__(self, nodes: list[Node], digits: int) -> None:
        self.nodes, self.digits, self.labels = nodes, digits, {node.label for node in nodes}
        self.large: dict[Any, tuple[Shape, Array]] = {}

    def numeral(self, x: Array, digits: int = 0) -> Text:
        text = written(x, max(digits, self.digits))
        if not np.ndim(x) or is_small(x) or not x.size:
            return Text(tag("numbers", np.ndim(x), text), COMPARISON if text[0] == "-" else ATOM)
        start = x.flat[:MOST_KEPT]
        self.large[key := (x.shape, hash(start.tobytes()))] = x.shape, start
        return Text(tag("summary", list(self.large).index(key), text))

    def equation(self, left: str, sides: list[str], x: Array, digits: int = 0) -> str:
        """`left`, which ends in = or +=, then `sides` and the numbers `x`, with none said twice."""
        kept = {untagged(side): side for side in [*sides, self.numeral(x, digits).code]}
        return math(f"{left} {' = '.join(kept.values())}") + shape_of(x)


class Formula:
    """How `result` comes from the Nodes that have a label, or a symbol among those `given`."""

    def __init__(self, writer: Writer, result: Node, given: dict[Node, Text] | None = None) -> None:
        self.writer, self.symbols = writer, dict(given or {})
        self.inlined: set[Node] = set()  # the ops that are written out within the expression
        self.definitions: list[str] = []  # "where t1 = ...", for each part too long for that
        self.digits = writer.digits  # as many as its operands need
        for node in ancestors(result, keep=lambda x: x.inputs and not x.label):
            if node.inputs:
                self.inlined.add(node)
                text = _spelled(node, self.symbol)
                if node is not result and len(untagged(text.code)) > LONGEST:
                    text = self.define([text.code, *self.in_numbers(node)], node.y)
                    self.inlined.remove(node)
                self.symbols[node] = text
        self.code = self.symbol(result).code

    def symbol(self, x: Node) -> Text:
        if x in self.symbols or x.label:
            return self.symbols.get(x) or name_of(x)
        if x.y.size > 6 or rows_in(x.y) > 1:
            return self.define([], x.y)
        return self.writer.numeral(x.y, CONSTANT_DIGITS)

    def define(self, sides: list[str], x: Array) -> Text:
        label = f"t{len(self.definitions) + 1}"
        while label in self.writer.labels:
            label += "_"
        name = tag("name", np.ndim(x), label)
        self.definitions.append(f"where {self.writer.equation(f'{name} =', sides, x)}")
        return Text(name)

    def in_numbers(self, node: Node) -> list[str]:
        """The expression for `node` with numbers for symbols; nothing, if they are too many.

        To four digits, 1000.25 - 1000 would read `1000 - 1000 = 0.25`. So we do the sum as a reader
        would, on the rounded numbers, and add digits until it gives the result.
        """
        ops = ancestors(node, keep=self.inlined.__contains__)
        arrays = [x.y for op in ops for x in op.inputs if x.y.ndim and x not in self.inlined]
        fits = sum(map(np.size, arrays)) <= MOST_NUMBERS and all(map(is_small, [node.y, *arrays]))
        if node not in self.inlined or not fits:
            return []
        self.digits = next(
            (n for n in range(self.digits, 18) if self.adds_up(node, n)), self.digits
        )

        def numerals(x: Node) -> Text:
            if x in self.inlined:
                return _spelled(x, numerals)
            return self.writer.numeral(x.y, self.digits_of(x, self.digits))

        return [numerals(node).code]

    def digits_of(self, x: Node, digits: int) -> int:
        return digits if x.label or x in self.symbols else max(digits, CONSTANT_DIGITS)

    def adds_up(self, node: Node, digits: int) -> bool:
        def by_hand(x: Node) -> Array:
            if x in self.inlined:
                return x.op.forward(*map(by_hand, x.inputs), **x.options)
            return rounded(x.y, self.digits_of(x, digits))

        try:
            pairs = np.broadcast(by_hand(node), node.y)
        except Exception:  # rounded inputs may not suit the op: a matrix can turn singular
            return False
        return all(rounds_to(result, x, self.writer.digits) for result, x in pairs)


def _spelled(node: Node, operand: Callable[[Node], Text]) -> Text:
    """The op of `node` as Python, with each Node and array written by `operand`."""

    def name(x: Any) -> Text:
        if isinstance(x, (Node, np.ndarray)):
            return operand(x if isinstance(x, Node) else Node(x))
        return Text(printable(x.name if isinstance(x, Op) else getattr(x, "__name__", x)))

    op = node.op
    if op in (copied, nan_check) and not node.label:  # they change no number, and only clutter
        return operand(node.inputs[0])
    if numpy_name(op) and op.name != op.forward.__name__:
        op = Op(op.name, partial(op.forward), None)  # go by the name that its author chose
    floats = {key: x for key, x in node.options.items() if isinstance(x, (float, np.generic))}
    options = node.options | {key: Node(np.asarray(x)[()]) for key, x in floats.items()}
    return spell(op, node.inputs, options, name)
