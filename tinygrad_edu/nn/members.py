"""How the parts of a Module are found: by walking all that it holds, with no registration."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import isfunction
from itertools import chain
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..engine import Value, is_leaf
from .holders import children, put
from .named import attributes_named, is_ours, is_tool, named_by

PLAIN = frozenset({int, float, complex, bool, str, bytes, type(None)})
Keys = tuple[Any, ...]  # the way from a Module to a thing that it holds: ("layers", 0)
stand_ins = ContextVar("stand_ins", default=frozenset[int]())  # the weights of a functional_call


class Owner:
    """The base of Module."""

    _roles: dict[Keys, str] = {}  # see roles.py


def is_parameter(x: Any) -> bool:
    """Whether `x` is a leaf that trains, or that has been frozen."""
    return isinstance(x, Value) and (is_leaf(x) or id(x) in stand_ins.get())


def is_member(x: Any) -> bool:
    """Whether `x` is a Module, a Value, or NumPy's or another library's numbers."""
    return isinstance(x, (Owner, Value)) or (
        hasattr(type(x), "__array__") and getattr(getattr(x, "dtype", 0), "kind", "f") in "biufc"
    )


@dataclass(slots=True)
class Place:
    """Where `x` is held: in what stands at `parent`, and at `keys` in the nearest Module above."""

    x: Any
    parent: Place | None = None
    owner: Any = None
    keys: Keys = ()
    direct: bool = True  # reached through Modules, lists, tuples and dicts alone

    def below(self, key: Any, x: Any) -> Place:
        owner, keys = (self.x, ()) if isinstance(self.x, Owner) else (self.owner, self.keys)
        return Place(x, self, owner, (*keys, key), False)

    def path(self) -> Iterator[Place]:
        """This place and those above it."""
        place: Place | None = self
        while place:
            yield place
            place = place.parent

    @property
    def name(self) -> str:
        return ".".join([str(place.keys[-1]) for place in self.path() if place.keys][::-1])

    @property
    def role(self) -> str | None:
        """Its own role, or that of the list or dict that it is in."""
        roles, keys = getattr(self.owner, "_roles", {}), self.keys
        return next((roles[keys[:n]] for n in range(len(keys), 0, -1) if keys[:n] in roles), None)

    def put(self, x: Any) -> None:
        self.x = x
        if not (parent := self.parent):
            return
        if isinstance(parent.x, Owner) and self.keys[0] in vars(parent.x):
            vars(parent.x)[self.keys[0]] = x  # even in a frozen dataclass, and with no check
        elif (holder := put(parent.x, self.keys[-1], x)) is not parent.x:
            parent.put(holder)


def places(root: Any, every_name: bool = False, own: bool = False) -> list[Place]:
    """Where each member stands, direct places first. `root` may itself be a Place.

    A Module or list that is held twice is entered once, unless `every_name` is asked for.
    With `own`, the Modules below `root` are listed but not entered.
    """
    found, entered = list[Place](), dict[int, Any]()
    stack, later = [root if type(root) is Place else Place(root)], deque[Place]()
    while stack or later:
        place = stack.pop() if stack else later.popleft()
        if is_member(x := place.x):
            found.append(place)
            if not isinstance(x, Owner) or (own and place.parent):
                continue
        is_again = id(x) in entered and not isinstance(x, tuple)  # `put` rebuilds each use of one
        if is_again and every_name and place.direct:  # unless a child points back to its parent
            is_again = sum(above.x is x for above in place.path()) > 1
        if not is_again:
            entered[id(x)] = x
            if inner := within(place):
                stack += [child for child in reversed(inner) if child.direct]
                later += [child for child in inner if not child.direct]
    return found


def first_places(owner: Any) -> list[Place]:
    """Each member within `owner` once."""
    first: dict[int, Place] = {}
    for place in places(owner):
        first.setdefault(id(place.x), place)
    return list(first.values())


def leaves_within(owner: Owner) -> list[Value]:
    """The leaves among `places(owner)`. It skips noting their places, to suit every step."""
    found, seen, queue = [], dict[int, Any](), list[Any]([owner])
    for x in queue:
        if isinstance(x, Value):
            found += [x] if is_leaf(x) else []
        elif type(x) not in PLAIN and id(x) not in seen:
            seen[id(x)] = x
            if isinstance(x, Owner) and not x._roles and is_ours(type(x)):
                queue += vars(x).values()
            elif isinstance(x, Owner) or not is_member(x):
                queue += [place.x for place in within(Place(x))]
    return found


def within(place: Place) -> list[Place]:
    """The places one step below `place`, but for activations."""
    x = place.x
    if is_tool(cls := x.__class__):  # but `tg.jit(layer)` still leads to its layer
        return [place.below("__wrapped__", getattr(x, "__wrapped__", None))]
    if cls is FunctionType and not x.__closure__ and is_ours(x):  # such as nn.tanh
        return []
    if cls in (list, tuple, dict) and len(x) > 1000 and _is_plain_data(x):
        return []
    is_module = isinstance(x, Owner)
    owner, keys = (x, ()) if is_module else (place.owner, place.keys)
    direct = place.direct and (is_module or isinstance(x, (list, tuple, dict)))
    inner = [
        Place(child, place, owner, (*keys, key), direct)
        for key, child in children(x)
        if type(child) not in PLAIN and not isinstance(child, (type, ModuleType, FrameType))
    ]
    if owner is not None and (roles := owner._roles):
        inner = [p for p in inner if roles.get(p.keys) != "activation" and p.x is not roles]
    code = named_by(x, is_module)
    return inner + _named_in_code(place, code) if code else inner


def _is_plain_data(x: Any) -> bool:
    """Whether it is something like a vocabulary, or a list of pairs of words. This is quick."""
    items = x.values() if type(x) is dict else x
    if (kinds := set(map(type, items))) <= {list, tuple}:
        kinds = set(map(type, chain.from_iterable(items)))
    return kinds <= PLAIN


def _named_in_code(start: Place, code: list[tuple[str, Any]]) -> list[Place]:
    """The layers and parameters that globals and class attributes lead to, and a class's arrays.

    All else there counts as part of the program: a global array, or a long list of examples.
    """
    found, seen, queue = [], dict[int, Any](), [(start, code)]
    for above, items in queue:
        is_class = isinstance(above.x, type) or (above is start and not isfunction(above.x))
        for key, x in items:
            if type(x) in PLAIN or id(x) in seen or (is_tool(x.__class__) and not is_member(x)):
                continue
            place = above.below(key, x)
            if is_member(x):
                if isinstance(x, Owner) or is_parameter(x) or (is_class and type(x) is np.ndarray):
                    found.append(place)
            elif isinstance(x, (type, ModuleType)):  # as in `helpers.encode(x)`
                queue.append((place, attributes_named(x, above.x)))
            elif not isinstance(x, (list, tuple, dict, set)) or len(x) <= 1000:
                seen[id(x)] = x
                queue.append((place, [*children(x), *named_by(x)]))
    return found
