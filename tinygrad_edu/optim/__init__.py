"""Optimizers that take the same steps as PyTorch's. Each has its equations in `update`."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import engine, trees
from ..engine import Value, gradient_of
from ..ops.op import Array
from ..ops.reductions import length
from .packing import Pack, State, joined, packs_of, slices, split

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "clip_grad_norm"]
_NUMPY = (np.ndarray, np.floating)


class Optimizer:
    """Moves `params` against their gradients. A subclass need only define `update`.

    A step leaves out each parameter that is frozen, or that has had no gradient since `zero_grad`.
    """

    _states: dict[Pack, State]  # a step makes a new dict, so `fit` can go back to an old one

    def __init__(self, params: Iterable[Value], lr: float) -> None:
        self.params = _leaves(params, type(self).__name__)
        self.lr = lr
        self.made_at: float = engine.clock()  # so that `fit` can notice a parameter that came later
        self.reset()

    def update(self, w: Array, g: Array, state: State) -> Array:
        """A parameter's new weights, from its weights `w` and their gradient `g`.

        Return a new array: `w` is read-only. `state` starts as {}, and is kept between steps.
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
        engine.refuse_if_tracing("An optimizer's step")
        copy = dict.copy if type(self).update in _BUILT_IN else copied_state
        states, weights = self._states.copy(), []
        for pack, state in self._states.items():
            old, grads = [], []
            for p in pack:
                node, g = p.node, gradient_of(p)
                old.append(node.y)
                if node.needs_grad and g is not None:
                    grads.append(g)
            if len(grads) == len(pack):
                state = states[pack] = copy(state)
                w = joined(old)
                new = self.update(w, joined(grads), state)
                if new is None:
                    raise TypeError(f"{type(self).__name__}: update must return the new weights.")
                new = np.asarray(new.reshape(w.shape), w.dtype)
                if not _is_finite(w, new, state):
                    raise self._not_finite_error()
                weights.append((pack, slices(engine.read_only(new), old)))
            elif grads:  # only some of the pack will step, so they can no longer share Adam's `t`
                self._states = split(self._states)
                return Optimizer.step(self)
        try:
            self._store(weights, states)
        except BaseException:  # Ctrl-C came when only some parameters had moved
            self._store(weights, states)
            raise

    def _store(self, weights: list[tuple[Pack, list[Array]]], states: dict[Pack, State]) -> None:
        for pack, new in weights:
            engine.assign(pack, new)
        self._states = states

    def _not_finite_error(self) -> FloatingPointError:
        cause = "the update is not finite. Lower the learning rate, or scale the data to about 1"
        for i, p in enumerate(self.params):
            if p.requires_grad and not np.isfinite(p.grad).all():
                cause = f"parameter {i}'s gradient is not finite. Look for a log or a division at 0"
        return FloatingPointError(f"{type(self).__name__}: {cause}. The step was not taken.")

    def zero_grad(self) -> None:
        engine.clear_gradients(self.params)

    def reset(self) -> None:
        """Forget the momentum and any other state."""
        can_pack = type(self).update in _BUILT_IN
        packs = packs_of(self.params) if can_pack else [(p,) for p in self.params]
        self._states = {pack: {} for pack in packs}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored, made_at=math.inf)  # that time means nothing in this process
        if "_packs" in stored:  # pickled by version 0.1
            self._states = {tuple(old.params): old.state for old in vars(self).pop("_packs")}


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
        """The weights and the gradient after weight decay. AdamW differs only in this."""
        return w, g + self.weight_decay * w

    def update(self, w: Array, g: Array, state: State) -> Array:
        if self.weight_decay:
            w, g = self.decayed(w, g)
        b1, b2 = self.betas
        t = state["t"] = state.get("t", 0) + 1
        m = state["m"] = state.get("m", 0) * b1 + g * (1 - b1)
        v = state["v"] = state.get("v", 0) * b2 + g * g * (1 - b2)
        # Both averages start at 0, and dividing by 1 - b**t corrects that bias. We apply the
        # correction to the rate and to eps, which saves two passes over the arrays.
        root = (1 - b2**t) ** 0.5
        rate = self.lr * root / (1 - b1**t)
        return m * -rate / (np.sqrt(v) + self.eps * root) + w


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


# These treat each entry alike, so they can take a whole pack. They also never write into an array.
_BUILT_IN = (SGD.update, Adam.update)


def copied_state(state: State) -> State:
    """An update may write `state["m"] += g`, but a refused step must leave the old state whole."""
    return trees.apply(lambda x: x.copy() if isinstance(x, np.ndarray | Value) else x, state)


def clip_grad_norm(params: Iterable[Value], max_norm: float) -> float:
    """Scale the gradients down to a joint length of at most `max_norm`. Returns the old length."""
    max_norm = _checked("max_norm", max_norm, below=None)
    with_grad = [p for p in _leaves(params, "clip_grad_norm") if gradient_of(p) is not None]
    vectors = (joined([gradient_of(p) for p in pack]) for pack in packs_of(with_grad))
    norm = math.hypot(*(length(g, axis=None, keepdims=False) for g in vectors))
    if not math.isfinite(norm):
        raise FloatingPointError(
            f"clip_grad_norm: the gradient's length is {norm}, which no scaling can mend. "
            "Skip this step, or lower the learning rate."
        )
    scale = max_norm / (norm + 1e-6)  # PyTorch's constant
    if scale < 1:
        for p in with_grad:
            p.grad = gradient_of(p) * scale
    return norm


def _is_finite(w: Array, new: Array, state: State) -> bool:
    """A sum of squares is finite only if every entry is, and is the quickest way to find out."""
    squares = float(np.vdot(new, new))
    for x in state.values():
        squares += float(np.vdot(x, x)) if isinstance(x, _NUMPY) else 0
    if math.isfinite(squares):
        return True
    # A false alarm is possible: 1e200 squared overflows, and a weight may be -inf on purpose.
    arrays = (np.where(new == w, 0, new), *state.values())
    return all(np.isfinite(x).all() for x in arrays if isinstance(x, _NUMPY))


def _leaves(params: Any, who: str) -> list[Value]:
    if not isinstance(params, Iterable):
        raise TypeError(f"{who}: got a {type(params).__name__}. Pass model.parameters().")
    params = [params] if isinstance(params, Value) else list(params)
    if not params:
        raise ValueError(
            f"{who}: there are no parameters. A parameter is a leaf Value among a Module's "
            "attributes: write Value(0.1 * array), not 0.1 * Value(array)."
        )
    for i, p in enumerate(params):
        if not engine.is_leaf(p):
            found = "computed from other Values" if isinstance(p, Value) else type(p).__name__
            raise TypeError(f"{who}: parameter {i} is {found}, not a leaf. Write Value(array).")
    return list(dict.fromkeys(params))  # each once


def _checked(name: str, number: float, below: float | None = math.inf) -> float:
    if not (number >= 0 and (below is None or number < below)):
        limit = "finite" if below in (None, math.inf) else f"below {below}"
        raise ValueError(f"{name} is {number}. Write a number that is 0 or more, and {limit}.")
    return float(number)
