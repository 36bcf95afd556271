"""What every derivative transform starts from: `f`, run once at a point, and the graph it left."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from .. import engine, trees
from ..engine import Node, Value, as_value, current_mode, switched
from ..ops.conversion import check_plain
from ..ops.op import Array
from ..ops.shape import copied, detach
from ..ops.undefined import nan_check


class Linearization:
    """Runs `f` on new Values, the *variables*, that hold the numbers in `tree`.

    They are new so that in `grad(lambda y: x * y)(x)` the x inside is not mistaken for y.

    With `has_aux`, `f` returns a pair, whose second part is handed back and not differentiated.
    """

    def __init__(self, f: Callable[[Any], Any], tree: Any, has_aux: bool = False) -> None:
        self.start, self.warns = engine.clock(), True
        self.given_values = False  # whether the caller passed a Value, and so expects Values
        self.trains = False  # whether the output depends on a Value from before that trains

        escapes: list[Node] = []
        leaves = [x for x in trees.leaves(tree) if engine.is_leaf(x)]
        # If f read a frozen parameter directly, the graph would not show it. So it trains for now.
        frozen = [x for x in leaves if x.node.leaf.in_module and not (x.requires_grad or x.traced)]
        with switched(grad_enabled=True, escapes=escapes):
            self.variables = trees.apply(_variable, tree)
            self._sources = [x.node for x in trees.leaves(self.variables)]  # f may write to them
            try:
                for x in frozen:
                    x.requires_grad = True
                result = f(self.variables)
            finally:
                for x in frozen:
                    x.requires_grad = False
            outputs = _pair(result)[0] if has_aux else result
            self.aux: Any = result[1] if has_aux else None
            self.outputs = trees.apply(lambda y: Value.from_node(as_value(y).node), outputs)
            self._ys = trees.leaves(self.outputs)
            self.root = as_value(_joined(self._ys)).node

        order = engine.ancestors(self.root, keep=self._visit)
        self._visit(self.root)
        # Only what lies between the variables and the outputs needs a gradient.
        self._order = engine.descendants(self._sources, order)
        if leaves or escapes or not self._order:
            self._check_reached(order, trees.leaves(tree), escapes)
        for node in self._order:
            node.grad = engine.NOT_KEPT

    def _visit(self, node: Node) -> bool:
        """Whether f made this Node. If it is an older one that trains, note that in `trains`."""
        self.trains |= node.needs_grad and node.time < self.start
        return node.needs_grad and node.time > self.start

    def _check_reached(self, order: list[Node], arguments: list[Any], escapes: list[Node]) -> None:
        """Raise if f used its argument's numbers in a way that no gradient can follow back."""

        def is_argument(node: Node) -> bool:
            if not node.leaf or (self._order and not node.leaf.in_module):
                return False
            p = node.value and node.value()  # it may have come as `p`, or as `p.data`
            if self._order or p is None or p.traced:
                return any(x is p for x in arguments)
            return any(x is p or (type(x) is np.ndarray and x is p.data) for x in arguments)

        if any(is_argument(x) for y in order if y not in self._sources for x in (y, *y.inputs)):
            raise ValueError(
                "f reads this parameter directly, and that use would be left out of the gradient. "
                "Call backward(), or use the argument: nn.functional_call(model, {name: w}, x)."
            )
        taken = [] if self._order else engine.ancestors(*escapes, keep=self._visit)
        if engine.descendants(self._sources, taken):
            raise ValueError(
                "f took .item() or .data of its argument, and no gradient leads from there to its "
                "result. Keep it a Value, as in `if x > 0`, or write .detach() if you mean 0."
            )
        if (outer := current_mode().escapes) is not None:
            outer += escapes

    def result(self, tree: Any, seeds: Any = ()) -> Any:
        """`tree` as the caller gets it: Values if it gave any or needs a graph, else arrays."""
        given = [x for x in trees.leaves(seeds) if isinstance(x, Value)]
        trains = (
            self.trains or any(x.requires_grad for x in given)
        ) and current_mode().grad_enabled
        gives_values = trains or ((self.given_values or given) and current_mode().grad_enabled)

        def converted(x: Array) -> Array:
            if gives_values or (isinstance(x, Value) and x.traced) or self.root.traced:
                return (copied if trains else detach)(as_value(x))
            x = x.node.y if isinstance(x, Value) else x
            return x.copy() if x.ndim else x[()]

        return trees.apply(converted, tree)

    def auxiliary(self) -> Any:
        """The second part of what `f` returned, with its Values as `result` gives them."""
        found = [x.node for x in trees.leaves(self.aux) if isinstance(x, Value)]
        engine.ancestors(*filter(self._visit, found), keep=self._visit)
        return trees.apply(lambda x: self.result(x) if isinstance(x, Value) else x, self.aux)

    def pull_back(self, cotangents: Any) -> Any:
        """From a gradient at each output to the gradient at each variable."""
        seeds = [_seed(y, x) for x, y in zip(trees.matched(cotangents, self.outputs), self._ys)]
        return trees.rebuild(self.variables, self.gradients(_joined(seeds)))

    def gradients(self, seed: Array) -> list[Array]:
        """The gradient at each variable, from `seed` at all the outputs laid end to end."""
        run: Any = engine.backpropagate
        trains = self.trains and current_mode().grad_enabled
        if trains or self.root.traced:
            run = engine.backpropagate_values
        if not trains and (self.root.traced or isinstance(seed, Value)):
            run = partial(engine.backpropagate_values, unwrap=_detached)
        grads = {}
        if self._order:
            keep = set(self._sources).__contains__
            grads = engine.gradients(
                self._order, seed, self._sources, keep, run=run, warn=self._warn
            )
        found = [grads[x] if x in grads else np.zeros_like(x.y) for x in self._sources]
        return [nan_check(g) if isinstance(g, Value) and g.traced else g for g in found]

    def _warn(self, message: str) -> None:
        if self.warns:  # once, however many rows of a Jacobian are NaN
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self.warns = False

    def transposed(self) -> Linearization:
        """Forward mode. `pull_back` is the linear map g -> g @ J, so its derivative gives J @ v."""
        warns, self.warns = self.warns, False  # this first pass gives no real gradient
        try:
            ones = trees.apply(lambda y: np.ones(y.shape, y.dtype), self.outputs)
            return Linearization(self.pull_back, ones)
        finally:
            self.warns = warns


