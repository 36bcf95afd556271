"""Matrices as products of simpler ones: Cholesky, QR, eigenvalues and singular values.

An op has one output, so `eigh` and `svd` pack their factors into one array, which is cut up again.
"""

from collections import namedtuple
from typing import Any

import numpy as np

from .joining import array_split
from .op import Array, Op, no_rule
from .undefined import direction, qr_of_dependent_columns, vectors_of_repeated_values

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")
QRResult = namedtuple("QRResult", "Q R")


def mirror_lower(a: Array) -> Array:
    """The symmetric matrix that has the lower triangle of `a`."""
    return np.tril(a) + np.tril(a, -1).mT


def _fold_lower(g: Array) -> Array:
    """The gradient of `mirror_lower`. NumPy's cholesky and eigh read their input that way."""
    return np.tril(g) + np.tril(g.mT, -1)


def _cholesky_rule(g: Array, y: Array, a: Array) -> Array:
    size = a.shape[-1]
    lower = np.tri(size, dtype=a.dtype) - np.eye(size, dtype=a.dtype) / 2
    inverse = np.linalg.inv(y)
    return _fold_lower(inverse.mT @ (y.mT @ g * lower) @ inverse)


def _q_rule(g: Array, q: Array, a: Array) -> Array:
    r, m = np.triu(q.mT @ a), -g.mT @ q
    r = np.where(np.eye(r.shape[-1], dtype=bool) & (r == 0), 1, r)  # `qr` makes these NaN later
    return np.linalg.solve(r, (g + q @ mirror_lower(m)).mT).mT


_cholesky = Op("cholesky", np.linalg.cholesky, _cholesky_rule)
_q = Op("qr", lambda a: np.linalg.qr(a).Q, _q_rule)


def cholesky(a: Array, *, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


def _tolerance(values: Array) -> Array:
    """How far apart rounding alone can put two equal entries along the last axis."""
    largest = np.abs(values).max(axis=-1, keepdims=True, initial=0)
    return largest * (4 * np.finfo(values.dtype).eps * values.shape[-1] ** 0.5)


def qr(a: Array, mode: str = "reduced") -> Any:
    rows, columns = a.shape[-2:]
    if mode not in ("reduced", "r") and (mode != "complete" or rows > columns):
        raise no_rule(f"np.linalg.qr with mode={mode!r}")
    q = _q(a[..., :rows])
    # A column that depends on those before it leaves Q free to point anywhere from there on.
    new_parts = np.abs((q * a[..., :rows]).sum(axis=-2))
    lengths = np.linalg.norm(a[..., :rows], axis=-2)
    is_dependent = new_parts <= _tolerance(lengths[..., None])[..., 0] * rows**0.5
    free = np.cumsum(is_dependent, axis=-1) > 0
    q = qr_of_dependent_columns(q, free[..., None, :])
    r = np.triu(q.mT @ a)
    return r if mode == "r" else QRResult(q, r)


def _mark_ties(vectors: Array, values: Array) -> Array:
    """`vectors`, with slope NaN where the sorted `values` repeat, since they are not unique."""
    close = np.abs(np.diff(values, prepend=np.inf, append=np.inf)) <= _tolerance(values)
    repeated = close[..., :-1] | close[..., 1:]
    return vectors_of_repeated_values(vectors, repeated[..., None, : vectors.shape[-1]])


def _over_gaps(x: Array, values: Array) -> Array:
    """x[i, j] / (values[j] - values[i]), and 0 where those two are equal."""
    gaps = values[..., None, :] - values[..., None]
    return x / np.where(gaps == 0, np.inf, gaps)


def _packed_eigh(a: Array, UPLO: Any) -> Array:
    values, vectors = np.linalg.eigh(a, UPLO)
    return np.concatenate([values[..., None, :], vectors], axis=-2)


def _eigh_factors(y: Array) -> EighResult:
    values, vectors = y[..., 0, :], y[..., 1:, :]
    return EighResult(values, _mark_ties(vectors, values))


def _eigh_rule(g: Array, y: Array, a: Array, UPLO: str) -> Array:
    # Let P = V.T @ dA @ V. Value i moves by P[i, i], and vector j along i by P[i, j] / gap.
    values, v = _eigh_factors(y)
    moves = v * g[..., :1, :] + v @ _over_gaps(v.mT @ g[..., 1:, :], values)
    share = _fold_lower(moves @ v.mT)
    return share if UPLO in "Ll" else share.mT


def _packed_svd(a: Array, full: bool) -> Array:
    u, s, vh = np.linalg.svd(a, full)
    return np.concatenate([x.reshape(*s.shape[:-1], -1) for x in (u, s, vh)], axis=-1)


def _unpack_svd(y: Array, a: Array, full: bool) -> tuple[Array, Array, Array]:
    *stack, m, n = a.shape
    k = min(m, n)
    columns, rows = (m, n) if full else (k, k)
    u, s, vh = array_split(y, [m * columns, m * columns + k], axis=-1)
    return u.reshape(*stack, m, columns), s, vh.reshape(*stack, rows, n)


def _padded(s: Array, size: int) -> Array:
    """A tall matrix has more left singular vectors than values. The others go with the value 0."""
    return np.pad(s, [(0, 0)] * (s.ndim - 1) + [(0, size - s.shape[-1])])


def _svd_factors(y: Array, a: Array, full: bool) -> SVDResult:
    u, s, vh = _unpack_svd(y, a, full)
    m, n = a.shape[-2:]
    return SVDResult(_mark_ties(u, _padded(s, m)), s, _mark_ties(vh.mT, _padded(s, n)).mT)


def _through_vectors(g: Array, u: Array, s: Array) -> Array:
    """The gradient at A @ V, from `g` at U. This is eigh's rule, as U diagonalizes A @ A.T."""
    inside = u.mT @ g
    all_s = _padded(s, u.shape[-1])
    turns = _over_gaps(inside - inside.mT, all_s)[..., : s.shape[-1]]
    sums = all_s[..., None] + s[..., None, :]  # s[j]**2 - s[i]**2 is the gap times the sum
    share = u @ (turns * direction(s[..., None, :], sums))
    if u.shape[-1] < u.shape[-2]:  # U can also turn out of the space that it spans
        return share + direction(g - u @ inside, s[..., None, :])
    return share


def _svd_rule(g: Array, y: Array, a: Array, full: bool) -> Array:
    u, s, vh = _svd_factors(y, a, full)
    g_u, g_s, g_vh = _unpack_svd(g, a, full)
    thin_u, thin_vh = u[..., : s.shape[-1]], vh[..., : s.shape[-1], :]
    left = thin_u * g_s[..., None, :] + _through_vectors(g_u, u, s)
    return left @ thin_vh + thin_u @ _through_vectors(g_vh.mT, vh.mT, s).mT


_eigh = Op("eigh", _packed_eigh, _eigh_rule)
_svd = Op("svd", _packed_svd, _svd_rule)


def eigh(a: Array, UPLO: str = "L") -> EighResult:
    return _eigh_factors(_eigh(a, UPLO=UPLO))


def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    full = bool(full_matrices and compute_uv)
    factors = _svd_factors(_svd(a, full=full), a, full)
    return factors if compute_uv else factors.S
