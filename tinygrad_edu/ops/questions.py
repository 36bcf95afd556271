"""NumPy functions that ask about the data. Their answers are plain NumPy, with no gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .op import Question, numbers_of

_ABOUT_ENTRIES = """
    equal not_equal less less_equal greater greater_equal isclose allclose array_equal array_equiv
    isnan isinf isfinite isposinf isneginf signbit isin any all count_nonzero
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert
    argmax argmin nanargmax nanargmin argsort argpartition searchsorted digitize
    nonzero flatnonzero argwhere
"""
_ABOUT_LAYOUT = """
    shape ndim size result_type iscomplexobj isrealobj zeros_like ones_like empty_like full_like
    diag_indices_from tril_indices_from triu_indices_from
"""


def _about_layout(function: Callable[..., Any]) -> Callable[..., Any]:
    """These read no entry, so even a compiled program may keep their answers."""
    if function is np.result_type:
        return lambda *arrays: function(*map(numbers_of, arrays))
    return lambda a, *args, **options: function(numbers_of(a), *args, **options)


QUESTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(np, name): Question(getattr(np, name)) for name in _ABOUT_ENTRIES.split()},
    **{getattr(np, name): _about_layout(getattr(np, name)) for name in _ABOUT_LAYOUT.split()},
}
