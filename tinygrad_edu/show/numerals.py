"""Numbers and arrays, short enough to read."""

import math
from decimal import Decimal

import numpy as np

from ..ops.op import Array

LONGEST_SIDE, MOST_ENTRIES = 10, 64  # of an array that is written out whole
BLANK = "________"  # room for a student's answer


def number(x: Array, digits: int = 4) -> str:
    """`x` to some significant `digits`, or to one more if that is exact: 1000.3, and not 1000."""
    if not isinstance(x := np.asarray(x).item(), float):
        return str(x)
    text, longer = f"{x + 0.0:.{digits}g}", f"{x:.{digits + 1}g}"  # adding 0 turns -0 into 0
    if abs(float(longer) - x) < 1e-13 * abs(x) < abs(float(text) - x):
        text = longer
    return f"{x:.0f}" if "e+" in text and abs(x) < 1e9 else text


def rounded(x: Array, digits: int) -> Array:
    """The numbers that a reader sees in place of `x`."""
    if (x := np.asarray(x)).dtype.kind != "f":
        return x[()]
    return np.array([float(number(n, digits)) for n in x.flat], x.dtype).reshape(x.shape)[()]


def rounds_to(result: float, x: float, digits: int) -> bool:
    """Whether `result` is off `x`, as that is written, by less than 1 in the last digit."""
    if not math.isfinite(x) or not x:
        return bool(x or not result)
    shown = Decimal(number(float(x), digits))
    place = min(int(shown.as_tuple().exponent), shown.adjusted() + 1 - digits)
    return abs(float(result) - float(shown)) <= 0.95 * 10.0**place


def is_small(x: Array) -> bool:
    *height, width = np.shape(x) or (1,)
    return 0 < np.size(x) <= MOST_ENTRIES and max(math.prod(height), width) <= LONGEST_SIDE


def rows_in(x: Array) -> int:
    """How many lines `written` gives `x`."""
    return math.prod(x.shape[:-1]) if np.ndim(x) and is_small(x) else 1


def written(x: Array, digits: int = 4) -> str:
    """A small array in rows and columns, and a large one by its range.

    >>> print(written(np.array([[1, -0.5], [20, 0]])), written(np.eye(30)))
    [[ 1, -0.5],
     [20,    0]] [900 numbers from 0 to 1]
    """
    if not np.ndim(x):
        return number(x, digits)
    if not is_small(x):
        return f"[{_summary(x, digits)}]" if x.size else "[]"
    nested = np.array2string(
        aligned(x, digits), 1000, separator=", ", formatter={"all": str}, threshold=MOST_ENTRIES
    )
    return "\n".join(filter(None, nested.splitlines()))


def aligned(x: Array, digits: int) -> Array:
    """An array of strings like `x`, in which those of each column are equally long."""
    cells = np.array([number(n, digits) for n in x.flat]).reshape(-1, x.shape[-1])
    return np.char.rjust(cells, np.char.str_len(cells).max(axis=0)).reshape(x.shape)


def _summary(x: Array, digits: int) -> str:
    """What is true of all of `x`. Its first few entries might all be 0 by chance."""
    low, high = (number(f.reduce(x, axis=None), digits) for f in (np.fmin, np.fmax))
    if 0 < (nans := np.count_nonzero(x != x)) < x.size:
        return f"{x.size:,} numbers from {low} to {high}, {nans:,} of them nan"
    return f"{x.size:,} numbers" + (f", all {low}" if low == high else f" from {low} to {high}")
