"""Inverses, norms and determinants. Like those of `np.linalg`, they take stacks of matrices."""

import functools
import operator
from collections import namedtuple
from typing import Any

import numpy as np

from .conversion import shaped
from .factorizations import mirror_lower
from .op import Array, NonDifferentiable, Op, Recorder
from .products import as_rows, meets_large_stack
from .reductions import Axis, aligned, axes_of, length, merge_axes, product_of_others
from .shape import detach, sum_to
from .undefined import nan_check, pinv_cut_off_by_rcond

SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")

inverse = Op("inv", np.linalg.inv, lambda g, y, a: -y.mT @ g @ y.mT)
_solve = Op(
    "solve",
    np.linalg.solve,
    lambda g, y, a, b: sum_to(-np.linalg.solve(a.mT, g) @ y.mT, a.shape),
    lambda g, y, a, b: sum_to(np.linalg.solve(a.mT, g), b.shape),
)


def solve(a: Array, b: Array) -> Array:
    a, b = shaped(a), shaped(b)
    if meets_large_stack(a, b):  # then `a` is factored only once, too
        return _solve(a, as_rows(b.mT).T).T.reshape(b.mT.shape).mT
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


def _pinv_rule(g: Array, y: Array, a: Array, rcond: Any) -> Array:
    if a.shape[-2] < a.shape[-1]:  # the brackets below keep the products small if `a` is tall
        return _pinv_rule(g.mT, y.mT, a.mT, rcond).mT
    # The first term is the rule of inv. The others are 0 unless `a` has no inverse.
    left, right = g.mT @ (y @ y.mT), y.mT @ (y @ g.mT)
    return -y.mT @ (g @ y.mT) + (left - a @ (y @ left)) + (right - right @ (y @ a))


_pinv = Op("pinv", np.linalg.pinv, _pinv_rule)


