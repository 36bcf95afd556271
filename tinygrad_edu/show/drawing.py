"""A picture that Graphviz lays out, and what our pictures and pages have in common."""

import html
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from ..extras import extra
from ..files import FilePath, write_whole

# Boxes have a light fill of their own. Arrows and captions are a grey that shows on black too.
INK, FAINT, GREY, BLUE, RED = "#1f2328", "#59636e", "#7d8590", "#0b5cad", "#c2331a"
FILLS = {"leaf": "#dbeafe", "op": "#ffffff", "module": "#fef3c7", "constant": "#eaecef"}


def new_graph(who: str, **attributes: Any) -> Any:
    graph = extra("pygraphviz", who).AGraph(directed=True, strict=False)
    font = {"fontname": "Helvetica", "fontsize": 13}
    graph.graph_attr.update(pad=0.1, margin=0, fontcolor=GREY, **font, **attributes)
    graph.node_attr.update(color=GREY, fontcolor=INK, **font)
    graph.edge_attr.update(color=GREY, arrowsize=0.7)
    return graph


def escaped(text: str) -> str:
    """`text` for one of Graphviz's HTML labels, so that none of it is read as markup."""
    return html.escape(text).replace("\\", "\\\\")


def colored(text: str, color: str) -> str:
    return f'<font color="{color}">{escaped(text)}</font>' if text else ""


def table(*rows: str, align: str = "left") -> str:
    """A label of several `rows`, each already escaped."""
    cells = "".join(f'<tr><td align="{align}">{row}</td></tr>' for row in rows if row)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'


def suffix_of(path: FilePath, *allowed: str) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        raise ValueError(f"save: cannot write '{path}'. End the name in {' or '.join(allowed)}.")
    return suffix


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


class Drawing:
    """`save` it as SVG, PNG or PDF. In a notebook, it shows itself."""

    def __init__(self, graph: Any, layout: str) -> None:
        self._graph, self._layout = graph, layout

    @cached_property
    def svg(self) -> str:
        """The picture as one <svg> element. It has no ids, so several can share a page."""
        text = self._rendered("svg", background="transparent").decode()
        unwanted = r'<!--.*?-->\n?|<title>.*?</title>\n?| id="\w*"'
        return re.sub(unwanted, "", text[text.index("<svg") :], flags=re.DOTALL)

    def save(self, path: FilePath) -> None:
        """Write the picture to a file whose name ends in .svg, .png or .pdf."""
        suffix = suffix_of(path, ".svg", ".png", ".pdf")
        if suffix == ".svg":
            write_whole(path, self.svg.encode())
        else:
            write_whole(path, self._repr_png_(144) if suffix == ".png" else self._rendered("pdf"))

    def _rendered(self, format: str, background: str = "white", dpi: float = 72) -> bytes:
        self._graph.graph_attr.update(bgcolor=background, dpi=dpi)
        return self._graph.draw(format=format, prog=self._layout)

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_png_(self, dpi: float = 96) -> bytes:
        """Jupyter falls back on this in a notebook that is not trusted, where it shows no SVG."""
        width, height = (int(points) / 72 for points in re.findall(r'"(\d+)pt"', self.svg)[:2])
        # At most 40 million pixels in all, and 30,000 along a side.
        dpi = min(dpi, (4e7 / width / height) ** 0.5, 30_000 / max(width, height))
        return self._rendered("png", dpi=dpi)

    def __repr__(self) -> str:
        return '<Drawing: call .save("graph.svg"), or .png or .pdf>'
