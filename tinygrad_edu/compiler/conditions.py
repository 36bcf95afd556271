"""Facts about the user's objects, written as Python expressions that are quick to test again.

Say that `settings["rate"]` is 0.1. The *condition* that it still is reads `c1[c2] is c3`: objects
get made-up names, so that no text of the user's becomes code. We call `c1[c2]` the number's
*place*. Its *path* is `settings['rate']`, which is what a warning shows.
"""

import operator
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np

from ..ops.op import Array

BYTES_PER_ITEM = 300  # checking one item of a list takes as long as comparing this many bytes


def same(now: Any, then: Any) -> bool:
    """Whether it is the same object, or an equal number or string of the same type."""
    if type(now) is not type(then) or not isinstance(then, (int, float, str, np.number)):
        return now is then
    return now is then or (now == then if then else repr(now) == repr(then))  # 0.0 is not -0.0


def same_items(now: Collection[Any], then: list[Any]) -> bool:
    if len(now) != len(then):
        return False
    return all(map(operator.is_, now, then)) or all(map(same, now, then))  # the first is quicker


class Conditions:
    def __init__(self) -> None:
        self.cost = 0  # of testing them all, in bytes compared
        self._all: dict[str, tuple[str, str]] = {}  # each with a path, and code to undo a change
        self._scope: dict[str, Any] = {"same": same, "same_items": same_items}

    def name(self, x: Any) -> str:
        """What `x` is called in a condition."""
        name = f"c{id(x):x}"
        self._scope[name] = x
        return name

    def require(self, condition: str, path: str, undo: str = "") -> None:
        self._all.setdefault(condition, (path, undo))

    def expect(self, place: str, x: Any, path: str) -> None:
        then = self.name(x)
        self.require(f"({place} is {then} or same({place}, {then}))", path, f"{place} = {then}")

    def expect_items(self, place: str, x: Collection[Any], path: str, undo: str = "") -> None:
        self.cost += BYTES_PER_ITEM * len(x)
        if not x:
            self.require(f"not len({place})", path, undo)
        elif all(type(item) is str for item in x):
            self.require(f"[*{place}] == {self.name(list(x))}", path, undo)
        else:
            self.require(f"same_items({place}, {self.name(list(x))})", path, undo)

    def expect_layout(self, place: str, x: Array, path: str) -> None:
        self.require(f"{place}.shape == {x.shape} and {place}.dtype == {self.name(x.dtype)}", path)

    def expect_numbers(self, x: Array, path: str) -> None:
        self.cost += x.nbytes
        self.expect_layout(self.name(x), x, path)
        now, then = self.name(x.T if x.flags.fnc else x), self.name(x.tobytes("A"))
        if x.flags.forc and x.dtype.kind in "biuf":  # `startswith` compares them without a copy
            self.require(f"{then}.startswith({now})", path)
        else:
            self.require(f"{then} == {now}.tobytes()", path)

    def expect_value(self, place: str, x: Any, path: str) -> str:
        """The Value at `place` must train if `x` does. Returns a variable that holds its Node."""
        node = f"n{len(self._all)}"
        self.require(f"({node} := {place}.node).needs_grad is {x.node.needs_grad}", path)
        self.require(f"{node}.traced is {x.node.traced}", path)  # as it is inside vmap
        return node

    def as_function(self, lines: list[str]) -> Callable[[Any, Any], Any]:
        """A function of `args` and `options`. It runs `lines`, unless a condition fails."""
        code = f"""
def guarded(args, options):
    try:
        if not ({" and ".join(self._all)}):
            return None
    except Exception:  # as when an attribute has been deleted
        return None
    {"; ".join(lines)}"""
        exec(compile(code, "<guard>", "exec"), self._scope)
        return self._scope.pop("guarded")

    def first_changed(self, args: Any, options: Any, restore: bool) -> str:
        """The path of the first thing that has changed. With `restore`, undo every change."""
        variables, changed = {"args": args, "options": options}, []
        for condition, (path, undo) in self._all.items():
            with suppress(Exception):
                if eval(condition, self._scope, variables):
                    continue
            if not restore:
                return path
            changed.append(path)
            with suppress(Exception):
                exec(undo, self._scope)
        return changed[0] if changed else "something"
