"""NumPy functions that need no rule, since they are made of other functions that have one."""

import functools
import inspect
import itertools
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numpy import linalg as la

from . import elementwise, linalg, products
from .factorizations import eigh, svd
from .indexing import windows
from .joining import concatenate, rearranged
from .op import operand
from .reductions import merge_axes
from .selection import chosen
from .shape import as_array, new_array, stretched

_CONVERTERS = {"array": new_array, "asarray": as_array, "asanyarray": as_array}


def _for_values(function: Any) -> Any:
    """A copy of one of NumPy's Python functions, which calls our `asarray` in place of NumPy's.

    np.fliplr(m) is `asanyarray(m)[:, ::-1]`. Only that conversion keeps it from working on a Value.
    """
    source = inspect.unwrap(function)
    scope = source.__globals__ | _CONVERTERS
    for name, x in scope.items():
        if inspect.ismodule(x):  # for code that writes np.asarray
            scope[name] = SimpleNamespace(**vars(x) | _CONVERTERS)
    copy = FunctionType(source.__code__, scope, None, source.__defaults__)
    copy.__kwdefaults__ = source.__kwdefaults__
    return copy


def _from_numpy(library: Any, names: str) -> dict[Any, Any]:
    """Our copy of each of these, if this version of NumPy has it and writes it in Python."""
    functions = [getattr(library, name, None) for name in names.split()]
    return {f: _for_values(f) for f in functions if f and inspect.isfunction(inspect.unwrap(f))}


_matrix_power = _for_values(la.matrix_power)

COMPOSITIONS: dict[Any, Any] = {
    **_from_numpy(np, "flip fliplr flipud rot90 moveaxis rollaxis tril triu"),
    **_from_numpy(np, "atleast_1d atleast_2d atleast_3d split hsplit vsplit dsplit unstack"),
    **_from_numpy(np, "hstack vstack dstack column_stack expand_dims"),
    **_from_numpy(np, "tensordot diff trapezoid polyval logspace"),
    **_from_numpy(la, "matmul outer tensordot cross multi_dot matrix_transpose diagonal trace"),
    **_from_numpy(la, "vector_norm matrix_norm"),
    # The arguments below have NumPy's names, so that they can be given by keyword.
    np.real: lambda val: val,
    np.round: lambda a, decimals=0: elementwise.rounded(a, decimals=decimals),
    np.around: lambda a, decimals=0: elementwise.rounded(a, decimals=decimals),
    np.fmax: lambda a, b: np.maximum(chosen(np.isnan(a), b, a), chosen(np.isnan(b), a, b)),
    np.fmin: lambda a, b: np.minimum(chosen(np.isnan(a), b, a), chosen(np.isnan(b), a, b)),
    np.squeeze: lambda a, axis=None: a.reshape(np.empty(a.shape, bool).squeeze(axis).shape),
    np.broadcast_to: lambda array, shape: stretched(array, shape=shape),
    np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.block: lambda arrays: rearranged(np.block, arrays),
    np.delete: lambda arr, obj, axis=None: rearranged(np.delete, arr, obj, axis),
    np.diag: lambda v, k=0: np.diagonal(v, k) if v.ndim == 2 else rearranged(np.diag, v, k),
    np.diagflat: lambda v, k=0: rearranged(np.diagflat, v, k),
    np.ptp: lambda a, axis=None, **how: a.max(axis, **how) - a.min(axis, **how),
    np.nanmin: lambda a, axis=None, **how: -np.nanmax(-a, axis, **how),
    np.percentile: lambda a, q, axis=None, **how: np.quantile(a, operand(q) / 100, axis, **how),
    la.vecdot: products.vecdot,
    la.matrix_power: lambda a, n: _matrix_power(a, n) if n else a**0 * _matrix_power(a, 0),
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
