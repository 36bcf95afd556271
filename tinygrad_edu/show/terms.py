"""The parts of a derivation that plain text, the page and LaTeX each write in their own way.

A line is a string in which such a part stands as its place in a list of `Terms`. If term 0 is the
name w and term 1 the number 3, then `w = 3` is kept as `<0> = <1>`. In place of < and > stands a
control character, which no label has (see `printable`), so a label is never taken for markup.
"""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from ..ops.op import Array, Shape
from .numerals import digits_for, is_small, lines

MATH = "\1"  # opens and closes an equation within a sentence, as $ does in TeX
MOST_KEPT = 10_000  # entries of a large array, for the page to show on request


def math(code: str) -> str:
    return MATH + code + MATH


class Name(NamedTuple):
    label: str
    ndim: int = 0

    def __str__(self) -> str:
        return self.label

    @property
    def operand(self) -> str:
        """A label such as `x*w` or `0.weight` needs brackets in a formula."""
        return self.label if re.fullmatch(r"(?!\d)[\w.']+", self.label) else f"({self.label})"


class Derivative(NamedTuple):
    of: Name
    by: Name
    ndim: int

    def __str__(self) -> str:
        return f"d{self.of.operand}/d{self.by.operand}"


class Numbers(NamedTuple):
    """A number, or an array that is small enough to write out."""

    array: Array
    digits: int

    @property
    def ndim(self) -> int:
        return np.ndim(self.array)

    def __str__(self) -> str:
        return "\n".join(lines(self.array, self.digits))


class Summary(NamedTuple):
    """A large array. Only its `first` rows are kept, since a derivation may have hundreds."""

    text: str
    shape: Shape
    first: Array
    ndim: int

    def __str__(self) -> str:
        return self.text


class Blank:
    """Room for a student's answer."""

    ndim = 0

    def __str__(self) -> str:
        return "________"


Term = Name | Derivative | Numbers | Summary | Blank


def term_for(x: Array, digits: int) -> Term:
    if is_small(x):
        return Numbers(x, digits_for(x, digits))
    width = min(max(x.shape[-1], 1), MOST_KEPT)
    first = x.flat[: MOST_KEPT // width * width].reshape(-1, width)
    return Summary(lines(x, digits)[0], x.shape, first, x.ndim)


class Terms(list[Term]):
    def mark(self, term: Term) -> str:
        """What stands for `term` in a line."""
        self.append(term)
        return f"\0{len(self) - 1}\0"

    def pieces(self, line: str) -> list[str | Term]:
        """The terms of `line`, and the text between them."""
        parts = line.replace(MATH, "").split("\0")
        return [self[int(part)] if i % 2 else part for i, part in enumerate(parts)]

    def text(self, line: str) -> str:
        return "".join(map(str, self.pieces(line)))
