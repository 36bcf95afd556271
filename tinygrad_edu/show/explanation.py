"""`explain`: the derivation as text, as a document, and as a page that steps through it."""

from __future__ import annotations

import html
import re
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any

from ..engine import Value, checked_seed
from ..files import FilePath, write_whole
from .derivation import Derivation
from .drawing import suffix_of
from .folding import folded
from .graph import Graph
from .markup import EQUALS, untagged
from .page import page
from .picture import MOST_BOXES, MOST_EDGES, boxes_of, picture
from .typesetting import latex, markdown

_INSTEAD = (
    "That is too much to read. Follow one weight with wrt=, explain one example through one "
    "layer, use arrays in place of scalars, or call tg.draw, which folds each Module into one box."
)
# The page in an <iframe> is light or dark as that element is, which follows the editor's theme.
_THEMES = """<style>
[data-jp-theme-light=true] .tg-steps, .vscode-light .tg-steps { color-scheme: light }
[data-jp-theme-light=false] .tg-steps, .vscode-dark .tg-steps { color-scheme: dark }
</style>"""


def explain(
    y: Value, seed: Any = None, *, wrt: Value | str | None = None, digits: int = 4
) -> Explanation:
    """The worked derivation of `y.backward(seed)`, which is not run: no `.grad` changes.

    With `wrt`, a Value or its name, it keeps only the steps that lead from there to `y`.

    >>> x = Value(3.0, label="x")
    >>> explain(x**2)
    Forward
      x = 3
      f = x**2 = 3**2 = 9
    <BLANKLINE>
    Backward
      df/df = 1
      Through f = x**2, with df/df = 1:
        df/dx = df/df * 2 * x = 1 * 2 * 3 = 6
    <BLANKLINE>
    Gradients
      df/dx = 6
    """
    if not isinstance(digits, Integral) or not 1 <= digits <= 17:
        raise ValueError(f"explain: digits is {digits!r}. Write a whole number from 1 to 17.")
    graph = Graph(y, "explain", _INSTEAD, wrt)
    if seed is None and y.size != 1:
        raise ValueError(
            f"explain: this Value has shape {y.shape}, so it needs a seed. Write "
            "explain(y.sum()), or pass the gradient at y: explain(y, np.ones(y.shape))."
        )
    if sum(node.needs_grad for node in graph.nodes) > MOST_BOXES:
        raise ValueError(f"explain: the graph has more than {MOST_BOXES} Values. {_INSTEAD}")
    if sum(bool(x.label) for node in graph.nodes for x in node.inputs) > MOST_EDGES:
        raise ValueError(f"explain: the graph has more than {MOST_EDGES:,} edges. {_INSTEAD}")
    graph.backpropagate(checked_seed(y.node.y, seed, "explain: the seed"), keep_shares=True)
    return Explanation(Derivation(graph, digits, blank=False))


class Explanation:
    """Print it for the derivation, or `save` it. In a notebook, it shows the step-through page."""

    def __init__(self, key: Derivation) -> None:
        self._key = key

    def __repr__(self) -> str:
        return text(self._key)

    def save(self, path: FilePath, blank: bool = False) -> None:
        """Write the page (.html), the text (.txt), or a typeset document (.md or .tex).

        With `blank`, the answers are left out, which makes it a worksheet. A typeset worksheet
        has a picture, which is saved beside it: sheet-graph.pdf for sheet.tex, or .svg for .md.
        """
        suffix = suffix_of(path, ".html", ".htm", ".txt", ".md", ".tex")
        sheet = Derivation(self._key.graph, self._key.digits, blank) if blank else self._key
        if suffix in (".md", ".tex"):
            figure = _save_picture(sheet, Path(path), is_latex=suffix == ".tex") if blank else ""
            content = (latex if suffix == ".tex" else markdown)(sheet, figure)
        else:
            content = (text if suffix == ".txt" else page)(sheet)
        write_whole(path, f"{content}\n".encode())

    def _repr_html_(self) -> str:
        as_text = f"<pre>{html.escape(str(self))}</pre>"
        try:
            source = html.escape(page(self._key))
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
    boxes = [box.blanked() for box in boxes_of(folded(sheet.nodes, None), sheet)]
    try:
        picture(boxes, "A worksheet's picture").save(path.with_name(name))
    except ModuleNotFoundError as error:
        warnings.warn(f"{path.name} is saved without its picture. {error}", stacklevel=3)
        return ""
    return name


def text(derivation: Derivation) -> str:
    """The derivation as plain text, where only the last side of an equation may be a matrix."""
    lines = []
    for depth, line in derivation.outline():
        left, *rest = EQUALS.split(line)
        sides = [f" {sign} {side}" for sign, side in zip(rest[::2], rest[1::2])]
        line = "".join([left, *(x for x in sides[:-1] if "\n" not in x), *sides[-1:]])
        line = ("  " * depth if depth else "\n") + untagged(line)
        if matrix := re.search(r" (\[\[[^=]*\n)", line):  # its rows start under one another
            before, rows = line[: matrix.start()], line[matrix.start(1) :]
            indent = " " * (len(before) + 1 if len(before) < 30 else 2 * depth + 6)
            line = before + (" " if len(before) < 30 else f"\n{indent}")
            line += rows.replace("\n", f"\n{indent}")
        lines.append(line)
    return "\n".join(lines).lstrip()
