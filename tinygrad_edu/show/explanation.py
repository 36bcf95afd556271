"""`explain`: the derivation as text, as a document, and as a page that steps through it."""

import html
import json
import math
import re
import warnings
from numbers import Integral
from pathlib import Path
from string import Template
from typing import Any

from ..check.names import printable
from ..engine import Value, checked_seed
from ..files import FilePath, write_whole
from ..ops.op import Array, Shape
from .derivation import Derivation, Step
from .drawing import BLUE, RED, asset, suffix_of
from .formulas import BLANK, MATH, TAG, aligned, untagged
from .graph import Graph
from .picture import MOST_ARROWS, MOST_BOXES, Box, folded, picture
from .typesetting import latex, markdown

MOST_ENTRIES = 200_000  # of large arrays, in one page
_ADVICE = (
    "That is too much to read. Follow one weight with wrt=, explain one example through one "
    "layer, use arrays in place of scalars, or call tg.draw, which folds each Module into one box."
)
# An <iframe> hands its color scheme to the page inside, so these make it follow the editor's theme.
_THEMES = """<style>
[data-jp-theme-light=true] .tg-steps, .vscode-light .tg-steps { color-scheme: light }
[data-jp-theme-light=false] .tg-steps, .vscode-dark .tg-steps { color-scheme: dark }
</style>"""


def explain(
    y: Value, seed: Any = None, *, wrt: Value | str | None = None, digits: int = 4
) -> "Explanation":
    """The worked derivation of `y.backward(seed)`, which is not run: no `.grad` changes.

    With `wrt`, a Value or its name, it keeps only the steps that lead from there to `y`.

    >>> explain(Value(3.0, label="x") ** 2)  # doctest: +ELLIPSIS
    Forward...
        df/dx = df/df * 2 * x = 1 * 2 * 3 = 6...
    """
    if not isinstance(digits, Integral) or not 1 <= digits <= 17:
        raise ValueError(f"explain: digits is {digits!r}. Write a whole number from 1 to 17.")
    graph = Graph(y, "explain", _ADVICE, wrt)
    if seed is None and y.size != 1:
        raise ValueError(
            f"explain: this Value has shape {y.shape}, so it needs a seed. Write "
            "explain(y.sum()), or pass the gradient at y: explain(y, np.ones(y.shape))."
        )
    if sum(node.needs_grad for node in graph.nodes) > MOST_BOXES:
        raise ValueError(f"explain: the graph has more than {MOST_BOXES} Values. {_ADVICE}")
    if sum(bool(x.label) for node in graph.nodes for x in node.inputs) > MOST_ARROWS:
        raise ValueError(f"explain: the graph has more than {MOST_ARROWS:,} edges. {_ADVICE}")
    graph.backpropagate(checked_seed(y.node.y, seed, "explain: the seed"), keep_shares=True)
    return Explanation(Derivation(graph, digits, blank=False))


class Explanation:
    """Print it for the derivation, or `save` it. In a notebook, it shows the step-through page."""

    def __init__(self, derivation: Derivation) -> None:
        self._answer_key = derivation

    def __repr__(self) -> str:
        return _text(self._answer_key)

    def save(self, path: FilePath, blank: bool = False) -> None:
        """Write the page (.html), the text (.txt), or a typeset document (.md or .tex).

        With `blank`, the answers are left out, which makes it a worksheet. A typeset worksheet
        has a picture, which is saved beside it: sheet-graph.pdf for sheet.tex, or .svg for .md.
        """
        suffix = suffix_of(path, ".html", ".htm", ".txt", ".md", ".tex")
        key = self._answer_key
        sheet = Derivation(key.graph, key.digits, blank) if blank else key
        if suffix in (".md", ".tex"):
            figure = _save_picture(sheet, Path(path), is_latex=suffix == ".tex") if blank else ""
            content = latex(sheet, figure) if suffix == ".tex" else markdown(sheet, figure)
        else:
            content = _text(sheet) if suffix == ".txt" else _page(sheet)
        write_whole(path, f"{content}\n".encode())

    def _repr_html_(self) -> str:
        as_text = f"<pre>{html.escape(str(self))}</pre>"
        try:
            source = html.escape(_page(self._answer_key))
        except ModuleNotFoundError as error:
            return f"{as_text}<p>{html.escape(str(error))}</p>"
        # In a frame of its own, the page shares no style, id or key press with another. Where a
        # notebook is not trusted, Jupyter strips the frame's tags, and the text inside appears.
        return (
            f'<iframe class="tg-steps" title="Backpropagation, step by step" srcdoc="{source}" '
            f'sandbox="allow-scripts" style="width: 100%; height: 36em; border: 0">'
            f"{as_text}</iframe>{_THEMES}"
        )


