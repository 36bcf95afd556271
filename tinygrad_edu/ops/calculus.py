"""Functions of sampled curves: convolution, polynomials, interpolation and slopes."""

from typing import Any

import numpy as np

from .conversion import shaped
from .indexing import along, getitem
from .op import Array, Op, operand
from .reductions import axes_of, in_dtype

# y[i] = a[i : i + len(v)] @ v, wherever v fits inside a. Both gradients are such products too.
_sliding_dot: Op = Op(
    "correlate",
    np.correlate,
    lambda g, y, a, v: convolve(g, v),
    lambda g, y, a, v: _sliding_dot(a, g),
)


def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    v, a = sorted(np.atleast_1d(v, a), key=len)
    m = len(v)
    margins = {"full": (m - 1, m - 1), "same": (m // 2, (m - 1) // 2), "valid": (0, 0)}
    if mode not in margins:
        raise ValueError(f"convolve: mode is {mode!r}. Write 'full', 'same' or 'valid'.")
    return _sliding_dot(np.pad(a, margins[mode]), v[::-1])


def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = shaped(a), shaped(v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else correlate(v, a, mode)[::-1]


def polyval(p: Array, x: Array) -> Array:
    x = shaped(x)
    y = np.zeros_like(x)
    for coefficient in shaped(p):
        y = y * x + coefficient
    return y


def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    powers = np.arange(len(x) if N is None else N)
    return x[:, None] ** (powers if increasing else powers[::-1])


def polyfit(x: Array, y: Array, deg: int) -> Array:
    powers = np.vander(x, deg + 1)
    scale = np.linalg.norm(powers, axis=0)  # columns of equal length lose fewer digits
    return ((np.linalg.pinv(powers / scale) @ shaped(y)).T / scale).T


def interp(
    x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Array = None
) -> Array:
    """Straight lines between the points. At a point, the slope is that of the line to its right."""
    x, xp, fp = (shaped(v).astype(np.float64) for v in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp: xp has shape {xp.shape} and fp {fp.shape}. Pass equal vectors.")
    if period is not None:  # sort the points within one period, and add the next one on either side
        order = np.pad(np.argsort(xp % abs(period)), 1, "wrap")
        turns = np.r_[-1, np.zeros(len(xp)), 1]
        x, fp = x % abs(period), getitem(fp, order)
        xp = getitem(xp % abs(period), order) + turns * abs(period)
    i = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, max(len(xp) - 2, 0))
    j = np.minimum(i + 1, len(xp) - 1)
    x0, x1, f0, f1 = getitem(xp, i), getitem(xp, j), getitem(fp, i), getitem(fp, j)
    width = np.where(x0 == x1, 1, x1 - x0)
    y = np.where(x0 == x1, f1, f0 + (f1 - f0) * (x - x0) / width)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return np.where(x > xp[-1], fp[-1] if right is None else right, y)


def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    start, stop = operand(start), operand(stop)
    t, step = np.linspace(0, 1, num, endpoint, retstep=True, dtype=np.result_type(start, stop, 1.0))
    t = t.reshape(-1, *[1] * max(np.ndim(start), np.ndim(stop)))
    y = np.where(t == 1, stop, start + t * (stop - start))  # so that the last is exact
    y = np.moveaxis(in_dtype(y, dtype), 0, axis)
    return (y, float(step) * (stop - start)) if retstep else y


def logspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, base: float = 10.0
) -> Array:
    return base ** linspace(start, stop, num, endpoint)


def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    if n < 0:
        raise ValueError(f"diff: the order n is {n}. Write a count of 0 or more.")
    if n and (prepend is not None or append is not None):
        end = list(np.shape(a))
        end[axis] = 1
        parts = [shaped(part) for part in (prepend, a, append) if part is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, end) for x in parts], axis)
    for _ in range(n):
        a = along(a, slice(1, None), axis) - along(a, slice(-1), axis)
    return a


def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = shaped(y)
    if x is not None and np.ndim(x) == 1:
        y, axis = np.moveaxis(y, axis, -1), -1
    widths = dx if x is None else np.diff(x, axis=axis)
    return (widths * (along(y, slice(1, None), axis) + along(y, slice(-1), axis)) / 2).sum(axis)


def gradient(f: Array, *spacings: Array, axis: Any = None, edge_order: int = 1) -> Any:
    f = shaped(f)
    axes = axes_of(f, axis)
    if len(spacings) != len(axes):
        if len(spacings) > 1 or any(map(np.ndim, spacings)):
            raise TypeError(f"gradient: give one spacing, or one for each of the {len(axes)} axes.")
        spacings = (spacings or (1.0,)) * len(axes)
    if edge_order not in (1, 2) or any(f.shape[i] <= edge_order for i in axes):
        raise ValueError("gradient: edge_order must be 1 or 2, and each axis longer than that.")
    slopes = tuple(_slopes(f, i, h, edge_order) for i, h in zip(axes, spacings))
    return slopes[0] if len(axes) == 1 else slopes


def _slopes(f: Array, axis: int, spacing: Array, edge_order: int) -> Array:
    """At each point, the slope of the parabola through it and its neighbours along `axis`."""
    f = f.swapaxes(axis, -1)
    steps = np.diff(spacing) if np.ndim(spacing) else spacing * np.ones(f.shape[-1] - 1, f.dtype)
    chords = np.diff(f) / steps
    bends = np.diff(chords) / (steps[:-1] + steps[1:])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * steps[0], last + bends[..., -1:] * steps[-1]
    inner = chords[..., :-1] + bends * steps[:-1]
    slopes = np.concatenate([first, inner, last], axis=-1)
    return slopes.astype(np.result_type(f, 1.0)).swapaxes(axis, -1)
