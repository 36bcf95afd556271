"""`scipy.linalg`, with triangular solves, and what `np.linalg` has too, for Values."""

import functools
from typing import Any

import numpy as np
from scipy import linalg

from ..numpy.lists import overload
from ..ops.conversion import shaped
from ..ops.factorizations import mirror_lower
from ..ops.op import Array, Op, no_rule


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


def _solve(a: Array, b: Array, lower: bool = False, *, assume_a: str | None = None) -> Array:
    if assume_a is not None and assume_a[:3] in ("pos", "sym", "her"):  # these read one triangle
        a = mirror_lower(a if lower else shaped(a).mT)
    elif assume_a not in (None, "gen", "general"):
        raise no_rule(f"scipy.linalg.solve with assume_a={assume_a!r}")
    return np.linalg.solve(a, b)


def _cholesky(a: Array, lower: bool = False) -> Array:
    return np.linalg.cholesky(a, upper=not lower)


def _cho_solve(c_and_lower: tuple[Array, bool], b: Array) -> Array:
    c, lower = c_and_lower
    halfway = _solve_triangular(c, b, int(not lower), lower)
    return _solve_triangular(c, halfway, int(lower), lower)


solve_triangular = overload(linalg.solve_triangular, _solve_triangular)
cholesky = overload(linalg.cholesky, _cholesky)
cho_factor = overload(linalg.cho_factor, lambda a, lower=False: (_cholesky(a, lower), lower))
cho_solve = overload(linalg.cho_solve, _cho_solve, takes_several=True)
solve, norm = overload(linalg.solve, _solve), overload(linalg.norm, np.linalg.norm)
inv, det = overload(linalg.inv, np.linalg.inv), overload(linalg.det, np.linalg.det)
__getattr__ = functools.partial(getattr, linalg)  # every other name, and `__all__`
