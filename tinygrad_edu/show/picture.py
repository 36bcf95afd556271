"""`draw`, and the picture of a graph: a box for each Value, or for each call of a folded Module."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from .. import nn
from ..check.names import printable
from ..engine import NOT_KEPT, Node, Value, checked_seed
from .drawing import BLUE, FAINT, FILLS, GREY, RED, Drawing, colored, escaped, new_graph, table
from .formulas import BLANK, Formula, Writer, box_text, untagged
from .graph import Graph
from .network import network

Call = tuple[int, str]  # one call of a Module: its start on the engine's clock, and its class name
Calls = dict[Node, tuple[Call, ...]]  # the calls during which each op ran, outermost first
MOST_BOXES, MOST_ARROWS = 500, 1000
_ADVICE = "Draw a part, such as one example or a few time steps, or use arrays in place of scalars."


def draw(
    subject: Value | nn.Module,
    x: Any = None,
    y: Any = None,
    *,
    fold: int | None = None,
    grads: str = "computed",
) -> Drawing:
    """Draw a Value's graph with its data and gradients, or the units of an MLP or a Sequential.

    For a graph, `grads` is "computed" (afresh), "current" (`.grad` as it stands) or "blank". In a
    big graph each Module is folded into one box; `fold=1` folds only the innermost, and `fold=0`
    none. For a network, an example `x` (in,) adds activations, and its target `y` (out,) deltas.

    >>> "grad 6" in draw(Value(3.0, label="x") ** 2).svg
    True
    """
    if grads not in ("computed", "current", "blank"):
        raise ValueError(f"draw: grads is {grads!r}. Write 'computed', 'current' or 'blank'.")
    if isinstance(subject, nn.Module):
        if fold is not None or grads == "current":
            option = "grads='current'" if fold is None else "fold=..."
            raise TypeError(f"draw: {option} is for a graph. Write draw(model(x), {option}).")
        return network(subject, x, y, blank=grads == "blank")

    graph = Graph(subject, "draw", _ADVICE)
    if x is not None or y is not None:
        raise TypeError("draw: a Value takes no example. Write draw(loss) or draw(model, x, y).")
    if fold is not None and (not isinstance(fold, Integral) or fold < 0):
        raise ValueError(f"draw: fold is {fold!r}. Write how many levels to fold: 0, 1, 2, ...")
    if grads == "computed" and subject.size == 1:
        graph.backpropagate(checked_seed(subject.node.y, None, "draw"))
    for node, copy in graph.copies.items():
        if node.needs_grad and grads == "blank":
            copy.grad = BLANK
        elif node.needs_grad and grads == "current":
            g = (node.leaf or node).grad
            g = np.zeros_like(node.y) if g is None else g
            copy.grad = "not kept" if g is NOT_KEPT else g
    boxes = folded(graph.nodes, fold)
    if len(boxes) > MOST_BOXES or len(_arrows(boxes)) > MOST_ARROWS:
        advice = "Put repeated parts in an nn.Module, which folds" if fold is None else "Fold more"
        raise ValueError(
            f"draw: the picture would have more than {MOST_BOXES} boxes or {MOST_ARROWS:,} arrows. "
            f"{advice}. {_ADVICE}"
        )
    return picture(boxes, {x: box_text("grad", x.grad) for x in graph.nodes}, "tg.draw")


@dataclass(eq=False)
class Box:
    nodes: list[Node]  # its parameters, and then its ops
    within: tuple[Call, ...] = ()  # the open Modules around it, outermost first
    module: str = ""  # the Module that it stands for, if it is folded


def folded(nodes: list[Node], fold: int | None = None) -> list[Box]:
    """The boxes for `nodes`. `fold` is how many levels of Modules to fold, from the innermost."""
    calls = _calls_around([node for node in nodes if node.inputs])
    levels: Counter[Call] = Counter()  # 1 for a Module that calls no other
    for around in set(calls.values()):
        for level, call in enumerate(reversed(around), start=1):
            levels[call] = max(levels[call], level)

    def boxes(fold: int) -> list[Box]:
        return _boxes(nodes, calls, {call for call in levels if levels[call] <= fold})

    if fold is None:  # Fold until 40 boxes remain, but prefer up to 150 boxes to 5 or fewer.
        folds = range(max(levels.values(), default=0))
        fold = bisect_left(folds, True, key=lambda fold: len(boxes(fold)) <= 40)
        if fold and len(boxes(fold)) <= 5 and len(boxes(fold - 1)) <= 150:
            fold -= 1
    return boxes(fold)


def _calls_around(ops: list[Node]) -> Calls:
    """A call covers the ops from its start to the last one that it returned."""
    times = [op.time for op in ops]
    ends = {(start, type(m).__name__): i for i, op in enumerate(ops) for m, start in op.returned_by}
    calls: Calls = dict.fromkeys(ops, ())
    for call, end in sorted(ends.items()):
        for op in ops[bisect_left(times, call[0]) : end + 1]:
            calls[op] += (call,)
    return calls


def _boxes(nodes: list[Node], calls: Calls, to_fold: set[Call]) -> list[Box]:
    """One box for each outermost call among `to_fold`, and one for each Node outside those."""
    boxes: dict[object, Box] = {}
    users: dict[Node, dict[Box, None]] = defaultdict(dict)  # as an ordered set
    for op, around in calls.items():
        call = next((call for call in around if call in to_fold), None)
        empty = Box([], around[: around.index(call)], call[1]) if call else Box([], around)
        box = boxes.setdefault(call or op, empty)
        box.nodes.append(op)
        for x in op.inputs:
            users[x][box] = None

    # A graph cannot tell a Module's input from its parameters. Among the operands of its first op,
    # we guess that the input is a computed Value, or else a constant, or else the first leaf.
    operands = ([x for x in box.nodes[0].inputs if x.label] for box in boxes.values())
    inputs = {min(xs, key=lambda x: (not x.inputs, x.needs_grad)) for xs in operands}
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


def picture(boxes: list[Box], grads: dict[Node, str], who: str, blank: bool = False) -> Drawing:
    """Draw `boxes`. `grads` holds text such as "grad 6", and `blank` hides the ops' results.

    In the SVG, box i has the class `n{i}`, and the arrow to its input k the class `e{i}_{k}`.
    """
    arrows = _arrows(boxes)
    depths = [0] * len(boxes)  # the longest path from each box to the result
    for source, i, _ in reversed(arrows):
        depths[source] = max(depths[source], depths[i] + 1)
    direction = "LR" if max(depths) < 6 else "TB"  # a deep graph runs down the page, not across
    # The two limits stop Graphviz from polishing a large layout for seconds.
    graph = new_graph(who, rankdir=direction, ranksep=0.3, nodesep=0.2, nslimit=2, mclimit=0.5)
    graph.node_attr.update(shape="box", style="rounded,filled", margin="0.1,0.04", height=0.1)

    used_outside = {x for box in boxes for x in _inputs(box)}
    outputs = [[x for x in box.nodes if x in used_outside] or box.nodes[-1:] for box in boxes]
    sizes = Counter(call for box in boxes for call in box.within)
    for i, box in enumerate(boxes):
        frame = graph  # an open Module has a dashed frame, unless it is only one box
        for time, module in (call for call in box.within if sizes[call] > 1):
            style = {"style": "rounded,dashed", "color": GREY, "labeljust": "l", "margin": 8}
            title = table(escaped(printable(module)))
            frame = frame.add_subgraph(name=f"cluster{time}", label=title, **style)
        label = _label(box, outputs[i], grads, blank)
        frame.add_node(i, label=label, fillcolor=_fill(box), **{"class": f"n{i}"})

    # Many long arrows are hard to follow and slow to lay out. They start from a copy of their box.
    is_tangled = sum(depths[source] - depths[i] for source, i, _ in arrows) > 400
    for source, i, k in arrows:
        start = str(source)
        weight = 8 if outputs[source][0].inputs else 1  # keeps the main line straight
        if is_tangled and depths[source] - depths[i] > 8:
            start, weight = f"{i}_{k}", 1
            label = table(escaped(_title(outputs[source])))
            style = {"style": "rounded,filled,dashed", "width": 0.1}
            graph.add_node(start, label=label, fillcolor=_fill(boxes[source]), **style)
        graph.add_edge(start, i, weight=weight, **{"class": f"e{i}_{k}"})
    return Drawing(graph, "dot")


def _arrows(boxes: list[Box]) -> list[tuple[int, int, int]]:
    """(j, i, k) for an arrow from box j to input k of box i."""
    places = {node: i for i, box in enumerate(boxes) for node in box.nodes}
    arrows = []
    for i, box in enumerate(boxes):
        sources = [places.get(x, i) for node in box.nodes for x in node.inputs]
        if box.module:  # it gets one arrow from each box
            sources = list(dict.fromkeys(sources))
        arrows += [(source, i, k) for k, source in enumerate(sources) if source != i]
    return arrows


def _inputs(box: Box) -> list[Node]:
    """The Nodes with a name that `box` takes from other boxes."""
    inside = set(box.nodes)
    return list({x: None for op in box.nodes for x in op.inputs if x.label and x not in inside})


def _fill(box: Box) -> str:
    if box.module or box.nodes[0].inputs:
        return FILLS["module" if box.module else "op"]
    return FILLS["leaf" if box.nodes[0].needs_grad else "constant"]


def _label(box: Box, outputs: list[Node], grads: dict[Node, str], blank: bool) -> str:
    last, title = outputs[-1], f"<b>{escaped(_title(outputs))}</b>"
    if len(outputs) > 1 and not last.inputs:
        return table(title, colored("shared", FAINT))
    notes = [f"shape {last.y.shape}"] if last.y.ndim else []
    if box.module:
        parameters = [node for node in box.nodes if node.needs_grad and not node.inputs]
        notes += [_count(parameters)] if parameters else []
        title += escaped(f" = {printable(box.module)}({_listed(_inputs(box))})")
    elif last.inputs:
        title += escaped(f" = {_formula(last)}")
    rows = [title, colored(", ".join(notes), FAINT)]
    data = box_text("data", BLANK if blank and last.inputs else last.y)
    for text, color in (data, BLUE), (grads.get(last, ""), RED):
        # The columns of a matrix must line up. At 12.5 points, Graphviz measures Courier exactly.
        font = 'face="Courier" point-size="12.5"' if "\n" in text else 'face="Helvetica"'
        rows += [f"<font {font}>{colored(row, color)}</font>" for row in text.splitlines()]
    return table(*rows)


def _formula(node: Node) -> str:
    """The op of `node` in full, or if that is long, its name and those of its inputs."""
    formula = Formula(Writer([], digits=4), node, {})
    if len(untagged(formula.code)) <= 44 and not formula.definitions:
        return untagged(formula.code)
    named = [x for x in node.inputs if x.label]
    rest = ", ..." if node.options or len(named) < len(node.inputs) else ""
    return f"{printable(node.op.name)}({_listed(named)}{rest})"


def _title(outputs: list[Node]) -> str:
    return _count(outputs) if len(outputs) > 1 and not outputs[0].inputs else _listed(outputs)


def _listed(nodes: list[Node]) -> str:
    names = [printable(node.label, longest=30) for node in nodes]
    return ", ".join(names if len(names) <= 3 else [names[0], "...", names[-1]])


def _count(leaves: list[Node]) -> str:
    count = sum(leaf.y.size for leaf in leaves)
    noun = "parameter" if leaves[0].needs_grad else "constant"
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
