"""Check the engine's gradient of a function of Values, and find the op whose rule is wrong.

The graph recorded the inputs of each op, so each can be checked on its own.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from typing import Any

import numpy as np

from .. import engine, trees
from ..engine import Node, Value, read_only
from ..ops.op import Array, Op
from .problem import Context, Problem, joined
from .report import GradientError, Report
from .verdict import judge

MOST_CALLS = 2000  # how many calls of ops to check alone, at most
UNCONNECTED = (
    "To the engine, f is constant: no graph leads from what is checked to its result. To check a "
    "model, pass wrt=model. Or look in f for .data, .item(), .detach(), no_grad or a compiled "
    "function."
)
NO_OP = (
    "No op's rule was found wrong on its own. Does f leave the graph, by .data, .item(), "
    ".detach(), no_grad or a rule that is None?"
)
IGNORES_G = "It does not multiply by g. (To show that, the check starts from g = 2, and not 1.)"
KINKS = (
    "Each op's rule is right, but f sits on several kinks at once, where the chain rule need not "
    "hold. Check at a point nearby."
)
Named = Sequence[tuple[str, Value]]


class WrongShape(GradientError):
    """A rule gave a gradient of the wrong shape, which ends the check with that verdict."""


class Graph(Problem):
    """`f()` as a function of the `named` leaves, whose numbers it replaces with float64 ones."""

    subject = "engine's gradient"

    def __init__(self, f: Callable[[], Any], named: Named, context: Context) -> None:
        self.f, self.named, self.leaves = f, named, [leaf for _, leaf in named]
        start = engine.clock()
        super().__init__([(name, leaf.node.y) for name, leaf in named], context, weigh=False)
        self.nodes = self._between(self._output(self.x))
        if any(node.inputs and node.time < start for node in self.nodes):
            raise ValueError(
                "gradcheck: f uses a Value that was computed from the parameters before the check, "
                "so it cannot follow them as they move. Compute that Value inside f."
            )
        if not self.nodes:
            self.notes = [UNCONNECTED]

    def _output(self, x: Array) -> Value:
        engine.assign(self.leaves, map(read_only, self.split(x)))
        return as_one_value(self.f())

    def outputs(self, x: Array) -> Array:
        return np.ravel(self._output(x).node.y)

    def gradient(self, x: Array) -> Array:
        # A rule that forgets to multiply by g is right for the seed 1, and for no other.
        return self.gradient_for_seed(x, 2 * self.weights) / 2

    def gradient_for_seed(self, x: Array, seed: Array) -> Array:
        y = self._output(x)
        return joined(self._backpropagate(y, read_only(seed.reshape(y.shape).astype(y.dtype))))

    def _between(self, y: Value) -> list[Node]:
        """The Nodes on the way from the leaves to `y`."""
        order, wanted = engine.ancestors(y.node), {leaf.node.leaf for leaf in self.leaves}
        return engine.descendants([node for node in order if node.leaf in wanted], order)

    def _backpropagate(self, y: Value, seed: Array, run: Any = engine.backpropagate) -> list[Array]:
        """The gradient at each leaf. It leaves every `.grad` alone, and does not warn of a NaN."""
        order, found = self._between(y), dict[Any, Array]()
        if ends := [node for node in order if node.leaf]:
            grads = engine.gradients(
                order, seed, ends, lambda x: x.leaf, _fit_or_fail, run, warn=lambda _: None
            )
            for node, g in grads.items():
                found[node.leaf] = found.get(node.leaf, 0) + g
        return [found.get(leaf.node.leaf, np.zeros(leaf.shape)) for leaf in self.leaves]

    def derivative(self) -> "Graph":
        """The problem for order=2, in which the gradient of f takes the place of f."""

        def gradient() -> list[Array]:
            y = as_one_value(self.f())
            return self._backpropagate(y, seed.reshape(y.shape), engine.backpropagate_values)

        # In a larger graph g varies too, so the rules must be differentiable in g as well.
        seed = Value(self.weights)
        self._output(self.x)  # move the leaves back to x
        second = Graph(gradient, [*self.named, ("g", seed)], self.context)
        second.tolerance, second.subject = self.tolerance, "engine's second derivative"
        second.notes = [
            "For order=2, the gradient of g * f is checked as its arguments and g vary."
        ]
        return second

    def each_op(self) -> Iterator[tuple[Op, "Graph"]]:
        """A problem for each call of an op. Every op gets one turn before any gets a second."""
        counters, varying = defaultdict[Op, Iterator[int]](count), set(self.nodes)
        calls = [node for node in self.nodes if node.inputs and node.y.size]
        for node in sorted(calls, key=lambda node: next(counters[node.op]))[:MOST_CALLS]:
            rules = node.op.rules
            inputs = [
                Value(x.y) if x in varying and rules[i] else x.y for i, x in enumerate(node.inputs)
            ]
            named = [(f"Its input {i}", x) for i, x in enumerate(inputs) if isinstance(x, Value)]
            yield node.op, Graph(partial(node.op, *inputs, **node.options), named, self.context)


def check_engine(f: Callable[[], Any], named: Named, order: int, context: Context) -> Report:
    graph = Graph(f, [(name, leaf) for name, leaf in named if leaf.requires_grad], context)
    report = _with_faulty_op(judge(graph), graph.each_op())
    if report and not graph.nodes:
        return Report("undecided", (UNCONNECTED,))
    if report and order == 2:
        # A rule may give the right numbers and yet spoil the second derivative, as by using .data.
        derivatives = ((op, alone.derivative()) for op, alone in graph.each_op())
        second, precision = graph.derivative(), report.precision
        report = _with_faulty_op(judge(second), chain(second.each_op(), derivatives))
        report = replace(report, precision=max(precision, report.precision))
    if frozen := len(named) - len(graph.named):
        report = replace(report, notes=(*report.notes, f"Frozen Values, left out: {frozen}."))
    return report


def _with_faulty_op(report: Report, ops: Iterator[tuple[Op, Graph]]) -> Report:
    if report.verdict != "wrong":
        return report
    for op, alone in ops:
        own = judge(alone, allow_nan=True)  # np.where may have left those entries out
        if own.verdict == "wrong":
            ignores_g = np.nan_to_num(alone.gradient_for_seed(alone.x, 0 * alone.weights)).any()
            cause = IGNORES_G if ignores_g else own.findings[0]
            finding = f"The rule of the op {op.name!r} is at fault. {cause}"
            return replace(report, op=op.name, findings=(*report.findings, finding))
    if report.entries and all(entry.on_kink for entry in report.entries):
        return replace(report, verdict="undecided", fault=None, findings=(KINKS,))
    return replace(report, findings=(*report.findings, NO_OP))


def _fit_or_fail(node: Node, i: int, share: Array) -> Array:
    try:
        return engine.fit_to_input(node, i, share)
    except ValueError as error:
        raise WrongShape(Report("wrong", (str(error),), "shape", node.op.name)) from None


def as_one_value(result: Any) -> Value:
    ys = trees.leaves(result)
    if not ys or any(y is None for y in ys):
        raise TypeError(f"gradcheck: f returned {result!r:.60}. Return the Value to differentiate.")
    return engine.as_value(ys[0] if len(ys) == 1 else np.concatenate(ys, axis=None))
