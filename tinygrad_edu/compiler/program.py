"""One trace of a loss function: its forward and backward pass, for arguments of one signature."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.arrays import as_numbers, has_nan, sealed
from ..engine.call import DETACHED
from ..engine.higher_order import on_values
from ..engine.refusals import checked_start
from ..engine.storage import accumulate
from ..engine.tape import Tape
from ..engine.traversal import backpropagate, topological_order
from ..engine.value import Value, clock
from ..ops.op import Array
from .simplify import Steps
from .source import Source

_data = attrgetter("_data")


def is_data(x: Any) -> bool:
    """Whether an argument is read on every call. Any other, such as a flag, selects a program."""
    return type(x) in (int, float) or hasattr(x, "__array__") and not callable(x)


class Program:
    """Its inputs are the data among the arguments, and then `leaves`."""

    def __init__(self, loss_fn: Callable[..., Any], args: Any, options: Any) -> None:
        arguments: dict[Value, str] = {}
        titles = _parameter_names(loss_fn, len(args))
        args = [_stand_ins(x, title, arguments) for x, title in zip(args, titles)]
        options = {key: _stand_ins(x, key, arguments) for key, x in options.items()}

        start, tape = clock(), Tape()
        with tape.running():
            loss = loss_fn(*args, **options)
        if not isinstance(loss, Value):
            raise TypeError(f"compile: the function returned {type(loss).__name__}, not the loss.")
        seed, order = checked_start(loss, None), topological_order(loss)
        trained = [x for x in order if x._time < start]
        if any(x._call.parents for x in trained):
            raise _computed_outside()
        with np.errstate(all="ignore"):
            with tape.running():
                grads = backpropagate(
                    order, seed, functools.partial(on_values, wanted={*order, None})
                )
            steps = Steps(tape, start, loss._time)
        self.source = Source(tape, steps, arguments, loss, grads, trained)

        self.leaves = self.source.inputs[len(arguments) :]
        places = {x: i for i, x in enumerate(x for x in arguments if x.requires_grad)}
        self.trained: list[Any] = [places.get(x, x) for x in trained]  # an argument by its place
        # Whether a Value is frozen shapes the program, even if the program never reads it.
        read = [x for step in tape.values() for x in step.inputs if isinstance(x, Value)]
        self.watched = list({x for x in read if x._time < start and x not in arguments})
        self.flags = [x.requires_grad for x in self.watched]
        self.calls = 0

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        return self.source.function()

    @np.errstate(all="ignore")
    def run(self, numbers: tuple[Array, ...], values: tuple[Value, ...]) -> float | None:
        """Add to the gradients and return the loss; or, if any is NaN, do neither.

        `numbers` are the data among the arguments, and `values` the arguments that train.
        """
        loss, grads = self._function(*numbers, *map(_data, self.leaves))
        if has_nan(loss, *grads):
            return None
        trained = self.trained
        if values:
            trained = [values[x] if type(x) is int else x for x in trained]
        accumulate(trained, map(sealed, grads))
        return float(loss) if isinstance(loss, float) else loss.item()

    def is_same_as(self, other: Program) -> bool:
        ours, theirs = self.source, other.source
        return (
            ours.text == theirs.text
            and list(map(id, self.leaves)) == list(map(id, other.leaves))
            and all(map(_is_same, ours.constants.values(), theirs.constants.values()))
        )


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    return getattr(a, "forward", a) == getattr(b, "forward", b)


def _stand_ins(tree: Any, title: str, arguments: dict[Value, str]) -> Any:
    """`tree` with a Value in place of each piece of data. Those are added to `arguments`."""

    def stand_in(x: Any) -> Any:
        if not is_data(x):
            return x
        if isinstance(x, Value) and x._call.parents:
            raise _computed_outside()
        numbers = x._data if isinstance(x, Value) else as_numbers(x, "compile")
        value = Value._result(sealed(np.array(numbers, order="C")), DETACHED)
        value.requires_grad = isinstance(x, Value) and x.requires_grad
        arguments[value] = title
        return value

    return trees.apply(stand_in, tree)


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with suppress(ValueError):  # some built-in functions have no signature
        names = list(inspect.signature(function).parameters)
    return names + ["argument"] * count


def _computed_outside() -> TypeError:
    return TypeError(
        "compile: the loss uses a Value that was computed from leaves before the call, and would "
        "go stale. Compute it inside the function, or .detach() it."
    )