def _save_picture(sheet: Derivation, path: Path, is_latex: bool) -> str:
    """Save the picture for the worksheet at `path`. Returns its name, which needs no escaping."""
    name = re.sub(r"[^\w.-]", "-", path.stem) + ("-graph.pdf" if is_latex else "-graph.svg")
    grads = {x: f"grad {BLANK}" for x in sheet.nodes if x.grad is not None}
    try:
        drawing = picture(folded(sheet.nodes), grads, "A worksheet's picture", blank=True)
    except ModuleNotFoundError as error:
        warnings.warn(f"{path.name} is saved without its picture. {error}", stacklevel=3)
        return ""
    drawing.save(path.with_name(name))
    return name


def _text(derivation: Derivation) -> str:
    lines = []
    for depth, tagged in derivation.outline():
        # Plain text cannot set two matrices side by side, so only the last side may hold one.
        *sides, last = re.split(r"(?<=[ +]= )", untagged(tagged))
        start = "  " * depth + "".join(side for side in sides if "\n" not in side)
        if "\n" in last and len(start) > 30:  # the matrix moves to a line of its own
            lines.append(start.rstrip())
            start = " " * (2 * depth + 6)
        lines.append(start + last.replace("\n", "\n" + " " * len(start)) if depth else f"\n{last}")
    return "\n".join(lines).lstrip()


def _page(derivation: Derivation) -> str:
    """One HTML file, with the picture, the steps and `page.js` inside it."""
    nodes, large = derivation.nodes, derivation.large_arrays
    places = {node: i for i, node in enumerate(nodes)}

    def for_script(step: Step) -> dict[str, Any]:
        lines = {"heading": [step.heading], "line": step.lines, "note": step.notes}
        text = "".join(f'<p class="{k}">{_html(x)}</p>' for k in lines for x in lines[k] if x)
        grad = step.grad and (places[step.grad[0]], step.grad[1])
        node = step.node and places[step.node]
        return {"phase": step.phase, "html": text, "node": node, "edge": step.edge, "grad": grad}

    # The script swaps the gradient in each box, which must have room for the longest.
    longest = dict(sorted((x.grad for x in derivation.steps if x.grad), key=lambda x: len(x[1])))
    drawing = picture([Box([x]) for x in nodes], longest, "The page of explain", derivation.blank)
    tables = [_table(*x, derivation.digits, MOST_ENTRIES // len(large)) for x in large.values()]
    steps, colors = list(map(for_script, derivation.steps)), {"data": BLUE, "grad": RED}
    data = json.dumps({"steps": steps, "tables": tables, "colors": colors})
    data = data.replace("<", "\\u003c")  # or a tag in it could end the <script>
    parts = {"style": asset("page.css"), "script": asset("page.js"), "svg": drawing.svg}
    page = Template(asset("page.html"))
    return page.substitute(parts, title=html.escape(nodes[-1].label), data=data)


def _html(line: str) -> str:
    def element(found: re.Match[str]) -> str:
        kind, detail, text = found.groups()
        if kind == "name" and len(label := html.unescape(text)) > 24:
            return f'<abbr title="{text}">{html.escape(printable(label, 24))}</abbr>'
        if kind == "summary":
            return f'<button data-table="{detail}">{text}</button>'
        if "\n" in text:  # the style sheet draws a matrix's brackets
            bare = re.sub(r"(?m)^..|[],]", "", text) if detail == "2" else text
            return f'<span class="matrix">{bare}</span>'
        return text

    line = re.sub(f"{MATH}, (shape [^)]*.)", r" <small>\1</small>", html.escape(line))
    return untagged(TAG.sub(element, line))


def _table(shape: Shape, start: Array, digits: int, most: int) -> str:
    """The table that opens at a click on a large array: its first entries, in whole rows."""
    count = min(len(start), most)
    width = min(shape[-1], count)
    rows = aligned(start[: count - count % width].reshape(-1, width), digits)
    part = f"the first {rows.size:,} numbers: " if rows.size < math.prod(shape) else ""
    return part + '<span class="matrix">' + "\n".join(map(" ".join, rows)) + "</span>"
