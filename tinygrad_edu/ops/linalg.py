"""The functions of `np.linalg`. Like NumPy's, they take stacks of matrices."""

from typing import Any, NamedTuple

import numpy as np

from .op import Array, Op, Question, no_rule, shaped
from .reductions import Axis, axes_of, length
from .shape import detach, sum_to

inv = Op("inv", np.linalg.inv, lambda g, y, a: -y.mT @ g @ y.mT)
_solve = Op(
    "solve",
    np.linalg.solve,
    lambda g, y, a, b: sum_to(-np.linalg.solve(a.mT, g) @ y.mT, a.shape),
    lambda g, y, a, b: sum_to(np.linalg.solve(a.mT, g), b.shape),
)


def solve(a: Array, b: Array) -> Array:
    b = shaped(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


def _log_det_rule(g: Array, y: Array, a: Array) -> Array:
    try:
        return g[..., None, None] * np.linalg.inv(a).mT
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "det, slogdet: the matrix is singular, and the gradient needs its inverse. Add a small "
            "multiple of np.eye, or write the determinant out in the matrix's entries."
        ) from None


det = Op("det", np.linalg.det, lambda g, y, a: _log_det_rule(g * y, y, a))
_log_det = Op("slogdet", lambda a: np.linalg.slogdet(a).logabsdet, _log_det_rule)


def sign_of_det(a: Array) -> Array:
    return np.linalg.slogdet(a).sign


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def slogdet(a: Array) -> SlogdetResult:
    return SlogdetResult(Question(sign_of_det)(a), _log_det(a))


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
    if abs(ord) == np.inf:
        return (np.max if ord > 0 else np.min)(np.abs(x), axis=axes, keepdims=keepdims)
    if ord in (0, 1):
        return np.abs(x if ord else np.sign(x)).sum(axis=axes, keepdims=keepdims)
    # In units of the entry that dominates, no power overflows. The unit cancels, so it is constant.
    unit = norm(detach(x), ord * np.inf, axes, keepdims=True)
    scaled = np.abs(x) / np.where(unit == 0, 1, unit)
    y = np.where(unit == 0, 0, unit * (scaled**ord).sum(axis=axes, keepdims=True) ** (1 / ord))
    return y if keepdims else np.squeeze(y, axes)
