"""The step-through page: one HTML file, with the picture, the steps and `page.js` inside it."""

from __future__ import annotations

import html
import json
import re
from math import prod
from pathlib import Path
from string import Template
from typing import Any

from ..check.names import printable
from .boxes import boxes_of, captioned
from .derivation import Derivation, Step
from .drawing import BLUE, RED
from .folding import unfolded
from .numerals import cells, has_rows
from .picture import picture
from .terms import Blank, Derivative, Name, Numbers, Summary, Term

LONGEST_NAME = 24  # characters; the rest shows when the pointer rests on it
MOST_ENTRIES = 200_000  # of large arrays, in the whole page


def page(derivation: Derivation) -> str:
    nodes, terms, digits = derivation.nodes, derivation.terms, derivation.digits
    places = {node: i for i, node in enumerate(nodes)}
    large: dict[Any, Summary] = {}  # once each, though an array appears in several steps

    def markup(piece: str | Term) -> str:
        if isinstance(piece, Derivative):
            return "/".join(f"d{_name(name.operand)}" for name in (piece.of, piece.by))
        if isinstance(piece, Name):
            return _name(piece.label)
        text = html.escape(str(piece))
        if isinstance(piece, Summary) and piece.first.size:
            large[key := (piece.shape, hash(piece.first.tobytes()))] = piece
            return f'<button data-table="{list(large).index(key)}">{text}</button>'
        if isinstance(piece, Numbers) and has_rows(piece.array):
            bare = re.sub(r"(?m)^..|[],]", "", text) if piece.ndim == 2 else text
            return f'<span class="matrix">{bare}</span>'
        return re.sub(r"^, (shape \(.*?\))", r" <small>\1</small>", text)

    def paragraphs(lines: list[str], kind: str) -> str:
        found = ("".join(map(markup, terms.pieces(line))) for line in lines if line)
        return "".join(f'<p class="{kind}">{line}</p>' for line in found)

    def described(step: Step) -> dict[str, Any]:
        found: dict[str, Any] = {"phase": step.phase, "edge": step.edge}
        found["node"] = places[step.node] if step.node else None
        found["html"] = (
            paragraphs([step.heading], "heading")
            + paragraphs(step.lines, "line")
            + paragraphs(step.notes, "note")
        )
        if step.grad:
            found["grad"] = places[step.grad[0]], step.grad[1]
        return found

    steps = list(map(described, derivation.steps))
    # The script swaps the text in each box, which must have room for the longest.
    widest = dict(sorted((x["grad"] for x in steps if "grad" in x), key=lambda x: len(x[1])))
    boxes = []
    for i, box in enumerate(boxes_of(unfolded(nodes), derivation)):
        data = captioned("data", Blank()) if derivation.blank and box.inputs else box.data
        boxes.append(box._replace(data=data, grad=widest.get(i, "")))
    tables = [_table(x, digits, MOST_ENTRIES // len(large)) for x in large.values()]
    content = {"steps": steps, "tables": tables, "colors": {"data": BLUE, "grad": RED}}
    return Template(_asset("page.html")).substitute(
        title=html.escape(nodes[-1].label),
        style=_asset("page.css"),
        script=_asset("page.js"),
        picture=picture(boxes, "The page of tg.explain").svg,
        data=json.dumps(content).replace("<", "\\u003c"),  # or a tag in it could end the <script>
    )


def _name(label: str) -> str:
    if len(label) <= LONGEST_NAME:
        return html.escape(label)
    short = html.escape(printable(label, LONGEST_NAME))
    return f'<abbr title="{html.escape(label)}">{short}</abbr>'


def _table(x: Summary, digits: int, most: int) -> str:
    """What opens at a click on a large array."""
    rows = cells(x.first[: max(most // x.first.shape[1], 1), :most], digits)
    count, width = len(rows) * len(rows[0]), max(len(cell) for row in rows for cell in row)
    title = f"shape {x.shape}" + (f": the first {count:,} numbers" if count < prod(x.shape) else "")
    return "\n".join([title, *(" ".join(cell.rjust(width) for cell in row) for row in rows)])


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
