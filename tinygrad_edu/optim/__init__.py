"""Optimizers, step for step equal to PyTorch's. Each is its equations, in one method."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import trees
from ..engine import (
    Value,
    clear_gradients,
    clock,
    gradient_of,
    is_leaf,
    read_only,
    refuse_if_tracing,
)
from ..ops.op import Array
from ..ops.reductions import length
from .packing import Pack, State, due_gradient, flat, grouped

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "clip_grad_norm"]

_FLOATS = (np.ndarray, np.floating)


class Optimizer:
    """Moves `params` against their gradients. A new optimizer defines `update`, and no more.

    A step leaves out each parameter that is frozen, or that has had no gradient since `zero_grad`.
    """

    _states: dict[Pack, State]  # a step makes a new dict, so `fit` can go back to an old one
    made_at: float = math.inf  # by the engine's clock: it cannot know of a younger parameter

    def __init__(self, params: Iterable[Value], lr: float) -> None:
        self.params = _leaves(params, type(self).__name__)
        self.lr, self.made_at = lr, clock()
        self.reset()

    def update(self, w: Array, g: Array, state: State) -> Array:
        """A parameter's new weights, from its weights `w` and their gradient `g`.

        `state` is a dict that starts empty, and is kept between steps.
        """
        raise NotImplementedError

    @property
    def lr(self) -> float:
        """The learning rate. Assign to it between steps for a schedule."""
        return self._lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self._lr = _checked("lr", lr)

    def step(self) -> None:
        """Update every parameter, or none. A step that would leave NaN or infinity is refused."""
        refuse_if_tracing("An optimizer's step")
        states, weights = self._states.copy(), {}
        copy = dict.copy if type(self).update in _BUILT_IN else copied_state
        for pack, state in self._states.items():
            w, grads = pack.weights_and_gradients()
            if len(grads) == len(pack.params):
                state = states[pack] = copy(state)
                new = np.asarray(self.update(w, flat(grads), state).reshape(w.shape), w.dtype)
                if not _stays_finite(w, new, state):
                    raise self._not_finite()
                weights[pack] = read_only(new)
            elif grads:  # from now on, its two parts keep separate counts of their steps
                parts = (whole.split(state) for whole, state in self._states.items())
                self._states = {pack: state for part in parts for pack, state in part.items()}
                return Optimizer.step(self)
        try:
            self._store(weights, states)
        except BaseException:  # Ctrl-C came when only some parameters had moved
            self._store(weights, states)
            raise

    def _store(self, weights: dict[Pack, Array], states: dict[Pack, State]) -> None:
        for pack, new in weights.items():
            pack.store(new)
        self._states = states

    def _not_finite(self) -> FloatingPointError:
        cause = "the update is not finite. Lower the learning rate, or scale the data to about 1"
        for i, g in enumerate(map(due_gradient, self.params)):
            if g is not None and not np.isfinite(g).all():
                cause = f"parameter {i}'s gradient is not finite. Look for a log or a division at 0"
        return FloatingPointError(f"{type(self).__name__}: {cause}. The step was not taken.")

    def zero_grad(self) -> None:
        clear_gradients(self.params)

    def reset(self) -> None:
        """Forget the momentum and any other state."""
        together = type(self).update in _BUILT_IN
        self._states = {Pack(group): {} for group in grouped(self.params, together)}

    def __getstate__(self) -> dict[str, Any]:
        states = [(pack.params, state) for pack, state in self._states.items()]
        return vars(self) | {"_states": states, "made_at": math.inf}  # clocks do not carry over

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored)
        old = [(pack.params, pack.state) for pack in vars(self).pop("_packs", [])]  # from 0.1
        self._states = {Pack(params): state for params, state in old or stored["_states"]}


class SGD(Optimizer):
    """Gradient descent, with momentum and an L2 penalty if asked.

    >>> w = Value(1.0)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.25).step()
    >>> w.data
    0.5
    """

    def __init__(
        self, params: Iterable[Value], lr: float, momentum: float = 0, *, weight_decay: float = 0
    ) -> None:
        super().__init__(params, lr)
        self.momentum = _checked("momentum", momentum)
        self.weight_decay = _checked("weight_decay", weight_decay)

    def update(self, w: Array, g: Array, state: State) -> Array:
        if self.weight_decay:
            g = g + self.weight_decay * w
        if self.momentum:
            g = state["velocity"] = state.get("velocity", 0) * self.momentum + g
        return g * -self.lr + w  # in this order NumPy reuses the product's memory for the sum


class Adam(Optimizer):
    """Steps by the running mean of the gradient over its running root mean square."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        self.betas = tuple(_checked("betas", beta, below=1) for beta in betas)
        self.eps, self.weight_decay = _checked("eps", eps), _checked("weight_decay", weight_decay)

    def decayed(self, w: Array, g: Array) -> tuple[Array, Array]:
        return w, g + self.weight_decay * w

    def update(self, w: Array, g: Array, state: State) -> Array:
        if self.weight_decay:
            w, g = self.decayed(w, g)
        b1, b2 = self.betas
        t = state["t"] = state.get("t", 0) + 1
        m = state["m"] = state.get("m", 0) * b1 + g * (1 - b1)
        v = state["v"] = state.get("v", 0) * b2 + g * g * (1 - b2)
        # Both averages start at 0, and dividing by 1 - b**t takes that bias out of them. Applied to
        # the rate and to eps, the correction costs no pass over the arrays.
        root = (1 - b2**t) ** 0.5
        return m * (-self.lr * root / (1 - b1**t)) / (np.sqrt(v) + self.eps * root) + w


