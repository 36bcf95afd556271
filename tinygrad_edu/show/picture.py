"""Boxes and arrows: the picture of a graph."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ..check.names import printable
from ..engine import Node
from ..ops.op import Array
from .drawing import BLUE, FAINT, FILLS, GREY, RED, Drawing, colored, escaped, new_graph, table
from .folding import Group, ModuleCall
from .formulas import Formula, Writer
from .markup import untagged
from .numerals import BLANK, written

MOST_BOXES, MOST_EDGES = 500, 1000
LONGEST_NAME, LONGEST_FORMULA = 30, 44  # characters
MOST_COLUMNS = 6  # a deeper graph runs down the page, not across it
LONG_ARROW, TANGLED = 8, 400  # in columns crossed: by one arrow, and by all arrows together


class Box(NamedTuple):
    kind: str  # "leaf", "constant", "op" or "module"
    name: str
    formula: str = ""
    note: str = ""
    data: str = ""
    grad: str = ""
    inputs: tuple[int | None, ...] = ()  # places in the list of boxes; None for a plain number
    within: tuple[ModuleCall, ...] = ()

    def blanked(self) -> Box:
        """With room in place of what a student is to work out."""
        data = captioned("data", BLANK) if self.inputs else self.data
        return self._replace(data=data, grad=self.grad and captioned("grad", BLANK))


def captioned(caption: str, x: Array) -> str:
    """The `data` or `grad` of a box. An array gets one digit less, to save room."""
    text = x if x is None or isinstance(x, str) else written(x, 3 if np.ndim(x) else 4)
    return f"{caption} {text}".replace("\n", "\n     ") if text else ""


def boxes_of(groups: list[Group], writer: Writer) -> list[Box]:
    places = {node: i for i, group in enumerate(groups) for node in group.nodes}
    used_outside = {x for node in places for x in node.inputs if places.get(x) != places[node]}
    return [_box(group, places, used_outside, writer) for group in groups]


def _box(group: Group, places: dict[Node, int], used_outside: set[Node], writer: Writer) -> Box:
    first, ops = group.nodes[0], [node for node in group.nodes if node.inputs]
    kind = "module" if group.module else "op" if ops else "leaf" if first.needs_grad else "constant"
    if len(group.nodes) > 1 and not ops:
        return Box(kind, _count(group.nodes), note="shared", within=group.within)
    outputs = [node for node in ops if node in used_outside] or ops[-1:] or [first]
    last, inputs = outputs[-1], [x for op in ops for x in op.inputs]
    notes = [f"shape {last.y.shape}"] if last.y.ndim else []
    if group.module:
        inputs = [x for x in dict.fromkeys(inputs) if x.label and places[x] != places[first]]
        formula = f"{printable(group.module)}({_listed(inputs)})"
        sources = tuple(dict.fromkeys(map(places.get, inputs)))  # one arrow from each box
        parameters = [node for node in group.nodes if node.needs_grad and not node.inputs]
        notes += [_count(parameters)] if parameters else []
    else:
        formula = _formula(first, writer) if ops else ""
        sources = tuple(map(places.get, inputs))
    data, grad = captioned("data", last.y), captioned("grad", last.grad)
    return Box(kind, _listed(outputs), formula, ", ".join(notes), data, grad, sources, group.within)


def _formula(node: Node, writer: Writer) -> str:
    formula, named = Formula(writer, node), [x for x in node.inputs if x.label]
    if len(code := untagged(formula.code)) <= LONGEST_FORMULA and not formula.definitions:
        return code
    rest = ", ..." if node.options or len(named) < len(node.inputs) else ""
    return f"{printable(node.op.name)}({_listed(named)}{rest})"


def _listed(nodes: list[Node]) -> str:
    names = [printable(node.label, LONGEST_NAME) for node in nodes]
    return ", ".join(names if len(names) <= 3 else [names[0], "...", names[-1]])


def _count(nodes: list[Node]) -> str:
    count = sum(node.y.size for node in nodes)
    return f"{count:,} {'parameter' if nodes[0].needs_grad else 'constant'}{'s' * (count != 1)}"


def picture(boxes: list[Box], who: str) -> Drawing:
    """In the SVG, box i has the class `n{i}`, and the arrow to its input k the class `e{i}_{k}`."""
    arrows = [
        (x, i, k) for i, box in enumerate(boxes) for k, x in enumerate(box.inputs) if x is not None
    ]
    depths = [0] * len(boxes)  # the longest path from each box to the result
    for source, i, _ in reversed(arrows):
        depths[source] = max(depths[source], depths[i] + 1)
    direction = "LR" if max(depths) < MOST_COLUMNS else "TB"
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
    # Many long arrows are hard to follow and slow to lay out. They start from a copy of their box.
    is_tangled = sum(depths[source] - depths[i] for source, i, _ in arrows) > TANGLED
    for source, i, k in arrows:
        is_long = is_tangled and depths[source] - depths[i] > LONG_ARROW
        start = _small_copy(graph, f"{i}_{k}", boxes[source]) if is_long else source
        weight = 1 if is_long or not boxes[source].inputs else 8  # keeps the main line straight
        graph.add_edge(start, i, weight=weight, **{"class": f"e{i}_{k}"})
    return Drawing(graph, "dot")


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
    style = {"style": "rounded,dashed", "color": GREY, "labeljust": "l", "margin": 8}
    return graph.add_subgraph(name=f"cluster{start}", label=label, **style)


def _small_copy(graph: Any, key: str, source: Box) -> str:
    style = {"style": "rounded,filled,dashed", "fillcolor": FILLS[source.kind], "width": 0.1}
    graph.add_node(key, label=table(escaped(source.name)), **style)
    return key
