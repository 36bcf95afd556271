"""Which line of a hand-written backward pass is at fault.

The user's forward code runs on Values, so the engine knows the true gradient at each of its
variables. The backward code runs as it is, and its `dvar` is marked against the gradient at `var`.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .. import trees
from ..engine import Node, Value, ancestors, as_value
from ..nn.holders import put
from .graphs import as_one_value
from .hand_written import HandWritten, gradient_name
from .marking import Marker, Step, Steps, paired, step, summary
from .problem import joined
from .report import Report
from .user_state import named_by, reachable
from .variables import Run, Statement

MOST_LINES = 8  # to quote


def with_faulty_line(report: Report, problem: HandWritten) -> Report:
    """`report` with its first wrong step, if that can be told for sure."""
    with suppress(Exception):  # the forward code cannot take Values, so the verdict stands alone
        return _located(report, problem)
    return report


def _located(report: Report, problem: HandWritten) -> Report:
    x, leaves = problem.x, [Value(array) for array in problem.split(problem.x)]
    ahead = None if problem.grad is True else problem.forward(x)
    backward = Run(lambda: problem.gradients(x, *(ahead or problem.forward(x))))
    statements = list(backward.statements())
    assigned = {name for s in statements for name in s.sets} or set(backward.variables)
    forward = Run(lambda: _on_values(problem, leaves))
    y = as_one_value(forward.result).node
    marker = Marker(ancestors(y), problem.weights.reshape(y.y.shape)[()])
    if not _agrees_with_measurements(marker, leaves, problem):
        return report

    pairs = list(paired(forward.variables, assigned.intersection(backward.variables)))
    unsteady = _unsteady(backward, statements)
    steps = Steps()
    for name, value, d in pairs:
        if d not in unsteady and not any(name == part.name for part in problem.parts):
            steps[value.node] = step(value.node, name, backward.variables[d])
    for leaf, part, g in zip(leaves, problem.parts, backward.result):
        steps[leaf.node] = Step(steps[leaf.node].name if leaf.node in steps else part.name, 1.0 * g)
    steps = {node: steps[node] for node in steps if node in marker.true}
    if not (node := _first_fault(marker, steps)):
        return report

    variables = {x: gradient_name(re.findall(r"\w+", steps[x].name)[-1], assigned) for x in steps}
    name, variable = steps[node].name, variables[node]
    # Quote the lines that set it, and those that set the temporaries that went into them.
    quoted = {variable or "return"}
    sound = {*variables.values(), *_as_in_forward(forward, backward, marker)}
    for s in reversed(statements):
        quoted |= s.reads - sound if s.sets & quoted else set()
    if any(d in quoted and d in unsteady for _, _, d in pairs):
        return report
    marks = {steps[node].name: mark for node, mark in marker.marks(steps).items()}
    slip = marker.describe(node, name, steps[node].claim, *marker.carry(steps)[node])
    lines = [*{f"  {s.text}": 0 for s in statements if s.sets & quoted}][-MOST_LINES:]
    slip += " Look at these lines:" * (len(lines) > 1)
    findings = f"{variable or name} is the first wrong step. {slip}", *lines, *summary(marks)
    return replace(report, findings=report.findings + findings, steps=marks, first_wrong=name)


def _on_values(problem: HandWritten, leaves: list[Value]) -> Any:
    """The outputs of f. For this call its data are Values too, or `x.dot(w)` would not record."""
    moved = zip(problem.args.named, leaves) if problem.in_place else ()
    stand_ins = {id(array): leaf for (_, array), leaf in moved}

    def as_stand_in(x: Any) -> Any:
        is_floats = type(x) is np.ndarray and x.dtype.kind == "f"
        return stand_ins.get(id(x), as_value(x)) if is_floats else x

    with ExitStack() as undo:
        for holder in reachable(problem.f):
            for key, x in named_by(holder):
                if (value := as_stand_in(x)) is not x:
                    undo.callback(put, put(holder, key, value), key, x)
        args = trees.apply(as_stand_in, problem.args.filled([leaf.copy() for leaf in leaves]))
        return problem.separate(problem.f(*args))[0]


def _agrees_with_measurements(marker: Marker, leaves: list[Value], problem: HandWritten) -> bool:
    """The engine is no witness if the code does something else on Values, or sits on a kink."""
    true = joined([marker.true.get(leaf.node, np.zeros(leaf.shape)) for leaf in leaves])
    is_same = np.allclose(np.ravel(marker.order[-1].y), problem.y, atol=1e-6 * problem.magnitude)
    return is_same and all(
        abs((p.claim if p.fits else p.slope.value) - true[p.entries] @ p.weights)
        <= 3 * p.error + 1e-5 * p.size + (0 if p.fits else p.slope.kink)
        for p in problem.probes
    )


def _as_in_forward(forward: Run, backward: Run, marker: Marker) -> Iterator[str]:
    """The variables that hold in the backward pass what they held in the forward one."""
    for name, x in forward.variables.items():
        later: Any = backward.variables.get(name)
        if isinstance(x, Value) and x.node in marker.true and np.array_equal(x.node.y, later):
            yield name


def _unsteady(backward: Run, statements: list[Statement]) -> set[str]:
    """Variables that end up as something else: set anew in a loop, or changed through an alias."""
    found = {name for s in statements if s.in_loop and not s.in_place for name in s.sets}
    changed = {name for s in statements if s.in_place for name in s.sets}
    arrays = {id(backward.variables.get(name)) for name in changed}
    return found | {
        k for k, x in backward.variables.items() if id(x) in arrays and k not in changed
    }


def _first_fault(marker: Marker, steps: Steps) -> Node | None:
    """The first wrong step that is to blame. Those that are not are taken out of `steps`."""
    is_unsure = False
    while node := next((x for x, mark in marker.marks(steps).items() if mark == "wrong"), None):
        claim = steps[node].claim
        excuse = _excuse(marker, steps, node) if node.inputs else None
        if not excuse:
            # With a factor that is left over, nobody can tell which line should have had it.
            return None if is_unsure and marker.factor(node, claim, marker.true[node]) > 0 else node
        is_unsure |= excuse == "perhaps"
        del steps[node]
    return None


def _excuse(marker: Marker, steps: Steps, node: Node) -> str | None:
    """Whether later lines make up for a wrong inner step, as a late `/ N` does."""
    claim, true = steps[node].claim, marker.true
    below = [x for x in ancestors(node)[:-1] if x in steps]
    right = {x for x in below if marker.agrees(x, steps[x].claim, true[x])}
    if claim.shape != node.y.shape:  # it lacks a sum, or is only laid out in another way
        return "surely" if right or claim.size <= node.y.size else None

    carried = marker.carry(steps, only=node)  # as if it were the only slip
    spoiled = [x for x in below if not marker.agrees(x, carried[x][0], true[x])]
    if right.intersection(spoiled) or all(x.inputs for x in spoiled):
        return "surely"
    for x in spoiled:
        is_pending = x.inputs and marker.factor(x, steps[x].claim, true[x]) > 0
        if marker.agrees(x, steps[x].claim, carried[x][0]) and not is_pending:
            return None  # its error was passed on
    # Another slip hides what became of it. People do keep a multiple in `dx`, or one share, or the
    # gradient a step further on, such as that before an activation.
    is_usual = any(marker.factor(x, claim, true[x]) > 0 for x in ancestors(node))
    return "perhaps" if is_usual or marker.lacks_a_share(node, claim, *carried[node]) else None
