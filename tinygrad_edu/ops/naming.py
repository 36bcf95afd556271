"""For errors: which function of NumPy or SciPy it was that has no rule."""

import sys
import traceback
from inspect import isfunction
from typing import Any

import numpy as np


def name_of(function: Any) -> str:
    """A function as its users write it: np.linalg.eig, np.add.reduceat, scipy.special.zeta."""
    name = function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(function.__self__)}.{name}"
    for module in ("numpy", "numpy.linalg", "numpy.fft", "scipy.special"):
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module.replace('numpy', 'np')}.{name}"
    return name


def scipy_advice() -> str:
    """If SciPy is what turns a Value into an array: in which function, and what would serve."""
    entry = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("scipy", "numpy", "tinygrad_edu"):  # the user's own line
            break
        entry = frame if package == "scipy" else entry
    if entry is None:
        return ""
    module, name = entry.f_globals["__name__"], entry.f_code.co_name
    if "wrapper" in name:  # a decorator, which holds the function that was called
        inner = (x for x in entry.f_locals.values() if isfunction(x) and x.__doc__)
        module, name = next(((x.__module__, x.__name__) for x in inner), (module, name))
    if isinstance(distribution := getattr(entry.f_locals.get("self"), "name", None), str):
        name = f"{distribution}.{name}"
    part = module.split(".")[1]
    advice = "Write it with NumPy's functions"
    if part in ("linalg", "special", "stats"):
        advice = f"Write `from tinygrad_edu.scipy import {part}` if docs/numpy.md lists it"
    return f"scipy.{part}: {name} does not take Values. {advice}, or give it a rule with tg.Op. "
