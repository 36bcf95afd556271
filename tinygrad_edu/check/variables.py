"""Watch the user's code run, as a debugger does, to learn its variables and who set them."""

import ast
import linecache
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ..nn.named import is_library


class Statement(NamedTuple):
    text: str
    sets: set[str]  # {"dx"}, for `dx = ...`, `self.dx[i] += ...` and `np.add.at(dx, ...)`
    reads: set[str]
    in_place: bool
    in_loop: bool


class Run:
    """One call of `work`. `variables` has its locals, and the attributes of `self`, as they end."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._lines = defaultdict[CodeType, set[int]](set)
        self._calls = defaultdict[CodeType, list[dict[str, Any]]](list)
        debugger = sys.gettrace()
        sys.settrace(self._trace)
        try:
            self.result = work()
        finally:
            sys.settrace(debugger)
        # A helper such as sigmoid(z), which is called many times, has no one z.
        self._once = [code for code in self._lines if len(self._calls[code]) == 1]
        self.variables = {
            k: x for code in self._once[::-1] for k, x in self._calls[code][0].items()
        }

    def _trace(self, frame: FrameType, event: str, arg: Any) -> Any:
        if is_library(frame.f_globals.get("__name__")) or frame.f_code.co_name.startswith("<"):
            return None
        self._lines[frame.f_code].add(frame.f_lineno)
        if event == "return":
            attributes = getattr(frame.f_locals.get("self"), "__dict__", {})
            self._calls[frame.f_code].append({**attributes, **frame.f_locals})
        return self._trace

    def statements(self) -> Iterator[Statement]:
        """Those that ran, if their source can be had."""
        for code in self._once:
            lines = linecache.getlines(code.co_filename)
            ran = [x for x in ast.walk(ast.parse("".join(lines))) if isinstance(x, ast.stmt)]
            ran = sorted((x for x in ran if x.lineno in self._lines[code]), key=lambda x: x.lineno)
            looped = {y for x in ran if isinstance(x, (ast.For, ast.While)) for y in ast.walk(x)}
            for x in (x for x in ran if not hasattr(x, "body")):
                text = " ".join(map(str.strip, lines[x.lineno - 1 : x.end_lineno]))
                yield _statement(x, f"line {x.lineno}: {text}", x in looped)


def _statement(x: ast.stmt, text: str, in_loop: bool) -> Statement:
    targets = [y for y in ast.walk(x) if isinstance(getattr(y, "ctx", None), ast.Store)]
    targets = getattr(x.value, "args", [])[:1] if isinstance(x, ast.Expr) else targets
    indexed = [y for y in targets if isinstance(y, ast.Subscript)]
    keys = [str(y.slice.value) for y in indexed if isinstance(y.slice, ast.Constant)]
    sets = {*map(_name, targets), *(_name(y.value) for y in indexed)} - {""}
    sets |= {f"d{key.removeprefix('d')}" for key in keys}  # grads["W"] counts as dW
    sets = {"return"} if isinstance(x, ast.Return) else sets
    in_place = bool(indexed) or not isinstance(x, ast.Assign)
    return Statement(text, sets, set(map(_name, ast.walk(x))) - sets, in_place, in_loop)


def _name(node: ast.AST) -> str:
    return getattr(node, "id", "") or getattr(node, "attr", "")
