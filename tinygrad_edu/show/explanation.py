"""`explain`: the derivation as text, as a document, and as a page that steps through it."""

from __future__ import annotations

import html
from numbers import Integral
from typing import Any

from ..engine import Value, checked_seed
from ..files import FilePath, write_whole
from .boxes import MOST_BOXES, MOST_EDGES
from .derivation import Derivation, Step, outline
from .drawing import suffix_of
from .graph import Graph
from .numerals import has_rows
from .page import page
from .terms import Numbers, Terms
from .typesetting import latex, markdown

_INSTEAD = (
    "That is too much to read. Follow one weight with wrt=, explain one example through one "
    "layer, use arrays in place of scalars, or call tg.draw, which folds each Module into one box."
)
# A frame takes its light or dark scheme from the element that holds it.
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
    return Explanation(graph, digits)


class Explanation:
    """Print it for the derivation, or `save` it. In a notebook, it shows the step-through page."""

    def __init__(self, graph: Graph, digits: int) -> None:
        self._key = Derivation(graph, digits, blank=False)

    def __repr__(self) -> str:
        return text(self._key.steps, self._key.terms)

    def save(self, path: FilePath, blank: bool = False) -> None:
        """Write the page (.html), the text (.txt), or a typeset document (.md or .tex).

        With `blank`, the answers are left out, which makes it a worksheet.
        """
        suffix = suffix_of(path, ".html", ".htm", ".txt", ".md", ".tex")
        derivation = Derivation(self._key.graph, self._key.digits, blank) if blank else self._key
        write = {".txt": text, ".md": markdown, ".tex": latex}.get(suffix)
        content = write(derivation.steps, derivation.terms) if write else page(derivation)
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


def text(steps: list[Step], terms: Terms) -> str:
    """The derivation as plain text, where only a result has room for the rows of a matrix."""

    def has_matrix(side: str) -> bool:
        return any(isinstance(x, Numbers) and has_rows(x.array) for x in terms.pieces(side))

    lines = []
    for depth, line in outline(steps):
        first, *sides = line.split(" = ")
        kept = [side for side in sides[:-1] if not has_matrix(side)]
        written = "  " * depth if depth else "\n"
        for piece in map(str, terms.pieces(" = ".join([first, *kept, *sides[-1:]]))):
            if "\n" in piece and len(written) > 30:
                written = written.rstrip() + "\n" + "  " * (depth + 3)
            written += piece.replace("\n", "\n" + " " * len(written.rpartition("\n")[2]))
        lines.append(written)
    return "\n".join(lines).lstrip()
