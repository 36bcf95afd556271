"""`check_steps`: mark gradients that were worked out by hand for the inner Values of a graph."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ..engine import Node, Value, ancestors, checked_seed
from .marking import Marker, Steps, as_step, paired, summary, tolerance
from .names import names_of
from .report import GradientError, Report


def label(variables: Mapping[str, Any]) -> None:
    """Give each Value that has no label the name of its variable: `tg.label(locals())`.

    >>> weight = Value(0.4)
    >>> label(locals())
    >>> weight.label
    'weight'
    """
    if not isinstance(variables, Mapping):
        raise TypeError(f"label: got a {type(variables).__name__}. Write tg.label(locals()).")
    for name, x in variables.items():
        if isinstance(x, Value) and not x.label and not str(name).startswith("_"):
            x.label = str(name)  # a notebook keeps its outputs in _, _1 and so on


@np.errstate(all="ignore")
def check_steps(
    y: Value, claimed: Mapping[Any, Any], digits: int | None = None, raise_exception: bool = True
) -> Report:
    """Mark each claimed gradient of the scalar `y` as "right", "wrong" or "follows".

    `claimed` maps labels or Values to gradients. Or it is `locals()`, where `dx` or `d_x` goes with
    `x`. With `digits`, an answer need only agree to that many significant digits.

    >>> x = Value(3.0, "x")
    >>> square = x * x
    >>> check_steps(5 * square, {square: 5, "x": 15}, raise_exception=False).first_wrong
    'x'
    """
    __tracebackhide__ = True
    if not isinstance(y, Value) or y.size != 1 or not y.requires_grad:
        raise TypeError(
            "check_steps: y must be one number that was computed from Values, outside no_grad, "
            "such as the loss. Sum an array first."
        )
    if digits is not None and (not isinstance(digits, Integral) or digits < 1):
        raise ValueError(f"check_steps: digits is {digits!r}. Write how many, as in digits=3.")
    order = ancestors(y.node)
    steps = _steps(y, order, claimed) if isinstance(claimed, Mapping) else {}
    if not steps:
        raise ValueError(
            'check_steps: there is nothing to mark. Pass a dict such as {"x": 0.5}, or locals() '
            "with a variable dx for some Value x that y was computed from."
        )
    marker = Marker(order, checked_seed(y.node.y, None, "check_steps"), digits)
    if odd := [steps[x].name for x in steps if not np.isfinite(marker.true[x]).all()]:
        raise ValueError(f"check_steps: the gradient at {odd[0]} is not finite. Use other numbers.")
    marks, carried = marker.marks(steps), marker.carry_forward(steps)
    wrong = [node for node in marks if marks[node] == "wrong"]
    named = {steps[node].name: mark for node, mark in marks.items()}
    findings = [
        f"{steps[node].name} is {'wrong too' if i else 'the first wrong step'}. "
        + marker.describe(node, *steps[node], *carried[node])
        for i, node in enumerate(wrong)
    ]
    report = Report(
        "wrong" if wrong else "right",
        (*findings, *summary(named)),
        precision=5 * 0.1**digits if digits else max(tolerance(x.y, steps[x].claim) for x in steps),
        subject="hand-written gradient",
        steps=named,
        first_wrong=steps[wrong[0]].name if wrong else None,
    )
    if raise_exception and not report:
        raise GradientError(report)
    return report


def _steps(y: Value, order: list[Node], claimed: Mapping[Any, Any]) -> Steps:
    in_graph = {node.leaf or node: node for node in order}  # a step gives a weight a new Node
    pairs = list(paired(claimed, claimed))
    if pairs or any(x is y for x in claimed.values()):  # it is locals()
        found = {in_graph.get(x.node.leaf or x.node): (name, claimed[d]) for name, x, d in pairs}
        return {node: as_step(node, *pair) for node, pair in found.items() if node}

    names, steps = names_of(y), Steps()
    by_name = {names[node]: node for node in order if node in names}
    for key, claim in claimed.items():
        if isinstance(key, Value):
            node = in_graph.get(key.node.leaf or key.node)
        else:
            node = by_name.get(key, by_name.get(str(key).removeprefix("d").removeprefix("_")))
        if node is None or node in steps:
            raise ValueError(
                f"check_steps: {key!r:.60} must name one Value that y has a gradient for, once. "
                f"The names are {', '.join(reversed(by_name)):.300}. tg.label(locals()) gives more."
            )
        steps[node] = as_step(node, names.get(node, repr(key)), claim)
    return steps
