"""Which code a guard has to read, which it may take on trust, and what it cannot see into.

`np.tanh` gives the same answer to the same question, so it is trusted. A user's function is Python,
so its bytecode shows what else it reads. `time.time` is written in C and is not on the list below,
so it is *opaque*: a function that can reach it runs eagerly.
"""

from __future__ import annotations

import collections
import dis
import functools
import sys
import types
from typing import Any, NamedTuple

import numpy as np

# The functions of these packages depend on their arguments alone, but for the exceptions below.
_TRUSTED = f"""
    {__name__.partition(".")[0]} numpy scipy.special scipy.linalg scipy.stats
    builtins abc _abc cmath collections contextlib copy dataclasses enum functools _functools
    itertools math numbers operator _operator types typing
""".split()
_IMPURE = {
    "builtins": "__import__ breakpoint eval exec globals id input open print",
    "numpy": "datetime64 fromfile fromregex genfromtxt load loadtxt memmap save savetxt savez"
    " savez_compressed seterr set_printoptions",
}

# Names that give away a read that no guard could follow; `rvs` draws from a hidden generator.
OPAQUE_NAMES = frozenset(["__closure__", "__globals__", "__subclasses__", "rvs"])
# With these, code can read an attribute that it does not name.
REFLECTION = frozenset(
    [
        "__dict__",
        "__getattribute__",
        "asdict",
        "astuple",
        "attrgetter",
        "dir",
        "getattr",
        "hasattr",
        "methodcaller",
        "setattr",
        "vars",
    ]
)
# These look for parameters in every attribute of every object that a Module holds.
SEARCHES = frozenset(["functional_call", "modules", "named_parameters", "parameters", "state_dict"])
# With these, code can use a random generator and leave its state as it was.
RESEEDING = frozenset(["bit_generator", "deepcopy", "get_state", "seed", "set_state"])
# Python calls every other special method of an object without the code's naming it.
NOT_CALLED_ON_USE = frozenset(
    [
        "__init__",
        "__new__",
        "__post_init__",
        "__init_subclass__",
        "__repr__",
        "__replace__",
        "__annotate_func__",
        "__annotate__",
        "__getstate__",
        "__setstate__",
    ]
)

IMMUTABLE = (type(None), type(...), bool, int, float, complex, str, bytes, range)
CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque)
_ORDINARY = (object, types.SimpleNamespace, collections.OrderedDict, collections.defaultdict)

# Callables that are written in C and wrap others, with the attributes that hold those.
WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}


def is_trusted(module: str | None) -> bool:
    """Whether the module of this name is in one of the trusted packages."""
    dotted = f"{module}."
    return any(dotted.startswith(f"{p}.") for p in _TRUSTED) and "numpy.random." not in dotted


def is_pure(x: Any) -> bool:
    """Whether `x` is a library's function or class that uses nothing but its arguments."""
    module, name = getattr(x, "__module__", None), getattr(x, "__name__", None)
    impure = _IMPURE.get(str(module).partition(".")[0], "").split()
    return callable(x) and is_trusted(module) and name is not None and name not in impure


def is_generator(x: Any) -> bool:
    """Whether `x` is one of NumPy's sources of random numbers, whose state shows each draw."""
    return "numpy.random" in sys.modules and isinstance(
        x, (np.random.Generator, np.random.RandomState, np.random.BitGenerator)
    )


def is_ours(x: Any) -> bool:
    """Whether this package wrote the function or class `x`."""
    return str(getattr(x, "__module__", "")).partition(".")[0] == _TRUSTED[0]


def is_stateless(x: Any) -> bool:
    """Whether `x` is a constant, or a thing written in C that has nothing to watch."""
    if isinstance(x, np.ufunc):  # np.frompyfunc hides a Python function in a ufunc of objects
        return not all("O" in loop for loop in x.types)
    return (
        type(x) in IMMUTABLE
        or isinstance(x, (np.number, np.bool_, np.character, np.dtype, types.GenericAlias))
        or type(x) in (object, types.UnionType, type(NotImplemented))
        or hasattr(type(x), "__get__")  # a slot, or a method such as np.ndarray.sum
        and type(x).__module__ in ("builtins", "collections", "_collections")
        and type(x) is not types.FunctionType
        and type(x) not in WRAPPERS
    )


def is_tree(x: Any) -> bool:
    """Whether `x` is a plain container, such that one with the same items would act alike."""
    return type(x) in (dict, list, tuple) or isinstance(x, tuple) and hasattr(x, "_make")


def is_written_in_c(cls: type) -> bool:
    is_immutable_type = cls.__flags__ & 1 << 8
    return bool(is_immutable_type) or type(vars(cls).get("__new__")) is types.BuiltinFunctionType


def has_hidden_state(cls: type) -> bool:
    """Whether its instances hold more than their attributes and their items."""
    plain = (*_ORDINARY, *CONTAINERS, *IMMUTABLE)
    return any(
        is_written_in_c(base) and base not in plain and base.__module__ != "typing"
        for base in cls.__mro__
    )


def library_bases(cls: type) -> list[type]:
    """The trusted Python classes that it inherits from. Their code may read any attribute."""
    bases = [base for base in cls.__mro__ if base.__module__ not in ("abc", "typing")]
    return [base for base in bases if is_trusted(base.__module__) and not is_written_in_c(base)]


class Names(NamedTuple):
    """What a piece of code refers to."""

    variables: set[str]  # globals and built-ins
    attributes: set[str]
    imports: set[str]  # as written, such as "time" or "..config"


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> Names:
    """The names in `code`, and in the functions and comprehensions that are defined within it."""
    names, numbers = Names(set(), set(), set()), [0]
    for instruction in dis.get_instructions(code):
        kind, argument = instruction.opname, instruction.argval
        if isinstance(argument, types.CodeType):
            for mine, inner in zip(names, names_in(argument)):
                mine.update(inner)
        elif kind == "IMPORT_NAME":  # the last number before it counts its dots
            names.imports.add("." * numbers[-1] + argument)
        elif kind == "MATCH_CLASS":
            names.attributes.add("getattr")
        elif instruction.opcode in dis.hasname:
            is_variable = "GLOBAL" in kind or "NAME" in kind
            (names.variables if is_variable else names.attributes).add(argument)
        elif type(argument) is int:
            numbers.append(argument)
    return names


@functools.lru_cache(maxsize=256)
def attributes_named_by(cls: type) -> frozenset[str]:
    """The attributes that any method of the class reads or sets."""
    methods = [f for f in vars(cls).values() if type(f) is types.FunctionType]
    return frozenset(name for f in methods for name in names_in(f.__code__).attributes)
