"""A guard says whether a call would do what an earlier one did, with only its data different.

Arrays, floats and Values are *data*: a program reads them anew at each call. Any other argument,
such as an int or a flag, must be the same as before, and so must all that the function can reach.
"""

import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine import Node, Value, current_mode, read_only
from ..ops.op import TraceError, is_ours
from ..trees import with_arrays
from . import trust
from .conditions import Conditions
from .reach import Input, Reach


class Guard:
    """Make it before a call. Later, `check(args, options)` says whether another call is alike.

    `stand_ins` are the arguments to trace with, which have a Value for each piece of data.
    With `arrays_only`, floats and lists of numbers count as constants, and must stay the same.
    """

    def __init__(
        self, function: Callable[..., Any], args: Any, options: Any, arrays_only: bool = False
    ) -> None:
        self.function, self.args, self.options = function, args, options
        self.arrays_only = arrays_only
        self.data: dict[Node, Input] = {}  # by the Node of its stand-in
        self.signature: list[Any] = []  # of the arguments: the data's shapes, and the constants
        self.conditions = conditions = Conditions()
        self.reach = reach = Reach(conditions)
        self._places: dict[str, Any] = {}  # the data again, by places such as "args[0]"
        name = conditions.name

        conditions.require(f"len(args) == {len(args)}", "the arguments")
        conditions.expect_items("options", options, "the keywords")
        paths = dict(enumerate(p.name for p in parameters_of(function)))
        self.stand_ins = (
            [self._stand_in(f"args[{i}]", x, paths.get(i, "x")) for i, x in enumerate(args)],
            {key: self._stand_in(f"options[{name(key)}]", x, key) for key, x in options.items()},
        )
        is_enabled = current_mode().grad_enabled
        conditions.expect(f"{name(current_mode)}().grad_enabled", is_enabled, "no_grad")
        reach.add(function, "self")
        reach.walk()
        if "is" in reach.names and self.data:
            # With `if a is b`, f(x, x) differs from f(x, y). So count the distinct new objects.
            count = len(set(map(id, self._places.values())) - reach.seen.keys())
            ids, seen = ", ".join(f"id({place})" for place in self._places), name(set(reach.seen))
            conditions.require(f"len({{{ids}}} - {seen}) == {count}", "the arguments")
        self.check = conditions.as_function(["return True"])

        # These may differ from call to call, but the function itself must not change them.
        effects = [(rng, f"draws random numbers from {path}") for rng, path in reach.generators]
        writable = [x for x in self.data.values() if type(x.given) in (np.ndarray, list)]
        effects += [(x.given, f"writes to its argument {x.path}") for x in writable]
        self._before = [(x, pickle.dumps(x), effect) for x, effect in effects]

    def _stand_in(self, place: str, x: Any, path: str) -> Any:
        """Require a later call to have something like `x` at `place`. Returns its stand-in."""
        conditions = self.conditions
        is_data = _is_data(x) and (isinstance(x, (np.ndarray, Value)) or not self.arrays_only)
        is_tree = type(x) in (dict, list, tuple) or isinstance(x, tuple) and hasattr(x, "_make")
        if not is_data and not is_tree:
            conditions.expect(place, x, path)
            self.reach.add(x, path)
            self.signature.append(x if type(x) in trust.IMMUTABLE else id(x))
            return x
        conditions.expect(f"type({place})", type(x), path)
        if is_data:
            node = traced_node(x)
            self._places[place] = x
            self.data[node] = Input(x, path, self._expect_data(place, x, path))
            self.signature.append((type(x), node.y.shape, node.y.dtype))
            return StandIn.from_node(node)
        if isinstance(x, dict):
            conditions.expect_items(place, x, path)
            return {k: self._stand_in(f"{place}[{conditions.name(k)}]", x[k], path) for k in x}
        self.reach.add(type(x), path)  # a named tuple may have methods
        conditions.require(f"len({place}) == {len(x)}", path)
        items = [self._stand_in(f"{place}[{i}]", item, path) for i, item in enumerate(x)]
        return getattr(x, "_make", type(x))(items)

    def _expect_data(self, place: str, x: Any, path: str) -> str:
        """Require the data at `place` to be laid out as `x` is. Returns its `Input.code`."""
        conditions, code = self.conditions, f"a{len(self.data)}"
        if isinstance(x, Value):
            code = conditions.expect_value(place, x, path)
            conditions.expect_layout(f"{code}.y", x.node.y, path)
            conditions.require(f"({code}.leaf is None) is {x.node.leaf is None}", path)
        elif type(x) in (np.ndarray, list):
            array = f"{conditions.name(np.array)}({place})" if type(x) is list else place
            conditions.require(f"({code} := {array}).strides == {np.asarray(x).strides}", path)
            conditions.expect_layout(code, np.asarray(x), path)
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
        """Raise if the call that has just run had a side effect, or if we could not see one."""
        if self.reach.opaque:
            raise TraceError(f"It uses {self.reach.opaque[0]}, which a guard cannot watch.")
        if self.reach.has_listener:
            raise TraceError("It calls a Module inside tg.watch, which has to see each call.")
        if effect := self.side_effect(restore):
            raise TraceError(effect)


class StandIn(Value):
    __slots__ = ()

    def __hash__(self) -> int:
        """`rate in {0.0, 1.0}` would be False for a stand-in, whatever its number."""
        if not self.ndim and not self.requires_grad:
            raise TraceError("Looking a number up in a set or dict cannot be replayed.")
        return super().__hash__()


def traced_node(x: Any) -> Node:
    if not isinstance(x, Value):
        return Node(read_only(np.array(x)), traced=True)
    node = Node(x.node.y, needs_grad=x.requires_grad, traced=True)
    node.leaf = x.node.leaf
    return node


def _is_data(x: Any) -> bool:
    x = with_arrays(x) if type(x) is list and x else x
    if type(x) is np.ndarray or isinstance(x, np.generic):
        return x.dtype.isnative and x.dtype.kind in "biu" or x.dtype in (np.float32, np.float64)
    return type(x) is float or isinstance(x, Value) and is_ours(type(x))


def parameters_of(f: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters of `f` that can be given by position."""
    with suppress(ValueError, TypeError):  # a function written in C may have no signature
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
        return [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return []
