"""SciPy, for Values: `from tinygrad_edu.scipy import linalg, special, stats`.

Every name means what it means in SciPy. Each part is loaded when it is first used.
"""

import importlib
from typing import Any

import scipy


def __getattr__(name: str) -> Any:
    if name in ("linalg", "special", "stats"):
        return importlib.import_module(f"{__name__}.{name}")
    return getattr(scipy, name)
