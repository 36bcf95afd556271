"""Finding a model's members: the Modules, Values and arrays that it holds, at any depth."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import isfunction
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from ..engine import Value, is_leaf
from .holders import attributes_named, children, code_references, put

PLAIN = frozenset({int, float, complex, bool, str, bytes, type(None)})  # these hold no members
Keys = tuple[Any, ...]  # the way from a Module to a thing that it holds: ("layers", 0)
stand_ins = ContextVar("stand_ins", default=frozenset[int]())  # ids of functional_call's weights


class ModuleBase:
    """The base of Module, for `isinstance` in files that cannot import module.py."""

    _roles: dict[str, dict[Keys, str]] = {}  # by attribute name and then by keys; see roles.py


def is_parameter(x: Any) -> bool:
    """Whether `x` is a leaf that trains, or that has been frozen."""
    return isinstance(x, Value) and (is_leaf(x) or id(x) in stand_ins.get())


def is_member(x: Any) -> bool:
    """Whether `x` is a Module, a Value, or NumPy's or another library's numbers."""
    if isinstance(x, (ModuleBase, Value)):
        return True
    if not hasattr(type(x), "__array__"):
        return False
    dtype = getattr(x, "dtype", None)  # a DataFrame has none
    return getattr(dtype, "kind", "f") in "biufc"


@dataclass(slots=True)
class Place:
    """Where `x` is held. For `model.ws[0]`, `owner` is the model, and `keys` is ("ws", 0)."""

    x: Any
    parent: Place | None = None  # the place of the list, dict or object that `x` is in
    owner: Any = None  # the nearest Module above
    keys: Keys = ()
    role: str | None = None  # see roles.py; an item inherits the role of its list or dict
    direct: bool = True  # whether the way here leads through Modules, lists, tuples and dicts alone

    def child(self, key: Any, x: Any, in_code: bool = False) -> Place:
        """The place of `x`, which `self.x` holds at `key`, or which its code names."""
        is_container = isinstance(self.x, (ModuleBase, list, tuple, dict))
        direct = self.direct and is_container and not in_code
        if isinstance(self.x, ModuleBase):
            place = Place(x, self, self.x, (key,), None, direct)
        else:
            place = Place(x, self, self.owner, (*self.keys, key), self.role, direct)
        if place.owner is not None and (roles := place.owner._roles.get(place.keys[0])):
            place.role = roles.get(place.keys, place.role)
        return place

    def path(self) -> Iterator[Place]:
        """This place and those above it."""
        place: Place | None = self
        while place:
            yield place
            place = place.parent

    @property
    def name(self) -> str:
        return ".".join(reversed([str(place.keys[-1]) for place in self.path() if place.keys]))

    def put(self, x: Any) -> None:
        """Put `x` here. If this is in a tuple, say, a new tuple goes in the old one's place."""
        self.x, parent = x, self.parent
        if parent and isinstance(parent.x, ModuleBase) and self.keys[0] in vars(parent.x):
            vars(parent.x)[self.keys[0]] = x  # even in a frozen dataclass
        elif parent:
            holder = put(parent.x, self.keys[-1], x)
            if holder is not parent.x:
                parent.put(holder)


def places(root: Any, every_name: bool = False, shallow: bool = False) -> list[Place]:
    """The place of each member of `root`, direct places first. `root` may itself be a Place.

    A Module or list that is held twice is entered once, unless `every_name` is asked for.
    With `shallow`, the Modules below `root` are listed but not entered.
    """
    found, entered = list[Place](), dict[int, Any]()
    stack, later = [root if type(root) is Place else Place(root)], deque[Place]()
    while stack or later:
        place = stack.pop() if stack else later.popleft()
        x = place.x
        if is_member(x):
            found.append(place)
            if not isinstance(x, ModuleBase) or (shallow and place.parent):
                continue
        # A tuple is entered each time, because `put` must rebuild it wherever it is held.
        is_repeat = id(x) in entered and not isinstance(x, tuple)
        if is_repeat and every_name and place.direct:  # stop only where a child holds its parent
            is_repeat = sum(above.x is x for above in place.path()) > 1
        if not is_repeat:
            entered[id(x)] = x
            inner = child_places(place)
            stack += [child for child in reversed(inner) if child.direct]
            later += [child for child in inner if not child.direct]
    return found


def unique_places(root: Any) -> list[Place]:
    """Like `places`, but with only the first place of a member that is held twice."""
    first: dict[int, Place] = {}
    for place in places(root):
        first.setdefault(id(place.x), place)
    return list(first.values())


def child_places(place: Place) -> list[Place]:
    """One level down: what `place.x` holds (but not activations), then what its code names."""
    x = place.x
    if type(x) is list and len(x) > 1000 and all(map(_is_plain, x)):
        return []  # a quick way past a tokenizer's 50,000 pairs of words
    inner = [
        place.child(key, y)
        for key, y in children(x)
        if type(y) not in PLAIN and not isinstance(y, (type, ModuleType, FrameType))
    ]
    inner = [p for p in inner if p.role != "activation" and p.keys != ("_roles",)]
    code = code_references(x, isinstance(x, ModuleBase))
    return inner + _members_named_in_code(place, code) if code else inner


def _is_plain(x: Any) -> bool:
    return PLAIN.issuperset(map(type, x if type(x) in (list, tuple) else [x]))


def _members_named_in_code(start: Place, code: list[tuple[str, Any]]) -> list[Place]:
    """Find the global `encoder` in `lambda x: encoder(x)`, and the class attributes of a model.

    Global arrays and long lists count as part of the program, not of the model, and are skipped.
    """
    found, seen, queue = [], dict[int, Any](), [(start, code)]
    for above, items in queue:
        is_class = isinstance(above.x, type) or (above is start and not isfunction(above.x))
        for key, x in items:
            if type(x) in PLAIN or id(x) in seen:
                continue
            place = above.child(key, x, in_code=True)
            if is_member(x):
                is_class_array = is_class and type(x) is np.ndarray
                if isinstance(x, ModuleBase) or is_parameter(x) or is_class_array:
                    found.append(place)
            elif isinstance(x, (type, ModuleType)):  # as in `helpers.encode(x)`
                queue.append((place, attributes_named(x, above.x)))
            elif not isinstance(x, (list, tuple, dict, set)) or len(x) <= 1000:
                seen[id(x)] = x
                queue.append((place, [*children(x), *code_references(x)]))
    return found
