"""Arithmetic and the functions that act on each entry alone.

In every rule, `g` is the gradient arriving from above, `y` the op's output, and its inputs follow.
"""

import math
import operator
from functools import partial

import numpy as np

from .op import Array, Op, Rule
from .undefined import direction, norm_gradient

LOG_2, LOG_10 = math.log(2), math.log(10)

# On scalars, Python's operators are ten times as quick as the ufuncs that they stand for.
add = Op("add", operator.add, lambda g, y, a, b: g, lambda g, y, a, b: g)
subtract = Op("subtract", operator.sub, lambda g, y, a, b: g, lambda g, y, a, b: -g)
multiply = Op("multiply", operator.mul, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
# Dividing twice avoids b**2, which overflows long before the gradient does.
divide = Op("divide", operator.truediv, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b)
mod = Op("mod", operator.mod, lambda g, y, a, b: g, lambda g, y, a, b: -g * (a // b))
fmod = Op("fmod", np.fmod, lambda g, y, a, b: g, lambda g, y, a, b: -g * np.rint((a - y) / b))
negative = Op("negative", operator.neg, lambda g, y, x: -g)
positive = conjugate = Op("positive", operator.pos, lambda g, y, x: g)
reciprocal = Op("reciprocal", np.reciprocal, lambda g, y, x: -g * y * y)
absolute = fabs = Op("abs", np.absolute, lambda g, y, x: g * np.sign(x))
square = Op("square", np.square, lambda g, y, x: g * 2 * x)
sqrt = Op("sqrt", np.sqrt, lambda g, y, x: g / (2 * y))
cbrt = Op("cbrt", np.cbrt, lambda g, y, x: g / (3 * y**2))


def _fixed_power(x: Array, n: float) -> Array:
    if n in (3, 4, 5, 6) and np.size(x) > 100:  # products take a tenth of the time of pow
        return _fixed_power(x, n - 1) * x
    return x**n


def _power_rule(g: Array, y: Array, x: Array, n: float) -> Array:
    if n == 0:
        return np.zeros_like(g)
    return g * n * (x if n == 2 else fixed_power(x, n=n - 1))


def _base_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    # a**0 is constant even at a = 0, where b * a**(b - 1) would be zero times infinity.
    return g * b * a ** np.where((a == 0) & (b == 0), 1, b.astype(y.dtype, copy=False) - 1)


def _exponent_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    # 0**b is constant for b > 0, where y * log(a) would be zero times infinity. The cast is for a
    # float32 base, whose log would have too few digits for a float64 result.
    return g * y * np.log(np.where(a == 0, 1, a.astype(y.dtype, copy=False)))


fixed_power: Op = Op("power", _fixed_power, _power_rule)
any_power = Op("power", operator.pow, _base_rule, _exponent_rule)


def power(a: Array, b: Array) -> Array:
    return fixed_power(a, n=b) if type(b) in (int, float) else any_power(a, b)


exp = Op("exp", np.exp, lambda g, y, x: g * y)
exp2 = Op("exp2", np.exp2, lambda g, y, x: g * y * LOG_2)
expm1 = Op("expm1", np.expm1, lambda g, y, x: g * np.exp(x))  # y + 1 rounds to 0 below -37
log = Op("log", np.log, lambda g, y, x: g / x)
log2 = Op("log2", np.log2, lambda g, y, x: g / x / LOG_2)
log10 = Op("log10", np.log10, lambda g, y, x: g / x / LOG_10)
log1p = Op("log1p", np.log1p, lambda g, y, x: g / (1 + x))


def _sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):  # far to the left exp overflows, and 1 / inf is rightly 0
        return 1 / (1 + np.exp(-x))


def symmetric(rule: Rule) -> tuple[Rule, Rule]:
    """The two rules of a function with f(a, b) = f(b, a), from the rule for `a`."""
    return rule, lambda g, y, a, b: rule(g, y, b, a)


def _logaddexp_rule(g: Array, y: Array, a: Array, b: Array, log_base: float = 1) -> Array:
    gap = a - np.where(y == -np.inf, 0, b)  # if both are -inf, a - b is NaN, but the slope is 0
    return g * sigmoid(gap if log_base == 1 else gap * log_base)


sigmoid = Op("sigmoid", _sigmoid, lambda g, y, x: g * y * (1 - y))
logaddexp = Op("logaddexp", np.logaddexp, *symmetric(_logaddexp_rule))
logaddexp2 = Op("logaddexp2", np.logaddexp2, *symmetric(partial(_logaddexp_rule, log_base=LOG_2)))

sin = Op("sin", np.sin, lambda g, y, x: g * np.cos(x))
cos = Op("cos", np.cos, lambda g, y, x: -g * np.sin(x))
tan = Op("tan", np.tan, lambda g, y, x: g * (1 + y**2))
sinh = Op("sinh", np.sinh, lambda g, y, x: g * np.cosh(x))
cosh = Op("cosh", np.cosh, lambda g, y, x: g * np.sinh(x))
tanh = Op("tanh", np.tanh, lambda g, y, x: g * (1 - y**2))
deg2rad = radians = Op("deg2rad", np.deg2rad, lambda g, y, x: np.deg2rad(g))
rad2deg = degrees = Op("rad2deg", np.rad2deg, lambda g, y, x: np.rad2deg(g))


def sinc(x: Array) -> Array:
    # Near 0 the derivatives of sin(t) / t lose their digits, so its Taylor series is used there.
    t = np.pi * x
    near = np.abs(t) < 0.5
    small, large = np.where(near, t, 0), np.where(near, 1, t)
    series = sum((-small * small) ** k / math.factorial(2 * k + 1) for k in range(8))
    return np.where(near, series, np.sin(large) / large)


# Factoring 1 - x**2 keeps its digits near 1, and hypot keeps 1 + x**2 from overflowing.
arcsin = Op("arcsin", np.arcsin, lambda g, y, x: g / np.sqrt((1 - x) * (1 + x)))
arccos = Op("arccos", np.arccos, lambda g, y, x: -g / np.sqrt((1 - x) * (1 + x)))
arctan = Op("arctan", np.arctan, lambda g, y, x: g / (1 + x**2))
arcsinh = Op("arcsinh", np.arcsinh, lambda g, y, x: g / np.hypot(1, x))
arccosh = Op("arccosh", np.arccosh, lambda g, y, x: g / np.sqrt(x - 1) / np.sqrt(x + 1))
arctanh = Op("arctanh", np.arctanh, lambda g, y, x: g / ((1 - x) * (1 + x)))
hypot = Op("hypot", np.hypot, *symmetric(lambda g, y, a, b: norm_gradient(g, a, y)))


def _angle_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    radius = np.hypot(a, b)  # the slope is b / radius**2, but that square could overflow
    return g * direction(direction(b, radius), radius)


arctan2 = Op("arctan2", np.arctan2, _angle_rule, lambda g, y, a, b: _angle_rule(-g, y, b, a))


def zero_rule(g: Array, y: Array, *inputs: Array, **options: int) -> Array:
    """The rule of a staircase, which is flat wherever it has a slope at all."""
    return np.zeros_like(g)


sign = Op("sign", np.sign, zero_rule)
floor = Op("floor", np.floor, zero_rule)
ceil = Op("ceil", np.ceil, zero_rule)
trunc = fix = Op("trunc", np.trunc, zero_rule)
rint = Op("rint", np.rint, zero_rule)
floor_divide = Op("floor_divide", operator.floordiv, zero_rule, zero_rule)
copysign = Op("copysign", np.copysign, lambda g, y, a, b: g * np.sign(a) * np.sign(y), zero_rule)
heaviside = Op("heaviside", np.heaviside, zero_rule, lambda g, y, x, at_zero: g * (x == 0))
rounded = Op("round", np.round, zero_rule)
