"""Ops for the points where a derivative does not exist. It becomes NaN there, with a warning."""

import numpy as np

from .op import Array, Op, TraceError


def _undefined_where(cause: str) -> Op:
    """`x` itself, but with the slope NaN where `mask` holds. The warning quotes the `cause`.

    An entry that the result leaves out, as `vectors[:, -1]` does the other columns, does no harm.
    """
    nan, one = np.float32(np.nan), np.float32(1)  # float32 widens nothing
    return Op(cause, lambda x, mask: x, lambda g, y, x, mask: g * np.where(mask, nan, one), None)


vectors_of_repeated_values = _undefined_where("vectors_of_repeated_values")
qr_of_dependent_columns = _undefined_where("qr_of_dependent_columns")
pinv_cut_off_by_rcond = _undefined_where("pinv_cut_off_by_rcond")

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


# g * direction(x, length). The direction jumps at x = 0, so if x moves there, its slope is NaN. The
# slope 0 would give norm(x)**2 the Hessian 0 at the origin, where it is twice the identity.
norm_gradient: Op = Op(
    "norm_gradient",
    lambda g, x, length: g * direction(x, length),
    lambda h, y, g, x, length: norm_gradient(h, x, length),
    lambda h, y, g, x, length: multiply_no_nan(h, g / np.where(length == 0, np.nan, length)),
    lambda h, y, g, x, length: -norm_gradient(h, y, length),
)


class NanInReplay(TraceError):
    """A traced derivative is NaN, which the masks of an eager pass may yet mend."""


def without_nan(g: Array) -> Array:
    if np.isnan(np.vdot(g, g)):  # a sum of squares is NaN only if an entry is
        raise NanInReplay("A gradient that holds NaN cannot be replayed.")
    return g


nan_check = Op("without_nan", without_nan, lambda g, y, x: g)
