"""`vmap`: write a function for one example, and get the function for a batch."""

from collections.abc import Callable
from contextlib import suppress
from operator import is_
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .. import engine, trees
from ..compiler.guard import Guard
from ..engine import Value, current_mode, switched
from ..ops.conversion import as_numbers, check_plain
from ..ops.op import Array, TraceError
from ..ops.shape import copied
from .batching import Batched

_DATA = (np.ndarray, np.generic, Value, float)
_guards: WeakKeyDictionary[Any, Guard] = WeakKeyDictionary()  # of each function's last call


def vmap(f: Callable[..., Any], in_axes: Any = 0) -> Callable[..., Any]:
    """`f` applied to each example along an axis of its arguments, with the results stacked.

    `in_axes` is that axis, or a tuple with one for each argument. `None` marks an argument that all
    examples share. Keyword arguments are shared.

    >>> vmap(np.dot, in_axes=(0, None))([[1, 2], [3, 4]], [1, 10])
    array([21, 43])
    """

    def batched(*args: Any, **options: Any) -> Any:
        args = trees.with_arrays(args)
        leaves, axes = trees.leaves(args), _axis_of_each(args, in_axes)
        batches = [_batch(x, axis) for x, axis in zip(leaves, axes) if axis is not None]
        if len(sizes := {len(x) for x in batches}) != 1 or sizes == {0}:
            raise ValueError(
                f"vmap: the batch axes have the lengths {[len(x) for x in batches]}. Pass batches "
                "of one length, 1 or more, and give a shared argument the axis None in in_axes."
            )
        result: list[Any] = [None]  # of the last run of f, for its nesting

        def on_one(*example: Array) -> list[Array]:
            in_trace, examples = isinstance(example[0], Value), iter(example)
            filled = [
                _shared(x, in_trace) if axis is None else next(examples)
                for x, axis in zip(leaves, axes)
            ]
            shared = trees.apply(lambda x: _shared(x, in_trace), options)
            result[0] = f(*trees.rebuild(args, filled), **shared)
            return [y for y in trees.leaves(result[0]) if y is not None]

        objects = [x for x in trees.leaves((args, options)) if not isinstance(x, _DATA)]
        if batched not in _guards or not _is_current(_guards[batched], objects):
            _guards[batched] = Guard(f, objects, {})
        stacked = iter(_mapped(on_one, batches, _guards[batched]))
        gives_values = current_mode().grad_enabled and any(isinstance(x, Value) for x in leaves)
        return trees.apply(
            lambda y: y if y is None else _returned(next(stacked), gives_values), result[0]
        )

    return batched


def _shared(x: Any, in_trace: bool) -> Any:
    """An argument that all examples share, copied or locked so that none can change it."""
    if isinstance(x, Value):
        return copied(x)
    if type(x) is not np.ndarray or not x.ndim:
        return x
    x = engine.read_only(x.view())
    return engine.lifted(engine.snapshot(x)) if in_trace else x  # `table[i]` needs a Value


def _is_current(guard: Guard, objects: list[Any]) -> bool:
    is_same_call = len(objects) == len(guard.args) and all(map(is_, objects, guard.args))
    return is_same_call and not guard.side_effect()


def _mapped(on_one: Callable[..., list[Array]], batches: list[Array], guard: Guard) -> list[Array]:
    """Replay the graph of one example on the batch. If examples differ in their graphs, loop."""

    def example(k: int) -> list[Array]:
        return [x[k].copy() for x in batches]  # f may write to it

    def refuse_side_effects() -> None:
        if change := guard.side_effect(restore=True):
            raise TypeError(f"vmap: f must be the same function for each example. {change}")

    replay, refusals = None, TraceError.count
    # Tracing fails if f branches on its data, or if its gradient holds a NaN that needs masking.
    # Any error is dropped here: if it is a real one, the loop below will raise it again.
    with suppress(Exception), switched(escapes=current_mode().escapes or []):
        replay = None if guard.reach.opaque else Batched(on_one, example(0))
    refuse_side_effects()
    with suppress(TraceError):
        if replay and TraceError.count == refusals:
            return replay(*batches)
    rows = [on_one(*example(0))]
    refuse_side_effects()
    # If f uses state that the guard cannot see into, compare two runs instead.
    if guard.reach.opaque and _numbers(rows[0]) != _numbers(on_one(*example(0))):
        raise TypeError(
            "vmap: f gave two results for one example, so it draws random numbers or keeps state. "
            "Draw them first, and pass them as an argument."
        )
    rows += [on_one(*example(k)) for k in range(1, len(batches[0]))]
    return [np.stack(column) for column in zip(*rows)]


def _numbers(results: list[Array]) -> list[bytes]:
    return [np.asarray(y.node.y if isinstance(y, Value) else y).tobytes() for y in results]


def _axis_of_each(tree: Any, in_axes: Any) -> list[Any]:
    """The batch axis of each leaf of `tree`. One axis may stand for a whole branch."""
    if in_axes is None or isinstance(in_axes, (int, np.integer)):
        return [in_axes] * len(trees.leaves(tree))
    branches = (tuple, list, dict)
    if not (
        isinstance(in_axes, branches) and isinstance(tree, branches) and len(in_axes) == len(tree)
    ):
        raise ValueError(f"vmap: in_axes is {in_axes!r}. Give an axis, or None, for each argument.")
    keys: Any = tree if isinstance(tree, dict) else range(len(tree))
    return [axis for key in keys for axis in _axis_of_each(tree[key], in_axes[key])]


def _batch(x: Any, axis: int) -> Array:
    x = x if isinstance(x, Value) else as_numbers(check_plain(x), "vmap")
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap: an argument of shape {x.shape} has no axis {axis}. If all examples share it, "
            "give it the axis None, as in in_axes=(None, 0)."
        )
    return np.moveaxis(x, axis, 0) if axis else x


def _returned(y: Array, gives_values: bool) -> Array:
    """`y` as the caller gets it: a Value or an array, and never a view of an argument."""
    if isinstance(y, Value):
        return copied(y) if gives_values or y.requires_grad or y.traced else np.array(y)
    if gives_values and y.dtype.kind == "f":
        return engine.as_value(y)
    return y if y.base is None and y.flags.writeable else y.copy()
