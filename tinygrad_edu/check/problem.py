"""What every check comes down to: a scalar function of one vector, and a claimed gradient."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.conversion import as_numbers
from ..engine.value import Value
from ..ops.op import Array, Shape


@dataclass(frozen=True, eq=False)
class Part:
    """The stretch of the vector that one argument or parameter takes up."""

    name: str
    shape: Shape
    span: slice

    def entry(self, position: int) -> str:
        index = np.unravel_index(position - self.span.start, self.shape)
        return f"{self.name}[{', '.join(map(str, index))}]" if self.shape else self.name


class Misshapen(Exception):
    """A gradient has the wrong shape, so there is nothing to measure."""

    def __init__(self, text: str, op: str | None = None) -> None:
        super().__init__(text)
        self.op = op


class Problem:
    """`x` holds float64 copies of the `named` arrays, end to end."""

    magnitude: float  # the size of the numbers that f rounds last
    remarks: Sequence[str] = ()

    def __init__(self, named: Sequence[tuple[str, Array]]) -> None:
        ends = np.cumsum([0, *(x.size for _, x in named)]).tolist()
        if not ends[-1]:
            raise ValueError(
                "gradcheck: there is nothing to check. Pass the point after f, as in "
                "gradcheck(f, x), or wrt= with a parameter that is not frozen."
            )
        self.parts = [
            Part(name, x.shape, slice(start, end))
            for (name, x), start, end in zip(named, ends, ends[1:])
        ]
        self.x = joined([x for _, x in named])
        self.is_float32 = any(x.dtype == np.float32 for _, x in named)

    def value(self, x: Array) -> float:
        raise NotImplementedError

    def gradient(self, x: Array) -> Array:
        raise NotImplementedError

    def split(self, x: Array) -> list[Array]:
        return [x[part.span].reshape(part.shape)[()] for part in self.parts]

    def is_random(self, calls: int) -> bool:
        """Whether f differs from call to call, by more than a change in the order of a sum."""
        return np.ptp([self.value(self.x) for _ in range(calls)]) > 1e-14 * self.magnitude


class HandWritten(Problem):
    """A NumPy function and its NumPy gradient. Each call gets copies, which it may overwrite."""

    def __init__(self, f: Callable[..., Any], grad: Callable[..., Any], args: Any) -> None:
        self.f, self.grad, self.args = f, grad, trees.with_arrays(args)
        super().__init__([(name, numbers(x, name)) for name, x in named_leaves(f, self.args)])
        self.magnitude = abs(self.value(self.x))

    def value(self, x: Array) -> float:
        result = self.f(*trees.rebuild(self.args, self.split(x.copy())))
        if isinstance(result, tuple) and len(result) > 1:
            raise ValueError("gradcheck: f returned a tuple. Pass lambda x: f(x)[0], for the loss.")
        y = numbers(result, "the result of f")
        if y.size != 1:
            raise ValueError(
                f"gradcheck: with grad=, f must return one number, but it returned shape {y.shape}."
                " Return np.sum(w * y) for a fixed random w, and start your gradient from w."
            )
        return float(y.item())

    def gradient(self, x: Array) -> Array:
        result = self.grad(*trees.rebuild(self.args, self.split(x.copy())))
        is_wrapped = len(self.args) > 1 or self._is_tuple_of_one(result)
        try:
            found = trees.matched(result if is_wrapped else (result,), self.args)
        except ValueError as error:
            raise Misshapen(f"grad must return one gradient per argument of f. {error}") from None
        grads = [numbers(g, f"the gradient for {part.name}") for g, part in zip(found, self.parts)]
        for g, part in zip(grads, self.parts):
            if g.shape != part.shape:
                raise Misshapen(_wrong_shape(part, g.shape))
        self.is_float32 |= any(g.dtype == np.float32 for g in grads)
        return joined(grads)

    def _is_tuple_of_one(self, result: Any) -> bool:
        """`(g,)`, as opposed to the gradient of an argument that is itself of length one."""
        if not isinstance(result, tuple) or len(result) != 1:
            return False
        if isinstance(self.args[0], (tuple, list, dict)):
            return isinstance(result[0], (tuple, list, dict))
        return np.shape(result) != self.parts[0].shape


def _wrong_shape(part: Part, shape: Shape) -> str:
    text = f"{part.name} has shape {part.shape}, but its gradient has shape {shape}."
    if shape == part.shape[::-1]:
        return f"{text} Transpose it."
    if math.prod(shape) == math.prod(part.shape):
        return f"{text} Reshape it."
    if math.prod(shape) > math.prod(part.shape):
        return f"{text} If {part.name} was broadcast, sum its gradient over those axes."
    return f"{text} Each entry needs a number of its own."


def numbers(x: Any, what: str) -> Array:
    return as_numbers(x._numbers() if isinstance(x, Value) else x, f"gradcheck, {what}")


def joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=float)


def named_leaves(f: Callable[..., Any], args: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Each array in `args`, with the name by which `f` knows it."""
    names: list[str] = []
    with suppress(ValueError, TypeError):  # a function written in C may have no signature
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    for i, arg in enumerate(args):
        yield from with_paths(names[i] if i < len(names) else f"args[{i}]", arg)


def with_paths(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(tree, (dict, list, tuple)):
        yield name, tree
        return
    for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from with_paths(f"{name}[{key!r}]", branch)
