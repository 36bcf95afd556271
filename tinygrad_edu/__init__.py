"""A small autograd framework on NumPy. To learn how it works, start at `engine/graph.py`."""

import importlib
from typing import Any

from .engine import Value, no_grad  # noqa: F401
from .ops import Op  # noqa: F401
from .transforms import *  # noqa: F403


def __getattr__(name: str) -> Any:  # while the parts move to the one graph, each loads alone
    if name in ("nn", "optim"):
        return importlib.import_module(f"{__name__}.{name}")
    parts = {
        "nn.weights": "load_weights save_weights",
        "check": "GradientError Report delta_rule gradcheck check_steps label",
        "compiler": "compile jit",
        "show": "draw explain plot_boundary plot_gradients watch animate",
        "training": "History fit",
    }
    for part, names in parts.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{part}"), name)
    raise AttributeError(name)
