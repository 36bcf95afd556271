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

The other files each add something that this loop lacks:

    a step and a tolerance that suit f        slopes
    fewer than two calls for each entry       probes
    the kind of bug                           verdict, patterns, report
    the line or the op that is at fault       faulty_line, graphs
    any arguments, and not only one vector    checker, arguments, problem, hand_written
    leaving the user's model as it was        user_state

Two checks need no finite differences. steps.py marks a backward pass that was worked by hand, with
the names from names.py. delta.py compares the lectures' formulas with the engine's numbers.
"""

from .checker import gradcheck
from .delta import DeltaTable, LayerDeltas, delta_rule
from .report import GradientError, Report
from .steps import check_steps, label

__all__ = ["GradientError", "Report", "check_steps", "gradcheck", "label"]
__all__ += ["DeltaTable", "LayerDeltas", "delta_rule"]
