"""How a line of a derivation is stored, so that text, page and LaTeX can each write it their way.

`w = 3` is stored much as HTML would have it: `<name>w</name> = <numbers>3</numbers>`. The tags are
made of control characters. A label has none of those (see `printable`), so it is never markup.
"""

import re

MATH = "\x01"  # opens and closes an equation within a sentence, as $ does in TeX
TAG = re.compile(r"\x02(\w+) (\d+) ([^\x03]*)\x03")  # its groups are the arguments of `tag`
EQUALS = re.compile(r" (\+?=) (?![^\x02]*\x03)")  # outside any tag


def tag(kind: str, detail: int, text: str) -> str:
    """`text` as one of these kinds, each with a number that tells more of it.

    name: its ndim                       numbers: their ndim
    blank: the rows that the answer has  summary: the array's place in `Writer.large`
    """
    return f"\x02{kind} {detail} {text}\x03"


def math(code: str) -> str:
    return MATH + code + MATH


def untagged(line: str) -> str:
    return re.sub(r"\x02\w+ \d+ |[\x01\x03]", "", line)


def needs_brackets(label: str) -> bool:
    """In a formula, `x*w` and `0.weight` do."""
    return not re.fullmatch(r"(?!\d)[\w.']+", label)
