"""The errors for a function of NumPy or SciPy that has no rule, or none for this call of it."""

import inspect
import sys
import traceback
from typing import Any

import numpy as np

from .op import Options, no_rule
from .writing import WRITES

_PYTORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "unbiased": "ddof"}


def signature_mismatch(ours: Any, args: Any, options: Options) -> str:
    """Why our version of a function cannot take these arguments, or "" if it can."""
    try:
        inspect.signature(ours).bind(*args, **options)
    except TypeError as error:
        return str(error)
    return ""


def refusal(function: Any, ours: Any, args: Any, options: Options) -> TypeError:
    name = name_of(function)
    if "out" in options:
        return TypeError(
            f"{name} with out=, or array += v, would write a Value into a plain array and lose the "
            "gradient. Write total = total + v, or make the array with np.zeros(shape, like=v). "
            "If you want no gradient, compute v under tg.no_grad()."
        )
    if function in WRITES:
        return TypeError(
            f"{name} cannot put a Value in a plain array. Use np.zeros(shape, like=v)."
        )
    for theirs, own in _PYTORCH_KEYWORDS.items():
        if theirs in options:
            return TypeError(f"{theirs}= is PyTorch's name. Here, as in NumPy, write {own}=.")
    if ours and isinstance(function, np.ufunc):
        return no_rule(f"{name} with {next(iter(options))}=")
    why = ours and signature_mismatch(ours, args, options)
    return no_rule(f"{name}, called this way ({why})," if why else name)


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
        inner = (x for x in entry.f_locals.values() if inspect.isfunction(x) and x.__doc__)
        module, name = next(((x.__module__, x.__name__) for x in inner), (module, name))
    kind = type(entry.f_locals.get("self")).__name__
    if kind.endswith("_gen"):  # SciPy's norm is of the class norm_gen
        name = f"{kind.removesuffix('_gen')}.{name}"
    part = module.split(".")[1]
    text = f"scipy.{part}: {name} does not take Values. "
    if part in ("linalg", "special", "stats"):
        text += f"Those in docs/numpy.md do, after `from tinygrad_edu.scipy import {part}`. "
    return text + "Use NumPy's functions, such as np.linalg's, or give it a rule with tg.Op."