class AdamW(Adam):
    """Adam, with the weight decay applied to the weights instead of to the gradient."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def decayed(self, w: Array, g: Array) -> tuple[Array, Array]:
        return w * (1 - self.lr * self.weight_decay), g


# These treat each entry alike, so they can take many small parameters at once. And they put new
# arrays in their state, where another optimizer might write `state["m"] += g`.
_BUILT_IN = (SGD.update, Adam.update)


def copied_state(state: State) -> State:
    """One that an update may write to, while the old one stays whole in case the step is undone."""
    return trees.apply(lambda x: x.copy() if isinstance(x, np.ndarray | Value) else x, state)


def clip_grad_norm(params: Iterable[Value], max_norm: float) -> float:
    """Scale the gradients down so that their joint length is at most `max_norm`.

    Returns the length that they had.
    """
    max_norm = _checked("max_norm", max_norm, below=None)
    graded = [p for p in _leaves(params, "clip_grad_norm") if gradient_of(p) is not None]
    joined = (flat([gradient_of(p) for p in group]) for group in grouped(graded))
    norm = math.hypot(*(length(g, axis=None, keepdims=False) for g in joined))
    if not math.isfinite(norm):
        raise FloatingPointError(
            f"clip_grad_norm: the gradient's length is {norm}, which no scaling can mend. "
            "Skip this step, or lower the learning rate."
        )
    scale = max_norm / (norm + 1e-6)  # PyTorch's constant
    if scale < 1:
        for p in graded:
            p.grad = gradient_of(p) * scale
    return norm


def _stays_finite(w: Array, new: Array, state: State) -> bool:
    # A sum of squares is finite only if each entry is, and it is the quickest way to ask.
    squares = float(np.vdot(new, new))
    for x in state.values():
        squares += float(np.vdot(x, x)) if isinstance(x, _FLOATS) else 0
    if math.isfinite(squares):
        return True
    arrays = [x for x in state.values() if isinstance(x, _FLOATS)]
    # A weight that was set to -inf, as a mask, may stay there.
    return all(np.isfinite(x).all() for x in (np.where(new == w, 0, new), *arrays))


def _leaves(params: Any, who: str) -> list[Value]:
    if isinstance(params, Value):
        params = [params]
    if not isinstance(params, Iterable):
        raise TypeError(f"{who}: got a {type(params).__name__}. Pass model.parameters().")
    params = list(params)
    if not params:
        raise ValueError(
            f"{who}: there are no parameters. A parameter is a leaf Value among a Module's "
            "attributes: write Value(0.1 * array), not 0.1 * Value(array)."
        )
    for i, p in enumerate(params):
        if not is_leaf(p):
            found = "computed from other Values" if isinstance(p, Value) else type(p).__name__
            raise TypeError(
                f"{who}: parameter {i} is {found}, not a leaf. Make it with Value(array), "
                "or pass model.parameters()."
            )
    return list(dict.fromkeys(params))


def _checked(name: str, number: float, below: float | None = math.inf) -> float:
    if not (number >= 0 and (below is None or number < below)):
        limit = "finite" if below in (None, math.inf) else f"below {below}"
        raise ValueError(f"{name} is {number}. Write a number that is 0 or more, and {limit}.")
    return float(number)
