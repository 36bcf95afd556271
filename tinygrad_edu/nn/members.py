"""How the parts of a Module are found: by walking all that it holds, with no registration."""

from __future__ import annotations

import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..engine import Value, is_leaf
from ..optim import Optimizer
from .holders import children, globals_of, put

PLAIN = {int, float, complex, bool, str, bytes, type(None)}
_TOOLS = ("logging", "matplotlib", "tqdm", "tinygrad_edu")  # their objects are no part of a model
_without_members: dict[int, Any] = {}  # such things as a vocabulary: by id, the length and a type
stand_ins = ContextVar("stand_ins", default=frozenset[int]())  # the weights of a functional_call


class Owner:
    """The base of Module."""

    forward: Any
    _set_in_forward: Mapping[str, str] = {}  # the role of each such attribute: see recorded.py


def is_parameter(x: Any) -> bool:
    """Whether `x` is a leaf that trains, or that has been frozen."""
    return isinstance(x, Value) and (is_leaf(x) or id(x) in stand_ins.get())


def is_computed(x: Any) -> bool:
    return isinstance(x, Value) and x.requires_grad and not is_parameter(x)


def claim(x: Any) -> None:
    """Mark `x`, or the parameters in it, as a Module's.

    `grad(lambda w: layer(x))(layer.weight)` ignores `w`. By this mark it raises, and is not 0.
    """
    for item in x.values() if type(x) is dict else x if type(x) in (list, tuple) else [x]:
        if is_leaf(item):
            item.node.leaf.in_module = True


def is_member(x: Any) -> bool:
    """Whether `x` is a Module, a Value, or NumPy's or another library's numbers."""
    if isinstance(x, (Owner, Value)):
        return True
    return hasattr(type(x), "__array__") and getattr(getattr(x, "dtype", 0), "kind", "f") in "biufc"


@dataclass(slots=True)
class Place:
    """Where `x` is held: under `key`, in what stands at `parent`."""

    x: Any
    key: Any = None
    parent: Place | None = None
    direct: bool = True  # reached through Modules, lists, tuples and dicts alone

    def path(self) -> Iterator[Place]:
        """This place and those above it."""
        place: Place | None = self
        while place:
            yield place
            place = place.parent

    @property
    def name(self) -> str:
        return ".".join([str(place.key) for place in self.path()][-2::-1])

    def put(self, x: Any) -> None:
        self.x = x
        if self.parent and isinstance(self.parent.x, Owner) and self.key in vars(self.parent.x):
            vars(self.parent.x)[self.key] = x  # even in a frozen dataclass, and with no check
        elif self.parent and (holder := put(self.parent.x, self.key, x)) is not self.parent.x:
            self.parent.put(holder)


def places(
    root: Any, every_name: bool = False, quick: bool = False, scalars: bool = False
) -> list[Place]:
    """Where each member stands, direct places first.

    A Module or list that is held twice is entered once, unless `every_name` is asked for. A `quick`
    walk passes over each long container in which the last walk found nothing. With `scalars`,
    Python's own numbers count as members.
    """
    found, entered, long = list[Place](), dict[int, Any](), dict[int, Any]()
    stack, later = [Place(root)], deque[Place]()
    while stack or later:
        place = stack.pop() if stack else later.popleft()
        x = place.x
        if isinstance(x, (list, tuple, dict, set)) and not isinstance(x, Owner):
            if len(x) > 1000:
                long[id(x)] = len(x), type(next(iter(x.values() if isinstance(x, dict) else x)))
                if quick and _without_members.get(id(x)) == long[id(x)]:
                    continue
        elif is_member(x) or (scalars and type(x) in PLAIN):
            found.append(place)
            if not isinstance(x, Owner):
                continue
        is_again = id(x) in entered and not isinstance(x, tuple)  # `put` rebuilds each use of one
        if not is_again or (every_name and place.direct and _is_new_on_path(place)):
            entered[id(x)] = x
            inner = within(place, set() if scalars else PLAIN)
            stack += [child for child in reversed(inner) if child.direct]
            later += [child for child in inner if not child.direct]
    if long:
        holding = {id(above.x) for place in found for above in place.path()}
        _without_members.update({key: 0 if key in holding else n for key, n in long.items()})
    return found


def members(owner: Any) -> list[tuple[str, Any]]:
    """Each member within `owner` once, under a dotted name."""
    return [(place.name, place.x) for place in first_places(owner)]


def first_places(owner: Any) -> list[Place]:
    first: dict[int, Place] = {}
    for place in places(owner):
        first.setdefault(id(place.x), place)
    return list(first.values())


def _is_new_on_path(place: Place) -> bool:
    """False where a child points back to its parent."""
    return sum(above.x is place.x for above in place.path()) == 1


def within(place: Place, skipped: set[type] = PLAIN) -> list[Place]:
    """The places one step below `place`."""
    x = place.x
    if _is_tool(x.__class__):  # but `tg.jit(layer)` still leads to its layer
        return [Place(getattr(x, "__wrapped__", None), "__wrapped__", place, False)]
    roles = x._set_in_forward if isinstance(x, Owner) else {}
    direct = place.direct and isinstance(x, (Owner, list, tuple, dict))
    inner = [
        Place(child, key, place, direct)
        for key, child in children(x)
        if type(child) not in skipped and roles.get(key) != "activation"
        if not isinstance(child, (type, ModuleType, FrameType))
    ]
    if isinstance(x, FunctionType):
        inner += _trainable(globals_of(x), place)
    elif isinstance(x, Owner) and not is_ours(type(x)):
        for cls in (cls for cls in type(x).__mro__[:-1] if not is_ours(cls)):
            inner += [p for p in _trainable(vars(cls), place) if p.key not in vars(x)]
        if isinstance(forward := inspect.unwrap(type(x).forward), FunctionType):
            named = globals_of(forward) | dict(children(forward))
            inner += _trainable(named, Place(forward, "forward", place))
    return inner


def _trainable(named: Mapping[str, Any], parent: Place) -> list[Place]:
    """Among globals and class attributes only layers and parameters count. The rest is code."""
    found = [(key, x) for key, x in named.items() if isinstance(x, (Owner, Value))]
    return [
        Place(x, key, parent, False) for key, x in found if isinstance(x, Owner) or is_parameter(x)
    ]


def is_ours(cls: Any) -> bool:
    """Whether it is one of this package's layers, whose code holds no numbers and stores none."""
    return str(cls.__module__).startswith("tinygrad_edu.nn.")


@lru_cache(256)
def _is_tool(cls: Any) -> bool:
    is_from_tool = cls.__module__.partition(".")[0] in _TOOLS and not is_ours(cls)
    return is_from_tool or issubclass(cls, Optimizer)
