"""What each box of a picture says, and which boxes feed it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..check.names import printable
from ..engine import Node
from ..ops.op import Array
from .folding import Group, ModuleCall
from .formulas import Formula, Writer
from .numerals import digits_for, lines
from .terms import Blank

MOST_BOXES, MOST_EDGES = 500, 1000
LONGEST_NAME, LONGEST_FORMULA = 30, 44  # characters


class Box(NamedTuple):
    kind: str  # "leaf", "constant", "op" or "module"
    name: str
    formula: str = ""
    note: str = ""
    data: str = ""
    grad: str = ""
    inputs: tuple[int | None, ...] = ()  # places in the list of boxes; None for a constant number
    within: tuple[ModuleCall, ...] = ()


def captioned(caption: str, x: Array) -> str:
    """The `data` or `grad` of a box. An array gets one digit less, to save room."""
    if x is None:
        return ""
    if isinstance(x, (str, Blank)):
        return f"{caption} {x}"
    rows = lines(x, 3 if np.ndim(x) else digits_for(x, 4))
    return f"{caption} " + "\n     ".join(rows)


def boxes_of(groups: list[Group], writer: Writer) -> list[Box]:
    places = {node: i for i, group in enumerate(groups) for node in group.nodes}
    exported = {x for node in places for x in node.inputs if places.get(x) != places[node]}
    boxes = []
    for group in groups:
        if group.module:
            box = _module(group, places, exported)
        elif len(group.nodes) > 1:
            box = Box(_kind(group.nodes[0]), _count(group.nodes), note="shared")
        else:
            box = _single(group.nodes[0], places, writer)
        boxes.append(box._replace(within=group.within))
    return boxes


def _kind(node: Node) -> str:
    return "op" if node.inputs else "leaf" if node.needs_grad else "constant"


def _numbers(node: Node) -> Box:
    shape = f"shape {node.y.shape}" if node.y.ndim else ""
    data, grad = captioned("data", node.y), captioned("grad", node.grad)
    return Box(_kind(node), _listed([node]), "", shape, data, grad)


def _single(node: Node, places: dict[Node, int], writer: Writer) -> Box:
    if not node.inputs:
        return _numbers(node)
    formula, named = Formula(writer, node), [x for x in node.inputs if x.label]
    code = writer.terms.text(formula.code)
    if len(code) > LONGEST_FORMULA or formula.definitions:
        rest = ", ..." if node.options or len(named) < len(node.inputs) else ""
        code = f"{printable(node.op.name)}({_listed(named)}{rest})"
    inputs = tuple(places.get(x) for x in node.inputs)
    return _numbers(node)._replace(formula=code, inputs=inputs)


def _module(group: Group, places: dict[Node, int], exported: set[Node]) -> Box:
    ops = [node for node in group.nodes if node.inputs]
    outputs = [node for node in ops if node in exported] or ops[-1:]
    outside = {x: places[x] for op in ops for x in op.inputs if x.label and places[x] != places[op]}
    parameters = [node for node in group.nodes if _kind(node) == "leaf"]
    box = _numbers(outputs[-1])
    return box._replace(
        kind="module",
        name=_listed(outputs),
        formula=f"{printable(group.module)}({_listed(list(outside))})",
        note=", ".join(filter(None, [box.note, _count(parameters) if parameters else None])),
        inputs=tuple(dict.fromkeys(outside.values())),
    )


def _listed(nodes: list[Node]) -> str:
    names = [printable(node.label, LONGEST_NAME) for node in nodes]
    return ", ".join(names if len(names) <= 3 else [names[0], "...", names[-1]])


def _count(nodes: list[Node]) -> str:
    count = sum(node.y.size for node in nodes)
    noun = "parameter" if nodes[0].needs_grad else "constant"
    return f"{count:,} {noun}{'s' * (count != 1)}"
