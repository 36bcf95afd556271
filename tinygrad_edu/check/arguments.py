"""What is to be checked: some of the arguments of f, or the arrays or parameters in `wrt`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from .. import trees
from ..compiler.guard import parameters_of
from ..engine import Value, is_leaf
from ..nn import Module
from ..ops.conversion import as_numbers
from ..ops.op import Array, numbers_of

IF_DATA = "(if it is data, leave it out with argnums=)"


class Arguments:
    """`named` lists each array to check. Arguments that `argnums` leaves out are data."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], argnums: Any, wrt: Any) -> None:
        wanted = range(len(args)) if argnums is None else np.ravel(argnums).tolist()
        self.all, valid = args, range(-len(args), len(args))
        self.positions = [i % len(args) for i in wanted if type(i) is int and i in valid]
        if len(set(self.positions)) != len(wanted):
            raise ValueError(
                f"gradcheck: argnums is {argnums}, and f was given {len(args)} arguments. "
                "Give the position of each one to check, once, as in argnums=(0, 1)."
            )
        names = dict(enumerate(p.name for p in parameters_of(f)))
        checked = {names.get(i, f"args[{i}]"): args[i] for i in self.positions}
        self.checked, self.in_place = trees.with_arrays(checked), wrt is not None
        if self.in_place:
            is_one = isinstance(wrt, (Value, Module, dict, np.ndarray))
            self.checked = {"wrt": list(wrt) if isinstance(wrt, Iterable) and not is_one else wrt}
        self.named = [leaf for item in self.checked.items() for leaf in _with_paths(*item)]

    def arrays(self) -> list[tuple[str, Array]]:
        for name, x in self.named:
            if self.in_place and not _is_movable(x):
                raise TypeError(
                    f"gradcheck: {name} cannot be nudged in place. Beside your own gradient, wrt= "
                    "takes the very arrays that f reads, which must be writeable and hold floats."
                )
        for (a, x), (b, y) in combinations(self.named if self.in_place else [], 2):
            if np.shares_memory(x, y):
                raise ValueError(f"gradcheck: {a} and {b} share memory. List each array once.")
        return [(name, numbers(x, f"{name} {IF_DATA}")) for name, x in self.named]

    def values(self) -> list[tuple[str, Value]]:
        """A new Value for each argument, or each Value in `wrt`. A tied weight comes once."""
        names: dict[Value, str] = {}
        for path, x in self.named:
            if not self.in_place:
                leaf = Value(numbers(x, f"{path} {IF_DATA}"))
                if isinstance(x, Value):
                    path, leaf.requires_grad = x.label or path, x.requires_grad
                names[leaf] = path
            elif isinstance(x, Module):
                for name, parameter in x.named_parameters():
                    names.setdefault(parameter, name if len(self.named) == 1 else f"{path}.{name}")
            elif not isinstance(x, Value):
                raise TypeError(
                    f"gradcheck: {path} is of type {type(x).__name__}, not a Module or a Value. "
                    "Pass your own gradient as grad=, or make it an argument: gradcheck(f, x)."
                )
            elif x.requires_grad and not is_leaf(x):
                raise ValueError(
                    f"gradcheck: {path} was computed from other Values, so it cannot be moved on "
                    "its own. Pass the leaves below it, or make it an argument: gradcheck(f, x)."
                )
            else:
                names.setdefault(x, f"{path} ({x.label})" if x.label else path)
        return [(name, leaf) for leaf, name in names.items()]

    def with_leaves(self, leaves: Sequence[Any]) -> list[Any]:
        """The arguments, with `leaves` for those checked. Data is copied: f may change it."""
        args = trees.apply(lambda x: x.copy("K") if type(x) is np.ndarray else x, list(self.all))
        for i, arg in zip(self.positions, trees.rebuild(self.checked, leaves).values()):
            args[i] = arg
        return args

    def move_originals(self, leaves: Sequence[Array]) -> None:
        for (_, original), new in zip(self.named, leaves):
            if _is_movable(original):
                original[...] = new


def numbers(x: Any, what: str, who: str = "gradcheck") -> Array:
    return as_numbers(numbers_of(x), f"{who}, {what}")


def _with_paths(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, (dict, list, tuple)):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _with_paths(f"{name}[{key!r}]", branch)
    else:
        yield name, tree


def _is_movable(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.flags.writeable
