"""Walks all that a function can reach, and notes how each thing stands now.

For `lambda x: rate * model(x)`, that is the variables `rate` and `model`, each attribute of the
model, its class's `forward`, whatever that reads in turn, and so on.
"""

from __future__ import annotations

import builtins
import copyreg
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.util import resolve_name
from typing import Any, NamedTuple

import numpy as np

from ..engine import Value
from ..ops.op import is_ours
from . import trust
from .conditions import Conditions

_slots = vars(copyreg)["_slotnames"]  # the names in `__slots__`, of a class and all its bases


class Input(NamedTuple):
    """Something whose numbers a program reads at each call."""

    given: Any
    path: str  # the user's name for it
    code: str  # an expression for its numbers, or if it is a Value, for its Node


class Reach:
    """Adds to `conditions` all that must stay true for the objects given to `add` to act alike."""

    def __init__(self, conditions: Conditions) -> None:
        self.conditions, self._name = conditions, conditions.name
        self.values: list[Input] = []  # their numbers are not watched, but read at each call
        self.arrays: list[Any] = []  # their numbers are watched
        self.generators: list[tuple[Any, str]] = []  # of random numbers, with their paths
        self.opaque: list[str] = []  # the paths of things that cannot be watched
        self.has_listener = False  # whether tg.watch, say, hears the calls of its Modules
        self.codes: set[types.CodeType] = set()  # the user's code that was read
        self.modules: set[str] = set()  # and the names of the modules that hold it
        self.names: set[str] = set()  # the attributes that the user's code names
        self._library_names: set[str] = set()  # and those that trusted code names
        self._seen: dict[Any, Any] = {}
        self._queue: deque[tuple[Any, str]] = deque()
        # Code that is found later may name more attributes of an object, so these run repeatedly.
        self._revisits: list[Callable[[], None]] = []

    def add(self, x: Any, path: str) -> None:
        if id(x) not in self._seen and not trust.is_stateless(x):
            self._seen[id(x)] = x
            self._queue.append((x, path))

    def walk(self) -> None:
        while self._queue and not self.opaque:
            x, path = self._queue.popleft()
            try:
                self._visit(x, path)
            except Exception:  # looking at it ran code of its own, which failed
                self.opaque.append(path)
            if not self._queue:
                for revisit in self._revisits:
                    revisit()
        self.opaque += sorted(self.names & trust.OPAQUE_NAMES)
        for x in self.values if "label" in self.names else ():
            self.conditions.holds(f"{self._name(x.given)}.label", x.given.label, x.path)

    def _watch(self, place: str, x: Any, path: str) -> None:
        self.conditions.holds(place, x, path)
        self.add(x, path)

    def _visit(self, x: Any, path: str) -> None:
        owner = x.__self__ if type(x) is types.BuiltinFunctionType else None
        if isinstance(x, Value):
            self.values.append(Input(x, path, self.conditions.node_of(self._name(x), x, path)))
            if not is_ours(type(x)):  # a subclass may have attributes and methods of its own
                self._instance(x, path)
        elif type(x) is np.ndarray and not x.dtype.hasobject:
            self.conditions.has_numbers(x, path)
            self.arrays.append(x)
        elif type(x) is types.FunctionType:
            self._function(x, path)
        elif type(x) in trust.WRAPPERS:
            for part in trust.WRAPPERS[type(x)]:
                self.add(getattr(x, part), path)
            if type(x) is classmethod:  # its `cls` is like `self.__class__`
                self.names.add("__class__")
        elif owner is not None and not isinstance(owner, types.ModuleType):  # as for matrix.dot
            self.add(owner, path)
        elif isinstance(x, types.ModuleType):
            self._module(x, path)
        elif isinstance(x, type):
            self._class(x, path, may_construct=True)
        elif hasattr(type(x), "iloc"):
            self.opaque.append(f"the table {path}, and not {path}.to_numpy()")
        elif not trust.has_hidden_state(type(x)):
            self._instance(x, path)
        elif trust.is_generator(x):
            self.generators.append((x, path))
        elif not trust.is_pure(x):
            self.opaque.append(path if callable(x) else f"{path} (a {type(x).__name__})")

    def _function(self, f: types.FunctionType, path: str) -> None:
        names = trust.names_in(f.__code__)
        for variable, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
            if cell == (empty := types.CellType()):  # the variable has not been assigned yet
                self.conditions.require(f"{self._name(cell)} == {self._name(empty)}", variable)
            elif variable != "__class__":  # which super() uses; the instance leads there anyway
                self._watch(f"{self._name(cell)}.cell_contents", cell.cell_contents, variable)
        home = f.__globals__.get("__name__", "")  # functools.wraps overwrites `__module__`
        if trust.is_trusted(home) and f.__globals__ is vars(sys.modules.get(home, sys)):
            self._library_names |= names.attributes
            if not trust.is_pure(f) and trust.is_trusted(f.__module__):
                self.opaque.append(path)
            if is_ours(f) and "current_listeners" in names.variables:  # as Module.__call__ does
                listeners = f.__globals__["current_listeners"]
                self.has_listener = bool(listeners())
                self.conditions.holds(f"(not {self._name(listeners)}())", not listeners(), path)
            return
        self.names |= names.attributes | names.variables & trust.USES_TYPES
        self.codes |= names.codes
        self.modules.add(home)
        self.conditions.holds(f"{self._name(f)}.__code__", f.__code__, path)
        for part in ("__defaults__", "__kwdefaults__"):
            self._watch(f"{self._name(f)}.{part}", getattr(f, part), f"{f.__name__}.{part}")
        self._attributes(vars(f), path, self._is_named)
        self._entries(f.__globals__, names.variables, "")
        for variable in sorted(names.variables - f.__globals__.keys()):
            self.add(getattr(builtins, variable, None), variable)
        for imported in names.imports:
            with suppress(ImportError):  # the call will raise it
                module = resolve_name(imported, f.__globals__.get("__package__"))
                self._entries(sys.modules, {module, module.partition(".")[0]}, "")

    def _module(self, module: types.ModuleType, path: str) -> None:
        if not trust.is_trusted(module.__name__) and module.__name__ != "scipy":
            self._attributes(vars(module), path, self._is_named)
            self.add(vars(module).get("__getattr__"), path)
            return
        asked = {"__dict__", *vars(builtins)}  # asking NumPy for np.str or np.object makes it warn
        asked |= {"linalg"} if module is np.linalg else set()  # as does np.linalg.linalg

        def watch_named() -> None:
            for key in sorted(self.names - asked):
                asked.add(key)
                if key in vars(module):
                    self._entries(vars(module), [key], f"{path}.")
                else:
                    with suppress(AttributeError, ImportError):  # np.random is loaded late
                        self.add(getattr(module, key), f"{path}.{key}")

        self._revisits.append(watch_named)

    def _class(self, cls: type, path: str, may_construct: bool) -> None:
        """`may_construct` if the code has the class itself in hand, and not just an instance."""
        libraries = [base for base in trust.library_bases(cls) if not is_ours(base)]

        def is_used(key: str, x: Any) -> bool:
            if key.startswith("__annotate"):  # where Python 3.14 keeps the type annotations
                return False
            if key.startswith("__") and key.endswith("__"):
                is_method = type(x) is types.FunctionType or type(x) in trust.WRAPPERS
                return is_method and (may_construct or key not in trust.LIFECYCLE_METHODS)
            is_hook = bool(libraries) and type(x) is types.FunctionType  # a library may call it
            return is_hook or key in self._library_names or self._is_named(key, x)

        for base in (*cls.__mro__, *type.mro(type(cls))):  # a metaclass has attributes too
            if trust.is_written_in_c(base):
                if may_construct and not trust.is_pure(base):
                    self.opaque.append(path)
            elif (base, may_construct) not in self._seen and base not in Value.__mro__:
                self._seen[base, may_construct] = base
                with suppress(NameError):  # look now: the first look adds an attribute to the class
                    _slots(base), getattr(base, "__annotations__", None)
                is_layer = is_ours(base) and not may_construct  # its `forward` may be patched
                if is_layer or not trust.is_trusted(base.__module__):
                    self._attributes(vars(base), base.__name__, is_used)

    def _instance(self, x: Any, path: str) -> None:
        name, cls = self._name(x), type(x)
        if is_ours(cls) and hasattr(cls, "watched_attributes"):
            return self._entries(vars(x), cls.watched_attributes, f"{path}.")
        if isinstance(x, trust.CONTAINERS):
            self._items(x, path)
        if cls in trust.CONTAINERS:
            return
        self.conditions.holds(f"type({name})", cls, path)
        for slot in _slots(cls) + ["default_factory"] * isinstance(x, defaultdict):
            if isinstance(x, Value) and slot in _slots(Value):
                continue  # its Node is data
            self._watch(f"getattr({name}, {slot!r}, ...)", getattr(x, slot, ...), f"{path}.{slot}")
        self._class(cls, path, may_construct=False)
        libraries = trust.library_bases(cls)
        own = set().union(*map(trust.attributes_named_by, libraries))

        def is_used(key: str, item: Any) -> bool:
            """A vocabulary or a log that a Module merely holds is not used."""
            if key == "_roles":  # a Module's notes on its attributes, which change no number
                return False
            if libraries and (callable(item) or key in own):  # Sequential loops over its layers
                return True
            is_searched = not trust.PARAMETER_SEARCHES.isdisjoint(self.names | self._library_names)
            return is_searched or key in self._library_names or self._is_named(key, item)

        if cls.__dictoffset__:
            self.conditions.holds(f"{name}.__dict__", vars(x), path)
            self._attributes(vars(x), path, is_used)

    def _items(self, x: Any, path: str) -> None:
        conditions, name, is_dict = self.conditions, self._name(x), isinstance(x, dict)
        undo = f"refill({name}, {self._name(dict(x) if is_dict else list(x))})"
        if not isinstance(x, (tuple, frozenset)):
            conditions.has_items(name, x, path, undo)
        if is_dict:
            conditions.has_items(f"{name}.values()", x.values(), path, undo)
            for key in x:
                self.add(key, f"a key of {path}")
        for key, item in x.items() if is_dict else enumerate(x):
            if type(item) not in trust.IMMUTABLE:
                self.add(item, f"{path}[{key!r:.40}]")

    def _is_named(self, key: str, x: Any) -> bool:
        is_reflective = not self.names.isdisjoint(trust.REFLECTION)
        return key in self.names or is_reflective and not key.startswith("__")

    def _attributes(self, space: Any, path: str, is_used: Callable[[str, Any], bool]) -> None:
        """Watch the attributes in `space` that are used, and see that no new one appears."""
        if trust.is_trusted(space.get("__module__")):  # one of our classes: counting is quicker
            self.conditions.require(f"len({self._name(space)}) == {len(space)}", path)
        else:
            self.conditions.has_items(self._name(space), space, f"the attributes of {path}")
        unwatched = dict(space)

        def watch_used() -> None:
            for key in [key for key, x in unwatched.items() if is_used(key, x)]:
                self._entries(space, [key], f"{path}.")
                del unwatched[key]

        self._revisits.append(watch_used)

    def _entries(self, space: Mapping[str, Any], keys: Iterable[str], prefix: str) -> None:
        for key in sorted(keys):
            if key in space:
                self._watch(f"{self._name(space)}[{self._name(key)}]", space[key], prefix + key)
            else:
                self.conditions.require(f"{self._name(key)} not in {self._name(space)}", key)
