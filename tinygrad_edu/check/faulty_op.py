"""Which op is at fault. A graph recorded each op's inputs, so each can be checked on its own."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..engine.call import Call
from ..engine.higher_order import on_numbers
from ..engine.value import Value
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
    for op, alone in _suspects(graph, undifferentiated, judge.rng):
        own = judge(alone, allow_nan=True)  # np.where may have left those entries out
        if own.verdict == "wrong":
            cause = "It does not multiply by g." if alone.ignores_seed() else own.findings[0]
            finding = f"The rule of the op {op.name!r} is at fault. {cause}"
            return replace(report, op=op.name, findings=(*report.findings, finding))
    if report.entries and all(entry.on_kink for entry in report.entries):
        return replace(report, verdict="undecided", fault=None, findings=(KINKS,))
    return replace(report, findings=(*report.findings, NO_OP))


def _suspects(
    graph: Graph, undifferentiated: Graph | None, rng: np.random.Generator
) -> Iterator[tuple[Op, Graph]]:
    for call in _calls(graph):
        yield call.op, _alone(call, rng)
    # A rule may give the right numbers by a route that has no gradient.
    for call in _calls(undifferentiated) if undifferentiated else ():
        yield call.op, _alone(call, rng).derivative(rng)


def _calls(graph: Graph) -> list[Call]:
    """The first call of each op, then the second of each, and so on."""
    seen, ranks = Counter[Op](), {}
    for node in graph.nodes:
        if node._call.parents and node.size:
            seen[node._call.op] += 1
            ranks[node] = seen[node._call.op]
    wanted = set[Value | None](graph.nodes)
    return [on_numbers(node, wanted) for node in sorted(ranks, key=ranks.__getitem__)[:MOST_CALLS]]


def _alone(call: Call, rng: np.random.Generator) -> Graph:
    inputs = [x if parent is None else Value(x) for x, parent in zip(call.inputs, call.parents)]
    named = [(f"Its input {i}", x) for i, x in enumerate(inputs) if isinstance(x, Value)]
    return Graph(lambda: call.op(*inputs, **call.options), named, rng)
