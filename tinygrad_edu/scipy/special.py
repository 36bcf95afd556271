"""`scipy.special`. Its ufuncs take Values as they are; the functions below needed replacing."""

from typing import Any

import numpy as np
from scipy import special

from .. import nn
from ..numpy.lists import swapped, taking_lists
from ..ops import special as rules
from ..ops.op import Array
from ..ops.reductions import Axis
from ..ops.shape import detach


def _logsumexp(a: Array, axis: Axis = None, b: Array = None, keepdims: bool = False) -> Array:
    if b is None:
        return nn.logsumexp(a, axis, keepdims)
    a, b = np.broadcast_arrays(a, b)
    # Any shift gives the same result. This one keeps exp from overflowing where its weight counts.
    top = detach(np.max(a, axis, keepdims=True, where=b != 0, initial=-np.inf))
    top = np.where(np.isfinite(top), top, 0)
    powers = np.exp(np.where((b == 0) & (a - top > 700), 700, a - top))
    y = top + np.log(np.sum(b * powers, axis, keepdims=True))
    return y if keepdims else np.squeeze(y, axis)


def _multigammaln(a: Array, d: int) -> Array:
    if np.any(a <= (d - 1) / 2):
        raise ValueError(f"multigammaln: a must be above (d - 1) / 2, which is {(d - 1) / 2}.")
    return d * (d - 1) / 4 * np.log(np.pi) + sum(special.gammaln(a - j / 2) for j in range(d))


globals().update(taking_lists(special, __name__))
logsumexp = swapped(special.logsumexp, _logsumexp)
softmax = swapped(special.softmax, lambda x, axis=None: nn.softmax(x, axis))
log_softmax = swapped(special.log_softmax, lambda x, axis=None: nn.log_softmax(x, axis))
polygamma = swapped(special.polygamma, rules.polygamma)
multigammaln = swapped(special.multigammaln, _multigammaln)
__all__ = special.__all__


def __getattr__(name: str) -> Any:
    return getattr(special, name)
