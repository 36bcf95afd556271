"""Optimizers, step for step equal to PyTorch's. Each is its equations, in one method."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .engine.arrays import sealed
from .engine.mode import refuse_on_tape
from .engine.packing import Pack, flat, grouped
from .engine.value import Value
from .ops.op import Array
from .ops.reductions import length

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "clip_grad_norm"]

State = dict[str, Any]


class Optimizer:
    """Moves `params` against their gradients. A new optimizer defines `update`, and no more.

    A step leaves out each parameter that is frozen, or that has had no gradient since `zero_grad`.
    """

    _packs: list[Pack]

    def __init__(self, params: Iterable[Value], lr: float) -> None:
        self.params = _leaves(params, type(self).__name__)
        self.lr = lr
        self.reset()

    def update(self, w: Array, g: Array, state: State) -> Array:
        """A parameter's new weights, from its weights `w` and their gradient `g`.

        `state` starts empty, and is kept between steps. Put new arrays in it; change none in place.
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
        refuse_on_tape("An optimizer's step", "Take it outside the compiled function.")
        updates = []
        for pack in self._packs:
            weights, grads = pack.due()
            if len(grads) == len(pack.params):
                w, state = pack.joined(weights), pack.state.copy()
                new = self.update(w, flat(grads), state).reshape(w.shape)
                updates.append((pack, sealed(np.asarray(new, w.dtype)), state))
            elif grads:  # from now on, its two parts keep separate counts of their steps
                self._packs = [part for whole in self._packs for part in whole.split()]
                return Optimizer.step(self)
        for pack, new, state in updates:  # only now, so that an error above changes nothing
            pack.store(new, state)

    def zero_grad(self) -> None:
        refuse_on_tape("zero_grad()", "Call it outside the compiled function.")
        for p in self.params:
            p._grad, p._cleared = None, True

    def reset(self) -> None:
        """Forget the momentum and any other state."""
        # These updates treat each entry alike, so they can take many small parameters at once.
        together = type(self).update in (SGD.update, Adam.update)
        self._packs = [Pack(group, {}) for group in grouped(self.params, together)]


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
        root = math.sqrt(1 - b2**t)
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


def clip_grad_norm(params: Iterable[Value], max_norm: float) -> float:
    """Scale the gradients down so that their joint length is at most `max_norm`.

    Returns the length that they had.
    """
    max_norm = _checked("max_norm", max_norm, below=None)
    graded = [p for p in _leaves(params, "clip_grad_norm") if p._has_grad()]
    joined = (flat([p._grad for p in group]) for group in grouped(graded))
    norm = math.hypot(*(length(g, axis=None, keepdims=False) for g in joined))
    if not math.isfinite(norm):
        raise FloatingPointError(
            f"clip_grad_norm: the gradient's length is {norm}, which no scaling can mend. "
            "Skip this step, or lower the learning rate."
        )
    scale = max_norm / (norm + 1e-6)  # PyTorch's constant
    if scale < 1:
        for p in graded:
            p.grad = p._grad * scale
    return norm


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
        if not isinstance(p, Value) or p._call.parents:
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
