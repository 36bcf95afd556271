"""The identifiers of a generated program. Whatever a label holds, it becomes a name and no more."""

import keyword
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from ..engine.value import Value
from ..ops.op import Op
from .notation import Text

_NOUNS = {"add": "total", "subtract": "difference", "multiply": "product", "divide": "ratio"}


class Names:
    """How each thing is written: by its name, or if it has none, as the expression for it."""

    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}  # the arrays and ops that the code refers to
        self._texts: dict[int, Text] = {}
        self._taken = Counter(["np", "backprop"])

    def __call__(self, x: Any) -> Text:
        if id(x) not in self._texts:
            title = x.name if isinstance(x, Op) else maker_of(x) or "constant"
            self.constants[self.give(x, title)] = x
        return self._texts[id(x)]

    def give(self, x: Any, title: str) -> str:
        """Give `x` an identifier that is like `title`, and is nothing else's."""
        letters = unicodedata.normalize("NFKC", str(title))[:40]
        stem = "".join(c if f"_{c}".isidentifier() else "_" for c in letters).strip("_")
        name = stem = stem if stem.isidentifier() and not keyword.iskeyword(stem) else f"v_{stem}"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] += 1
        self._texts[id(x)] = Text(name)
        return name

    def inline(self, x: Value, text: Text) -> None:
        self._texts[id(x)] = text

    def of(self, x: Any) -> str | None:
        """The identifier of `x`, if it has one."""
        text = self._texts.get(id(x))
        return text.code if text and text.code.isidentifier() else None


def maker_of(x: Any) -> str | None:
    """The NumPy function that makes the constant `x` from its length, if there is one."""
    if type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind in "fi":
        for maker in ("ones", "arange"):
            if x.tobytes() == getattr(np, maker)(len(x), dtype=x.dtype.type).tobytes():
                return maker
    return None


def title_of_leaf(x: Value, path: str) -> str:
    """Its `path` in its Module, such as layers.0.weight, unless the user has labelled it."""
    return path if path and path.endswith(x.label) else x.label or "leaf"


def title_of_result(x: Value, op: Op) -> str:
    """Its label, or else the Module or the op that made it."""
    return x.label or (x._modules[0][0].lower() if x._modules else _NOUNS.get(op.name, op.name))
