"""Which op is at fault. A graph recorded each op's inputs, so each can be checked on its own."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count

import numpy as np

from ..engine import Value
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
    report: Report, judge: Judge, graph: Graph, original: Graph | None = None
) -> Report:
    """`report` with the faulty op named. For order=2, `graph` is the gradient of `original`."""
    if report.verdict != "wrong" or report.op:
        return report
    # A rule may give the right numbers and yet spoil the second derivative, as by using .data.
    rules = _each_op(original, judge.rng) if original else ()
    derivatives = ((op, alone.derivative(judge.rng)) for op, alone in rules)
    for op, alone in chain(_each_op(graph, judge.rng), derivatives):
        own = judge(alone, allow_nan=True)  # np.where may have left those entries out
        if own.verdict == "wrong":
            cause = "It does not multiply by g." if alone.ignores_seed() else own.findings[0]
            finding = f"The rule of the op {op.name!r} is at fault. {cause}"
            return replace(report, op=op.name, findings=(*report.findings, finding))
    if report.entries and all(entry.on_kink for entry in report.entries):
        return replace(report, verdict="undecided", fault=None, findings=(KINKS,))
    return replace(report, findings=(*report.findings, NO_OP))


def _each_op(graph: Graph, rng: np.random.Generator) -> Iterator[tuple[Op, Graph]]:
    """Each op alone: the first call of each, then the second of each, and so on."""
    counters = defaultdict[Op, Iterator[int]](count)
    calls = [node for node in graph.nodes if node.inputs and node.y.size]
    varying = set(graph.nodes)
    for node in sorted(calls, key=lambda node: next(counters[node.op]))[:MOST_CALLS]:
        rules = node.op.rules
        inputs = [
            Value(x.y) if x in varying and rules[i] else x.y for i, x in enumerate(node.inputs)
        ]
        named = [(f"Its input {i}", x) for i, x in enumerate(inputs) if isinstance(x, Value)]
        yield node.op, Graph(partial(node.op, *inputs, **node.options), named, rng)
