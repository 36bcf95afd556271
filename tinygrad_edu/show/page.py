"""The step-through page: one HTML file, with the picture, the steps and `page.js` inside it."""

import html
import json
import re
from math import prod
from string import Template
from typing import Any

from ..check.names import printable
from ..ops.op import Array, Shape
from .derivation import Derivation, Step
from .drawing import BLUE, RED, asset
from .folding import Group
from .markup import MATH, TAG
from .numerals import aligned
from .picture import boxes_of, picture

LONGEST_NAME = 24  # characters; the rest shows when the pointer rests on it
MOST_ENTRIES = 200_000  # of large arrays, in the whole page


def page(derivation: Derivation) -> str:
    nodes, large = derivation.nodes, derivation.large
    places = {node: i for i, node in enumerate(nodes)}

    def for_script(step: Step) -> dict[str, Any]:
        lines = {"heading": [step.heading], "line": step.lines, "note": step.notes}
        text = "".join(f'<p class="{k}">{_html(x)}</p>' for k in lines for x in lines[k] if x)
        grad = step.grad and (places[step.grad[0]], step.grad[1])
        node = step.node and places[step.node]
        return {"phase": step.phase, "html": text, "node": node, "edge": step.edge, "grad": grad}

    steps = list(map(for_script, derivation.steps))
    # The script swaps the gradient in each box, which must have room for the longest.
    longest = dict(sorted((x["grad"] for x in steps if x["grad"]), key=lambda x: len(x[1])))
    boxes = boxes_of([Group([node]) for node in nodes], derivation)
    boxes = [box._replace(grad=longest.get(i, "")) for i, box in enumerate(boxes)]
    boxes = [box.blanked() for box in boxes] if derivation.blank else boxes
    tables = [_table(*x, derivation.digits, MOST_ENTRIES // len(large)) for x in large.values()]
    content = {"steps": steps, "tables": tables, "colors": {"data": BLUE, "grad": RED}}
    return Template(asset("page.html")).substitute(
        title=html.escape(nodes[-1].label),
        style=asset("page.css"),
        script=asset("page.js"),
        picture=picture(boxes, "The page of tg.explain").svg,
        data=json.dumps(content).replace("<", "\\u003c"),  # or a tag in it could end the <script>
    )


def _html(line: str) -> str:
    def element(found: re.Match[str]) -> str:
        kind, detail, text = found.groups()
        if kind == "name" and len(label := html.unescape(text)) > LONGEST_NAME:
            return f'<abbr title="{text}">{html.escape(printable(label, LONGEST_NAME))}</abbr>'
        if kind == "summary":
            return f'<button data-table="{detail}">{text}</button>'
        if "\n" in text:  # the style sheet draws a matrix's brackets
            bare = re.sub(r"(?m)^..|[],]", "", text) if detail == "2" else text
            return f'<span class="matrix">{bare}</span>'
        return text

    line = re.sub(f"{MATH}, (shape [^)]*.)", r" <small>\1</small>", html.escape(line))
    return TAG.sub(element, line).replace(MATH, "")


def _table(shape: Shape, start: Array, digits: int, most: int) -> str:
    """What opens at a click on a large array: whole rows from its `start`, if they fit."""
    width = min(shape[-1], count := min(len(start), most))
    rows = aligned(start[: count - count % width].reshape(-1, width), digits)
    part = f": the first {rows.size:,} numbers" if rows.size < prod(shape) else ""
    return "\n".join([f"shape {shape}{part}", *map(" ".join, rows)])
