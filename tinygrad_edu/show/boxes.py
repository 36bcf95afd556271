"""What each box of a picture says, and which boxes feed it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..ops.op import Array
from . import formulas
from .folding import Group, ModuleCall
from .graph import Node
from .numerals import digits_for, lines
from .terms import Blank, printable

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


def captioned(caption: str, x: Array, digits: int = 4) -> str:
    """The `data` or `grad` of a box. An array gets one digit less, to save room."""
    if x is None:
        return ""
    if isinstance(x, Blank):
        return f"{caption} {x}"
    rows = lines(x, max(digits - 1, 1) if np.ndim(x) else digits_for(x, digits))
    return f"{caption} " + "\n     ".join(rows)


def boxes_of(groups: list[Group], writer: formulas.Writer) -> list[Box]:
    places = {node: i for i, group in enumerate(groups) for node in group.nodes}
    exported = {x for node in places for x in node.inputs if x and places[x] != places[node]}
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
    return "op" if node.inputs else "constant" if node.value is None else "leaf"


def _numbers(node: Node) -> Box:
    shape = f"shape {node.numbers.shape}" if node.numbers.ndim else ""
    data, grad = captioned("data", node.numbers), captioned("grad", node.grad)
    return Box(_kind(node), _listed([node]), "", shape, data, grad)


def _single(node: Node, places: dict[Node, int], writer: formulas.Writer) -> Box:
    if not node.inputs:
        return _numbers(node)
    formula, result = formulas.forward(writer, node)
    code = writer.terms.text(formula.symbols[result].code)
    if len(code) > LONGEST_FORMULA or "\n" in code or formula.definitions:
        rest = ", ..." if node.call.options or None in node.inputs else ""
        code = f"{printable(node.call.op.name)}({_listed([x for x in node.inputs if x])}{rest})"
    inputs = tuple(None if x is None else places[x] for x in node.inputs)
    return _numbers(node)._replace(formula=code, inputs=inputs)


def _module(group: Group, places: dict[Node, int], exported: set[Node]) -> Box:
    ops = [node for node in group.nodes if node.inputs]
    outputs = [node for node in ops if node in exported] or ops[-1:]
    outside = {x: places[x] for op in ops for x in op.inputs if x and places[x] != places[op]}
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
    names = [printable(node.name, LONGEST_NAME) for node in nodes]
    return ", ".join(names if len(names) <= 3 else [names[0], "...", names[-1]])


def _count(nodes: list[Node]) -> str:
    count = sum(node.numbers.size for node in nodes)
    noun = "constant" if nodes[0].value is None else "parameter"
    return f"{count:,} {noun}{'s' * (count != 1)}"
