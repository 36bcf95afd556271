"""What each box of a picture says, and which boxes feed it."""

from __future__ import annotations

from typing import NamedTuple

from . import formulas
from .folding import Group, ModuleCall
from .graph import Node, printable
from .numerals import brief

MOST_BOXES, MOST_EDGES = 500, 1000
LONGEST_FORMULA = 44  # characters


class Box(NamedTuple):
    kind: str  # "leaf", "constant", "op" or "module"
    name: str
    formula: str = ""
    note: str = ""
    data: str = ""
    grad: str = ""
    inputs: tuple[int | None, ...] = ()  # places in the list of boxes; None for a constant number
    within: tuple[ModuleCall, ...] = ()


def boxes_of(groups: list[Group]) -> list[Box]:
    places = {node: i for i, group in enumerate(groups) for node in group.nodes}
    exported = {x for node in places for x in node.inputs if x and places[x] != places[node]}
    boxes = []
    for group in groups:
        if group.module:
            box = _module(group, places, exported)
        elif len(group.nodes) > 1:
            box = Box(_kind(group.nodes[0]), _count(group.nodes), note="shared")
        else:
            box = _single(group.nodes[0], places)
        boxes.append(box._replace(within=group.within))
    return boxes


def _kind(node: Node) -> str:
    return "op" if node.inputs else "constant" if node.value is None else "leaf"


def _numbers(node: Node) -> Box:
    shape = f"shape {node.numbers.shape}" if node.numbers.ndim else ""
    grad = "" if node.grad is None else brief(node.grad)
    return Box(_kind(node), node.name, "", shape, brief(node.numbers), grad)


def _single(node: Node, places: dict[Node, int]) -> Box:
    if not node.inputs:
        return _numbers(node)
    formula, result = formulas.forward(node, set())
    code = formula.symbols[result].code
    if len(code) > LONGEST_FORMULA or formula.definitions:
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
    names = [node.name for node in nodes]
    return ", ".join(names if len(names) <= 3 else [names[0], "...", names[-1]])


def _count(nodes: list[Node]) -> str:
    count = sum(node.numbers.size for node in nodes)
    noun = "constant" if nodes[0].value is None else "parameter"
    return f"{count:,} {noun}{'s' * (count != 1)}"
