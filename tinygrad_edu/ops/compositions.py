"""NumPy functions that need no rule, since each is one line of others that have one."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy import linalg as la

from . import elementwise, linalg, products
from .conversion import shaped
from .factorizations import eigh, svd
from .indexing import windows
from .joining import concatenate
from .op import operand
from .reductions import merge_axes
from .selection import chosen
from .shape import reshaped_by, stretched, transposed_by

# The arguments have NumPy's names, so that they can be given by keyword.
COMPOSITIONS: dict[Any, Any] = {
    np.real: lambda val: val,
    np.round: lambda a, decimals=0: elementwise.rounded(a, decimals=decimals),
    np.around: lambda a, decimals=0: elementwise.rounded(a, decimals=decimals),
    np.fmax: lambda a, b: np.maximum(chosen(np.isnan(a), b, a), chosen(np.isnan(b), a, b)),
    np.fmin: lambda a, b: np.minimum(chosen(np.isnan(a), b, a), chosen(np.isnan(b), a, b)),
    np.tril: lambda m, k=0: chosen(np.tril(np.ones(m.shape[-2:], bool), k), m, 0),
    np.triu: lambda m, k=0: chosen(np.triu(np.ones(m.shape[-2:], bool), int(k)), m, 0),
    np.squeeze: lambda a, axis=None: reshaped_by(np.squeeze, a, axis),
    np.expand_dims: lambda a, axis: reshaped_by(np.expand_dims, a, axis),
    np.moveaxis: lambda a, source, destination: transposed_by(np.moveaxis, a, source, destination),
    np.rollaxis: lambda a, axis, start=0: transposed_by(np.rollaxis, a, axis, start),
    np.fliplr: lambda m: np.flip(m, 1),
    np.flipud: lambda m: np.flip(m, 0),
    np.broadcast_to: lambda array, shape: stretched(array, shape=shape),
    np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
    np.vstack: lambda tup: concatenate([np.atleast_2d(shaped(x)) for x in tup], 0),
    np.dstack: lambda tup: concatenate([np.atleast_3d(shaped(x)) for x in tup], 2),
    np.vsplit: lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 0),
    np.dsplit: lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 2),
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.diagflat: lambda v, k=0: np.diag(np.ravel(v), k),
    np.ptp: lambda a, axis=None, **how: a.max(axis, **how) - a.min(axis, **how),
    np.nanmin: lambda a, axis=None, **how: -np.nanmax(-a, axis, **how),
    np.percentile: lambda a, q, axis=None, **how: np.quantile(a, operand(q) / 100, axis, **how),
    la.matmul: products.matmul,
    la.vecdot: products.vecdot,
    la.cross: products.cross,
    la.tensordot: products.tensordot,
    la.outer: np.outer,
    la.matrix_transpose: np.matrix_transpose,
    la.multi_dot: lambda arrays: functools.reduce(np.dot, arrays),
    la.diagonal: lambda x, *, offset=0: np.diagonal(x, offset, -2, -1),
    la.trace: lambda x, *, offset=0, dtype=None: np.trace(x, offset, -2, -1, dtype),
    la.matrix_norm: lambda x, *, keepdims=False, ord="fro": la.norm(x, ord, (-2, -1), keepdims),
    la.inv: lambda a: linalg.inverse(a),
    la.det: lambda a: linalg.determinant(a),
    la.eigvalsh: lambda a, UPLO="L": eigh(a, UPLO).eigenvalues,
    la.svdvals: lambda x: svd(x, compute_uv=False),
    np.lib.stride_tricks.sliding_window_view: windows,
}

_SAME_AS: dict[Any, Any] = {
    np.add.reduce: np.sum,
    np.multiply.reduce: np.prod,
    np.maximum.reduce: np.max,
    np.minimum.reduce: np.min,
    np.add.accumulate: np.cumsum,
    np.multiply.accumulate: np.cumprod,
}


def ufunc_method(method: Any, has_rule: bool) -> Any:
    """Our version of a method such as np.add.outer or np.logaddexp.reduce, or None."""
    ufunc, name = method.__self__, method.__name__

    def accumulate(a: Any, axis: int = 0) -> Any:
        return np.stack(list(itertools.accumulate(np.moveaxis(a, axis, 0), ufunc)), axis)

    if method in _SAME_AS:
        return lambda a, axis=0, **options: _SAME_AS[method](a, axis, **options)
    if name == "outer":
        return lambda a, b: ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b)
    if name == "reduce" and has_rule:  # .T puts the merged axis first, to loop over it
        return lambda a, axis=0: functools.reduce(ufunc, merge_axes(a, axis).T).T
    return accumulate if name == "accumulate" and has_rule else None
