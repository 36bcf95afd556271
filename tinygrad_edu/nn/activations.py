"""Activation functions, and stable forms of the functions that are built on exp."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..ops import elementwise, selection
from ..ops.op import Array, Op
from ..ops.reductions import Axis, aligned
from .inputs import as_input

Activation = Callable[[Array], Array]


def identity(x: Array) -> Array:
    return x


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), with no overflow."""
    return elementwise.sigmoid(as_input(x, "sigmoid"))


def tanh(x: Array) -> Array:
    return elementwise.tanh(x)


def relu(x: Array) -> Array:
    """max(x, 0), with slope 0 at 0."""
    return selection.relu(x)


def leaky_relu(x: Array, negative_slope: float = 0.01) -> Array:
    """x where it is positive, and `negative_slope` * x elsewhere."""
    x = as_input(x, "leaky_relu")
    return x * np.where(x > 0, x.dtype.type(1), as_input(negative_slope, "leaky_relu", x))


def silu(x: Array) -> Array:
    """x * sigmoid(x), a smooth relu that is also called swish."""
    x = as_input(x, "silu")
    return x * sigmoid(x)


threshold_op = Op("threshold", lambda x: np.where(x >= 0, 1, np.sign(x)), elementwise.zero_rule)


def threshold(x: Array) -> Array:
    """+1 for x >= 0, else -1. Its slope is 0, so nothing below it can learn."""
    return threshold_op(x)


@dataclass(frozen=True)
class Gaussian:
    """The bell exp(-((x - mu) / sigma)**2 / 2).

    >>> print(Gaussian(mu=1.0, sigma=2.0)(1.0))
    1.0
    """

    mu: float = 0.0
    sigma: float = 1.0

    def __post_init__(self) -> None:
        if not np.all(np.greater(self.sigma, 0)):
            raise ValueError(f"Gaussian: sigma is {self.sigma}. Pass a positive width.")

    def __call__(self, x: Array) -> Array:
        return np.exp(-0.5 * ((as_input(x, "Gaussian") - self.mu) / self.sigma) ** 2)


ACTIVATIONS: dict[str, Activation] = {
    "sigmoid": sigmoid,
    "tanh": tanh,
    "gaussian": Gaussian(),
    "threshold": threshold,
    "identity": identity,
    "relu": relu,
}


def activation_for(name: str | Activation) -> Activation:
    if isinstance(name, str) and name in ACTIVATIONS:
        return ACTIVATIONS[name]
    if isinstance(name, type) or not callable(name):
        raise ValueError(
            f"{name!r} is not an activation. Write one of {', '.join(map(repr, ACTIVATIONS))}, "
            "or pass a function of a Value, such as np.sin or nn.Gaussian(0, 2)."
        )
    return name


softplus_op = Op("softplus", lambda x: np.logaddexp(0.0, x), lambda g, y, x: g * sigmoid(x))


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), with no overflow."""
    return softplus_op(as_input(x, "softplus"))


# Subtracting the greatest entry changes none of the results below, and keeps exp below 1.
def _softmax(x: Array, axis: Axis) -> Array:
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    return powers / powers.sum(axis=axis, keepdims=True)


def _masked_softmax(x: Array, allowed: Array, axis: Axis) -> Array:
    """The softmax of the `allowed` entries. If they are all -inf, it is zeros and not 0 / 0."""
    x = np.where(allowed, x, -np.inf)
    powers = np.exp(x - x.max(axis=axis, keepdims=True, initial=np.finfo(x.dtype).min))
    return powers / np.maximum(powers.sum(axis=axis, keepdims=True), 1)  # others hold an exp(0)


def _softmax_rule(g: Array, y: Array, *inputs: Array, axis: Axis) -> Array:
    return y * (g - (g * y).sum(axis=axis, keepdims=True))


def _log_softmax(x: Array, axis: Axis) -> Array:
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    top = x.max(axis=axis, keepdims=keepdims)
    top = np.where(np.isfinite(top), top, 0)  # inf - inf would be NaN
    powers = np.exp(x - aligned(top, x, axis, keepdims))
    with np.errstate(divide="ignore"):
        return top + np.log(powers.sum(axis=axis, keepdims=keepdims))


softmax_op = Op("softmax", _softmax, _softmax_rule)
masked_softmax = Op("masked_softmax", _masked_softmax, _softmax_rule, None)
log_softmax_op = Op(
    "log_softmax",
    _log_softmax,
    lambda g, y, x, axis: g - np.exp(y) * g.sum(axis=axis, keepdims=True),
)
logsumexp_op = Op(
    "logsumexp",
    _logsumexp,
    lambda g, y, x, axis, keepdims: (
        aligned(g, x, axis, keepdims) * masked_softmax(x, True, axis=axis)
    ),
)


def softmax(x: Array, axis: Axis = -1) -> Array:
    """exp(x), scaled to sum to 1 along `axis`.

    >>> softmax([1000.0, 1000.0])
    array([0.5, 0.5])
    """
    return softmax_op(as_input(x, "softmax"), axis=axis)


def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """log(softmax(x)), finite even where the softmax rounds to 0."""
    return log_softmax_op(as_input(x, "log_softmax"), axis=axis)


def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))), with no overflow. Like `np.sum`, it takes every axis by default."""
    return logsumexp_op(as_input(x, "logsumexp"), axis=axis, keepdims=keepdims)
