"""Ops for the points where a derivative does not exist. It becomes NaN there, with a warning."""

import numpy as np

from .op import Array, Op, TraceError


def _undefined_where(cause: str) -> Op:
    """An op that returns `x`, with the slope NaN where `mask` holds. The warning names `cause`."""
    nan, one = np.float32(np.nan), np.float32(1)  # float32 widens nothing
    return Op(cause, lambda x, mask: x, lambda g, y, x, mask: g * np.where(mask, nan, one), None)


vectors_of_repeated_values = _undefined_where("vectors_of_repeated_values")
qr_of_dependent_columns = _undefined_where("qr_of_dependent_columns")
pinv_cut_off_by_rcond = _undefined_where("pinv_cut_off_by_rcond")


def _checked(x: Array, is_bad: Array, message: str) -> Array:
    if np.any(is_bad):
        raise ValueError(message)
    return x


# `x`, or a ValueError if an entry is bad. Unlike an `if`, an op is run again by `jit` and `vmap`.
checked = Op("checked", _checked, lambda g, y, x, is_bad, message: g, None)
# a * b, but 0 wherever `a` is 0, even if `b` is NaN.
multiply_no_nan: Op = Op(
    "multiply_no_nan",
    lambda a, b: np.where(a == 0, a, a * b),
    lambda g, y, a, b: multiply_no_nan(g, b),
    lambda g, y, a, b: g * a,
)


def direction(x: Array, length: Array) -> Array:
    """x / length, the gradient of a Euclidean length; 0 where the length is 0."""
    return x / np.where(length == 0, np.inf, length)


# The gradient of a norm. It is one op so that its own slope can be NaN at x = 0, where the
# direction jumps. Otherwise norm(x)**2 would silently get the Hessian 0 there, and not 2 * eye.
norm_gradient: Op = Op(
    "norm_gradient",
    lambda g, x, length: g * direction(x, length),
    lambda h, y, g, x, length: norm_gradient(h, x, length),
    lambda h, y, g, x, length: multiply_no_nan(h, g / np.where(length == 0, np.nan, length)),
    lambda h, y, g, x, length: -norm_gradient(h, y, length),
)


class NanInReplay(TraceError):
    """A replay met NaN. The call is then run eagerly, where NaN masking may remove it."""


def without_nan(g: Array) -> Array:
    if np.isnan(np.vdot(g, g)):  # a sum of squares is NaN only if an entry is
        raise NanInReplay("A gradient that holds NaN cannot be replayed.")
    return g


nan_check = Op("without_nan", without_nan, lambda g, y, x: g)
