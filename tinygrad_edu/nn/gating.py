"""gelu: x times a gate, which is the probability that a standard normal number lies below x."""

import functools
import math
from typing import Any

import numpy as np

from ..ops.elementwise import sigmoid
from ..ops.op import Array, Op
from .inputs import as_input

A = 2 * math.sqrt(2 / math.pi)  # the constants of the tanh form
B = 0.044715 * A


@functools.cache
def _tail_polynomial(dtype: Any) -> Array:
    """The coefficients, highest first, of p(t) = P(Z > x) * exp(x**2 / 2), with t = 4 / (4 + x).

    NumPy has no erf, and math's takes one number at a time. But p is so smooth that a short
    polynomial through a few of its points is right to the last digits.
    """

    def p(t: float) -> float:
        z = (4 / t - 4) / math.sqrt(2)
        return math.erfc(z) / 2 * math.exp(z * z)

    degree = 9 if dtype == np.float32 else 20
    curve = np.polynomial.Chebyshev.interpolate(np.vectorize(p), degree, domain=[0.1, 1])
    return curve.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(dtype)


def _normal_cdf(x: Array) -> Array:
    t, tail = 4 / (np.abs(x) + 4), np.zeros_like(x)
    for coefficient in _tail_polynomial(x.dtype):  # Horner's rule; np.polyval allocates each step
        tail *= t
        tail += coefficient
    tail *= np.exp(_square(x) / -2)
    return (x >= 0) - np.copysign(tail, x + 0)  # adding 0 turns -0 into 0


def _square(x: Array) -> Array:
    """x**2, which cannot overflow. Beyond 40, either gate is 0 or 1 to the last digit."""
    return np.clip(x, -40, 40) ** 2


normal_cdf = Op(
    "normal_cdf", _normal_cdf, lambda g, y, x: np.exp(_square(x) / -2) / math.sqrt(2 * math.pi) * g
)
tanh_cdf = Op(
    "tanh_cdf",
    lambda x: sigmoid((_square(x) * B + A) * x),  # the usual (1 + tanh(u)) / 2 is sigmoid(2u)
    lambda g, y, x: (_square(x) * (3 * B) + A) * (1 - y) * y * g,
)


def gelu(x: Any, approximate: str = "none") -> Array:
    """x * P(Z < x), for a standard normal Z. `approximate="tanh"` is the form that GPT-2 uses.

    >>> gelu([-1, 0, 1]).round(4)
    array([-0.1587,  0.    ,  0.8413])
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is {approximate!r}. Write 'none' or 'tanh'.")
    x = as_input(x, "gelu")
    return x * (tanh_cdf(x) if approximate == "tanh" else normal_cdf(x))
