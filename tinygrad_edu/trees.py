"""Nested tuples, lists and dicts: the form of an op's options and of a transform's arguments."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

_BRANCHES = (dict, tuple, list)


def apply(function: Callable[[Any], Any], tree: Any, branches: Any = _BRANCHES) -> Any:
    """The same nesting, with `function` applied to each leaf."""
    if not isinstance(tree, branches):
        return function(tree)
    if isinstance(tree, dict):
        return {key: apply(function, x, branches) for key, x in tree.items()}
    items = [apply(function, x, branches) for x in tree]
    return getattr(tree, "_make", type(tree))(items)  # a named tuple is built by its _make


def leaves(tree: Any) -> list[Any]:
    """The leaves in order."""
    if not isinstance(tree, _BRANCHES):
        return [tree]
    found = []
    for x in tree.values() if isinstance(tree, dict) else tree:
        found += leaves(x) if isinstance(x, _BRANCHES) else [x]
    return found


def matched(tree: Any, like: Any) -> list[Any]:
    """Whatever `tree` holds where `like` has its leaves."""
    if not isinstance(like, _BRANCHES):
        return [tree]
    keys = _keys(like)
    if not isinstance(tree, _BRANCHES) or set(_keys(tree)) != set(keys):
        raise ValueError(f"Expected a {type(like).__name__} with the entries {list(keys)}.")
    return [leaf for key in keys for leaf in matched(tree[key], like[key])]


def _keys(branch: Any) -> Iterable[Any]:
    return branch if isinstance(branch, dict) else range(len(branch))


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """The nesting of `like` around `new_leaves`."""
    supply = iter(new_leaves)
    return apply(lambda leaf: next(supply), like)


def with_arrays(tree: Any) -> Any:
    """`tree`, with each list of plain numbers turned into the array that it stands for."""

    def convert(x: Any) -> Any:
        if not isinstance(x, list):
            return x
        if all(isinstance(leaf, (int, float, np.generic)) for leaf in leaves(x)):
            with suppress(ValueError):  # unless it is ragged
                if (array := np.array(x)).dtype != object:
                    return array
        return [with_arrays(item) for item in x]

    return apply(convert, tree, branches=(dict, tuple))
