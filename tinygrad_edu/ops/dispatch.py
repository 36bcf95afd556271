"""How `np.tanh(v)` reaches our tanh: NumPy hands any call with a Value in it to that Value."""

import inspect
from typing import Any

import numpy as np

from .. import trees
from . import ABOUT_LAYOUT, lookup, name_of
from .layouts import as_numpy_returns_it
from .op import Op, Options, Recorder, no_rule, numbers_of, only_numbers
from .writing import WRITES

_PYTORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "unbiased": "ddof"}


def dispatch(caller: Recorder, function: Any, args: tuple[Any, ...], options: Options) -> Any:
    """Run our version of a NumPy function, which was handed to the Value `caller`."""
    if function in ABOUT_LAYOUT or function is np.full:
        return _made_like(caller, function, args, options)
    ours = lookup(function)
    if isinstance(ours, Op) and not options and len(args) == len(ours.rules):
        return ours(*args)
    if not (args and args[0] is caller or _values((args, options))):  # np.zeros(3, like=caller)
        return _made_like(caller, function, args, options)
    if function in WRITES and args and isinstance(args[0], Recorder):
        return WRITES[function](*args, **options)
    out: Any = trees.leaves(options.pop("out"))[0] if "out" in options else None
    if isinstance(out, Recorder):
        where = options.pop("where", True) if isinstance(function, np.ufunc) else True
        with np.errstate(all=None if where is True else "ignore"):
            WRITES[np.copyto](out, function(*args, **options), where=where)
        return out

    args = tuple(x if x is caller else only_numbers(x) for x in args)
    if ours and out is None and not (options and isinstance(function, np.ufunc)):
        try:
            return as_numpy_returns_it(ours(*args, **options), function, args, options)
        except TypeError:
            if not _mismatch(ours, args, options):
                raise
    if any(x.node.needs_grad for x in _values((args, options))):
        raise _refusal(function, ours, args, options, out)
    args, options = trees.apply(numbers_of, (args, options))  # there is no gradient to lose
    return function(*args, **options, **({} if out is None else {"out": out}))


def _made_like(caller: Any, function: Any, args: tuple[Any, ...], options: Options) -> Any:
    """np.shape, np.zeros_like and their kin. A new array of floats is a Value, to write to."""
    if function in (np.full, np.full_like) and _values(fill := options.get("fill_value", args[-1])):
        like, shape = (caller, args[0]) if function is np.full else (args[0], options.get("shape"))
        blank = np.zeros_like(like, options.get("dtype"), shape=shape)
        blank[...] = fill
        return blank
    args, options = trees.apply(
        lambda x: x.layout if isinstance(x, Recorder) else x, (args, options)
    )
    result = function(*args, **options)
    is_float = isinstance(result, np.ndarray) and result.dtype in (np.float64, np.float32)
    return caller.constant(result) if is_float else result


def _values(tree: Any) -> list[Recorder]:
    return [x for x in trees.leaves(tree) if isinstance(x, Recorder)]


def _mismatch(ours: Any, args: Any, options: Options) -> str:
    try:
        inspect.signature(ours).bind(*args, **options)
    except TypeError as error:
        return str(error)
    return ""


def _refusal(function: Any, ours: Any, args: Any, options: Options, out: Any) -> TypeError:
    name = name_of(function)
    if out is not None:
        return TypeError(
            f"{name} with out=, or array += v, would write a Value into a plain array and lose the "
            "gradient. Write total = total + v, or make the array with np.zeros(shape, like=v)."
        )
    for theirs, own in _PYTORCH_KEYWORDS.items():
        if theirs in options:
            return TypeError(f"{theirs}= is PyTorch's name. Here, as in NumPy, write {own}=.")
    if ours and isinstance(function, np.ufunc):
        return no_rule(f"{name} with {next(iter(options))}=")
    return no_rule(f"{name}, called this way ({_mismatch(ours, args, options)})," if ours else name)
