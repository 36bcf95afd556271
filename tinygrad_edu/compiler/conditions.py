"""Facts about the present, written as Python expressions that are quick to test again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine import Value

ITEM_COST = 300  # checking one item of a list takes as long as comparing this many bytes


def same(now: Any, then: Any) -> bool:
    """Whether two constants act alike. Unlike ==, this tells 1 from 1.0, and 0.0 from -0.0."""
    return type(now) is type(then) and (repr(now) == repr(then) if not then else now == then)


def same_items(now: Collection[Any], then: list[Any]) -> bool:
    return len(now) == len(then) and all(map(operator.is_, now, then))


def refill(container: Any, items: Any) -> None:
    container.clear()
    (container.extend if hasattr(container, "extend") else container.update)(items)


class Conditions:
    """A *place* is an expression such as `c0['rate']`. A *path* is the user's name for it.

    The expressions refer to objects by made-up names, so that no text of the user's becomes code.
    """

    def __init__(self) -> None:
        self.found: dict[str, tuple[str, str]] = {}  # each condition's path, and how to restore it
        self.cost = 0  # of testing them all, in bytes compared
        self._scope: dict[str, Any] = {f.__name__: f for f in (same, same_items, refill)}
        self._scope["np"] = np

    def name(self, x: Any) -> str:
        self._scope[name := f"c{id(x):x}"] = x
        return name

    def require(self, condition: str, path: str, repair: str = "") -> None:
        self.found.setdefault(condition, (path, repair))

    def holds(self, place: str, x: Any, path: str) -> None:
        """`place` gives the very object `x`, or a number or string that is equal to it."""
        condition = f"{place} is {self.name(x)}"
        if type(x) in (int, float, str) or isinstance(x, np.number) or type(x) is tuple and not x:
            condition = f"({condition} or same({place}, {self.name(x)}))"
        self.require(condition, path, repair=f"{place} = {self.name(x)}")

    def has_items(self, place: str, x: Collection[Any], path: str, repair: str = "") -> None:
        """`place` yields the items of `x`, in the same order."""
        items, self.cost = self.name(list(x)), self.cost + ITEM_COST * len(x)
        if not x:
            self.require(f"not len({place})", path, repair)
        elif all(type(key) is str for key in x):
            self.require(f"[*{place}] == {items}", path, repair)
        else:
            self.require(f"same_items({place}, {items})", path, repair)

    def has_layout(self, place: str, x: Any, path: str) -> None:
        self.require(f"{place}.shape == {x.shape} and {place}.dtype == {self.name(x.dtype)}", path)

    def has_numbers(self, x: np.ndarray[Any, Any], path: str) -> None:
        array, then = self.name(x), self.name(x.tobytes("A"))
        self.cost += x.nbytes
        self.has_layout(array, x, path)
        if x.flags.forc and x.dtype.kind in "biuf":  # `startswith` compares with no copy
            self.require(f"{then}.startswith({array}{'' if x.flags.c_contiguous else '.T'})", path)
        else:
            self.require(f"{array}.tobytes('A') == {then}", path)

    def node_of(self, place: str, x: Value, path: str) -> str:
        """A variable for the present Node of the Value at `place`, which trains if `x` does."""
        node = f"n{len(self.found)}"
        self.require(f"({node} := {place}.node).needs_grad is {x.node.needs_grad}", path)
        self.require(f"{node}.traced is {x.node.traced}", path)  # as it is inside vmap
        return node

    def as_function(self, lines: list[str]) -> Callable[[Any, Any], Any]:
        """A function of `args` and `options` that runs `lines` if all holds, else gives None."""
        code = f"""
def guarded(args, options):
    try:
        if not ({" and ".join(self.found)}):
            return None
    except Exception:  # as when an attribute has been deleted
        return None
    """
        exec(compile(code + "; ".join(lines), "<guard>", "exec"), self._scope)
        return self._scope.pop("guarded")

    def first_broken(self, args: Any, options: Any, restore: bool) -> str:
        """The path of the first thing that has changed. It may `restore` all that have."""
        variables, broken = {"args": args, "options": options}, []
        for condition, (path, repair) in self.found.items():
            with suppress(Exception):
                if eval(condition, self._scope, variables):
                    continue
            broken.append(path)
            if not restore:
                break
            with suppress(Exception):
                exec(repair, self._scope)
        return broken[0] if broken else "something"
