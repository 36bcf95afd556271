"""The mathematics: each op's forward function beside its derivative rules, by family.

Whatever bears the name of a NumPy function in these files is what that function does on a Value.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from . import (
    cumulative,
    elementwise,
    indexing,
    joining,
    linalg,
    polynomials,
    products,
    reductions,
    selection,
    shape,
    statistics,
)
from .op import Op
from .questions import QUESTIONS

__all__ = ["DIFFERENTIABLE", "QUESTIONS", "Op", "lookup"]


def _namesakes(namespace: ModuleType, *families: ModuleType) -> dict[Any, Callable[..., Any]]:
    return {
        getattr(namespace, name): ours
        for family in families
        for name, ours in vars(family).items()
        if name in namespace.__all__ and callable(ours)
    }


DIFFERENTIABLE = {
    **_namesakes(np, elementwise, selection, indexing, shape, joining),
    **_namesakes(np, reductions, cumulative, statistics, products, polynomials),
    **_namesakes(np.linalg, linalg),
}


def lookup(function: Any) -> Callable[..., Any] | None:
    """Our version of a function of NumPy or SciPy, or None if it has no rule."""
    return DIFFERENTIABLE.get(function) or QUESTIONS.get(function)
