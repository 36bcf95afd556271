"""Makes each result a view or a copy just as NumPy's is, so that a write reaches the same entries.

Our np.take is written with indexing, and so may give a view, where NumPy's gives a new array. The
order in memory must match too, since it decides whether a later reshape is a view.
"""

from typing import Any

import numpy as np

from .. import trees
from .op import Array, Options, Recorder
from .shape import copy, transpose

# These may return a view, and ours do so just when NumPy's do.
_VIEWS = """
    reshape ravel transpose matrix_transpose swapaxes moveaxis rollaxis squeeze expand_dims astype
    atleast_1d atleast_2d atleast_3d flip fliplr flipud rot90 diag diagonal real
    broadcast_to broadcast_arrays sliding_window_view einsum diff matrix_power
    split array_split hsplit vsplit dsplit unstack
"""
# These are laid out as NumPy's by the way that they are written, so there is no need to ask it.
_SAME_LAYOUT = "sum mean max min where clip power copy concatenate stack apply_along_axis"
_AS_THEY_ARE = frozenset((_VIEWS + _SAME_LAYOUT).split())


def as_numpy_returns_it(y: Any, function: Any, args: Any, options: Options) -> Any:
    """`y`, our result for `function(*args, **options)`, with NumPy's aliasing and layout."""
    if function.__name__ in _AS_THEY_ARE:
        return y
    if not isinstance(y, Recorder):
        return trees.apply(
            lambda x: copy(x, "C") if isinstance(x, Recorder) and x.is_view else x, y
        )
    values = [x for x in trees.leaves(args) if isinstance(x, Recorder)]
    if y.node.y.ndim > 1 and not all(x.node.y.flags.c_contiguous for x in (y, *values)):
        args, options = trees.apply(_numbers, (args, options))
        with np.errstate(all="ignore"):
            axes = np.argsort(np.negative(function(*args, **options).strides), stable=True).tolist()
        if not y.node.y.transpose(axes).flags.c_contiguous:
            y = transpose(copy(transpose(y, axes), "C"), np.argsort(axes).tolist())
    if any(y is x for x in values) or y.is_view and y.node.y.ndim == 1:
        return copy(y, "K" if y.node.y.ndim > 1 else "C")
    return y.from_node(y.node) if y.is_view else y


def _numbers(x: Any) -> Array:
    return x.node.y if isinstance(x, Recorder) else x
