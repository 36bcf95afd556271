"""Activation functions, and softmax with its relatives."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from ..ops import elementwise, selection
from ..ops.op import Array, Op
from ..ops.reductions import Axis, aligned
from .inputs import as_input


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
    return as_input(x, "silu") * sigmoid(x)


softplus_op = Op("softplus", lambda x: np.logaddexp(0.0, x), lambda g, y, x: g * sigmoid(x))
threshold_op = Op("threshold", lambda x: np.where(x >= 0, 1, np.sign(x)), elementwise.zero_rule)


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), with no overflow."""
    return softplus_op(as_input(x, "softplus"))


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


def gelu(x: Array, approximate: str = "none") -> Array:
    """x * P(Z < x), for a standard normal Z. `approximate="tanh"` is the form that GPT-2 uses.

    >>> gelu([-1, 0, 1]).round(4)
    array([-0.1587,  0.    ,  0.8413])
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is {approximate!r}. Write 'none' or 'tanh'.")
    x = as_input(x, "gelu")
    return x * (tanh_cdf(x) if approximate == "tanh" else normal_cdf(x))


@functools.cache
def _tail_polynomial(degree: int) -> Array:
    """NumPy has no erf. But P(Z > x) * exp(x**2 / 2) is nearly a polynomial in t = 4 / (4 + x)."""

    def scaled_tail(t: float) -> float:
        z = (4 / t - 4) / math.sqrt(2)
        return math.erfc(z) / 2 * math.exp(z * z)

    curve = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled_tail), degree, domain=[0.1, 1])
    return curve.convert(kind=np.polynomial.Polynomial).coef[::-1]


def _normal_cdf(x: Array) -> Array:
    polynomial = _tail_polynomial(9 if x.dtype == np.float32 else 20)  # right to the last digits
    t = 4 / (np.abs(x) + 4)
    tail = np.polyval(polynomial.astype(x.dtype), t) * np.exp(_square(x) / -2)
    # This is 1 - tail for x >= 0, and tail for x < 0. Adding 0 turns -0.0 into 0.0.
    return (x >= 0) - np.copysign(tail, x + 0)


def _square(x: Array) -> Array:
    return np.clip(x, -40, 40) ** 2  # it cannot overflow, and beyond 40 P(Z < x) is 0 or 1 anyway


normal_cdf = Op(
    "normal_cdf", _normal_cdf, lambda g, y, x: np.exp(_square(x) / -2) / math.sqrt(2 * math.pi) * g
)
# GPT-2's approximation of P(Z < x) equals sigmoid(A * x + B * x**3).
A = 2 * math.sqrt(2 / math.pi)
B = 0.044715 * A
tanh_cdf = Op(
    "tanh_cdf",
    lambda x: sigmoid((_square(x) * B + A) * x),
    lambda g, y, x: (_square(x) * (3 * B) + A) * (1 - y) * y * g,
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


# Subtracting the greatest entry changes none of these results, and exp then cannot overflow.
def _softmax(x: Array, axis: Axis) -> Array:
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    return powers / powers.sum(axis=axis, keepdims=True)


def _masked_softmax(x: Array, allowed: Array, axis: Axis) -> Array:
    """The softmax of the `allowed` entries. If they are all -inf, it is zeros and not 0 / 0."""
    x = np.where(allowed, x, -np.inf)
    powers = np.exp(x - x.max(axis=axis, keepdims=True, initial=np.finfo(x.dtype).min))
    return powers / np.maximum(powers.sum(axis=axis, keepdims=True), 1)  # a sum is 0, or at least 1


def _softmax_rule(g: Array, y: Array, *inputs: Array, axis: Axis) -> Array:
    return y * (g - (g * y).sum(axis=axis, keepdims=True))


def _log_softmax(x: Array, axis: Axis) -> Array:
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


@np.errstate(divide="ignore")  # if every entry is -inf, log(0) is rightly -inf
def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    top = x.max(axis=axis, keepdims=keepdims)
    top = np.where(np.isfinite(top), top, 0)  # inf - inf would be NaN
    powers = np.exp(x - aligned(top, x, axis, keepdims))
    return top + np.log(powers.sum(axis=axis, keepdims=keepdims))


def _logsumexp_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return aligned(g, x, axis, keepdims) * masked_softmax(x, True, axis=axis)


softmax_op = Op("softmax", _softmax, _softmax_rule)
masked_softmax = Op("masked_softmax", _masked_softmax, _softmax_rule, None)
log_softmax_op = Op(
    "log_softmax",
    _log_softmax,
    lambda g, y, x, axis: g - np.exp(y) * g.sum(axis=axis, keepdims=True),
)
logsumexp_op = Op("logsumexp", _logsumexp, _logsumexp_rule)
