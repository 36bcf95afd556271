"""Which nodes share a box: a big graph is folded, one box for each call of a Module."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ..engine import Node

# By default, fold down to 40 boxes. But 150 boxes tell more than 5, if that is the choice.
TOO_FEW, COMFORTABLE, BEARABLE = 6, 40, 150


class ModuleCall(NamedTuple):
    name: str
    start: int  # on the engine's clock


Calls = dict[Node, tuple[ModuleCall, ...]]


@dataclass(eq=False)
class Group:
    """The nodes of one box."""

    nodes: list[Node] = field(default_factory=list)
    within: tuple[ModuleCall, ...] = ()  # the open Modules around it, outermost first
    module: str = ""  # the Module that it stands for, if it is folded


def folded(nodes: list[Node], fold: int | None) -> list[Group]:
    """With the `fold` innermost levels of Modules folded. By default, as many as it takes."""
    calls = _calls_around(nodes)
    levels: Counter[ModuleCall] = Counter()  # 1 for a Module that calls no other
    for around in set(calls.values()):
        for level, call in enumerate(reversed(around), start=1):
            levels[call] = max(levels[call], level)

    @cache
    def groups(fold: int) -> list[Group]:
        return _groups(nodes, calls, {call for call in levels if levels[call] <= fold})

    if fold is not None:
        return groups(fold)
    folds = range(max(levels.values(), default=0))
    enough = bisect_left(folds, True, key=lambda fold: len(groups(fold)) <= COMFORTABLE)
    if enough and len(groups(enough)) < TOO_FEW and len(groups(enough - 1)) <= BEARABLE:
        return groups(enough - 1)
    return groups(enough)


def _calls_around(nodes: list[Node]) -> Calls:
    """For each op, the Module calls during which it ran, outermost first."""
    ops = [node for node in nodes if node.inputs]
    times = [node.time for node in ops]
    marks = ((module, start, i) for i, node in enumerate(ops) for module, start in node.notes)
    ends = {ModuleCall(type(module).__name__, start): i for module, start, i in marks}
    calls: dict[Node, list[ModuleCall]] = {node: [] for node in ops}
    for call in sorted(ends, key=lambda call: call.start):
        for node in ops[bisect_left(times, call.start) : ends[call] + 1]:
            calls[node].append(call)
    return {node: tuple(around) for node, around in calls.items()}


def _groups(nodes: list[Node], calls: Calls, closed: set[ModuleCall]) -> list[Group]:
    groups: dict[object, Group] = {}
    users: dict[Node, dict[Group, None]] = defaultdict(dict)  # as an ordered set
    for node, around in calls.items():
        call = next((call for call in around if call in closed), None)
        empty = Group([], around[: around.index(call)], call.name) if call else Group([], around)
        group = groups.setdefault(call or node, empty)
        group.nodes.append(node)
        for parent in node.inputs:
            users[parent][group] = None

    inputs = set(map(_input_of, groups.values()))
    sources: dict[object, Group] = {}
    for node in nodes:
        if node.inputs:
            continue
        used_by = list(users[node])
        is_parameter = used_by and node not in inputs and all(group.module for group in used_by)
        if is_parameter and len(used_by) == 1:
            used_by[0].nodes.append(node)
        else:  # parameters that the same Modules share have one box between them
            key = (node.needs_grad, *used_by) if is_parameter else node
            within = used_by[0].within if len(used_by) == 1 and node not in inputs else ()
            sources.setdefault(key, Group([], within)).nodes.append(node)
    return [*sources.values(), *groups.values()]


def _input_of(group: Group) -> Node | None:
    """Which operand of a Module's first op is its input, and not a parameter. This is a guess:
    a computed Value if there is one, or else a constant, or else the first leaf.
    """
    operands = [x for x in group.nodes[0].inputs if x.label]
    return min(operands, key=lambda x: (not x.inputs, x.needs_grad))
