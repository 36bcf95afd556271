"""The functions of `np.linalg`. Like NumPy's, they take stacks of matrices."""

import operator
from typing import Any, NamedTuple

import numpy as np

from .op import Array, Op, Question, no_rule, shaped
from .products import as_rows, is_large_beside
from .reductions import Axis, aligned, axes_of, in_rows, length
from .shape import detach, sum_to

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
    if is_large_beside(a, b):  # then `a` is factored only once, too
        return _solve(a, as_rows(b.mT).T).T.reshape(b.mT.shape).mT
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


def _log_det_rule(g: Array, y: Array, a: Array) -> Array:
    try:
        return g[..., None, None] * np.linalg.inv(a).mT
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "det, slogdet: the matrix is singular, and the gradient needs its inverse. Add a small "
            "multiple of np.eye, or write the determinant out in the matrix's entries."
        ) from None


def _det_rule(g: Array, y: Array, a: Array) -> Array:
    size = a.shape[-1]
    if not 1 <= size <= 4:
        return _log_det_rule(g * y, y, a)
    # The cofactors need no inverse, so a singular matrix has them too. But they take time n**5.
    rest = np.array([np.delete(np.arange(size), i) for i in range(size)])
    minors = a[..., rest[:, None, :, None], rest[:, None, :]]
    signs = (-1) ** np.indices((size, size)).sum(axis=0)
    return g[..., None, None] * signs.astype(a.dtype) * det(minors)


_det = Op("det", np.linalg.det, _det_rule)
_log_det = Op("slogdet", lambda a: np.linalg.slogdet(a).logabsdet, _log_det_rule)


def det(a: Array) -> Array:
    return _det(a)


def sign_of_det(a: Array) -> Array:
    return np.linalg.slogdet(a).sign


_sign = Question(sign_of_det)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(_sign(a), _log_det(a))


def _cholesky_rule(g: Array, y: Array, a: Array) -> Array:
    # NumPy reads the lower triangle alone, so each entry there also stands for its mirror image.
    size = a.shape[-1]
    lower = np.tri(size, dtype=a.dtype) - np.eye(size, dtype=a.dtype) / 2
    inverse = np.linalg.inv(y)
    s = inverse.mT @ (y.mT @ g * lower) @ inverse
    return (s + s.mT) * lower


_cholesky = Op("cholesky", np.linalg.cholesky, _cholesky_rule)


def cholesky(a: Array, *, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    axes = axes_of(x, axis)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return length(x, axis=axis, keepdims=keepdims)
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):  # the extreme column or row sum
        x = np.abs(x).sum(axis=axes[0 if abs(ord) == 1 else 1], keepdims=True)
        ord = ord * np.inf
    elif len(axes) != 1 or isinstance(ord, str):
        raise no_rule(f"np.linalg.norm with ord={ord!r} over {len(axes)} axes")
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
    # Zeros stay out of the powers, whose slope there may be infinite. So does a settled result.
    settled, zero = (unit == 0) | (unit == np.inf), sizes == 0
    scaled = np.where(settled | zero, 1, sizes) / np.where(settled, 1, unit)
    total = np.where(zero, 0, scaled**p).sum(axis=axes, keepdims=True)
    return unit * np.where(settled, 1, total) ** (1 / p)


def vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array:
    y = norm(in_rows(x, axis), ord, -1)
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
