"""Numbers and arrays, short enough to read."""

import math

import numpy as np

from ..conversion import as_floats
from ..ops.op import Array, numbers_of

LONGEST_SIDE, MOST_ENTRIES = 10, 64  # of an array that is written out whole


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


def rounded(x: Array, digits: int) -> Array:
    """The numbers that a reader sees in place of `x`."""
    if np.asarray(x).dtype.kind != "f":
        return x
    seen = [float(number(n, digits)) for n in np.ravel(x)]
    return np.array(seen, np.asarray(x).dtype).reshape(np.shape(x))[()]


def digits_for(x: Array, digits: int) -> int:
    """One more than `digits` if just that shows `x` exactly: 1000.3 should not read as 1000."""

    def is_exact(n: int) -> bool:
        return all(math.isclose(a, b, rel_tol=1e-13) for a, b in np.broadcast(x, rounded(x, n)))

    return digits + (is_small(x) and is_exact(digits + 1) and not is_exact(digits))


def is_small(x: Array) -> bool:
    *height, width = np.shape(x) or (1,)
    return 0 < np.size(x) <= MOST_ENTRIES and max(math.prod(height), width) <= LONGEST_SIDE


def has_rows(x: Array) -> bool:
    """Whether `x` is written on several lines."""
    return np.ndim(x) > 1 and is_small(x) and x.size > x.shape[-1]


def lines(x: Array, digits: int = 4) -> list[str]:
    """A small array in rows and columns, and a large one by its range.

    >>> lines(np.array([[1, -0.5], [20, 0]])), lines(np.eye(30))
    (['[[ 1, -0.5],', ' [20,    0]]'], ['[900 numbers from 0 to 1]'])
    """
    if not np.ndim(x):
        return [number(x, digits)]
    if not is_small(x):
        return [f"[{summary(x, digits)}]"]
    rows = cells(x, digits)
    widths = [max(map(len, column)) for column in zip(*rows)]
    return _nested([", ".join(map(str.rjust, row, widths)) for row in rows], x.shape[:-1])


def _nested(rows: list[str], shape: tuple[int, ...]) -> list[str]:
    """`rows` within the brackets of an array that has `shape` before its last axis."""
    if not shape:
        return [f"[{rows[0]}]"]
    step = len(rows) // shape[0]
    parts = (_nested(rows[i : i + step], shape[1:]) for i in range(0, len(rows), step))
    inside = ",\n".join(map("\n".join, parts)).replace("\n", "\n ")
    return f"[{inside}]".split("\n")


def cells(x: Array, digits: int) -> list[list[str]]:
    """The rows of `x` along its last axis."""
    return [[number(n, digits) for n in row] for row in x.reshape(-1, x.shape[-1])]


def summary(x: Array, digits: int) -> str:
    """What is true of all of `x`. Its first few entries might all be 0 by chance."""
    if not x.size:
        return ""
    nans = np.count_nonzero(x != x)
    ends = (np.nanmin(x), np.nanmax(x)) if nans < x.size else (np.nan, np.nan)
    low, high = (number(end, digits) for end in ends)
    if 0 < nans < x.size:
        return f"{x.size:,} numbers from {low} to {high}, {nans:,} of them nan"
    if low == high:
        return f"{x.size:,} numbers, all {low}"
    return f"{x.size:,} numbers from {low} to {high}"