def pinv(a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    a = mirror_lower(a) if hermitian else shaped(a)
    cutoff = rtol if rcond is None else rcond
    y = _pinv(a, rcond=cutoff)
    if cutoff is None:
        return y
    # The rule holds only if the singular values that were cut off are 0, to within rounding.
    truncated = np.linalg.matrix_rank(a, rtol=cutoff) < np.linalg.matrix_rank(a)
    return pinv_cut_off_by_rcond(y, truncated[..., None, None])


def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    a, b = shaped(a), shaped(b)
    rows, columns = a.shape
    s = np.linalg.svdvals(a)
    if rcond is None or rcond < 0:
        rcond = np.finfo(s.dtype).eps * (max(rows, columns) if rcond is None else 1)
    x = np.linalg.pinv(a, rcond) @ b
    rank = np.linalg.matrix_rank(a, rtol=rcond)
    has_residuals = rows > columns and (isinstance(rank, Recorder) or rank == columns)
    if has_residuals and isinstance(rank, Recorder):  # a replay at a lower rank must run eagerly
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
    # Divide by the entry that dominates, so no power overflows. That cancels, so it is a constant.
    unit = norm(detach(sizes), p * np.inf, axes, keepdims=True)
    # If it is 0 or inf, it is the norm. Zeros stay out of the power, whose slope there may be inf.
    is_answer, zero = (unit == 0) | (unit == np.inf), sizes == 0
    scaled = np.where(is_answer | zero, 1, sizes) / np.where(is_answer, 1, unit)
    total = np.where(zero, 0, scaled**p).sum(axis=axes, keepdims=True)
    return unit * np.where(is_answer, 1, total) ** (1 / p)


def vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array:
    y = norm(merge_axes(x, axis), ord, -1)
    return aligned(y, x, axes_of(x, axis)) if keepdims else y


def matrix_power(a: Array, n: int) -> Array:
    n = operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power: the shape {a.shape} is not square. Use a**n.")
    if n < 0:
        return matrix_power(inverse(a), -n)
    if n < 2:
        return a if n else a**0 * np.eye(a.shape[-1], dtype=a.dtype)
    root = matrix_power(a, n // 2)
    return root @ root @ a if n % 2 else root @ root


def cond(x: Array, p: Any = None) -> Array:
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    return norm(x, p, (-2, -1)) * norm(inverse(x), p, (-2, -1))


def _minor(entries: Array, rows: list[int], columns: list[int]) -> Array:
    """The determinant of these rows and columns, by Laplace's expansion along the first row."""
    if len(rows) == 1:
        return entries[rows[0], columns[0]]
    rest = (_minor(entries, rows[1:], [k for k in columns if k != j]) for j in columns)
    terms = [entries[rows[0], j] * minor for j, minor in zip(columns, rest)]
    return functools.reduce(lambda later, term: term - later, terms[::-1])  # a - (b - c)


def _cofactors(a: Array, det: Array) -> Array:
    """The gradient of det. It is det * inv(a).T, or for a singular matrix comes from the SVD."""
    size = a.shape[-1]
    if size in (2, 3) or size == 4 and a.size > 8192:  # for many small matrices, inv is slower
        entries = np.moveaxis(a, (-2, -1), (0, 1)).copy()
        others = [[k for k in range(size) if k != i] for i in range(size)]
        cells = np.ndindex(size, size)
        c = [(-1) ** (i + j) * _minor(entries, others[i], others[j]) for i, j in cells]
        return np.stack(c, axis=-1).reshape(a.shape)
    if (np.isfinite(det) & (np.abs(det) > np.finfo(a.dtype).tiny)).all():
        return det[..., None, None] * np.linalg.inv(a).mT
    finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)  # svd raises on any other
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    signs = np.where(finite, np.sign(np.linalg.det(u @ vh))[..., None, None], np.nan)
    return signs * (u * product_of_others(s)[..., None, :]) @ vh


def _cofactors_rule(g: Array, c: Array, a: Array, det: Array) -> Array:
    size = a.shape[-1]
    if 1 <= size <= 8:  # a cofactor is the det of a minor: exact at any rank, but in time size**5
        without = np.array([np.delete(np.eye(size, dtype=a.dtype), i, 0) for i in range(size)])
        rows, columns = without[:, None], without[None]  # these drop row i and column j
        minors = rows @ a[..., None, None, :, :] @ columns.mT
        weights = g * ((-1) ** np.indices((size, size)).sum(axis=0)).astype(a.dtype)
        shares = weights[..., None, None] * cofactors(minors, determinant(minors))
        return (rows.mT @ shares @ columns).sum(axis=(-4, -3))
    # Differentiate det * inv(a).T. Its two terms cancel near a singular matrix, so there say NaN.
    inv = c / determinant(a)[..., None, None]
    condition = norm(a, None, (-2, -1), True) * norm(inv, None, (-2, -1), True) / size
    share = (g * c).sum(axis=(-2, -1), keepdims=True) * inv - c @ g.mT @ inv
    return np.where(condition < np.finfo(a.dtype).eps ** -0.5, share, share * np.nan)


def _log_det_rule(g: Array, y: Array, a: Array) -> Array:
    try:
        return g[..., None, None] * np.linalg.inv(a).mT
    except np.linalg.LinAlgError:
        message = "slogdet: the matrix is singular, so it has no gradient. Add 1e-9 * np.eye(n)."
        raise np.linalg.LinAlgError(message) from None


def sign_of_det(a: Array) -> Array:
    return np.linalg.slogdet(a).sign


cofactors = Op("cofactors", _cofactors, _cofactors_rule, None)
determinant = Op("det", np.linalg.det, lambda g, y, a: g[..., None, None] * cofactors(a, y))
_log_det = Op("slogdet", lambda a: np.linalg.slogdet(a).logabsdet, _log_det_rule)
_sign = NonDifferentiable(sign_of_det)


def slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(_sign(a), _log_det(a))
