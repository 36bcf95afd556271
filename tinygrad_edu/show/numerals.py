"""Numbers and arrays, short enough to read."""

import numpy as np

from ..engine.conversion import as_floats
from ..ops.op import Array, numbers_of

FEW = 6  # an array with no more entries than this is written out in full


def plain(x: Array, who: str) -> Array:
    """A Value's numbers, or any other data, as an array of floats."""
    return as_floats(numbers_of(x), who)


def number(x: Array, digits: int = 4) -> str:
    """`x` to some significant `digits`; an integer or a boolean, exactly."""
    if np.asarray(x).dtype.kind in "biu":
        return str(x)
    if 10**digits <= abs(float(x)) < 1e9:
        return f"{x:.0f}"
    return f"{float(x) + 0.0:.{digits}g}"  # adding 0 turns -0 into 0


def entries(x: Array, digits: int = 4, most: int = FEW) -> str:
    """All of `x` if it has at `most` so many entries, else its first few.

    >>> entries(np.eye(2)), entries(np.arange(10) / 3)
    ('[[1, 0], [0, 1]]', '[0, 0.3333, 0.6667, ...]')
    """
    if not np.ndim(x):
        return number(x, digits)
    if x.size > most:
        return f"[{', '.join(number(n, digits) for n in x.flat[: min(most, 3)])}, ...]"
    return f"[{', '.join(entries(row, digits, most) for row in x)}]" if x.size else "[]"


def described(x: Array) -> str:
    """The entries, and for an array, its shape."""
    return f"{entries(x)}, shape {x.shape}" if np.ndim(x) else number(x)


def brief(x: Array) -> str:
    """Short enough for a box in a picture, which gives the shape elsewhere."""
    return entries(x, 3, most=2 if x.size > 4 else 4) if np.ndim(x) else number(x)
