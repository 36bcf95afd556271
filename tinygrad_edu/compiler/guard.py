"""A guard says whether a call would do what an earlier one did, with only its data different.

Arrays, floats and Values are *data*: a program reads them anew at each call. Any other argument,
such as an int or a flag, must be the same as before, and so must all that the function can reach.
"""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine import Value, current_mode
from ..ops.op import TraceError
from . import trust
from .conditions import Conditions
from .reach import Input, Reach


def as_array(x: Any) -> Any:
    """The array that a list of plain numbers stands for, or None."""
    items = x
    for _ in range(32):  # NumPy allows few more axes, and a list may contain itself
        if (kinds := set(map(type, items))) != {list}:
            break
        items = [item for row in items for item in row]
    if items and kinds <= {bool, int, float, np.float64, np.int64}:
        with suppress(ValueError):  # unless it is ragged
            return array if (array := np.array(x)).dtype != object else None
    return None


class Guard:
    """Made before a call. With `fixed`, single numbers and lists are not data, but constants."""

    def __init__(self, function: Callable[..., Any], args: Any, options: Any, fixed: bool = False):
        self.function, self.args, self.options, self.fixed = function, args, options, fixed
        self.data: list[Input] = []
        self.signature: list[Any] = []  # the same for calls that differ only in state
        self.conditions = conditions = Conditions()
        self._reach = reach = Reach(conditions)

        conditions.require(f"len(args) == {len(args)}", "the arguments")
        for i, (x, title) in enumerate(zip(args, _parameter_names(function, len(args)))):
            self._argument(f"args[{i}]", x, title)
        conditions.has_items("options", options, "the keywords")
        for key, x in options.items():
            self._argument(f"options[{conditions.name(key)}]", x, key)

        mode = conditions.name(current_mode)
        conditions.holds(f"{mode}().recording", current_mode().recording, "no_grad")
        reach.add(function, "self")
        reach.walk()
        self.values, self.opaque = reach.values, reach.opaque

        # These may differ from call to call, but the function itself must not change them.
        self._left_alone = [(rng, f"draws random numbers from {p}") for rng, p in reach.generators]
        self._left_alone += [
            (x, f"writes to its argument {title}")
            for x, title, _ in self.data
            if type(x) in (np.ndarray, list)
        ]
        self._states = [pickle.dumps(x) for x, _ in self._left_alone]
        if not reach.names.isdisjoint(trust.RESEEDING):
            for (rng, path), state in zip(reach.generators, self._states):
                dumps, now, then = map(conditions.name, (pickle.dumps, rng, state))
                conditions.require(f"{dumps}({now}) == {then}", path)
        self.check = conditions.as_function(["return True"])

    def is_data(self, x: Any) -> bool:
        if isinstance(x, Value):
            return True
        if type(x) is np.ndarray or isinstance(x, np.generic) and not self.fixed:
            return x.dtype.isnative and x.dtype.kind in "biu" or x.dtype in (np.float32, np.float64)
        return not self.fixed and (type(x) is float or type(x) is list and as_array(x) is not None)

    def _argument(self, place: str, x: Any, title: str) -> None:
        conditions, name = self.conditions, self.conditions.name
        if not (self.is_data(x) or trust.is_tree(x)):
            conditions.holds(place, x, title)
            self._reach.add(x, title)
            self.signature.append(x if type(x) in trust.IMMUTABLE else id(x))
            return
        conditions.holds(f"type({place})", type(x), title)
        if not self.is_data(x):
            self._reach.add(type(x), title)  # a named tuple may have methods
            if isinstance(x, dict):
                conditions.has_items(place, x, title)
            else:
                conditions.require(f"len({place}) == {len(x)}", title)
            for key, item in x.items() if isinstance(x, dict) else enumerate(x):
                self._argument(f"{place}[{name(key)}]", item, title)
            return
        code = f"a{len(self.data)}"
        if isinstance(x, Value):
            code = conditions.node_of(place, x, title)
            conditions.has_layout(f"{code}.y", x.node.y, title)
            conditions.require(f"({code}.leaf is None) is {x.node.leaf is None}", title)
        elif type(x) is np.ndarray:
            conditions.require(f"({code} := {place}).strides == {x.strides}", title)
            conditions.has_layout(code, x, title)
        elif type(x) is list:
            conditions.require(f"({code} := {name(as_array)}({place})) is not None", title)
            conditions.has_layout(code, as_array(x), title)
        else:
            code = f"{name(np.float64)}({place})" if type(x) is float else place
        self.data.append(Input(x, title, code))
        self.signature.append((type(x), np.shape(x), getattr(x, "dtype", None)))

    def side_effect(self, restore: bool = False) -> str:
        """What the call that has just run changed, if anything. It may `restore` the state."""
        for (x, change), state in zip(self._left_alone, self._states):
            if pickle.dumps(x) != state:
                return f"It {change}. Do that outside, and pass in the result."
        if self.check(self.args, self.options):
            return ""
        path = self.conditions.first_broken(self.args, self.options, restore)
        return f"It changes {path}. Do that outside the function."

    def refuse_changes(self, restore: bool = False) -> None:
        """Raise if that call had a side effect, or could have had one unseen."""
        if self.opaque:
            raise TraceError(f"It uses {self.opaque[0]}, which a guard cannot watch.")
        if effect := self.side_effect(restore):
            raise TraceError(effect)


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with suppress(ValueError):  # some built-in functions have no signature
        found = inspect.signature(getattr(function, "forward", function)).parameters.values()
        names = [x.name for x in found if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return names + ["x"] * count
