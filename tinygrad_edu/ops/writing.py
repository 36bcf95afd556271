"""`x[index] = values`, as an op that returns a new array, and NumPy's other ways to write."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .conversion import shaped
from .indexing import as_index, getitem, take_along_axis
from .op import Array, NonDifferentiable, Op, Shape
from .patches import Index, index_of, may_repeat, positions, scatter, with_arrays, without_arrays
from .shape import copy, sum_to


def put(x: Array, index: Index, values: Array) -> Array:
    at, arrays = without_arrays(index)
    return overwritten(x, values, *arrays, at=at)


def _put(x: Array, values: Array, *arrays: Array, at: Index) -> Array:
    y = np.array(x)
    y[with_arrays(at, arrays)] = values
    return y


def last_writes(*arrays: Array, at: Index, shape: Shape) -> Array:
    """Which of the written entries stay: `x[[0, 2, 0]] = a, b, c` keeps b and c."""
    writer, index = np.empty(shape, int), with_arrays(at, arrays)
    written = writer[index].shape
    writer[index] = order = np.arange(math.prod(written)).reshape(written)
    return writer[index] == order


_last_writes = NonDifferentiable(last_writes)


def _array_rule(g: Array, y: Array, x: Array, values: Array, *arrays: Array, at: Index) -> Array:
    return overwritten(g, 0, *arrays, at=at)  # an entry that was overwritten has no effect


def _values_rule(g: Array, y: Array, x: Array, values: Array, *arrays: Any, at: Index) -> Array:
    share = g[index := with_arrays(at, arrays)]
    if may_repeat(index):
        share = np.where(_last_writes(*arrays, at=at, shape=x.shape), share, 0)
    return sum_to(share, values.shape)


overwritten: Op = Op("put", _put, each=lambda i: (_array_rule, _values_rule, None)[min(i, 2)])


def gather(sources: list[Array], which: Array, where: Array) -> Array:
    """For each k, entry `where[k]` of the flattened array `sources[which[k]]`."""
    flat = np.ravel(which)
    if (flat == flat[0]).all():
        source = sources[flat[0]]
        if where.shape == source.shape and (np.ravel(where) == np.arange(source.size)).all():
            return source[...]
        return source[index_of(where, source.shape)] if source.ndim else source.reshape(1)[where]
    order = np.argsort(flat, stable=True)
    groups = np.split(order, np.flatnonzero(np.diff(flat[order])) + 1)
    pieces = [gather(sources, flat[group], where.flat[group]) for group in groups]
    return np.concatenate(pieces)[np.argsort(order).reshape(where.shape)]


def gather_like(sources: list[Array], origins: Array, places: Array) -> Array:
    """The entries at `places`, laid out in memory in the order that `places` is."""
    if places.ndim < 2:
        return gather(sources, *origins[:, places])
    axes = np.argsort(-np.abs(places.strides), stable=True)
    entries = copy(gather(sources, *origins[:, places.transpose(axes)]), "C")
    return entries.transpose(np.argsort(axes).tolist()) if any(np.diff(axes) < 0) else entries


def fitted(x: Any, shape: Shape, exactly: bool = False) -> Any:
    """`x` as something to write into entries of this `shape`, to which it must broadcast."""
    x = shaped(x)
    while x.ndim > len(shape) and len(x) == 1 and not exactly:
        x = x[0]
    if x.ndim > len(shape) or any(n not in (1, m) for n, m in zip(x.shape[::-1], shape[::-1])):
        raise ValueError(
            f"Numbers of shape {x.shape} cannot be written into the shape {shape}. For a new Value "
            "of another shape, write v = v + x and not v += x."
        )
    return x


def _add_at_index(v: Any, index: Any, x: Any) -> None:
    """np.add.at, which unlike `v[index] += x` counts a repeated index each time."""
    index = as_index(index)
    shape = getitem(v.layout, index).shape
    x = np.broadcast_to(fitted(x, shape).astype(v.dtype, copy=False), shape)
    if not may_repeat(index):
        v[index] += x
    elif len(index) == 1 and type(index[0]) is np.ndarray:  # then only those rows are touched
        rows, slots = np.unique(index[0] % np.intp(len(v)), return_inverse=True)
        at = [(slots.reshape(index[0].shape),)]
        v[rows] += scatter(x, at=at, shape=(len(rows), *v.shape[1:]))
    else:
        v += scatter(x, at=[index], shape=v.shape)


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    values, chosen = shaped(val).ravel(), np.full(a.shape, -1)
    np.fill_diagonal(chosen, np.arange(values.size), wrap)  # NumPy says which value goes where
    a[np.nonzero(chosen >= 0)] = values[chosen[chosen >= 0]]


def _copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    dst[...] = src if where is True else np.where(where, src, dst)


def _put_flat(a: Any, ind: Any, v: Any) -> None:
    places, values = np.arange(a.size)[np.ravel(ind)], shaped(v).ravel()
    a[index_of(places, a.shape)] = values[np.arange(places.size) % values.size]


def _putmask(a: Any, mask: Any, values: Any) -> None:
    values = shaped(values).ravel()
    _copyto(a, values[positions(a.shape) % values.size], where=np.reshape(mask, a.shape))


def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr[index_of(take_along_axis(positions(arr.shape), indices, axis), arr.shape)] = values


# The NumPy functions that write to their first argument.
WRITES: dict[Any, Callable[..., None]] = {
    np.add.at: _add_at_index,
    np.subtract.at: lambda v, index, x: _add_at_index(v, index, np.negative(shaped(x))),
    np.fill_diagonal: _fill_diagonal,
    np.copyto: _copyto,
    np.put: _put_flat,
    np.putmask: _putmask,
    np.put_along_axis: _put_along_axis,
}
