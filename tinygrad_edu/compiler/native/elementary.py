"""NumPy's elementwise functions, on Vectors. The processor has no exp or log, so they are series.

Each gives what NumPy does, to the last digit or two, and for infinities and NaN too.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .ir import FLOAT64, Vector

# log(2) in two parts. The first has so few digits that a whole multiple of it is exact.
LOG_2_HIGH, LOG_2_LOW = 0.693359375, -2.1219444005469058e-4


def polynomial(x: Vector, coefficients: list[float]) -> Vector:
    """c[0] + c[1] x + c[2] x**2 + ..., by Horner's rule."""
    total = x.like(coefficients[-1])
    for c in coefficients[-2::-1]:
        total = total.call("fmuladd", x, c)
    return total


def clamped(x: Vector, low: float, high: float) -> Vector:
    x = (x < low).where(x.like(low), x)  # NaN fails both tests, and stays
    return (x > high).where(x.like(high), x)


def bits(x: Vector) -> Vector:
    return x.converted("bitcast", np.dtype(f"i{x.dtype.itemsize}"))


def nearest_whole(x: Vector, times: float) -> Vector:
    """round(x * times)."""
    large = 1.5 * 2.0 ** np.finfo(x.dtype).nmant  # a float of this size has no room for a fraction
    return x.call("fmuladd", times, large) - large


def two_to_the(n: Vector) -> Vector:
    """2**n for a whole n, by writing n into the exponent bits of a float."""
    info = np.finfo(n.dtype)
    exponent = bits(n + (2.0**info.nmant + info.maxexp - 1))
    return (exponent << info.nmant).converted("bitcast", n.dtype)


def reduced(x: Vector) -> tuple[Vector, Vector]:
    """A whole n and an r below 0.35 in size, with x = n log(2) + r. So exp(x) = 2**n exp(r)."""
    n = nearest_whole(x, 1 / math.log(2))
    return n, n.call("fmuladd", -LOG_2_LOW, n.call("fmuladd", -LOG_2_HIGH, x))


def exp(x: Vector) -> Vector:
    limit, terms = (750, 14) if x.dtype == FLOAT64 else (110, 8)  # beyond it, 0 or infinity
    n, r = reduced(clamped(x, -limit, limit))
    taylor = polynomial(r, [1 / math.factorial(k) for k in range(terms)])
    half = nearest_whole(n, 0.5)  # 2**n itself may not fit in a float
    return taylor * two_to_the(half) * two_to_the(n - half)


def tanh(x: Vector) -> Vector:
    """With 2x = n log(2) + r, use the formula for tanh(a + b). It keeps its digits near 0."""
    n, r = reduced(clamped(x + x, -40, 40))
    # tanh(n log(2) / 2) is below / above, and tanh(r / 2) is top / bottom, Pade's approximation.
    scale, square = two_to_the(n), r * r
    below, above = scale - 1, scale + 1
    top = r * polynomial(square, [332640, 10080, 42])
    bottom = polynomial(square, [665280, 75600, 840, 1])
    return below.call("fmuladd", bottom, above * top) / above.call("fmuladd", bottom, below * top)


def log(x: Vector) -> Vector:
    """With x = 2**n m and m near 1, log(m) = 2 (s + s**3/3 + ...), where s = (m - 1) / (m + 1)."""
    info = np.finfo(x.dtype)
    tiny = x < float(info.tiny)  # these have no exponent bits to read until they are scaled up
    scaled = tiny.where(x * 2.0**60, x)
    exponent = bits(scaled * math.sqrt(2)) >> info.nmant
    exponent = (exponent | bits(x.like(2.0**info.nmant))).converted("bitcast", x.dtype)
    n = clamped(exponent - (2.0**info.nmant + info.maxexp - 1), info.minexp, info.maxexp)
    m = (bits(scaled) - bits(two_to_the(n)) + bits(x.like(1))).converted("bitcast", x.dtype)
    s, n = (m - 1) / (m + 1), tiny.where(n - 60, n)
    y = s * polynomial(s * s, [2 / k for k in range(1, 22 if x.dtype == FLOAT64 else 10, 2)])
    y = n.call("fmuladd", LOG_2_HIGH, n.call("fmuladd", LOG_2_LOW, y))
    return (x > 0).where((x < np.inf).where(y, x), x.equals(0).where(x.like(-np.inf), np.nan))


def log1p(x: Vector) -> Vector:
    u = x + 1
    lost = (x - (u - 1)) / u  # in rounding 1 + x
    return log(u) + lost.equals(lost).where(lost, 0)


def logaddexp(a: Vector, b: Vector) -> Vector:
    gap = a.equals(b).where(a.like(0), a - b)  # inf - inf would be NaN
    return maximum(a, b) + log1p(exp(gap.call("fabs") * -1))


def maximum(a: Vector, b: Vector) -> Vector:
    return a.differs(a).where(a, (a > b).where(a, b))  # a NaN on either side wins


def minimum(a: Vector, b: Vector) -> Vector:
    return a.differs(a).where(a, (a < b).where(a, b))


def intrinsic(name: str) -> Callable[..., Vector]:
    return lambda x, *others: x.call(name, *others)


# Each function, and the kinds of dtype that it takes: floats, signed, unsigned and booleans.
# Any other call is left to NumPy.
FUNCTIONS: dict[Any, tuple[Callable[..., Vector], str]] = {
    np.add: (operator.add, "fiu"),
    np.subtract: (operator.sub, "fiu"),
    np.multiply: (operator.mul, "fiub"),
    np.divide: (operator.truediv, "f"),
    np.positive: (lambda x: x, "fiub"),
    np.negative: (lambda x: x * -1, "fi"),
    np.square: (lambda x: x * x, "fiu"),
    np.reciprocal: (lambda x: x.like(1) / x, "f"),
    np.sign: (lambda x: (x > 0).where(x.like(1), (x < 0).where(x.like(-1), x + 0)), "fi"),
    np.maximum: (maximum, "fiub"),
    np.minimum: (minimum, "fiub"),
    np.clip: (lambda x, low, high: minimum(maximum(x, low), high), "fiu"),
    np.less: (operator.lt, "fiub"),
    np.less_equal: (operator.le, "fiub"),
    np.greater: (operator.gt, "fiub"),
    np.greater_equal: (operator.ge, "fiub"),
    np.equal: (lambda a, b: a.equals(b), "fiub"),
    np.not_equal: (lambda a, b: a.differs(b), "fiub"),
    np.isnan: (lambda x: x.differs(x), "fiub"),
    np.isinf: (lambda x: x.call("fabs").equals(np.inf), "f"),
    np.isfinite: (lambda x: x.call("fabs") < np.inf, "f"),
    **dict.fromkeys([np.logical_and, np.bitwise_and], (operator.and_, "b")),
    **dict.fromkeys([np.logical_or, np.bitwise_or], (operator.or_, "b")),
    **dict.fromkeys([np.logical_not, np.invert], (lambda x: x ^ 1, "b")),
    np.absolute: (intrinsic("fabs"), "f"),
    **{getattr(np, f.__name__): (f, "f") for f in (exp, log, log1p, logaddexp, tanh)},
    **{f: (intrinsic(f.__name__), "f") for f in (np.sqrt, np.copysign, np.floor, np.ceil)},
}
# For these LLVM calls the C library, a number at a time. On a large array NumPy is quicker.
ONE_BY_ONE = {np.sin: intrinsic("sin"), np.cos: intrinsic("cos"), np.power: intrinsic("pow")}
