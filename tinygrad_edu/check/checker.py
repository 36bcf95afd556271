"""`gradcheck`: is this gradient right, and if not, what is the bug?

`problem` and `graphs` turn each kind of call into a scalar function of one vector. `survey` picks
the directions, `probes` compares the claim along each with what `slopes` and `noise` measure, and
`verdict`, `patterns` and `culprit` say what that shows.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.value import Value
from ..nn.module import Module
from .borrowing import borrowed
from .culprit import with_culprit
from .graphs import UNCONNECTED, Graph
from .problem import HandWritten, named_leaves, numbers, with_paths
from .report import GradientError, Report
from .verdict import NOT_FINITE, judge

Named = list[tuple[str, Value]]


def gradcheck(
    f: Callable[..., Any],
    *args: Any,
    grad: Callable[..., Any] | None = None,
    wrt: Module | Value | Iterable[Any] | None = None,
    order: int = 1,
    rng: int | np.random.Generator | None = 0,
    raise_exception: bool = True,
) -> Report:
    """Compare the gradient of `f` at `args` with finite differences. There is nothing to tune.

    `f` takes Values and returns Values of any shape. With `grad=`, both functions are plain NumPy:
    `f` returns a scalar, and `grad` one gradient, or a tuple with one per argument. With `wrt=` (a
    Module or Values), `f` takes no argument. `order=2` checks the second derivatives too.

    A report that is not "right" is raised in a `GradientError`, unless `raise_exception` is false.

    >>> gradcheck(lambda w, x: np.tanh(w @ x), np.eye(2), [0.5, -1.0]).verdict
    'right'
    >>> gradcheck(np.cos, 1.0, grad=np.sin, raise_exception=False).fault
    'sign'
    """
    __tracebackhide__ = True  # pytest then shows the user's line and the report, and not this code
    _check_call(f, args, grad, wrt, order)
    rng = np.random.default_rng(rng)
    owners = [] if wrt is None else _owners(wrt)
    with np.errstate(all="ignore"), borrowed([owner for _, owner in owners]):
        if grad is not None:
            report = judge(HandWritten(f, grad, args), rng)
        elif wrt is not None:
            report = _judge_values(f, _parameters(owners), order, rng)
        else:
            values, named = _variables(f, args)
            # Each call gets containers of its own, which f may change.
            call = lambda: f(*trees.apply(lambda x: x, values))  # noqa: E731
            report = _judge_values(call, named, order, rng)
    if raise_exception and not report:
        raise GradientError(report)
    return report


def _judge_values(
    f: Callable[[], Any], named: Named, order: int, rng: np.random.Generator
) -> Report:
    graph = Graph(f, [(name, leaf) for name, leaf in named if leaf.requires_grad], rng)
    if np.isnan(graph.y).any():
        return Report("undecided", (NOT_FINITE,))
    report = with_culprit(judge(graph, rng), rng, graph)
    if report and graph.uses_other_values:
        return Report("undecided", (UNCONNECTED,))
    if order == 2 and report:
        derivative = graph.derivative(rng)
        second = with_culprit(judge(derivative, rng), rng, derivative, graph)
        precision = max(report.precision, second.precision)
        report = replace(second, subject="second derivative", precision=precision)
    if frozen := sum(not leaf.requires_grad for _, leaf in named):
        report = replace(report, notes=(*report.notes, f"Frozen Values, left out: {frozen}."))
    return report


def _variables(f: Callable[..., Any], args: Any) -> tuple[Any, Named]:
    """`args` as new leaves, in their nesting and by name."""
    args, named = trees.with_arrays(args), []
    for name, x in named_leaves(f, args):
        leaf = Value(numbers(x, name))
        if isinstance(x, Value):
            name, leaf.requires_grad = x.label or name, x.requires_grad
        named.append((name, leaf))
    return trees.rebuild(args, [leaf for _, leaf in named]), named


def _owners(wrt: Any) -> list[tuple[str, Value | Module]]:
    is_iterable = isinstance(wrt, Iterable) and not isinstance(wrt, (Value, dict, np.ndarray))
    owners = list(with_paths("wrt", list(wrt) if is_iterable else wrt))
    for name, x in owners:
        if not isinstance(x, (Value, Module)):
            raise TypeError(
                f"gradcheck: {name} is of type {type(x).__name__}, not a Module or a Value. To "
                "check at plain data, pass it as an argument: gradcheck(f, x)."
            )
        if isinstance(x, Value) and x._call.parents:
            raise ValueError(
                f"gradcheck: {name} was computed from other Values, so it cannot be moved on its "
                "own. Pass the leaves below it, or make it an argument: gradcheck(f, x)."
            )
    return owners


def _parameters(owners: list[tuple[str, Value | Module]]) -> Named:
    """Each leaf once, however often it is tied."""
    names: dict[Value, str] = {}
    for path, x in owners:
        if isinstance(x, Value):
            names.setdefault(x, f"{path} ({x.label})" if x.label else path)
            continue
        for name, parameter in x.named_parameters():
            names.setdefault(parameter, name if len(owners) == 1 else f"{path}.{name}")
    return [(name, leaf) for leaf, name in names.items()]


def _check_call(f: Any, args: Any, grad: Any, wrt: Any, order: Any) -> None:
    if not callable(f):
        raise TypeError(
            f"gradcheck: f is of type {type(f).__name__}, but it must be run again and again. "
            "Pass a function, as in gradcheck(lambda: nn.mse(model(x), y), wrt=model)."
        )
    if grad is not None and not callable(grad):
        raise TypeError("gradcheck: grad must be a function of the same arguments as f.")
    if order not in (1, 2):
        raise ValueError(f"gradcheck: order is {order!r}. Write 1 or 2.")
    if wrt is not None and (args or grad is not None):
        raise TypeError(
            "gradcheck: with wrt=, f takes no argument and there is no grad=. "
            "Write gradcheck(lambda: nn.mse(model(x), y), wrt=model)."
        )
    if grad is not None and order == 2:
        raise ValueError(
            "gradcheck: order=2 needs a function of Values, so it cannot go with grad=. Check a "
            "hand-written Hessian as gradcheck(lambda x: grad(x) @ v, x, grad=lambda x: H(x) @ v)."
        )
