"""Ops for the points where a derivative does not exist. It becomes NaN there, with a warning."""

import numpy as np

from .op import Array, Op, TraceError

# `x` itself, but with the slope NaN where `mask` holds. An entry that the result leaves out, as
# `vectors[:, -1]` leaves out the other eigenvectors, still does no harm.
undefined_where = Op(
    "undefined_where",
    lambda x, mask: x,
    lambda g, y, x, mask: g * np.where(mask, np.float32(np.nan), np.float32(1)),
    None,
)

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
times_unit_vector: Op = Op(
    "times_unit_vector",
    lambda g, x, length: g * direction(x, length),
    lambda h, y, g, x, length: times_unit_vector(h, x, length),
    lambda h, y, g, x, length: multiply_no_nan(h, g / np.where(length == 0, np.nan, length)),
    lambda h, y, g, x, length: -times_unit_vector(h, y, length),
)


class NanInReplay(TraceError):
    """A traced derivative is NaN, which the masks of an eager pass may yet mend."""


def without_nan(g: Array) -> Array:
    if np.isnan(np.vdot(g, g)):  # a sum of squares is NaN only if an entry is
        raise NanInReplay("A gradient that holds NaN cannot be replayed.")
    return g


nan_check = Op("without_nan", without_nan, lambda g, y, x: g)
