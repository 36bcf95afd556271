"""How `np.tanh(v)` reaches our tanh: NumPy hands any call with a Value in it to that Value."""

import inspect
from typing import Any

import numpy as np

from .. import ops, trees
from ..conversion import FLOAT32, FLOAT64
from ..ops.layouts import as_numpy_returns_it
from ..ops.op import Op, Options, no_rule, numbers_of, only_numbers
from .arrays import read_only
from .graph import Node
from .writes import Writes

_PYTORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "unbiased": "ddof"}


class Dispatch(Writes):
    __slots__ = ()

    __pandas_priority__ = __array_priority__ = 5000  # so that `series * v` and its kin come here

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.fill_diagonal and args[0] is self:
            return self._fill_diagonal(*args[1:], **options)
        if function is np.copyto and args[0] is self and len(args) == 2 and not options:
            return self.__setitem__(..., args[1])
        return self._dispatch(function, args, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at" and ufunc in (np.add, np.subtract) and inputs[0] is self:
            return self._add_at(inputs[1], inputs[2] if ufunc is np.add else np.negative(inputs[2]))
        return self._dispatch(
            ufunc if method == "__call__" else getattr(ufunc, method), inputs, options
        )

    def _dispatch(self, function: Any, args: tuple[Any, ...], options: Options) -> Any:
        """Run our version of a NumPy function."""
        ours = ops.lookup(function)
        if isinstance(ours, Op) and not options and len(args) == len(ours.rules):
            return ours(*args)
        if function in ops.ABOUT_LAYOUT or not _values((args, options)):  # or it came as like=
            return self._made_like(function, args, options)
        if isinstance(out := trees.leaves(options.pop("out", None))[0], Writes):
            out[...] = self._dispatch(function, args, options)
            return out
        args, refusal = tuple(map(only_numbers, args)), _refusal(function, ours, options, out)
        if ours and not refusal:
            try:
                return as_numpy_returns_it(ours(*args, **options), function, args, options)
            except TypeError:
                if not (refusal := _wrong_call(function, ours, args, options)):
                    raise
        if any(x.requires_grad for x in _values((args, options))):
            raise refusal or no_rule(ops.name_of(function))
        # These Values have no gradient to lose, so they serve as arrays.
        args, options = trees.apply(numbers_of, (args, options))
        return function(*args, **options, **({} if out is None else {"out": out}))

    def _made_like(self, function: Any, args: tuple[Any, ...], options: Options) -> Any:
        """np.shape, np.zeros_like and their kin. A new array of floats is a Value, to write to."""
        if function is np.full_like and _values(fill := options.get("fill_value", args[-1])):
            blank = np.zeros_like(args[0], options.get("dtype"), shape=options.get("shape"))
            blank[...] = fill
            return blank
        arrays, options = trees.apply(
            lambda x: x._node.y if isinstance(x, Writes) else x, (args, options)
        )
        result = function(*arrays, **options)
        if isinstance(result, np.ndarray) and result.dtype in (FLOAT64, FLOAT32):
            return self.naming(
                Node(read_only(result if function in ops.ABOUT_LAYOUT else np.array(result)))
            )
        return result


def _values(tree: Any) -> list[Writes]:
    return [x for x in trees.leaves(tree) if isinstance(x, Writes)]


def _refusal(function: Any, ours: Any, options: Options, out: Any) -> TypeError | None:
    if out is not None:
        return TypeError(
            f"{ops.name_of(function)} with out=, or array += v, would write a Value into a plain "
            "array and lose the gradient. Write total = total + v, or make the array with "
            "np.zeros_like(v) or np.zeros(shape, like=v)."
        )
    if ours and options and isinstance(function, np.ufunc):
        return no_rule(f"{ops.name_of(function)} with {next(iter(options))}=")
    return None


def _wrong_call(function: Any, ours: Any, args: Any, options: Options) -> TypeError | None:
    for theirs, own in _PYTORCH_KEYWORDS.items():
        if theirs in options:
            return TypeError(f"{theirs}= is PyTorch's name. Here, as in NumPy, write {own}=.")
    try:
        inspect.signature(ours).bind(*args, **options)
    except TypeError as mismatch:
        return no_rule(f"{ops.name_of(function)}, called this way ({mismatch}),")
    return None
