"""How `np.tanh(v)` reaches our tanh: NumPy hands any call with a Value in it to that Value."""

from typing import Any

import numpy as np

from .. import trees
from . import ABOUT_LAYOUT, lookup
from .conversion import check_plain
from .errors import refusal, signature_mismatch
from .layouts import as_numpy_returns_it
from .op import NoRuleError, Op, Options, Recorder, numbers_of
from .writing import WRITES


def dispatch(caller: Recorder, function: Any, args: tuple[Any, ...], options: Options) -> Any:
    """Run our version of a NumPy function, which was handed to the Value `caller`."""
    if function in ABOUT_LAYOUT or function is np.full:
        return _from_layout(caller, function, args, options)
    ours = lookup(function)
    if isinstance(ours, Op) and not options and len(args) == len(ours.rules):
        return ours(*args)
    if not (args and args[0] is caller or _values((args, options))):  # np.zeros(3, like=caller)
        return _from_layout(caller, function, args, options)
    if function in WRITES and args and isinstance(args[0], Recorder):
        return WRITES[function](*args, **options)
    out: Any = trees.leaves(options.pop("out"))[0] if "out" in options else None
    if isinstance(out, Recorder):
        where = options.pop("where", True) if isinstance(function, np.ufunc) else True
        if where is not True:  # NumPy skips the other entries, so they must not divide by 0 here
            args = tuple(np.where(where, x, 1) for x in args)
        WRITES[np.copyto](out, function(*args, **options), where=where)
        return out

    args = tuple(x if x is caller else check_plain(x) for x in args)
    error = None
    if out is not None:
        options["out"] = out
    elif ours and not (options and isinstance(function, np.ufunc)):
        try:
            return as_numpy_returns_it(ours(*args, **options), function, args, options)
        except NoRuleError as raised:
            error = raised
        except TypeError:
            if not signature_mismatch(ours, args, options):
                raise
    if any(x.node.needs_grad for x in _values((args, options))):
        raise error or refusal(function, ours, args, options)
    args, options = trees.apply(numbers_of, (args, options))  # there is no gradient to lose
    return function(*args, **options)


def _from_layout(caller: Any, function: Any, args: tuple[Any, ...], options: Options) -> Any:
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
    return caller.from_array(result) if is_float else result


def _values(tree: Any) -> list[Recorder]:
    return [x for x in trees.leaves(tree) if isinstance(x, Recorder)]
