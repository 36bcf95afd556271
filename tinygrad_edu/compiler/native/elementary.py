"""NumPy's elementwise functions, on Vectors. The processor has no exp or tanh: they are series.

Each agrees with NumPy, infinities and NaN included, in all but the last digit or two.
"""

import math
import operator
from typing import Any

import numpy as np

from .ir import FLOAT64, Vector

# log(2) in two parts. The first has so few digits that a whole multiple of it is exact.
LOG_2_HIGH, LOG_2_LOW = 0.693359375, -2.1219444005469058e-4


def polynomial(x: Vector, coefficients: list[float]) -> Vector:
    """c[0] + c[1] x + c[2] x**2 + ..., by Horner's rule."""
    total = x.as_vector(coefficients[-1])
    for c in coefficients[-2::-1]:
        total = total.call("fmuladd", x, c)
    return total


def maximum(a: Vector, b: Vector | float) -> Vector:
    b = a.as_vector(b)
    return b.differs(b).where(b, (b > a).where(b, a))  # a NaN on either side wins


def minimum(a: Vector, b: Vector | float) -> Vector:
    b = a.as_vector(b)
    return b.differs(b).where(b, (b < a).where(b, a))


def two_to_the(n: Vector) -> Vector:
    """2**n for a whole n, by writing n into the exponent bits of a float."""
    info = np.finfo(n.dtype)
    biased = n + (2.0**info.nmant + info.maxexp - 1)  # now the exponent is in its lowest bits
    exponent = biased.converted("bitcast", np.dtype(f"i{n.dtype.itemsize}"))
    return (exponent * 2**info.nmant).converted("bitcast", n.dtype)


def split_by_log_2(x: Vector) -> tuple[Vector, Vector]:
    """A whole n and an r below 0.35 in size, with x = n log(2) + r. So exp(x) = 2**n exp(r)."""
    n = (x * (1 / math.log(2))).call("rint")
    return n, n.call("fmuladd", -LOG_2_LOW, n.call("fmuladd", -LOG_2_HIGH, x))


def exp(x: Vector) -> Vector:
    limit = 750 if x.dtype == FLOAT64 else 110  # beyond it, the result is 0 or infinity
    terms = 14 if x.dtype == FLOAT64 else 8
    n, r = split_by_log_2(minimum(maximum(x, -limit), limit))
    taylor = polynomial(r, [1 / math.factorial(k) for k in range(terms)])
    half = (n * 0.5).call("rint")  # 2**n itself may not fit in a float
    return taylor * two_to_the(half) * two_to_the(n - half)


def tanh(x: Vector) -> Vector:
    """tanh(a + b) = (tanh a + tanh b) / (1 + tanh a tanh b), for 2a = n log(2) and 2b = r."""
    n, r = split_by_log_2(minimum(maximum(x + x, -40), 40))
    power, square = two_to_the(n), r * r
    a_top, a_bottom = power - 1, power + 1  # tanh a is exactly their ratio
    b_top = r * polynomial(square, [332640, 10080, 42])  # Pade's approximation of tanh b
    b_bottom = polynomial(square, [665280, 75600, 840, 1])
    top = a_top.call("fmuladd", b_bottom, a_bottom * b_top)
    bottom = a_bottom.call("fmuladd", b_bottom, a_top * b_top)
    return (top / bottom).call("copysign", x)  # so that tanh(-0.0) is -0.0


def log1p(x: Vector) -> Vector:
    u = x + 1
    lost = (x - (u - 1)) / u  # in rounding 1 + x
    return (u.call("log") + lost.equals(lost).where(lost, 0)).call("copysign", x)


def logaddexp(a: Vector, b: Vector) -> Vector:
    gap = a.equals(b).where(a.as_vector(0), a - b)  # inf - inf would be NaN
    return maximum(a, b) + log1p(exp(gap.call("fabs") * -1))


# Each function, and the kinds of dtype that it takes: floats, signed, unsigned and booleans.
# Any other call is left to NumPy.
FUNCTIONS: dict[Any, tuple[Any, str]] = {
    operator.add: (operator.add, "fiu"),
    operator.sub: (operator.sub, "fiu"),
    operator.mul: (operator.mul, "fiub"),
    operator.truediv: (operator.truediv, "f"),
    operator.neg: (lambda x: x * -1, "fi"),
    np.square: (lambda x: x * x, "fiu"),
    np.reciprocal: (lambda x: x.as_vector(1) / x, "f"),
    np.sign: (lambda x: (x > 0).where(x.as_vector(1), (x < 0).where(x.as_vector(-1), x + 0)), "fi"),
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
    np.isfinite: (lambda x: x.call("fabs") < np.inf, "f"),
    **dict.fromkeys([np.logical_and, np.bitwise_and], (operator.and_, "b")),
    **dict.fromkeys([np.logical_or, np.bitwise_or], (operator.or_, "b")),
    **dict.fromkeys([np.logical_not, np.invert], (lambda x: x.equals(0), "b")),
    np.absolute: (lambda x: x.call("fabs"), "f"),
    np.sqrt: (lambda x: x.call("sqrt"), "f"),
    np.copysign: (lambda a, b: a.call("copysign", b), "f"),
    np.floor: (lambda x: x.call("floor"), "f"),
    np.exp: (exp, "f"),
    np.tanh: (tanh, "f"),
}
# For these LLVM calls the C library, a number at a time. On a large array NumPy is quicker.
ONE_AT_A_TIME: dict[Any, Any] = {
    **{f: operator.methodcaller("call", f.__name__) for f in (np.log, np.sin, np.cos)},
    np.log1p: log1p,
    np.logaddexp: logaddexp,
    operator.pow: lambda a, b: a.call("pow", b),
}
