"""Which op is at fault. A graph recorded each op's inputs, so each can be checked on its own."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ..engine import Node, Value
from ..ops.op import Op
from .graphs import Graph
from .report import Report
from .verdict import Judge

MOST_CALLS = 2000  # to check in one graph

NO_OP = (
    "No op's rule was found wrong on its own. Does f leave the graph, by .data, .item(), "
    ".detach(), no_grad or a rule that is None?"
)
KINKS = (
    "Each op's rule is right, but f sits on several kinks at once, where the chain rule need not "
    "hold. Check at a point nearby."
)


def with_faulty_op(
    report: Report, judge: Judge, graph: Graph, undifferentiated: Graph | None = None
) -> Report:
    """`report` on `graph`, which may be the gradient of another, with the faulty op named."""
    if report.verdict != "wrong" or report.op:
        return report
    # A rule may also give the right numbers by a route that has no gradient.
    rules = _calls(undifferentiated, judge.rng) if undifferentiated else ()
    derivatives = ((op, alone.derivative(judge.rng)) for op, alone in rules)
    for op, alone in chain(_calls(graph, judge.rng), derivatives):
        own = judge(alone, allow_nan=True)  # np.where may have left those entries out
        if own.verdict == "wrong":
            cause = "It does not multiply by g." if alone.ignores_seed() else own.findings[0]
            finding = f"The rule of the op {op.name!r} is at fault. {cause}"
            return replace(report, op=op.name, findings=(*report.findings, finding))
    if report.entries and all(entry.on_kink for entry in report.entries):
        return replace(report, verdict="undecided", fault=None, findings=(KINKS,))
    return replace(report, findings=(*report.findings, NO_OP))


def _calls(graph: Graph, rng: np.random.Generator) -> Iterator[tuple[Op, Graph]]:
    """Each op alone: the first call of each, then the second of each, and so on."""
    seen, ranks, moving = Counter[Op](), {}, set(graph.nodes)
    for node in graph.nodes:
        if node.inputs and node.y.size:
            seen[node.op] += 1
            ranks[node] = seen[node.op]
    for node in sorted(ranks, key=ranks.__getitem__)[:MOST_CALLS]:
        yield node.op, _alone(node, moving, rng)


def _alone(node: Node, moving: set[Node], rng: np.random.Generator) -> Graph:
    inputs = [
        Value(x.y) if x in moving and node.op.rules[i] else x.y for i, x in enumerate(node.inputs)
    ]
    named = [(f"Its input {i}", x) for i, x in enumerate(inputs) if isinstance(x, Value)]
    return Graph(lambda: node.op(*inputs, **node.options), named, rng)
