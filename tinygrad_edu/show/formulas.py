"""How numbers, names and formulas are written down.

`w = 3` is stored with tags, like <name>w</name> = <numbers>3</numbers>, so that the text, the page
and LaTeX can each show it their own way. The real tags are made of control characters, which
`printable` keeps out of labels. So a user's label can never be mistaken for a tag.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from ..check.names import printable
from ..compiler.notation import ATOM, COMPARISON, POWER, PRODUCT, Text, numpy_name, spell
from ..engine import Node, ancestors
from ..ops.elementwise import multiply
from ..ops.op import Array, Op, Shape
from ..ops.shape import copied
from ..ops.undefined import nan_check

MATH = "\x01"  # stands on both sides of an equation, as $ does in TeX
END_OF_POWER, ENTRYWISE = "\x04", " \x05* "  # TeX needs a } after x**2, and ⊙ between two arrays
TAG = re.compile(r"\x02(\w+) (\d+) ([^\x03]*)\x03")  # its groups are the arguments of `tag`
BLANK = "________"  # room for a student's answer
LONGEST_PART = 60  # characters; a longer part of a formula gets a name and a line of its own
MOST_OPERANDS = 36  # a formula on more numbers than this is written in symbols alone
CONSTANT_DIGITS = 6  # a constant keeps more digits than a result, since the user may have typed it


def tag(kind: str, detail: int, text: str) -> str:
    """Mark `text` as a "name", "numbers", a "blank" or the "summary" of a large array.

    `detail` is the ndim of numbers, a blank's rows, or a summary's index in `large_arrays`.
    """
    return f"\x02{kind} {detail} {text}\x03"


def untagged(line: str) -> str:
    return re.sub(r"\x02\w+ \d+ |[\x01\x03-\x05]", "", line)


def name_of(node: Node) -> Text:
    is_word = re.fullmatch(r"(?!\d)[\w.']+", node.label)  # `x*w` and `0.weight` need brackets
    return Text(tag("name", 0, node.label), ATOM if is_word else COMPARISON)


def format_number(x: Array, digits: int = 4) -> str:
    """`x` to `digits` significant digits, or one more if that is exact: 1000.3, and not 1000."""
    x = np.asarray(x).item()
    if not isinstance(x, float):
        return str(x)
    text, longer = f"{x + 0.0:.{digits}g}", f"{x:.{digits + 1}g}"  # adding 0 turns -0 into 0
    if abs(float(longer) - x) < 1e-13 * abs(x) < abs(float(text) - x):
        text = longer
    return f"{x:.0f}" if "e+" in text and abs(x) < 1e9 else text


def is_large(x: Array) -> bool:
    """Whether `x` has over 10 rows, 10 columns or 64 entries: too many to write out."""
    size, columns = np.size(x), (np.shape(x) or (1,))[-1]
    return size > 0 and (size // columns > 10 or columns > 10 or size > 64)


def format_array(x: Array, digits: int = 4) -> str:
    """A number, a small array in rows and columns, or the range of a large array."""
    if not np.ndim(x) or not x.size:
        return format_number(x, digits) if np.size(x) else "[]"
    if not is_large(x):
        nested = str(aligned(x, digits).tolist()).replace("'", "")  # "[[1, 2], [3, 4]]"
        return re.sub(r"(\]+), ", lambda end: f"{end[1]},\n" + " " * (x.ndim - len(end[1])), nested)
    low, high = (format_number(f.reduce(x, axis=None), digits) for f in (np.fmin, np.fmax))
    if 0 < (nans := np.count_nonzero(x != x)) < x.size:
        return f"[{x.size:,} numbers from {low} to {high}, {nans:,} of them nan]"
    return f"[{x.size:,} numbers" + (f", all {low}]" if low == high else f" from {low} to {high}]")


def box_text(caption: str, x: Array | str | None) -> str:
    """The "data" or "grad" in a box of a picture. An array gets one digit less, to save room."""
    text = x if x is None or isinstance(x, str) else format_array(x, 3 if np.ndim(x) else 4)
    return f"{caption} {text}".replace("\n", "\n     ") if text else ""


def aligned(x: Array, digits: int) -> Array:
    """An array of strings like `x`, in which those of each column are equally long."""
    cells = np.array([format_number(n, digits) for n in x.flat]).reshape(-1, x.shape[-1])
    return np.char.rjust(cells, np.char.str_len(cells).max(axis=0)).reshape(x.shape)


def format_op(node: Node, operand: Callable[[Node], Text]) -> Text:
    """The op of `node` as Python, with each of its inputs written by `operand`."""

    def name(x: Any) -> Text:
        if isinstance(x, (Node, np.ndarray)):
            return operand(x if isinstance(x, Node) else Node(x))
        words = x.name if isinstance(x, Op) else getattr(x, "__name__", x)
        return Text(tag("name", 0, printable(words)))

    op = node.op
    if op in (copied, nan_check) and not node.label:  # they change no number, and only clutter
        return operand(node.inputs[0])
    if op is multiply and all(x.y.ndim for x in node.inputs):
        a, b = map(operand, node.inputs)
        return Text(a.at_least(PRODUCT) + ENTRYWISE + b.at_least(PRODUCT + 1), PRODUCT)
    if numpy_name(op) and op.name != op.forward.__name__:
        op = Op(op.name, partial(op.forward), None)  # Op("mine", np.exp) prints as mine(x)
    floats = {key: x for key, x in node.options.items() if isinstance(x, (float, np.generic))}
    options = node.options | {key: Node(np.asarray(x)[()]) for key, x in floats.items()}
    text = spell(op, node.inputs, options, name)
    return Text(text.code + END_OF_POWER, POWER) if text.binding == POWER else text


class Writer:
    """Writes the equations of one graph. For the page, it keeps the start of each large array."""

    def __init__(self, nodes: list[Node], digits: int) -> None:
        self.nodes, self.digits, self.labels = nodes, digits, {node.label for node in nodes}
        self.large_arrays: dict[Any, tuple[Shape, Array]] = {}

    def numbers(self, x: Array, digits: int = 0) -> Text:
        text = format_array(x, max(digits, self.digits))
        if not is_large(x):
            return Text(tag("numbers", np.ndim(x), text), COMPARISON if text[0] == "-" else ATOM)
        start = x.flat[:10_000]
        key = x.shape, hash(start.tobytes())
        self.large_arrays[key] = x.shape, start
        return Text(tag("summary", list(self.large_arrays).index(key), text))

    def equation(self, left: str, sides: list[str], x: Array, digits: int = 0) -> str:
        """From "f =", ["a * b", "2 * 3"] and 6, make "f = a * b = 2 * 3 = 6". Repeats are cut."""
        distinct = {untagged(side): side for side in [*sides, self.numbers(x, digits).code]}
        return f"{MATH}{left} {' = '.join(distinct.values())}{MATH}{shape_note(x)}"


def shape_note(x: Array) -> str:
    return f", shape {x.shape}" if np.ndim(x) else ""


class Formula:
    """An expression for `result`, such as `g * (1 - y**2)`. It stops at labels and `symbols`."""

    def __init__(self, writer: Writer, result: Node, symbols: dict[Node, Text]) -> None:
        self.writer, self.symbols = writer, symbols
        self.inlined: set[Node] = set()  # the ops that are written out within the expression
        self.definitions: list[str] = []  # "where t1 = ...", for each part too long for that
        self.digits = writer.digits  # of its operands; `in_numbers` may find that they need more
        for node in ancestors(result, keep=lambda x: x.inputs and not x.label):
            if node.inputs:
                self.inlined.add(node)
                text = symbols[node] = format_op(node, self.symbol)
                if node is not result and len(untagged(text.code)) > LONGEST_PART:
                    symbols[node] = self.define([text.code, *self.in_numbers(node)], node.y)
                    self.inlined.remove(node)
        self.code = self.symbol(result).code

    def symbol(self, x: Node) -> Text:
        if x in self.symbols or x.label:
            return self.symbols.get(x) or name_of(x)
        if x.y.size > 6 or "\n" in format_array(x.y):
            return self.define([], x.y)
        return self.writer.numbers(x.y, CONSTANT_DIGITS)

    def define(self, sides: list[str], x: Array) -> Text:
        label = f"t{len(self.definitions) + 1}"
        while label in self.writer.labels:
            label += "_"
        name = tag("name", 0, label)
        self.definitions.append(f"where {self.writer.equation(f'{name} =', sides, x)}")
        return Text(name)

    def in_numbers(self, node: Node) -> list[str]:
        """The expression for `node` with its numbers put in: ["2 * 3"], or [] if too many.

        To four digits, 1000.25 - 1000 would read `1000 - 1000 = 0.25`. So we do the sum as a reader
        would, on the rounded numbers, and add digits until it gives the result.
        """

        def digits_of(x: Node, digits: int) -> int:
            return digits if x.label or x in self.symbols else max(digits, CONSTANT_DIGITS)

        def by_hand(x: Node, digits: int) -> Array:
            if x in self.inlined:
                return x.op.forward(*(by_hand(y, digits) for y in x.inputs), **x.options)
            return _rounded(x.y, digits_of(x, digits))

        def numbers(x: Node) -> Text:
            if x in self.inlined:
                return format_op(x, numbers)
            return self.writer.numbers(x.y, digits_of(x, self.digits))

        ops = ancestors(node, keep=self.inlined.__contains__)
        arrays = [x.y for op in ops for x in op.inputs if x.y.ndim and x not in self.inlined]
        too_many = sum(map(np.size, arrays)) > MOST_OPERANDS
        if node not in self.inlined or too_many or any(map(is_large, [node.y, *arrays])):
            return []
        for digits in range(self.digits, 18):
            with suppress(Exception):  # rounded inputs may not suit the op: a matrix turns singular
                pairs = np.broadcast(by_hand(node, digits), node.y)
                if all(_rounds_to(result, x, self.writer.digits) for result, x in pairs):
                    self.digits = digits
                    break
        return [numbers(node).code]


def _rounded(x: Array, digits: int) -> Array:
    """The numbers that a reader sees in place of `x`."""
    if x.dtype.kind != "f":
        return x
    return np.array([float(format_number(n, digits)) for n in x.flat], x.dtype).reshape(x.shape)[()]


def _rounds_to(result: float, x: float, digits: int) -> bool:
    """Whether `result` is within 1 in the last digit of `x`, as `x` is written."""
    if not np.isfinite(x) or not x:
        return bool(x != 0 or result == 0)  # only 0 rounds to 0; anything passes for nan and inf
    shown = Decimal(format_number(float(x), digits))
    place = min(int(shown.as_tuple().exponent), shown.adjusted() + 1 - digits)
    return abs(float(result) - float(shown)) <= 0.95 * 10.0**place
