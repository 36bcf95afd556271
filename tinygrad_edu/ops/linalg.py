"""The functions of `np.linalg`. Like NumPy's, they take stacks of matrices."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import products, shape
from .factorizations import mirror_lower
from .op import Array, Op, Recorder, shaped
from .products import as_rows, meets_large_stack
from .reductions import Axis, aligned, axes_of, length, merge_axes
from .shape import detach, sum_to
from .undefined import nan_check, pinv_cut_off_by_rcond

_inv = Op("inv", np.linalg.inv, lambda g, y, a: -y.mT @ g @ y.mT)
_solve = Op(
    "solve",
    np.linalg.solve,
    lambda g, y, a, b: sum_to(-np.linalg.solve(a.mT, g) @ y.mT, a.shape),
    lambda g, y, a, b: sum_to(np.linalg.solve(a.mT, g), b.shape),
)


def inv(a: Array) -> Array:
    return _inv(a)


def solve(a: Array, b: Array) -> Array:
    a, b = shaped(a), shaped(b)
    if meets_large_stack(a, b):  # then `a` is factored only once, too
        return _solve(a, as_rows(b.mT).T).T.reshape(b.mT.shape).mT
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


def _pinv_rule(g: Array, y: Array, a: Array, rcond: Any) -> Array:
    if a.shape[-2] < a.shape[-1]:  # the brackets below keep the products small if `a` is tall
        return _pinv_rule(g.mT, y.mT, a.mT, rcond).mT
    # The rule of inv, and a term each for the space that the columns miss, and that the rows miss.
    left, right = g.mT @ (y @ y.mT), y.mT @ (y @ g.mT)
    return -y.mT @ (g @ y.mT) + (left - a @ (y @ left)) + (right - right @ (y @ a))


_pinv = Op("pinv", np.linalg.pinv, _pinv_rule)


def pinv(a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    a, cutoff = mirror_lower(a) if hermitian else shaped(a), rtol if rcond is None else rcond
    y = _pinv(a, rcond=cutoff)
    if cutoff is None:
        return y
    # The rule holds only if the singular values that were cut off are 0, to within rounding.
    truncated = np.linalg.matrix_rank(a, rtol=cutoff) < np.linalg.matrix_rank(a)
    return pinv_cut_off_by_rcond(y, truncated[..., None, None])


def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    a, b = shaped(a), shaped(b)
    (rows, columns), s = a.shape, np.linalg.svdvals(a)
    if rcond is None or rcond < 0:
        rcond = np.finfo(s.dtype).eps * (max(rows, columns) if rcond is None else 1)
    x, rank = np.linalg.pinv(a, rcond) @ b, np.linalg.matrix_rank(a, rtol=rcond)
    has_residuals = rows > columns and (isinstance(rank, Recorder) or rank == columns)
    if has_residuals and isinstance(rank, Recorder):  # traced: at a lower rank, run eagerly instead
        x = nan_check(np.where(rank == columns, x, np.nan))
    residuals = np.atleast_1d(((a @ x - b) ** 2).sum(axis=0))
    return x, residuals if has_residuals else residuals[:0], rank.astype(np.intc), s


def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    axes = axes_of(x, axis)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return length(x, axis=axis, keepdims=keepdims)
    if len(axes) == 2 and ord in (2, -2, "nuc"):  # the largest or smallest singular value, or all
        s = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        y = norm(s, 1 if ord == "nuc" else ord * np.inf, -1)
        return aligned(y, x, axes) if keepdims else y
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):  # the extreme column or row sum
        x = np.abs(x).sum(axis=axes[0 if abs(ord) == 1 else 1], keepdims=True)
        ord = ord * np.inf
    elif len(axes) != 1 or isinstance(ord, str):
        raise ValueError(f"norm: there is no norm of order {ord!r} over {len(axes)} axes.")
    if ord == np.inf:
        return np.abs(x).max(axis=axes, keepdims=keepdims, initial=None if x.size else 0)
    if ord == -np.inf:
        return np.abs(x).min(axis=axes, keepdims=keepdims)
    if ord in (0, 1):
        return np.abs(x if ord else np.sign(x)).sum(axis=axes, keepdims=keepdims)
    y = _p_norm(np.abs(x), float(ord), axes)
    return y if keepdims else np.squeeze(y, axes)


def _p_norm(sizes: Array, p: float, axes: Axis) -> Array:
    # In units of the entry that dominates, no power overflows. The unit cancels, so it is constant.
    unit = norm(detach(sizes), p * np.inf, axes, keepdims=True)
    # A power's slope at 0 may be infinite, so zeros stay out. A unit of 0 or inf is the answer.
    is_answer, zero = (unit == 0) | (unit == np.inf), sizes == 0
    scaled = np.where(is_answer | zero, 1, sizes) / np.where(is_answer, 1, unit)
    total = np.where(zero, 0, scaled**p).sum(axis=axes, keepdims=True)
    return unit * np.where(is_answer, 1, total) ** (1 / p)


def vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array:
    y = norm(merge_axes(x, axis), ord, -1)
    return aligned(y, x, axes_of(x, axis)) if keepdims else y


def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


def matrix_power(a: Array, n: int) -> Array:
    n = operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power: the shape {a.shape} is not square. Use a**n.")
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else a**0 * np.eye(a.shape[-1], dtype=a.dtype)
    root = matrix_power(a, n // 2)
    return root @ root @ a if n % 2 else root @ root


def cond(x: Array, p: Any = None) -> Array:
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)


def multi_dot(arrays: Sequence[Array]) -> Array:
    return functools.reduce(np.dot, arrays)


# np.linalg has its own names for some functions. Only the last two differ: they take the last axes.
matmul, outer, cross, vecdot = products.matmul, products.outer, products.cross, products.vecdot
tensordot, matrix_transpose = products.tensordot, shape.matrix_transpose


def diagonal(x: Array, *, offset: int = 0) -> Array:
    return np.diagonal(x, offset, -2, -1)


def trace(x: Array, *, offset: int = 0, dtype: Any = None) -> Array:
    return np.trace(x, offset, -2, -1, dtype)
