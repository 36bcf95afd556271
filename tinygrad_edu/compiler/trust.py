"""Which code a guard has to read, which it may trust, and which it cannot see into.

`np.tanh` depends on its arguments alone, so it is *trusted*. A user's function is Python, so its
bytecode shows what else it reads. `time.time` is written in C and is not trusted, so it is
*opaque*: a function that can reach it runs eagerly.
"""

import collections
import dis
import functools
import operator
import sys
import types
from typing import Any, NamedTuple

import numpy as np


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The functions of these packages depend on their arguments alone, except for the impure ones.
_TRUSTED = _words(f"""{__name__.partition(".")[0]} numpy scipy.special scipy.linalg scipy.stats
    scipy._lib builtins abc _abc cmath collections contextlib copy dataclasses enum functools
    _functools itertools math numbers operator _operator reprlib types typing""")
_IMPURE = _words("""__import__ breakpoint eval exec globals id input open print datetime64 fromfile
    fromregex genfromtxt load loadtxt memmap save savetxt savez savez_compressed seterr
    set_printoptions bootstrap goodness_of_fit monte_carlo_test permutation_test""")

# Code that uses one of these names may do what no guard can follow, such as a hidden random draw.
OPAQUE_NAMES = _words("__closure__ __globals__ __subclasses__ rvs tofile")
# These can use a random generator and yet leave its state as it was.
RESEEDING = _words("bit_generator deepcopy get_state seed set_state")
# These can read an attribute whose name does not occur in the code.
REFLECTION = _words("""__dict__ __getattribute__ asdict astuple attrgetter dir format format_map
    getattr hasattr methodcaller setattr vars""")
# These look for parameters in every attribute of every object that a Module holds.
PARAMETER_SEARCHES = _words("functional_call modules named_parameters parameters state_dict")
MAKES_TEXT = _words("ascii format format_map repr str")
# These can tell an array from the Value that stands in for it, or call a constructor.
TYPE_TESTS = _words("getattr hasattr isinstance isscalar iterable type")
USES_TYPES = REFLECTION | TYPE_TESTS | _words("__class__ except is replace")

# `len(x)` calls __len__ without naming it, so a guard reads all special methods, except these.
SELDOM_CALLED = _words("""__init__ __new__ __post_init__ __init_subclass__ __repr__ __replace__
    __getstate__ __setstate__""")

IMMUTABLE = (type(None), type(...), bool, int, float, complex, str, bytes, range)
CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque)
_PLAIN = (object, types.SimpleNamespace, collections.OrderedDict, collections.defaultdict)
_STATELESS = (  # the last five are slots, and methods such as np.ndarray.sum
    *(*IMMUTABLE, object, type(NotImplemented), types.GenericAlias, types.UnionType),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, type(vars(collections.namedtuple("Pair", "a b"))["a"])),
)

# Objects that are written in C and wrap others, with the attributes that hold those others.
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
    dotted = f"{module}."
    return any(dotted.startswith(f"{p}.") for p in _TRUSTED) and "numpy.random." not in dotted


def is_pure(x: Any) -> bool:
    """Whether `x` is a library's function or class that uses nothing but its arguments."""
    module, name = getattr(x, "__module__", None), getattr(x, "__qualname__", None)
    return callable(x) and is_trusted(module) and name is not None and name not in _IMPURE


def is_generator(x: Any) -> bool:
    """Whether `x` is one of NumPy's sources of random numbers, whose state shows each draw."""
    random = sys.modules.get("numpy.random")
    return bool(random and isinstance(x, (random.Generator, random.RandomState)))


def is_stateless(x: Any) -> bool:
    if isinstance(x, np.ufunc):  # np.frompyfunc hides a Python function in a ufunc of objects
        return not all("O" in loop for loop in x.types)
    return type(x) in _STATELESS or isinstance(x, (np.number, np.bool_, np.character, np.dtype))


def is_written_in_c(cls: type) -> bool:
    is_immutable_type = cls.__flags__ & (1 << 8)  # Py_TPFLAGS_IMMUTABLETYPE
    return bool(is_immutable_type) or type(vars(cls).get("__new__")) is types.BuiltinFunctionType


def has_hidden_state(cls: type) -> bool:
    """Whether its instances have state besides their attributes and items, as an iterator does."""
    unknown = set(cls.__mro__) - {*_PLAIN, *CONTAINERS, *IMMUTABLE}
    return any(is_written_in_c(base) and base.__module__ != "typing" for base in unknown)


def library_bases(cls: type) -> list[type]:
    """The trusted Python classes that it inherits from."""
    bases = [base for base in cls.__mro__ if base.__module__ not in ("abc", "typing")]
    return [base for base in bases if is_trusted(base.__module__) and not is_written_in_c(base)]


class References(NamedTuple):
    variables: set[str]  # globals and built-ins
    attributes: set[str]  # and a word for each piece of syntax that matters, such as "is"
    imports: set[str]  # as written, such as "time" or "..config"
    codes: set[types.CodeType]  # the code itself, and that of the functions within it


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> References:
    """What `code` refers to, with the functions and comprehensions that are defined within it."""
    names, dots, previous = References(set(), set(), set(), {code}), 0, ""
    for instruction in dis.get_instructions(code):
        kind, argument = instruction.opname, instruction.argval
        if isinstance(argument, types.CodeType):
            names = References(*map(operator.or_, names, names_in(argument)))
        elif kind == "IMPORT_NAME":
            names.imports.add("." * dots + argument)
        elif kind.startswith("MATCH_"):  # `case Point(x)` tests a type, and reads attributes
            names.attributes.add("getattr")
        elif kind == "POP_EXCEPT" or kind == "IS_OP" and previous != "LOAD_CONST":  # not `is None`
            names.attributes.add("is" if kind == "IS_OP" else "except")
        elif kind.startswith("FORMAT_") or type(argument) is str and "%" in argument:
            names.attributes.add("repr")
        elif instruction.opcode in dis.hasname:
            is_variable = "GLOBAL" in kind or "NAME" in kind
            (names.variables if is_variable else names.attributes).add(argument)
        elif type(argument) is int:
            dots = argument  # in case an import follows
        previous = kind
    return names


@functools.lru_cache(maxsize=256)
def attributes_named_by(cls: type) -> frozenset[str]:
    """The attributes that any method of the class reads or sets."""
    methods = [f for f in vars(cls).values() if type(f) is types.FunctionType]
    return frozenset(name for f in methods for name in names_in(f.__code__).attributes)
