"""A function, evaluated once and ready to be differentiated at that point."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..ops.op import Array, Op, numbers_of
from ..ops.shape import same
from . import trees
from .higher_order import as_value, downstream, on_constants, on_numbers, on_values
from .mode import current_mode, switched
from .refusals import checked_seed
from .traversal import gradients, own_call, topological_order
from .value import Value, clock


class NeedsCare(Exception):
    """A derivative inside a compiled program is NaN, which the careful pass may yet mend."""


def without_nan(g: Array) -> Array:
    if np.isnan(g).any() and current_mode().tape is None:
        raise NeedsCare
    return g


_without_nan = Op("without_nan", without_nan, lambda g, y, x: g)


class Linearization:
    """Runs `f(tree)` on fresh variables, which nothing outside the call can be confused with."""

    def __init__(self, f: Callable[[Any], Any], tree: Any) -> None:
        self.start, self.depends_on_values, self.warns = clock(), False, True
        with switched(recording=True, watchers=(*current_mode().watchers, self.watch)):
            self.variables = trees.apply(_variable, tree)
            self.outputs = trees.apply(as_value, f(self.variables))
            self._xs, self._ys = trees.leaves(self.variables), trees.leaves(self.outputs)
            self.watch(self._ys)
            self._root = as_value(_joined(self._ys))

        order = topological_order(self._root, self.start)
        self.watch(order[:1])  # the oldest, since no watcher sees an op that ran in another thread

        # Only what lies between the variables and the outputs needs a gradient.
        self._order = downstream(self._xs, order)
        self._between, self._is_whole = {*self._order, None}, len(self._order) == len(order)
        self._reached = [x for x in self._xs if x in self._between]

    def watch(self, inputs: Sequence[Array]) -> None:
        """Note whether any of `inputs` is a Value from before the call."""
        for x in inputs:
            if isinstance(x, Value) and x._time < self.start:
                self.depends_on_values = True

    def _gives_values(self, given_values: bool = False) -> bool:
        mode = current_mode()
        return mode.tape is not None or mode.recording and (self.depends_on_values or given_values)

    def result(self, tree: Any, given_values: bool = False) -> Any:
        """`tree` as the caller should get it: all Values, or all plain NumPy."""
        return trees.apply(as_value if self._gives_values(given_values) else _as_plain, tree)

    def pull_back(self, cotangents: Any) -> Any:
        """From a gradient at each output to the gradient at each variable."""
        seeds = [_seed(y, x) for x, y in zip(trees.matched(cotangents, self.outputs), self._ys)]
        return trees.rebuild(self.variables, self.gradients(_joined(seeds)))

    def gradients(self, seed: Array) -> list[Array]:
        """The gradient at each variable, from `seed` at all the outputs laid end to end."""
        grads: dict[Value, Array] = {}
        if self._order:
            view = on_values if self._gives_values() else on_numbers
            if isinstance(seed, Value) and view is on_numbers:
                view = on_constants
            is_as_recorded = view is on_numbers and self._is_whole
            call_of = own_call if is_as_recorded else partial(view, wanted=self._between)
            grads = gradients(self._order, seed, self._reached, call_of, self._warn)
            if current_mode().tape is not None:
                grads = {x: _without_nan(grads[x]) for x in self._reached}
        return [grads[x] if x in grads else np.zeros_like(x) for x in self._xs]

    def _warn(self, message: str) -> None:
        if self.warns:  # once, however many rows of a Jacobian are NaN
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self.warns = False

    def blocks(self) -> list[list[Array]]:
        """The Jacobian, as a matrix for each output and variable. Each row takes one pass."""
        root, rows = self._root, []
        for i in range(root.size):
            seed = np.zeros(root.size, root.dtype)
            seed[i] = 1
            rows.append(self.gradients(seed.reshape(root.shape)))
        columns = [
            np.stack([row[k] for row in rows]).reshape(root.size, x.size)
            if rows
            else np.zeros((0, x.size), x.dtype)
            for k, x in enumerate(self._xs)
        ]
        ends = np.cumsum([y.size for y in self._ys]).tolist()
        return [[c[end - y.size : end] for c in columns] for y, end in zip(self._ys, ends)]

    def transposed(self) -> Linearization:
        """Forward mode. Pulling back is linear, so its own pullback multiplies by the Jacobian."""
        warns, self.warns = self.warns, False  # the ones below are a stand-in, not a real gradient
        try:
            linear = Linearization(self.pull_back, trees.apply(np.ones_like, self.outputs))
        finally:
            self.warns = warns
        linear.depends_on_values = self.depends_on_values
        return linear


def _variable(x: Any) -> Value:
    variable = same(x) if isinstance(x, Value) else Value(x)
    if variable.dtype.kind != "f":  # an integer argument of a compiled function
        variable = variable.astype(float)
    variable.requires_grad = True
    return variable


def _as_plain(x: Any) -> Array:
    x = numbers_of(x)
    return x.copy() if x.ndim else x[()]


def _seed(y: Value, cotangent: Any) -> Array:
    if not isinstance(cotangent, Value):
        return checked_seed(y, cotangent, "The tangent or cotangent")
    checked_seed(y, cotangent._data, "The tangent or cotangent")
    return cotangent if cotangent.dtype == y.dtype else cotangent.astype(y.dtype)


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [[]], axis=None)
