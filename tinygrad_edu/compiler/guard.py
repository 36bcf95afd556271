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
from ..ops.op import TraceError, is_ours
from ..trees import with_arrays
from . import trust
from .conditions import Conditions
from .reach import Input, Reach


class Guard:
    """Make it before a call. Later, `check(args, options)` says whether another call is alike.

    With `arrays_only`, floats and lists of numbers are not data, and so must stay the same.
    """

    def __init__(
        self, function: Callable[..., Any], args: Any, options: Any, arrays_only: bool = False
    ) -> None:
        self.function, self.args, self.options = function, args, options
        self.arrays_only = arrays_only
        self.data: list[Input] = []
        self.signature: list[Any] = []  # the same for calls that differ only in state
        self.conditions = conditions = Conditions()
        self.reach = reach = Reach(conditions)
        self._places: dict[str, Any] = {}  # of the data among the arguments
        name = conditions.name

        conditions.require(f"len(args) == {len(args)}", "the arguments")
        paths = dict(enumerate(p.name for p in parameters_of(function)))
        for i, x in enumerate(args):
            self._argument(f"args[{i}]", x, paths.get(i, "x"))
        conditions.has_items("options", options, "the keywords")
        for key, x in options.items():
            self._argument(f"options[{name(key)}]", x, key)
        conditions.holds(f"{name(current_mode)}().recording", current_mode().recording, "no_grad")
        reach.add(function, "self")
        reach.walk()

        if "is" in reach.names and self.data:  # given `if a is b`, f(x, x) is not like f(x, y)
            ids = {*map(id, reach.arrays), *(id(x.given) for x in reach.values)}
            count = len(set(map(id, self._places.values())) - ids)
            given = ", ".join(f"id({place})" for place in self._places)
            conditions.require(f"len({{{given}}} - {name(ids)}) == {count}", "the arguments")
        if reach.names & trust.RESEEDING:
            for rng, path in reach.generators:
                state = name(pickle.dumps(rng))
                conditions.require(f"{name(pickle.dumps)}({name(rng)}) == {state}", path)
        self.check = conditions.as_function(["return True"])

        # These may differ from call to call, but the function itself must not change them.
        effects = [(rng, f"draws random numbers from {path}") for rng, path in reach.generators]
        writable = [x for x in self.data if type(x.given) in (np.ndarray, list)]
        effects += [(x.given, f"writes to its argument {x.path}") for x in writable]
        self._before = [(x, pickle.dumps(x), effect) for x, effect in effects]

    def is_data(self, x: Any) -> bool:
        if type(x) is list and x and not self.arrays_only:
            x = with_arrays(x)
        if type(x) is np.ndarray or isinstance(x, np.generic) and not self.arrays_only:
            return x.dtype.isnative and x.dtype.kind in "biu" or x.dtype in (np.float32, np.float64)
        return (
            isinstance(x, Value) and is_ours(type(x)) or type(x) is float and not self.arrays_only
        )

    def _argument(self, place: str, x: Any, path: str) -> None:
        conditions = self.conditions
        if self.is_data(x):
            conditions.holds(f"type({place})", type(x), path)
            self.data.append(Input(x, path, self._read(place, x, path)))
            self.signature.append((type(x), np.shape(x), getattr(x, "dtype", None)))
            self._places[place] = x
        elif trust.is_tree(x):
            conditions.holds(f"type({place})", type(x), path)
            self.reach.add(type(x), path)  # a named tuple may have methods
            if isinstance(x, dict):
                conditions.has_items(place, x, path)
            else:
                conditions.require(f"len({place}) == {len(x)}", path)
            for key, item in x.items() if isinstance(x, dict) else enumerate(x):
                self._argument(f"{place}[{conditions.name(key)}]", item, path)
        else:
            conditions.holds(place, x, path)
            self.reach.add(x, path)
            self.signature.append(x if type(x) in trust.IMMUTABLE else id(x))

    def _read(self, place: str, x: Any, path: str) -> str:
        """Require the data at `place` to be laid out as `x` is. Returns its `Input.code`."""
        conditions, code = self.conditions, f"a{len(self.data)}"
        if isinstance(x, Value):
            code = conditions.node_of(place, x, path)
            conditions.has_layout(f"{code}.y", x.node.y, path)
            conditions.require(f"({code}.leaf is None) is {x.node.leaf is None}", path)
        elif type(x) in (np.ndarray, list):
            array = f"{conditions.name(np.array)}({place})" if type(x) is list else place
            conditions.require(f"({code} := {array}).strides == {np.asarray(x).strides}", path)
            conditions.has_layout(code, np.asarray(x), path)
        else:
            code = f"{conditions.name(np.float64)}({place})" if type(x) is float else place
        return code

    def side_effect(self, restore: bool = False) -> str:
        """What the call that has just run changed, if anything. With `restore`, undo that."""
        for x, state, effect in self._before:
            if pickle.dumps(x) != state:
                return f"It {effect}. Do that outside, and pass in the result."
        if self.check(self.args, self.options):
            return ""
        path = self.conditions.first_changed(self.args, self.options, restore)
        return f"It changes {path}. Do that outside the function."

    def refuse_changes(self, restore: bool = False) -> None:
        """Raise if the call that has just run had a side effect, or could have had one unseen."""
        if self.reach.opaque:
            raise TraceError(f"It uses {self.reach.opaque[0]}, which a guard cannot watch.")
        if self.reach.has_listener:
            raise TraceError("It calls a Module inside tg.watch, which has to see each call.")
        if effect := self.side_effect(restore):
            raise TraceError(effect)


def parameters_of(f: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that can be given by position."""
    with suppress(ValueError, TypeError):  # a function written in C may have no signature
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
        return [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return []
