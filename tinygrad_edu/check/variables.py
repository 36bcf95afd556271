"""Watch the user's code run, as a debugger does, to learn which lines set which variables."""

import ast
import linecache
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from ..nn.holders import is_library


class Statement(NamedTuple):
    text: str
    sets: set[str]  # {"dx"}, for `dx = ...`, `self.dx[i] += ...` and `np.add.at(dx, ...)`
    reads: set[str]
    in_loop: bool
    rebinds_in_loop: bool  # as `dh = ...` does, and `dw += ...` does not


class Run:
    """One call of `work`: the `statements` that ran, and the `variables` that it had.

    Those are its locals and the attributes of `self`. An array is kept as its own last statement
    left it, so `dz = dh; dz *= mask` does not spoil `dh`.
    """

    def __init__(self, work: Callable[[], Any]) -> None:
        self._calls = defaultdict[CodeType, list[dict[str, Any]]](list)
        self._ran = defaultdict[CodeType, dict[int, Statement]](dict)
        self._statements_in = cache(_statements_in)
        debugger = sys.gettrace()
        sys.settrace(self._enter)
        try:
            self.result = work()
        finally:
            sys.settrace(debugger)
        # A helper such as sigmoid(z), which is called many times, has no one z.
        once = [code for code, calls in self._calls.items() if len(calls) == 1]
        self.variables = {k: x for code in once[::-1] for k, x in self._calls[code][0].items()}
        self.statements = [s for code in once for _, s in sorted(self._ran[code].items())]

    def _enter(self, frame: FrameType, *_: Any) -> Any:
        code, variables = frame.f_code, dict[str, Any]()
        last: Any = None  # the statement that has just run
        if is_library(frame.f_globals.get("__name__")) or code.co_name.startswith("<"):
            return None
        self._calls[code].append(variables)

        def before_line(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal last
            now = {**getattr(frame.f_locals.get("self"), "__dict__", {}), **frame.f_locals}
            for name, x in now.items():
                is_set = last is not None and name in last.sets
                if is_set and not last.in_loop and isinstance(x, np.ndarray):
                    variables[name] = x.copy()
                elif is_set or not isinstance(variables.get(name), np.ndarray):
                    variables[name] = x
            if last := self._statements_in(code.co_filename).get(frame.f_lineno):
                self._ran[code][frame.f_lineno] = last
            return before_line

        return before_line


def _statements_in(filename: str) -> dict[int, Statement]:
    """The simple statement on each line, if the source can be had."""
    lines, found = linecache.getlines(filename), {}
    nodes = [x for x in ast.walk(ast.parse("".join(lines))) if isinstance(x, ast.stmt)]
    looped = {y for x in nodes if isinstance(x, (ast.For, ast.While)) for y in ast.walk(x)}
    for x in (x for x in nodes if not hasattr(x, "body")):
        text = " ".join(map(str.strip, lines[x.lineno - 1 : x.end_lineno]))
        found[x.lineno] = _statement(x, f"line {x.lineno}: {text}", x in looped)
    return found


def _statement(x: ast.stmt, text: str, in_loop: bool) -> Statement:
    targets = [y for y in ast.walk(x) if isinstance(getattr(y, "ctx", None), ast.Store)]
    if isinstance(x, ast.Expr) and isinstance(call := x.value, ast.Call):
        is_append = _name(call.func) == "append"
        targets = [getattr(call.func, "value", call)] if is_append else [*call.args[:1]]
    indexed = [y for y in targets if isinstance(y, ast.Subscript)]
    keys = [str(y.slice.value) for y in indexed if isinstance(y.slice, ast.Constant)]
    sets = set(map(_name, targets)) - {""}
    sets |= {f"d{key.removeprefix('d')}" for key in keys}  # grads["W"] counts as dW
    sets = {"return"} if isinstance(x, ast.Return) else sets
    in_place = bool(indexed) or not isinstance(x, ast.Assign)
    return Statement(
        text, sets, set(map(_name, ast.walk(x))) - sets, in_loop, in_loop and not in_place
    )


def _name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", "") or getattr(node, "attr", "")
