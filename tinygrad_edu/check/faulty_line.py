"""Which line of a hand-written backward pass is at fault.

The user's forward code runs on Values, so the engine knows the true gradient at each of its
variables. The backward code runs as it is, and its `dvar` is marked against the gradient at `var`.
"""

import ast
import linecache
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from types import CodeType, FrameType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .. import trees
from ..engine import Node, Value, ancestors, as_value, switched
from ..nn.holders import children, globals_of, is_library, put
from .graphs import as_one_value
from .hand_written import HandWritten, gradient_name
from .problem import joined
from .report import Report
from .steps import Marker, summary
from .user_state import restoring


def with_faulty_line(report: Report, problem: HandWritten) -> Report:
    """`report` with its first wrong step, if that can be told for sure."""
    x, leaves = problem.x, [Value(array) for array in problem.split(problem.x)]
    results = None if problem.grad is True else problem.forward(x)
    backward = WatchedCall(lambda: problem.gradients(x, *(results or problem.forward(x))))
    forward = WatchedCall(lambda: _on_values(problem, leaves))
    y = as_one_value(forward.result).node
    marker = Marker(y, problem.weights.reshape(y.y.shape)[()])
    if not _agrees_with_measurements(marker, leaves, problem):
        return report

    # After `a[1] = 2 * a[0]`, `da` mixes the gradients at two versions of `a`. Leave it unpaired.
    nodes = {name: v.node for name, v in forward.variables.items() if isinstance(v, Value)}
    pairable = [name for name in nodes if name not in forward.read_while_filled]
    assigned = {name for s in backward.statements for name in s.sets} or set(backward.variables)
    candidates = assigned & set(backward.variables)
    partners = {gradient_name(name, candidates): name for name in pairable}  # {"dh": "h"}
    # After a loop, `h` is from the last turn and `dh` from the first, so they cannot be compared.
    in_loops = {name for s in backward.statements if s.rebinds_in_loop for name in s.sets}
    for d, name in partners.items():
        if d and d not in in_loops and all(name != part.name for part in problem.parts):
            marker.add(nodes[name], name, backward.variables[d])
    for leaf, part, g in zip(leaves, problem.parts, backward.result):
        if leaf.node in marker.true:
            marker.names.setdefault(leaf.node, part.name)
            marker.claims[leaf.node] = 1.0 * g
    if not (node := _first_fault(marker)):
        return report

    # Quote the lines that set the wrong step, and the unchecked temporaries that went into it.
    # A variable that still holds what it held in the forward pass counts as checked.
    names = marker.names
    keys = {x: re.findall(r"\w+", names[x])[-1] for x in marker.claims}  # W, for p['W']
    d_names = {x: gradient_name(key, assigned) for x, key in keys.items()}
    checked = set(d_names.values())
    for name, at in nodes.items():
        if at in marker.true and np.array_equal(backward.variables.get(name, ()), at.y):
            checked.add(name)
    suspects = {d_names[node] or "return"}
    for s in reversed(backward.statements):
        if s.sets & suspects:
            suspects |= s.reads - checked
    lines = [f"  {s.text}" for s in backward.statements if s.sets & suspects]

    step = d_names[node] or names[node]
    slip = marker.describe(node, *marker.carry(marker.claims)[node])
    if len(lines) > 1:
        slip += " The slip is in one of these lines:"
    if unmarked := sorted(suspects & in_loops & set(partners)):  # one of those may be the first
        headline = f"{step} is wrong, and {unmarked[0]} cannot be marked, as a loop resets it."
        return replace(report, findings=(*report.findings, f"{headline} {slip}", *lines))
    marks = {names[x]: mark for x, mark in marker.marks().items()}
    findings = (f"{step} is the first wrong step. {slip}", *lines, *summary(marks))
    return replace(
        report, findings=report.findings + findings, steps=marks, first_wrong=names[node]
    )


