"""Parameters as one vector, which is the form that scipy.optimize and a Hessian want."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from .. import trees
from ..engine import Value
from ..ops.conversion import as_floats
from ..ops.op import Array


def ravel_tree(tree: Any) -> tuple[Array, Callable[[Array], Any]]:
    """All the numbers in `tree` end to end, and the function that makes such a tree from a vector.

    >>> vector, unravel = ravel_tree({"w": np.eye(2), "b": 5.0})
    >>> vector
    array([1., 0., 0., 1., 5.])
    >>> print(unravel(2 * vector)["b"])
    10.0
    """
    tree = trees.apply(_as_floats, trees.with_arrays(tree))
    leaves = trees.leaves(tree)
    ends = [0, *accumulate(x.size for x in leaves)]
    layouts = [(slice(a, b), x.shape, x.dtype) for a, b, x in zip(ends, ends[1:], leaves)]

    def unravel(vector: Array) -> Any:
        vector = _as_floats(vector)
        if vector.shape != (ends[-1],):
            raise ValueError(f"unravel: got the shape {vector.shape}. Pass {ends[-1]} numbers.")
        parts = [vector[span].reshape(shape).astype(dtype) for span, shape, dtype in layouts]
        return trees.rebuild(tree, [x[()] if type(x) is np.ndarray else x for x in parts])

    return np.concatenate(leaves or [[]], axis=None), unravel


def _as_floats(x: Any) -> Array:
    return x if isinstance(x, Value) else as_floats(x, "ravel_tree")
