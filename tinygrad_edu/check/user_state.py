"""A check calls f hundreds of times. This puts back whatever f can reach, and so may change."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..compiler.conditions import Conditions
from ..compiler.reach import Reach
from ..compiler.trust import is_trusted
from ..engine import Value, restored_after
from ..nn import Module
from ..nn.holders import is_library
from ..training.snapshot import Snapshot, can_change

# The generators behind np.random.rand() and random.random().
GLOBAL_GENERATORS = vars(np.random.mtrand)["_rand"], vars(random)["_inst"]


class _UserState(Reach):
    """The compiler's walk, which here steps over what it cannot see into, such as `print`."""

    opaque: Any = property(lambda self: [], lambda self, paths: None)

    def __init__(self, *roots: Any) -> None:
        super().__init__(Conditions())
        self.found: dict[int, Any] = {}
        self.names.add("parameters")  # so that it looks in every attribute, as parameters() does
        self.add(roots, "f")
        self.walk()

    def add(self, x: Any, path: str) -> None:
        self.found[id(x)] = x
        if isinstance(x, (Module, SimpleNamespace)) or not is_library(type(x).__module__):
            attributes = getattr(x, "__dict__", None)
            self.found[id(attributes)] = attributes
        is_row = type(x) in (list, tuple) and set(map(type, x)) <= {int, float, str}
        if not (is_row or isinstance(x, (np.ndarray, Value)) or _belongs_to_a_library(x)):
            super().add(x, path)


def _belongs_to_a_library(x: Any) -> bool:
    """A library's own state, such as a cache or an open log, must not be put back."""
    home = x.__name__ if isinstance(x, ModuleType) else str(getattr(x, "__module__", "builtins"))
    is_code = isinstance(x, (ModuleType, FunctionType, type)) and home != "__main__"
    is_installed = "site-packages" in str(getattr(sys.modules.get(home), "__file__", ""))
    return not is_trusted(home) and (is_library(home) or is_code and is_installed)


@contextmanager
def restoring(*roots: Any) -> Iterator[list[Any]]:
    """Yield all that `roots` can reach, and put it back afterwards."""
    state = _UserState(*roots)
    things = [*state.found.values()]
    snapshot = Snapshot([*filter(can_change, things), *GLOBAL_GENERATORS])
    classes = [x for x in things if isinstance(x, type) and not is_library(x.__module__)]
    class_attributes = [(cls, *item) for cls in classes for item in vars(cls).items()]
    with restored_after(x for x in things if isinstance(x, Value)):
        try:
            yield things
        finally:
            for cls, name, x in class_attributes:
                if vars(cls).get(name) is not x:
                    setattr(cls, name, x)
            snapshot.restore()
            state.conditions.first_changed((), {}, restore=True)  # variables that were reassigned