def _on_values(problem: HandWritten, leaves: list[Value]) -> Any:
    """Run f on Values. Every float array that it can reach becomes one, or `x.dot(w)` would fail.

    `np.zeros` makes Values too for this call, since a loop may fill its result with Values.
    """

    def stand_in(x: Any) -> Any:
        is_floats = type(x) is np.ndarray and x.dtype.kind == "f"
        return stand_ins.get(id(x), as_value(x) if is_floats else x)

    def zeros(*args: Any, **options: Any) -> Any:
        return stand_in(np.zeros(*args, **options))

    stand_ins: Any = {id(np): SimpleNamespace(**vars(np) | {"zeros": zeros, "empty": zeros})}
    if problem.in_place:
        stand_ins |= {id(x): leaf for (_, x), leaf in zip(problem.args.named, leaves)}
    with restoring(problem.f) as reachable, switched(escapes=[]):
        for holder in (x for x in reachable if isinstance(x, (dict, list, FunctionType))):
            if isinstance(holder, FunctionType) and is_library(holder.__module__):
                continue
            outer = globals_of(holder) if isinstance(holder, FunctionType) else {}
            for key, x in [*children(holder), *outer.items()]:
                if (value := stand_in(x)) is not x:
                    put(holder, key, value)
        args = trees.apply(stand_in, problem.args.with_leaves([leaf.copy() for leaf in leaves]))
        return problem.split_result(problem.f(*args))[0]


def _agrees_with_measurements(marker: Marker, leaves: list[Value], problem: HandWritten) -> bool:
    """Whether the engine finds the measured slopes. It may not, if f treats Values differently."""
    true = joined([marker.true.get(leaf.node, np.zeros(leaf.shape)) for leaf in leaves])
    is_same = np.allclose(np.ravel(marker.order[-1].y), problem.y, atol=1e-6 * problem.magnitude)
    return is_same and all(
        abs((p.claim if p.fits else p.slope.value) - true[p.entries] @ p.weights)
        <= 3 * p.error + 1e-5 * p.size + (0 if p.fits else p.slope.kink)
        for p in problem.probes
    )


def _first_fault(marker: Marker) -> Node | None:
    """The first wrong step that is to blame. Wrong steps before it are dropped from `marker`."""
    # Some people write `dh` for the slope 1 - h**2, and not for the gradient at h. If any inner
    # step is right up to a factor, then this user's names do mean gradients.
    d_is_gradient = any(x.inputs and marker.factor(x, marker.true[x]) > 0 for x in marker.claims)
    is_unsure = False  # whether a step was passed over that may have been to blame
    while node := next((x for x, mark in marker.marks().items() if mark == "wrong"), None):
        blame = _is_to_blame(marker, node, d_is_gradient) if node.inputs else True
        if blame:
            # A missing factor may belong on this line, or on one that was passed over.
            return None if is_unsure and marker.factor(node, marker.true[node]) > 0 else node
        is_unsure |= blame is None
        del marker.claims[node]
    return None


def _is_to_blame(marker: Marker, node: Node, d_is_gradient: bool) -> bool | None:
    """False if later lines make up for this wrong step, as a late `/ N` does. None if unknown."""
    claim, true, below = marker.claims[node], marker.true, ancestors(node)
    later = [x for x in below[:-1] if x in marker.claims]
    right = {x for x in later if marker.agrees(x, true[x])}
    if claim.shape == node.y.shape:
        carried = marker.carry({node: claim})  # as if it were the only slip
        affected = [x for x in later if not marker.is_close(x, carried[x][0], true[x])]
        if right.intersection(affected) or all(x.inputs for x in affected):
            return False
        for x in affected:  # was its error passed on, exactly or with a late factor?
            if marker.factor(x, carried[x][0]) > 0 and marker.factor(x, true[x]) <= 0:
                return True
            if not x.inputs and marker.agrees(x, carried[x][0]):
                return True
        if not d_is_gradient:
            return None
    elif right or claim.size <= node.y.size:
        return False  # it is only laid out in another way, or is summed later

    # `dh` may be meant to hold only some of its shares, or a multiple of a gradient further down.
    arriving = marker.carry({x: true[x] for x in below})
    for x in below:
        if marker.factor(node, true[x]) > 0 or marker.lacks_a_share(node, *arriving[x]):
            return None
    return True


