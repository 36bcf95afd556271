"""Boxes and arrows: the picture of a graph."""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..check.names import printable
from .boxes import Box
from .drawing import BLUE, FAINT, FILLS, GREY, RED, Drawing, colored, escaped, new_graph, table

MOST_COLUMNS = 6  # a deeper graph runs down the page, not across it
FAR, MOST_LENGTH = 8, 400  # in layers: of one arrow, and of all together


def picture(boxes: list[Box], who: str) -> Drawing:
    """In the SVG, box i has the class `n{i}`, and the arrow to its input k the class `e{i}_{k}`."""
    layers = _layers(boxes)
    direction = "LR" if max(layers) < MOST_COLUMNS else "TB"
    # The two limits stop Graphviz from polishing a large layout for seconds.
    limits = {"nslimit": 2, "mclimit": 0.5}
    graph = new_graph(who, rankdir=direction, ranksep=0.3, nodesep=0.2, **limits)
    graph.node_attr.update(shape="box", style="rounded,filled", margin="0.1,0.04", height=0.1)
    sizes = Counter(call for box in boxes for call in box.within)
    frames: dict[Any, Any] = {}
    for i, box in enumerate(boxes):
        frame = graph
        for call in box.within:
            if sizes[call] > 1:
                frame = frames[call] = frames[call] if call in frames else _frame(frame, *call)
        frame.add_node(i, label=_label(box), fillcolor=FILLS[box.kind], **{"class": f"n{i}"})
    _add_arrows(graph, boxes, layers)
    return Drawing(graph, "dot")


def _add_arrows(graph: Any, boxes: list[Box], layers: list[int]) -> None:
    arrows = [
        (source, i, k)
        for i, box in enumerate(boxes)
        for k, source in enumerate(box.inputs)
        if source is not None
    ]
    is_tangled = sum(layers[source] - layers[i] for source, i, _ in arrows) > MOST_LENGTH
    for source, i, k in arrows:
        is_far = is_tangled and layers[source] - layers[i] > FAR
        start = _tag(graph, f"{i}_{k}", boxes[source]) if is_far else source
        weight = 1 if is_far or not boxes[source].inputs else 8  # keeps the main line straight
        graph.add_edge(start, i, weight=weight, **{"class": f"e{i}_{k}"})


def _layers(boxes: list[Box]) -> list[int]:
    """For each box, the length of the longest path from it to the result."""
    layers = [0] * len(boxes)
    for i, box in reversed(list(enumerate(boxes))):
        for source in box.inputs:
            if source is not None:
                layers[source] = max(layers[source], layers[i] + 1)
    return layers


def _label(box: Box) -> str:
    return table(
        f"<b>{escaped(box.name)}</b>" + (f" = {escaped(box.formula)}" if box.formula else ""),
        box.note and colored(box.note, FAINT),
        *_rows(box.data, BLUE),
        *_rows(box.grad, RED),
    )


def _rows(text: str, color: str) -> list[str]:
    # The columns of a matrix must line up. At 12.5 points, Graphviz measures Courier exactly.
    font = 'face="Courier" point-size="12.5"' if "\n" in text else 'face="Helvetica"'
    return [f"<font {font}>{colored(row, color)}</font>" for row in text.splitlines()]


def _frame(graph: Any, module: str, start: int) -> Any:
    label = table(escaped(printable(module)))
    style = {"style": "rounded,dashed", "color": GREY, "labeljust": "l"}
    return graph.add_subgraph(name=f"cluster{start}", label=label, **style)


def _tag(graph: Any, key: str, source: Box) -> str:
    """A small copy of a far box. Many long arrows are hard to follow, and very slow to lay out."""
    style = {"style": "rounded,filled,dashed", "fillcolor": FILLS[source.kind], "width": 0.1}
    graph.add_node(key, label=table(escaped(source.name)), **style)
    return key
