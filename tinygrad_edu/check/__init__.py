"""Checks on gradients. The idea is a few lines: nudge each entry, and see how much f changes.

>>> import numpy as np
>>> def plain_check(f, grad, x, step=1e-6, tolerance=1e-6):
...     claimed = grad(x)
...     for i in np.ndindex(x.shape):
...         nudge = np.zeros(x.shape)
...         nudge[i] = step
...         measured = (f(x + nudge) - f(x - nudge)) / (2 * step)
...         if not abs(claimed[i] - measured) <= tolerance * max(abs(measured), 1):
...             return f"entry {i}: claimed {claimed[i]:.4g}, measured {measured:.4g}"
...     return "right"
>>> plain_check(lambda x: np.sum(x**3), lambda x: 3 * x**2, np.array([1.0, 2.0]))
'right'
>>> plain_check(lambda x: np.sum(x**3), lambda x: 3 * x, np.array([1.0, 2.0]))
'entry (1,): claimed 6, measured 12'

Each file mends one thing that this cannot do:

    no one step suits every f                 slopes
    nor does one tolerance                    noise, probes
    two calls for each entry are too many     sampling
    "wrong" does not say what the bug is      verdict, patterns, report
    or where it is                            faulty_op, faulty_line, variables
    f is rarely a function of one vector      checker, arguments, problem, hand_written, graphs
    calling f may change the user's model     user_state

Two checks need no finite differences. `steps` marks a backward pass that was worked by hand, with
`marking` and `names`. `delta` sets the lectures' formulas beside the engine's numbers.
"""

from .checker import gradcheck
from .delta import DeltaTable, LayerDeltas, delta_rule
from .report import GradientError, Report
from .steps import check_steps, label

__all__ = [
    "DeltaTable",
    "GradientError",
    "LayerDeltas",
    "Report",
    "check_steps",
    "delta_rule",
    "gradcheck",
    "label",
]