class Statement(NamedTuple):
    text: str
    sets: set[str]  # {"dx"}, for `dx = ...`, `self.dx[i] += ...` and `np.add.at(dx, ...)`
    reads: set[str]
    has_index: bool  # as `dx[i] = ...` has
    rebinds_in_loop: bool  # as `dh = ...` does, and `dw += ...` does not


class WatchedCall:
    """Calls `work` as a debugger would, and keeps the `statements` that ran and the `variables`.

    The variables are the locals and the attributes of `self`. An array is copied after each
    statement that sets it, so `dz = dh; dz *= mask` does not spoil `dh`.
    """

    def __init__(self, work: Callable[[], Any]) -> None:
        self._calls = defaultdict[CodeType, list[Any]](list)
        self.read_while_filled = set[str]()  # arrays that were read, and then written into
        self._statements_in, debugger = cache(_statements_in), sys.gettrace()
        sys.settrace(self._enter)
        try:
            self.result = work()
        finally:
            sys.settrace(debugger)
        # Skip a helper such as sigmoid(z) that is called many times: it has many values of z.
        once = [calls[0] for calls in self._calls.values() if len(calls) == 1]
        self.variables = {k: x for variables, _ in once[::-1] for k, x in variables.items()}
        self.statements = [ran[line] for _, ran in once for line in sorted(ran)]

    def _enter(self, frame: FrameType, *_: Any) -> Any:
        if is_library(frame.f_globals.get("__name__")) or frame.f_code.co_name.startswith("<"):
            return None
        variables, ran, just_set = dict[str, Any](), dict[int, Statement](), set[str]()
        read = set[str]()
        self._calls[frame.f_code].append((variables, ran))

        def before_line(frame: FrameType, *_: Any) -> Any:
            now = {**getattr(frame.f_locals.get("self"), "__dict__", {}), **frame.f_locals}
            for name, x in now.items():
                if name in just_set or not isinstance(variables.get(name), np.ndarray):
                    variables[name] = x.copy() if name in just_set and type(x) is np.ndarray else x
            just_set.clear()
            if statement := self._statements_in(frame.f_code.co_filename).get(frame.f_lineno):
                ran[frame.f_lineno] = statement
                just_set.update(statement.sets)
                read.update(statement.reads)
                if statement.has_index:
                    self.read_while_filled |= statement.sets & read
            return before_line

        return before_line


def _statements_in(filename: str) -> dict[int, Statement]:
    """The simple statement on each line, if the source can be had."""
    lines, found = linecache.getlines(filename), {}
    nodes = [x for x in ast.walk(ast.parse("".join(lines))) if isinstance(x, ast.stmt)]
    looped = {y for x in nodes if isinstance(x, (ast.For, ast.While)) for y in ast.walk(x)}
    for x in (x for x in nodes if not hasattr(x, "body")):
        targets = [y for y in ast.walk(x) if isinstance(getattr(y, "ctx", None), ast.Store)]
        if isinstance(x, ast.Expr) and isinstance(call := x.value, ast.Call):
            is_append = _name(call.func) == "append"
            targets = [getattr(call.func, "value", call)] if is_append else [*call.args[:1]]
        indices = [y.slice for y in targets if isinstance(y, ast.Subscript)]
        sets = {"return"} if isinstance(x, ast.Return) else set(map(_name, targets)) - {""}
        keys = [str(i.value) for i in indices if isinstance(i, ast.Constant)]
        sets |= {f"d{key.removeprefix('d')}" for key in keys}  # grads["W"] counts as dW
        text = " ".join([f"line {x.lineno}:", *map(str.strip, lines[x.lineno - 1 : x.end_lineno])])
        rebinds = x in looped and isinstance(x, ast.Assign) and not indices
        reads = (_names(x) - sets) | _names(getattr(x, "value", None) or x)
        found[x.lineno] = Statement(text, sets, reads, bool(indices), rebinds)
    return found


def _names(tree: ast.AST) -> set[str]:
    return set(map(_name, ast.walk(tree)))


def _name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", "") or getattr(node, "attr", "")
