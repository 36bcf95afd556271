"""The mathematics: each op's forward function beside its derivative rules, by family.

A name that NumPy also has replaces NumPy's on a Value: `np.tanh(v)` runs `elementwise.tanh(v)`.
`compositions.py` has tables of the functions that need no rule, being made of others.
"""

import functools
import importlib
import sys
from typing import Any

import numpy as np

from .compositions import COMPOSITIONS, ufunc_method
from .errors import scipy_advice
from .op import NonDifferentiable, Op, numbers_of

__all__ = ["ABOUT_LAYOUT", "DIFFERENTIABLE", "NON_DIFFERENTIABLE", "Op", "lookup", "scipy_advice"]


def _paired_by_name(library: Any, *families: str) -> dict[Any, Any]:
    """{np.tanh: elementwise.tanh, ...}, for each name that `library` and one of our files share."""
    return {
        getattr(library, name): ours
        for family in families
        for name, ours in vars(importlib.import_module(f".{family}", __name__)).items()
        if name in library.__all__ and callable(ours)
    }


def _never_traced(function: Any, a: Any) -> Any:
    return function(numbers_of(a, f"np.{function.__name__}, whose shape depends on the data,"))


DIFFERENTIABLE = {
    **_paired_by_name(np, "elementwise", "selection", "indexing", "shape", "joining"),
    **_paired_by_name(np, "reductions", "statistics", "products", "calculus"),
    **_paired_by_name(np.linalg, "linalg", "factorizations"),
    **COMPOSITIONS,
}

# These answer a question about the entries. The answer is plain NumPy, with no gradient.
_QUESTIONS = """
    equal not_equal less less_equal greater greater_equal isclose allclose array_equal array_equiv
    isnan isinf isfinite isposinf isneginf signbit isreal iscomplex isin any all count_nonzero
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert
    argmax argmin nanargmax nanargmin argsort argpartition searchsorted digitize"""
NON_DIFFERENTIABLE = {
    **{getattr(np, name): NonDifferentiable(getattr(np, name)) for name in _QUESTIONS.split()},
    np.linalg.matrix_rank: NonDifferentiable(np.linalg.matrix_rank),
    **{f: functools.partial(_never_traced, f) for f in (np.nonzero, np.flatnonzero, np.argwhere)},
}

# These read no entry, only a shape or a dtype, so they are NumPy's own on any array like the Value.
_LAYOUT = """shape ndim size result_type iscomplexobj isrealobj zeros_like ones_like empty_like
    full_like diag_indices_from tril_indices_from triu_indices_from"""
ABOUT_LAYOUT = {getattr(np, name) for name in _LAYOUT.split()}


@functools.cache
def special_functions() -> dict[Any, Any]:
    return _paired_by_name(sys.modules["scipy.special"], "special")


def lookup(function: Any) -> Any:
    """Our version of a function of NumPy or SciPy, or None if it has no rule."""
    ours = DIFFERENTIABLE.get(function) or NON_DIFFERENTIABLE.get(function)
    if ours is None and isinstance(getattr(function, "__self__", None), np.ufunc):
        return ufunc_method(function, has_rule=function.__self__ in DIFFERENTIABLE)
    if ours is None and "scipy.special" in sys.modules:
        return special_functions().get(function)
    return ours
