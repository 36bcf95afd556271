"""Which line of a hand-written backward pass is at fault.

The user's forward code runs on Values, so the engine knows the true gradient at each of its
variables. The backward code runs as it is, and its `dvar` is marked against the gradient at `var`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from .. import trees
from ..engine import Node, Value, ancestors, as_value
from ..nn.holders import children, globals_of, is_library, put
from .graphs import as_one_value
from .hand_written import HandWritten, gradient_name
from .marking import Marker, Step, Steps, as_step, paired, summary
from .problem import joined
from .report import Report
from .user_state import restoring
from .variables import Run


def with_faulty_line(report: Report, problem: HandWritten) -> Report:
    """`report` with its first wrong step, if that can be told for sure."""
    with suppress(Exception):  # the forward code cannot take Values, so the verdict stands alone
        return _located(report, problem)
    return report


def _located(report: Report, problem: HandWritten) -> Report:
    x, leaves = problem.x, [Value(array) for array in problem.split(problem.x)]
    results = None if problem.grad is True else problem.forward(x)
    backward = Run(lambda: problem.gradients(x, *(results or problem.forward(x))))
    forward = Run(lambda: _on_values(problem, leaves))
    y = as_one_value(forward.result).node
    marker = Marker(ancestors(y), problem.weights.reshape(y.y.shape)[()])
    if not _agrees_with_measurements(marker, leaves, problem):
        return report

    assigned = {name for s in backward.statements for name in s.sets} or set(backward.variables)
    pairs = list(paired(forward.variables, assigned.intersection(backward.variables)))
    # In a loop, `h` and `dh` end up holding different turns, so they cannot be compared.
    in_loops = {name for s in backward.statements if s.rebinds_in_loop for name in s.sets}
    steps = Steps()
    for name, value, d in pairs:
        if d not in in_loops and not any(name == part.name for part in problem.parts):
            steps[value.node] = as_step(value.node, name, backward.variables[d])
    for leaf, part, g in zip(leaves, problem.parts, backward.result):
        steps[leaf.node] = Step(steps[leaf.node].name if leaf.node in steps else part.name, 1.0 * g)
    steps = {node: steps[node] for node in steps if node in marker.true}
    if not (node := _first_fault(marker, steps)):
        return report

    variables = {x: gradient_name(re.findall(r"\w+", steps[x].name)[-1], assigned) for x in steps}
    name, variable = steps[node].name, variables[node]
    # Quote the lines that set it, and those that set the unchecked temporaries that went into it.
    suspects = {variable or "return"}
    checked = {*variables.values(), *_as_in_forward(forward, backward, marker)}
    for s in reversed(backward.statements):
        suspects |= s.reads - checked if s.sets & suspects else set()
    if any(d in suspects & in_loops for _, _, d in pairs):
        return report
    lines = [f"  {s.text}" for s in backward.statements if s.sets & suspects]
    marks = {steps[node].name: mark for node, mark in marker.marks(steps).items()}
    slip = marker.describe(node, *steps[node], *marker.carry_forward(steps)[node])
    slip += " The slip is in one of these lines:" * (len(lines) > 1)
    findings = f"{variable or name} is the first wrong step. {slip}", *lines, *summary(marks)
    return replace(report, findings=report.findings + findings, steps=marks, first_wrong=name)


def _on_values(problem: HandWritten, leaves: list[Value]) -> Any:
    """The outputs of f. For this call its data are Values too, or `x.dot(w)` would not record.

    So is what `np.zeros` makes, since a loop may fill that with Values.
    """

    def stand_in(x: Any) -> Any:
        is_floats = type(x) is np.ndarray and x.dtype.kind == "f"
        return stand_ins.get(id(x), as_value(x) if is_floats else x)

    def zeros(*args: Any, **options: Any) -> Any:
        return stand_in(np.zeros(*args, **options))

    stand_ins: Any = {id(np): SimpleNamespace(**vars(np) | {"zeros": zeros, "empty": zeros})}
    if problem.in_place:
        stand_ins |= {id(x): leaf for (_, x), leaf in zip(problem.args.named, leaves)}
    with restoring(problem.f) as reachable:
        for holder in (x for x in reachable if isinstance(x, (dict, list, FunctionType))):
            if isinstance(holder, FunctionType) and is_library(holder.__module__):
                continue
            outer = globals_of(holder) if isinstance(holder, FunctionType) else {}
            for key, x in [*children(holder), *outer.items()]:
                if (value := stand_in(x)) is not x:
                    put(holder, key, value)
        args = trees.apply(stand_in, problem.args.filled([leaf.copy() for leaf in leaves]))
        return problem.separate(problem.f(*args))[0]


def _agrees_with_measurements(marker: Marker, leaves: list[Value], problem: HandWritten) -> bool:
    """It may not, if the code does something else on Values, or sits on a kink."""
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


def _first_fault(marker: Marker, steps: Steps) -> Node | None:
    """The first wrong step that is to blame. Those that are not are taken out of `steps`."""
    # Some people's `dh` is the slope of h. An inner step that is right, up to a factor, shows that
    # this user's is the gradient at h.
    inner = [x for x in steps if x.inputs]
    names_hold = any(marker.factor(x, steps[x].claim, marker.true[x]) > 0 for x in inner)
    is_unsure = False
    while node := next((x for x, mark in marker.marks(steps).items() if mark == "wrong"), None):
        blame = _is_to_blame(marker, steps, node, names_hold) if node.inputs else True
        if blame:
            # A missing factor may belong on this line, or on one that was passed over.
            lacks_factor = marker.factor(node, steps[node].claim, marker.true[node]) > 0
            return None if is_unsure and lacks_factor else node
        is_unsure |= blame is None
        del steps[node]
    return None


def _is_to_blame(marker: Marker, steps: Steps, node: Node, names_hold: bool) -> bool | None:
    """False if later lines make up for this wrong step, as a late `/ N` does. None if unknown."""
    claim, true, below = steps[node].claim, marker.true, ancestors(node)
    later = [x for x in below[:-1] if x in steps]
    right = {x for x in later if marker.agrees(x, steps[x].claim, true[x])}
    if claim.shape == node.y.shape:
        carried = marker.carry_forward(steps, only=node)  # as if it were the only slip
        affected = [x for x in later if not marker.agrees(x, carried[x][0], true[x])]
        if right.intersection(affected) or all(x.inputs for x in affected):
            return False
        for x in affected:  # was its error passed on, exactly or with a late factor?
            theirs, derived = steps[x].claim, carried[x][0]
            if marker.factor(x, theirs, derived) > 0 >= marker.factor(x, theirs, true[x]):
                return True
            if not x.inputs and marker.agrees(x, theirs, derived):
                return True
        if not names_hold:
            return None
    elif right or claim.size <= node.y.size:
        return False  # it is only laid out in another way, or is summed later

    # In `dh`, people also keep a multiple, some of the shares, or the gradient a step further on.
    arriving = marker.carry_forward({x: Step("", true[x]) for x in below})
    for x in below:
        if marker.factor(x, claim, true[x]) > 0 or marker.lacks_a_share(x, claim, *arriving[x]):
            return None
    return True
