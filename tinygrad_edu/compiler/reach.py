"""Walks through all that a function can reach, and notes the present state of each thing.

For `lambda x: rate * model(x)`, that is the variables `rate` and `model`, the `forward` of the
model's class, the attributes that `forward` names, and so on. Code *names* an attribute
if that word occurs in it: `self.rate` names `rate`.
"""

import builtins
import copyreg
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable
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
    """`add` some objects, and `walk`. While `conditions` hold, those objects act as they do now."""

    def __init__(self, conditions: Conditions) -> None:
        self.conditions, self._name = conditions, conditions.name
        self.seen: dict[Any, Any] = {}  # by id
        self.values: list[Input] = []  # their numbers are not watched, but read at each call
        self.generators: list[tuple[Any, str]] = []  # of random numbers, with their paths
        self.opaque: list[str] = []  # the paths of things that cannot be watched
        self.has_listener = False  # whether tg.watch, say, hears the calls of its Modules
        self.codes: dict[types.CodeType, str] = {}  # the user's code, with the name of its module
        self.names: set[str] = set()  # the attributes that the user's code names
        self._trusted_names: set[str] = set()  # and those that trusted code names
        self._queue: deque[tuple[Any, str]] = deque()
        self._revisits: list[Callable[[], None]] = []  # code found later may name more attributes

    def add(self, x: Any, path: str) -> None:
        if id(x) not in self.seen and not trust.is_stateless(x):
            self.seen[id(x)] = x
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
        unsafe = trust.OPAQUE_NAMES | trust.RESEEDING if self.generators else trust.OPAQUE_NAMES
        self.opaque += [f"`{name}`" for name in sorted(self.names & unsafe)]
        if "label" in self.names:
            for x in self.values:
                self.conditions.expect(f"{self._name(x.given)}.label", x.given.label, x.path)

    def _watch(self, place: str, x: Any, path: str) -> None:
        self.conditions.expect(place, x, path)
        self.add(x, path)

    def _watch_key(self, space: Any, key: str, path: str) -> None:
        if key in space:
            self._watch(f"{self._name(space)}[{self._name(key)}]", space[key], path)
        else:
            self.conditions.require(f"{self._name(key)} not in {self._name(space)}", path)

    def _visit(self, x: Any, path: str) -> None:
        owner = x.__self__ if type(x) is types.BuiltinFunctionType else None
        if isinstance(x, Value):
            self.values.append(Input(x, path, self.conditions.expect_value(self._name(x), x, path)))
            if not is_ours(type(x)):  # a subclass may have attributes and methods of its own
                self._instance(x, path)
        elif type(x) is np.ndarray and not x.dtype.hasobject:
            self.conditions.expect_numbers(x, path)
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
            self.opaque.append(f"the table {path}, and not {path}.to_numpy(float)")
        elif not trust.has_hidden_state(type(x)):
            self._instance(x, path)
        elif trust.is_generator(x):
            self.generators.append((x, path))
        elif not trust.is_pure(x):
            self.opaque.append(path if callable(x) else f"{path} (a {type(x).__name__})")

    def _function(self, f: types.FunctionType, path: str) -> None:
        names, name = trust.names_in(f.__code__), self._name
        for variable, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
            if cell == (empty := types.CellType()):  # the variable has not been assigned yet
                self.conditions.require(f"{name(cell)} == {name(empty)}", variable)
            elif variable != "__class__":  # which super() uses; the instance leads there anyway
                self._watch(f"{name(cell)}.cell_contents", cell.cell_contents, variable)
        home = f.__globals__.get("__name__", "")  # functools.wraps overwrites `__module__`
        if trust.is_trusted(home) and f.__globals__ is vars(sys.modules.get(home, sys)):
            self._trusted_names |= names.attributes
            if not trust.is_pure(f) and trust.is_trusted(f.__module__):
                self.opaque.append(path)
            if is_ours(f) and "current_listeners" in names.variables:  # as in Module.__call__
                listeners = f.__globals__["current_listeners"]
                self.has_listener = bool(listeners())
                self.conditions.expect(f"(not {name(listeners)}())", not listeners(), path)
            return
        self.names |= names.attributes | names.variables & (trust.USES_TYPES | trust.MAKES_TEXT)
        self.codes |= dict.fromkeys(names.codes, home)
        self.conditions.expect(f"{name(f)}.__code__", f.__code__, path)
        for part in ("__defaults__", "__kwdefaults__"):
            self._watch(f"{name(f)}.{part}", getattr(f, part), f"{f.__name__}.{part}")
        self._attributes(vars(f), path, self._is_named)
        for variable in sorted(names.variables):
            self._watch_key(f.__globals__, variable, variable)
            if variable not in f.__globals__:
                self.add(getattr(builtins, variable, None), variable)
        for imported in names.imports:
            module = resolve_name(imported, f.__globals__.get("__package__"))
            for key in (module, module.partition(".")[0]):
                self._watch_key(sys.modules, key, key)

    def _module(self, module: types.ModuleType, path: str) -> None:
        if not trust.is_trusted(module.__name__) and module.__name__ != "scipy":
            self.add(vars(module).get("__getattr__"), path)
            return self._attributes(vars(module), path, self._is_named)
        asked = {"__dict__", *vars(builtins)}  # asking NumPy for np.str or np.object makes it warn
        asked |= {"linalg"} if module is np.linalg else set()  # as does np.linalg.linalg

        def watch_named() -> None:
            for key in sorted(self.names - asked):
                asked.add(key)
                with suppress(AttributeError, ImportError):  # this may import np.random
                    self.add(getattr(module, key), f"{path}.{key}")
                    self._watch_key(vars(module), key, f"{path}.{key}")

        self._revisits.append(watch_named)

    def _class(self, cls: type, path: str, may_construct: bool) -> None:
        """With `may_construct`, the code has the class itself, and not only an instance of it."""
        extends_library = not all(map(is_ours, trust.library_bases(cls)))  # so any method may run

        def is_used(key: str, x: Any) -> bool:
            is_function = type(x) is types.FunctionType
            if key.startswith("__annotate"):  # where Python 3.14 keeps the type annotations
                return False
            if key.startswith("__") and key.endswith("__"):
                is_method = is_function or type(x) in trust.WRAPPERS
                return is_method and (may_construct or key not in trust.SELDOM_CALLED)
            is_named = key in self._trusted_names or self._is_named(key, x)
            return is_named or (extends_library and is_function)

        for base in (*cls.__mro__, *type.mro(type(cls))):  # a metaclass has attributes too
            if trust.is_written_in_c(base):
                if may_construct and not trust.is_pure(base):
                    self.opaque.append(path)
            elif (base, may_construct) not in self.seen and base not in Value.__mro__:
                self.seen[base, may_construct] = base
                with suppress(NameError):  # look now: the first look adds an attribute to the class
                    _slots(base), getattr(base, "__annotations__", None)
                is_layer = is_ours(base) and not may_construct  # its `forward` may be patched
                if is_layer or not trust.is_trusted(base.__module__):
                    self._attributes(vars(base), base.__name__, is_used)

    def _instance(self, x: Any, path: str) -> None:
        name, cls = self._name(x), type(x)
        if is_ours(cls) and hasattr(cls, "watched_attribute"):
            return self._watch_key(vars(x), cls.watched_attribute, path)
        if isinstance(x, trust.CONTAINERS):
            self._items(x, path)
        if cls in trust.CONTAINERS:
            return
        self.conditions.expect(f"type({name})", cls, path)
        self._class(cls, path, may_construct=False)
        for slot in _slots(cls) + (["default_factory"] if isinstance(x, defaultdict) else []):
            if not (isinstance(x, Value) and slot in _slots(Value)):
                place = f"getattr({name}, {slot!r}, ...)"
                self._watch(place, getattr(x, slot, ...), f"{path}.{slot}")
        inherited = set().union(*map(trust.attributes_named_by, trust.library_bases(cls)))

        def is_used(key: str, item: Any) -> bool:
            """False for a vocabulary, say, that a Module holds but its `forward` never reads."""
            if key == "_roles":  # a Module's notes on its attributes, which change no number
                return False
            if key in inherited or (inherited and callable(item)):  # as the layers of a Sequential
                return True
            is_printed = cls is types.SimpleNamespace and self.names & trust.MAKES_TEXT
            is_searched = trust.PARAMETER_SEARCHES & (self.names | self._trusted_names)
            is_named = key in self._trusted_names or self._is_named(key, item)
            return bool(is_printed or is_searched or is_named)

        if cls.__dictoffset__:
            self.conditions.expect(f"{name}.__dict__", vars(x), path)
            self._attributes(vars(x), path, is_used)

    def _items(self, x: Any, path: str) -> None:
        name, is_dict = self._name(x), isinstance(x, dict)
        refill = "extend" if isinstance(x, (list, deque)) else "update"
        undo = f"{name}.clear(); {name}.{refill}({self._name(dict(x) if is_dict else list(x))})"
        if not isinstance(x, (tuple, frozenset)):
            self.conditions.expect_items(name, x, path, undo)
        if is_dict:
            self.conditions.expect_items(f"{name}.values()", x.values(), path, undo)
        for key, item in x.items() if is_dict else enumerate(x):
            if type(key) not in trust.IMMUTABLE or type(item) not in trust.IMMUTABLE:
                self.add(key, f"a key of {path}")
                self.add(item, f"{path}[{key!r:.40}]")

    def _is_named(self, key: str, x: Any) -> bool:
        may_read_any = bool(self.names & trust.REFLECTION)  # as with getattr(x, some_string)
        return key in self.names or (may_read_any and not key.startswith("__"))

    def _attributes(self, space: Any, path: str, is_used: Callable[[str, Any], bool]) -> None:
        """Watch the attributes in `space` that are used, and see that no new one appears."""
        self.conditions.expect_items(self._name(space), space, f"the attributes of {path}")
        unwatched = dict(space)

        def watch_used() -> None:
            for key in [key for key, x in unwatched.items() if is_used(key, x)]:
                del unwatched[key]
                self._watch_key(space, key, f"{path}.{key}")

        self._revisits.append(watch_used)
