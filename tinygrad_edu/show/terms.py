"""The parts of a derivation that plain text, the page and LaTeX each write in their own way.

A line is a string in which such a part stands as its place in a list of `Terms`. If term 0 is the
name w and term 1 the number 3, then `w = 3` is kept as `<0> = <1>`. In place of < and > stands a
control character, which no label has (see `printable`), so a label is never taken for markup.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from ..ops.op import Array
from .numerals import lines

MATH = "\1"  # opens and closes an equation within a sentence, as $ does in TeX
LONGEST_LABEL = 200  # characters


def printable(label: Any, longest: int = LONGEST_LABEL) -> str:
    """`label` on one line, with what has no glyph written as Python's escapes."""
    text = str(label) if label or label == 0 else ""
    if len(text) > longest:  # similar names differ most often at one of their ends
        text = f"{text[: longest // 2]}...{text[-longest // 2 :]}"
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)


def math(code: str) -> str:
    return MATH + code + MATH


class Name(NamedTuple):
    label: str
    ndim: int = 0

    def __str__(self) -> str:
        return self.label

    @property
    def operand(self) -> str:
        """A label such as `x*w` needs brackets in a formula."""
        return self.label if re.fullmatch(r"[\w.']+", self.label) else f"({self.label})"


class Derivative(NamedTuple):
    of: Name
    by: Name

    @property
    def ndim(self) -> int:
        return self.by.ndim

    def __str__(self) -> str:
        return f"d{self.of.operand}/d{self.by.operand}"


class Numbers(NamedTuple):
    array: Array
    digits: int

    @property
    def ndim(self) -> int:
        return np.ndim(self.array)

    def __str__(self) -> str:
        return "\n".join(lines(self.array, self.digits))


class Blank:
    """Room for a student's answer."""

    ndim = 0

    def __str__(self) -> str:
        return "________"


Term = Name | Derivative | Numbers | Blank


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
