"""Ops that change a shape, a layout or a dtype. Each rule changes the gradient back."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .conversion import shaped
from .op import Array, NonDifferentiable, Op, Recorder, Shape, View, no_rule
from .patches import Rearrangement

# A float32 sum of more rows than this loses digits (1% over a million), so it is done in float64.
# A shorter sum may be written as a dot product, which takes a third of the time of `.sum()`.
SHORT_SUM = 4096
row_of_ones = lru_cache(64)(np.ones)


def sum_to(g: Array, shape: Shape) -> Array:
    """Undo broadcasting: an entry that was used in many places collects the gradient of each."""
    if type(g) is np.ndarray and g.ndim == 2 and g.shape[1:] == shape and len(g) <= SHORT_SUM:
        return row_of_ones(len(g), g.dtype).dot(g)  # a bias is a weight whose input is always 1
    if g.dtype == np.float32 and math.prod(g.shape[:-1]) > SHORT_SUM * math.prod(shape[:-1]):
        return sum_to(g.astype(np.float64), shape).astype(np.float32)
    if g.ndim > len(shape):
        g = g.sum(axis=0 if g.ndim == len(shape) + 1 else tuple(range(g.ndim - len(shape))))
    if g.shape != shape:
        g = g.sum(axis=tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)
    return g


def _transpose_rule(g: Array, y: Array, x: Array, axes: Shape) -> Array:
    return g.transpose([axes.index(i) for i in range(x.ndim)])


# A graph's arrays never change, so a copy can share their memory. Only `laid_out` really copies.
copied = Op("copy", lambda x: x, lambda g, y, x: g)
detach = Op("detach", lambda x: x, None)
laid_out = Op("copy", np.copy, lambda g, y, x, order: g)
cast = Op("astype", lambda x, dtype: x.astype(dtype), lambda g, y, x, dtype: g.astype(x.dtype))
reshaped = Rearrangement(
    "reshape", lambda x, shape: x.reshape(shape), lambda g, y, x, shape: g.reshape(x.shape)
)
transposed = Rearrangement("transpose", lambda x, axes: x.transpose(axes), _transpose_rule)
stretched = View("broadcast_to", np.broadcast_to, lambda g, y, x, shape: sum_to(g, x.shape))
_cast_to_integers = NonDifferentiable(cast.forward)


def _is_contiguous(a: Array, order: str) -> bool:
    flags = (a.strided if isinstance(a, Recorder) else a).flags
    return flags[order] if order in "CF" else flags.forc


def copy(a: Array, order: str = "K") -> Array:
    return copied(a) if _is_contiguous(a, order) else laid_out(a, order=order)


def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return _cast_to_integers(x, dtype=dtype)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"astype: a Value cannot hold {dtype}. Use np.float32 or np.float64.")
    return cast(x, dtype=dtype) if copy or dtype != x.dtype else x


def reshape(a: Array, shape: Any = None, order: str = "C", *, newshape: Any = None) -> Array:
    shape = newshape if shape is None else shape  # its name in NumPy 2.0
    if order == "F":
        return reshaped(a.T, shape=np.atleast_1d(shape).tolist()[::-1]).T
    if order != "C":
        raise no_rule(f"order={order!r}")
    return reshaped(a, shape=shape)


def ravel(a: Array, order: str = "C") -> Array:
    # Unlike reshape, NumPy's ravel copies whatever is not contiguous.
    is_view = order not in "CF" or _is_contiguous(a, order)
    return reshape(a if is_view else laid_out(a, order=order), -1, order)


def transpose(a: Array, axes: Any = None) -> Array:
    order = range(a.ndim)[::-1] if axes is None else axes
    return transposed(a, axes=normalize_axis_tuple(order, a.ndim))


def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    order = list(range(a.ndim))
    i, j = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    order[i], order[j] = j, i
    return transposed(a, axes=tuple(order))


matrix_transpose = partial(swapaxes, axis1=-1, axis2=-2)


def transposed_by(function: Any, a: Array, *args: Any) -> Array:
    """For np.moveaxis, say: it turns the shape (0, 1, 2, ...) into the new order of the axes."""
    return transposed(a, axes=function(np.empty(range(a.ndim)), *args).shape)


def reshaped_by(function: Any, a: Array, *args: Any) -> Array:
    """For np.squeeze, say: run it on a blank array to learn the new shape."""
    return reshaped(a, shape=function(np.empty(a.shape, bool), *args).shape)


def _at_least(function: Any, *arrays: Array) -> Array:
    results = tuple(reshaped_by(function, shaped(a)) for a in arrays)
    return results[0] if len(results) == 1 else results


atleast_1d, atleast_2d = partial(_at_least, np.atleast_1d), partial(_at_least, np.atleast_2d)
atleast_3d = partial(_at_least, np.atleast_3d)


def broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(np.shape, args))
    return tuple(np.broadcast_to(x, shape) for x in args)


def meshgrid(*xi: Array, indexing: Any = "xy") -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is {indexing!r}. Write 'xy' or 'ij'.")
    # NumPy's sparse grids have the shape that each input needs, such as (1, n) and (m, 1).
    grids = np.meshgrid(*(np.arange(np.size(x)) for x in xi), indexing=indexing, sparse=True)
    return broadcast_arrays(*(np.reshape(x, grid.shape) for x, grid in zip(xi, grids)))


def tile(A: Array, reps: Any) -> Array:
    """A shape (n,) is tiled k times by way of (1, n), broadcast to (k, n), and (k * n,)."""
    counts = np.atleast_1d(reps).tolist()
    counts = [1] * (A.ndim - len(counts)) + counts
    sizes = [1] * (len(counts) - A.ndim) + list(A.shape)
    spaced = A.reshape([n for size in sizes for n in (1, size)])
    copies = np.broadcast_to(spaced, [n for pair in zip(counts, sizes) for n in pair])
    return copies.reshape([count * size for count, size in zip(counts, sizes)])
