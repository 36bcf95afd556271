"""Which Nodes share a box: a big graph is folded, one box for each call of a Module."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

from ..engine import Node

Call = tuple[
    int, str
]  # of a Module: when it began on the engine's clock, and the name of its class


@dataclass(eq=False)
class Box:
    nodes: list[Node]  # the last is the one whose numbers it shows
    within: tuple[Call, ...] = ()  # the open Modules around it, outermost first
    module: str = ""  # the Module that it stands for, if it is folded


def folded(nodes: list[Node], fold: int | None = None) -> list[Box]:
    """With the `fold` innermost levels of Modules folded. By default, as many as it takes."""
    calls = _calls_around([node for node in nodes if node.inputs])
    levels: Counter[Call] = Counter()  # 1 for a Module that calls no other
    for around in set(calls.values()):
        for level, call in enumerate(reversed(around), start=1):
            levels[call] = max(levels[call], level)

    @cache
    def boxes(fold: int) -> list[Box]:
        return _boxes(nodes, calls, {call for call in levels if levels[call] <= fold})

    if fold is None:  # Fold down to 40 boxes. But 150 tell more than 5, if that is the choice.
        folds = range(max(levels.values(), default=0))
        fold = bisect_left(folds, True, key=lambda fold: len(boxes(fold)) <= 40)
        if fold and len(boxes(fold)) <= 5 and len(boxes(fold - 1)) <= 150:
            fold -= 1
    return boxes(fold)


def _calls_around(ops: list[Node]) -> dict[Node, tuple[Call, ...]]:
    """For each op, the Module calls during which it ran, outermost first."""
    times = [op.time for op in ops]
    ends = {(start, type(m).__name__): i for i, op in enumerate(ops) for m, start in op.notes}
    calls: dict[Node, tuple[Call, ...]] = dict.fromkeys(ops, ())
    for call, end in sorted(ends.items()):
        for op in ops[bisect_left(times, call[0]) : end + 1]:
            calls[op] += (call,)
    return calls


def _boxes(nodes: list[Node], calls: dict[Node, tuple[Call, ...]], closed: set[Call]) -> list[Box]:
    boxes: dict[object, Box] = {}
    users: dict[Node, dict[Box, None]] = defaultdict(dict)  # as an ordered set
    for op, around in calls.items():
        call = next((call for call in around if call in closed), None)
        empty = Box([], around[: around.index(call)], call[1]) if call else Box([], around)
        box = boxes.setdefault(call or op, empty)
        box.nodes.append(op)
        for x in op.inputs:
            users[x][box] = None

    # A graph cannot tell a Module's input from its parameters. Among the operands of its first op,
    # we guess that the input is a computed Value, or else a constant, or else the first leaf.
    operands = ([x for x in box.nodes[0].inputs if x.label] for box in boxes.values())
    inputs = {min(some, key=lambda x: (not x.inputs, x.needs_grad)) for some in operands}
    leaves: dict[object, Box] = {}
    for leaf in (node for node in nodes if not node.inputs):
        used_by = list(users[leaf])
        is_parameter = used_by and leaf not in inputs and all(box.module for box in used_by)
        if is_parameter and len(used_by) == 1:
            used_by[0].nodes.insert(0, leaf)
        else:  # parameters that the same Modules share have one box between them
            key = (leaf.needs_grad, *used_by) if is_parameter else leaf
            within = used_by[0].within if len(used_by) == 1 and leaf not in inputs else ()
            leaves.setdefault(key, Box([], within)).nodes.append(leaf)
    return [*leaves.values(), *boxes.values()]
