"""`scipy.linalg`, with triangular solves, and what `np.linalg` has too, for Values."""

from typing import Any

import numpy as np
from scipy import linalg

from ..numpy.lists import stacked, swapped
from ..ops.op import Array, Op, shaped


def _triangle_rule(g: Array, x: Array, a: Array, b: Array, lower: bool) -> Array:
    share = -_triangular_solve(a.T, g, lower=not lower) @ x.T
    return np.tril(share) if lower else np.triu(share)


_triangular_solve: Op = Op(
    "solve_triangular",
    lambda a, b, lower: linalg.solve_triangular(a, b, lower=lower, check_finite=False),
    _triangle_rule,
    lambda g, x, a, b, lower: _triangular_solve(a.T, g, lower=not lower),
)


def _solve_triangular(
    a: Array, b: Array, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Array:
    a, b = shaped(a), shaped(b)
    if a.ndim != 2 or b.ndim > 2:
        raise ValueError("solve_triangular: pass one matrix. For a stack, use np.linalg.solve.")
    if unit_diagonal:
        a = np.where(np.eye(len(a), dtype=bool), 1, a)
    if trans not in (0, "N"):
        a, lower = a.T, not lower
    return _triangular_solve(a, b[:, None] if b.ndim == 1 else b, lower=lower).reshape(b.shape)


def _cholesky(a: Array, lower: bool = False) -> Array:
    return np.linalg.cholesky(a, upper=not lower)


def _cho_solve(c_and_lower: tuple[Array, bool], b: Array) -> Array:
    c, lower = c_and_lower
    halfway = _solve_triangular(c, stacked(b), int(not lower), lower)
    return _solve_triangular(c, halfway, int(lower), lower)


solve_triangular = swapped(linalg.solve_triangular, _solve_triangular)
cholesky = swapped(linalg.cholesky, _cholesky)
cho_factor = swapped(linalg.cho_factor, lambda a, lower=False: (_cholesky(a, lower), lower))
cho_solve = swapped(linalg.cho_solve, _cho_solve, takes_several=True)
solve, norm = swapped(linalg.solve, np.linalg.solve), swapped(linalg.norm, np.linalg.norm)
inv, det = swapped(linalg.inv, np.linalg.inv), swapped(linalg.det, np.linalg.det)
__all__ = linalg.__all__


def __getattr__(name: str) -> Any:
    return getattr(linalg, name)
