"""Which nodes share a box: a big graph is folded, one box for each call of a Module."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from .graph import Node

COMFORTABLE = 40  # boxes; a graph with no more than this is drawn in full
IDEAL = 20  # and a bigger one is folded to about this many


class ModuleCall(NamedTuple):
    name: str
    start: int  # on the engine's clock


@dataclass(eq=False)
class Group:
    """The nodes of one box."""

    nodes: list[Node] = field(default_factory=list)
    within: tuple[ModuleCall, ...] = ()  # the open Modules around it, outermost first
    module: str = ""  # the Module that it stands for, if it is folded


def unfolded(nodes: list[Node]) -> list[Group]:
    return [Group([node]) for node in nodes]


def folded(nodes: list[Node], depth: int | None) -> list[Group]:
    """With `depth` levels of Modules open. By default, as many as stay legible."""
    calls = _calls_around(nodes)
    deepest = max(map(len, calls.values()), default=0)
    if depth is not None or len(nodes) <= COMFORTABLE:
        return _groups(nodes, calls, deepest if depth is None else depth)
    choices = [_groups(nodes, calls, 0)]
    while len(choices[-1]) < IDEAL and len(choices) <= deepest:
        choices.append(_groups(nodes, calls, len(choices)))
    return min(choices, key=lambda groups: abs(math.log(len(groups) / IDEAL)))


def _calls_around(nodes: list[Node]) -> dict[Node, tuple[ModuleCall, ...]]:
    """For each op, the Module calls during which it ran, outermost first."""
    ops = [(node, node.value) for node in nodes if node.inputs and node.value is not None]
    times = [value._time for _, value in ops]
    ends = {ModuleCall(*mark): i for i, (_, value) in enumerate(ops) for mark in value._modules}
    calls: dict[Node, tuple[ModuleCall, ...]] = {node: () for node, _ in ops}
    for call in sorted(ends, key=lambda call: call.start):
        for node, _ in ops[bisect_right(times, call.start) : ends[call] + 1]:
            calls[node] += (call,)
    return calls


def _groups(
    nodes: list[Node], calls: dict[Node, tuple[ModuleCall, ...]], depth: int
) -> list[Group]:
    groups: dict[object, Group] = {}
    users: dict[Node | None, dict[Group, None]] = defaultdict(dict)  # as an ordered set
    for node, around in calls.items():
        key, module = (around[depth], around[depth].name) if len(around) > depth else (node, "")
        group = groups.setdefault(key, Group([], around[:depth], module))
        group.nodes.append(node)
        for parent in node.inputs:
            users[parent][group] = None

    # A graph does not know parameters from inputs. What a Module reads first is taken as its input.
    inputs = {group.nodes[0].inputs[0] for group in groups.values()}
    sources: dict[object, Group] = {}
    for node in nodes:
        if node.inputs:
            continue
        used_by = list(users[node])
        is_parameter = node not in inputs and all(group.module for group in used_by)
        if is_parameter and len(used_by) == 1:
            used_by[0].nodes.append(node)
        else:  # parameters that the same Modules share have one box between them
            kin = (node.value is None, *used_by) if is_parameter else node
            within = used_by[0].within if len(used_by) == 1 and node not in inputs else ()
            sources.setdefault(kin, Group([], within)).nodes.append(node)
    return [*sources.values(), *groups.values()]
