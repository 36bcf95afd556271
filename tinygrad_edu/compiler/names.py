"""The identifiers of a generated program. Whatever a label holds, it becomes a name and no more."""

import keyword
import sys
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from ..engine import Node
from ..ops.op import Op
from .notation import Text, literal


class Names:
    """How each thing is written: by its name, or if it has none, as the expression for it."""

    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}  # the arrays and ops that the code refers to
        self._texts: dict[int, Text] = {}
        self._taken = Counter(["np", "backprop", "program"])

    def __call__(self, x: Any) -> Text:
        if isinstance(x, Node) and id(x) not in self._texts:  # a constant
            return literal(x.y, self)
        if id(x) not in self._texts:
            title = x.name if isinstance(x, Op) else getattr(x, "__name__", _made_by(x))
            self.constants[self.give(x, title or "constant")] = x
        return self._texts[id(x)]

    def new(self, title: str) -> str:
        """An identifier that looks like `title`, and is not yet in use."""
        letters = unicodedata.normalize("NFKC", str(title))[:60]
        stem = "_".join("".join(c if f"_{c}".isidentifier() else " " for c in letters).split())
        stem = stem.strip("_")
        name = stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) else f"v_{stem}"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] += 1
        return name

    def give(self, x: Any, title: str) -> str:
        self._texts[id(x)] = Text(name := self.new(title))
        return name

    def inline(self, x: Node, text: Text) -> None:
        self._texts[id(x)] = text

    def of(self, x: Any) -> str | None:
        """The identifier of `x`, if it has one."""
        text = self._texts.get(id(x))
        return text.code if text and text.code.isidentifier() else None


def definition(name: str, x: Any) -> str:
    """The line that gives a constant its name in a file of its own."""
    if type(x) is np.ndarray:
        dtype = f"dtype=np.{x.dtype.name}"
        if maker := _made_by(x):
            arguments = str(len(x)) if x.dtype in (int, float) else f"{len(x)}, {dtype}"
            return f"{name} = np.{maker}({arguments})"
        if not x.size or x.tobytes() == x.flat[:1].tobytes() * x.size:
            entry = literal(x.item(0) if x.size else 0, Names()).code
            return f"{name} = np.full({x.shape}, {entry}, {dtype})"
        return f"{name} = np.array({literal(x.tolist(), Names()).code}, {dtype})"
    function = x.forward if isinstance(x, Op) else x
    is_ufunc = isinstance(function, np.ufunc)  # which has no __module__; NumPy's are `np.` already
    home = "scipy.special" if is_ufunc else getattr(function, "__module__", "")
    members = vars(sys.modules[home]) if home in sys.modules and home != "__main__" else {}
    for wanted in (function, x):  # an Op, called on arrays, runs its forward function
        for key in (key for key, member in members.items() if member is wanted):
            return f"from {home} import {key}{f' as {name}' * (key != name)}"
    return f"# Define {name} here: it is your own, and can be neither written out nor imported."


def _made_by(x: Any) -> str | None:
    """The name "arange" or "ones", if that function makes the constant `x` from its length."""
    if type(x) is np.ndarray and x.ndim == 1 and x.dtype in (int, float, np.float32):
        for function in ("arange", "ones"):
            if len(x) and x.tobytes() == getattr(np, function)(len(x), dtype=x.dtype).tobytes():
                return function
    return None
