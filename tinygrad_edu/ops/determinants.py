"""Determinants. The gradient of det is the matrix of cofactors."""

import functools
from collections import namedtuple

import numpy as np

from .cumulative import product_of_others
from .linalg import matrix_norm
from .op import Array, NonDifferentiable, Op

SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")


def _log_det_rule(g: Array, y: Array, a: Array) -> Array:
    try:
        return g[..., None, None] * np.linalg.inv(a).mT
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "slogdet: the matrix is singular, so the logarithm is -inf and has no gradient. Add a "
            "small multiple of np.eye."
        ) from None


def _minor(entries: Array, rows: list[int], columns: list[int]) -> Array:
    """The determinant of these rows and columns, by Laplace's expansion along the first row."""
    if len(rows) == 1:
        return entries[rows[0], columns[0]]
    rest = (_minor(entries, rows[1:], [k for k in columns if k != j]) for j in columns)
    terms = [entries[rows[0], j] * minor for j, minor in zip(columns, rest)]
    return functools.reduce(lambda later, term: term - later, terms[::-1])  # a - (b - c)


def _cofactors(a: Array, determinant: Array) -> Array:
    """The gradient of det, which a singular matrix has too."""
    size = a.shape[-1]
    if size in (2, 3) or size == 4 and a.size > 8192:  # for many small matrices, inv is slower
        entries = np.moveaxis(a, (-2, -1), (0, 1)).copy()
        others = [[k for k in range(size) if k != i] for i in range(size)]
        cells = np.ndindex(size, size)
        c = [(-1) ** (i + j) * _minor(entries, others[i], others[j]) for i, j in cells]
        return np.stack(c, axis=-1).reshape(a.shape)
    if (np.isfinite(determinant) & (np.abs(determinant) > np.finfo(a.dtype).tiny)).all():
        return determinant[..., None, None] * np.linalg.inv(a).mT
    finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)  # svd raises on any other
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    signs = np.where(finite, np.sign(np.linalg.det(u @ vh))[..., None, None], np.nan)
    return signs * (u * product_of_others(s)[..., None, :]) @ vh


def _cofactors_rule(g: Array, c: Array, a: Array, determinant: Array) -> Array:
    size = a.shape[-1]
    if 1 <= size <= 8:  # a cofactor is the det of a minor: exact at any rank, but in time size**5
        without = np.array([np.delete(np.eye(size, dtype=a.dtype), i, 0) for i in range(size)])
        rows, columns = without[:, None], without[None]  # these drop row i and column j
        minors = rows @ a[..., None, None, :, :] @ columns.mT
        weights = g * ((-1) ** np.indices((size, size)).sum(axis=0)).astype(a.dtype)
        return (rows.mT @ _det_rule(weights, det(minors), minors) @ columns).sum(axis=(-4, -3))
    # Near a singular matrix the two terms cancel. Once half of the digits are lost, say NaN.
    inverse = c / det(a)[..., None, None]
    condition = (matrix_norm(a) * matrix_norm(inverse) / size)[..., None, None]
    share = (g * c).sum(axis=(-2, -1), keepdims=True) * inverse - c @ g.mT @ inverse
    return np.where(condition < np.finfo(a.dtype).eps ** -0.5, share, share * np.nan)


cofactors = Op("cofactors", _cofactors, _cofactors_rule, None)


def _det_rule(g: Array, y: Array, a: Array) -> Array:
    return g[..., None, None] * cofactors(a, y)


_det = Op("det", np.linalg.det, _det_rule)
_log_det = Op("slogdet", lambda a: np.linalg.slogdet(a).logabsdet, _log_det_rule)


def det(a: Array) -> Array:
    return _det(a)


def sign_of_det(a: Array) -> Array:
    return np.linalg.slogdet(a).sign


_sign = NonDifferentiable(sign_of_det)


def slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(_sign(a), _log_det(a))
