"""`explain`: the derivation as text, and as a page that steps through it."""

from __future__ import annotations

import html
import json
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import Any

from ..engine.refusals import checked_seed
from ..engine.value import Value
from ..files import FilePath, write_whole
from .boxes import MOST_BOXES, MOST_EDGES, Box, boxes_of
from .derivation import Derivation, Step
from .drawing import suffix_of
from .folding import unfolded
from .graph import check_graph, read
from .picture import picture

_INSTEAD = (
    "That is too much to read. Explain a part, such as one example through one layer, write it "
    "with arrays in place of scalars, or call tg.draw, which folds each Module into one box."
)


def explain(y: Value, seed: Any = None) -> Explanation:
    """The worked derivation of `y.backward(seed)`, which is not run: no `.grad` changes.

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
    check_graph(y, "explain", MOST_BOXES, _INSTEAD)
    if seed is None and y.size != 1:
        raise ValueError(
            f"explain: this Value has shape {y.shape}, so it needs a seed. Write "
            "explain(y.sum()), or pass the gradient at y: explain(y, np.ones(y.shape))."
        )
    nodes, warnings = read(y, checked_seed(y, seed, "explain: the seed"))
    if sum(x is not None for node in nodes for x in node.inputs) > MOST_EDGES:
        raise ValueError(f"explain: the graph has more than {MOST_EDGES:,} edges. {_INSTEAD}")
    return Explanation(list(Derivation(nodes, warnings).steps()), boxes_of(unfolded(nodes)))


class Explanation:
    """Print it for the derivation, or `save` it as a page. In a notebook, it shows that page."""

    def __init__(self, steps: list[Step], boxes: list[Box]) -> None:
        self._steps, self._boxes = steps, boxes

    def __repr__(self) -> str:
        lines: list[str] = []
        phase = heading = ""
        for step in self._steps:
            if step.phase != phase:
                lines += ["", step.phase]
            if step.heading and step.heading != heading:
                lines.append(f"  {step.heading}")
            lines += [("    " if step.heading else "  ") + line for line in step.lines]
            phase, heading = step.phase, step.heading
        return "\n".join(lines[1:])

    def save(self, path: FilePath) -> None:
        """Write the step-through page: one .html file that needs no network."""
        suffix_of(path, ".html", ".htm")
        write_whole(path, self._page().encode())

    def _page(self) -> str:
        # The script swaps the text in each box, which must have room for the longest.
        grads = sorted((step.grad for step in self._steps if step.grad), key=lambda x: len(x[1]))
        widest = dict(grads)
        boxes = [box._replace(grad=widest.get(box.name, "")) for box in self._boxes]
        data = {"names": [box.name for box in boxes], "steps": list(map(asdict, self._steps))}
        return Template(_asset("page.html")).substitute(
            title=html.escape(boxes[-1].name),
            style=_asset("page.css"),
            script=_asset("page.js"),
            picture=picture(boxes, "The page of tg.explain").svg,
            data=json.dumps(data).replace("<", "\\u003c"),  # or a label could end the <script>
        )

    def _repr_html_(self) -> str:
        try:
            page = html.escape(self._page())
        except ModuleNotFoundError as error:
            return f"<pre>{html.escape(str(self))}</pre><p>{html.escape(str(error))}</p>"
        # In a frame of its own, the page shares no style, id or key press with another.
        return (
            f'<iframe title="Backpropagation, step by step" sandbox="allow-scripts" '
            f'style="width: 100%; height: 36em; border: 0" srcdoc="{page}"></iframe>'
        )


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