def is_inside_transform() -> bool:
    """Whether this is called from a function under a transform, and not from an op's forward."""
    if current_mode().escapes is None and not current_mode().trace_began:
        return False
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not Linearization.__init__.__code__:
        if frame.f_code is vars(Value)["_record"].__code__:
            return False
        frame = frame.f_back
    return True


def _pair(result: Any) -> Any:
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError("With has_aux=True, f must return a pair: return loss, aux.")
    return result


def _variable(x: Any) -> Value:
    if x is None or hasattr(x, "state_dict"):
        raise TypeError(
            f"Cannot differentiate by {type(x).__name__}. Pass only numbers and arrays there. For "
            "a model, pass model.state_dict(), and call nn.functional_call(model, weights, x) in f."
        )
    if isinstance(x, Value):
        variable = copied(x) if x.dtype.kind == "f" else x.astype(float)  # a traced integer
    else:
        variable = as_value(check_plain(x))
    variable.node.needs_grad = True
    return variable


def _detached(node: Node) -> Array:
    operand = engine.as_operand(node)
    return detach(operand) if node.needs_grad else operand


def _seed(y: Value, cotangent: Any) -> Array:
    numbers = cotangent.node.y if isinstance(cotangent, Value) else cotangent
    seed = engine.checked_seed(y.node.y, numbers, "The tangent or cotangent")
    return cotangent.astype(y.dtype, copy=False) if isinstance(cotangent, Value) else seed


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts or [[]], axis=None)
