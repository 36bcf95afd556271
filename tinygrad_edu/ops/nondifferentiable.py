"""NumPy functions that ask about the data. Their answers are plain NumPy, with no gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .op import NonDifferentiable, numbers_of

_ABOUT_ENTRIES = """
    equal not_equal less less_equal greater greater_equal isclose allclose array_equal array_equiv
    isnan isinf isfinite isposinf isneginf signbit isreal iscomplex isin any all count_nonzero
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert
    argmax argmin nanargmax nanargmin argsort argpartition searchsorted digitize
"""


def _shaped_by_data(function: Any, a: Any) -> Any:
    return function(numbers_of(a, f"np.{function.__name__}, whose shape depends on the data,"))


NON_DIFFERENTIABLE: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(np, name): NonDifferentiable(getattr(np, name)) for name in _ABOUT_ENTRIES.split()},
    np.linalg.matrix_rank: NonDifferentiable(np.linalg.matrix_rank),
    **{f: partial(_shaped_by_data, f) for f in (np.nonzero, np.flatnonzero, np.argwhere)},
}

# These read no entry, only a shape or a dtype, so they are NumPy's own on any array like the Value.
ABOUT_LAYOUT = {
    getattr(np, name)
    for name in """
    shape ndim size result_type iscomplexobj isrealobj zeros_like ones_like empty_like full_like
    diag_indices_from tril_indices_from triu_indices_from
    """.split()  # noqa: SIM905
}
