"""`scipy.special`. Its ufuncs take Values as they are; the functions below needed replacing."""

import functools

import numpy as np
from scipy import special

from .. import nn
from ..numpy.lists import overload, taking_lists
from ..ops import special as rules
from ..ops.op import Array
from ..ops.reductions import Axis
from ..ops.shape import detach
from ..ops.undefined import checked


def _logsumexp(
    a: Array, axis: Axis = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Array:
    if b is None and not return_sign:
        return nn.logsumexp(a, axis, keepdims)
    a, b = np.broadcast_arrays(a, np.float32(1) if b is None else b)
    # Any shift gives the same result. The largest entry with a weight keeps exp from overflowing.
    shift = detach(np.where(b != 0, a, -np.inf).max(axis, keepdims=True))
    shift = np.where(np.isfinite(shift), shift, 0)
    powers = np.exp(np.where((b == 0) & (a - shift > 700), 700, a - shift))  # 0 * inf would be NaN
    total = np.sum(b * powers, axis, keepdims=keepdims)
    y = shift.reshape(total.shape) + np.log(np.abs(total) if return_sign else total)
    return (y, np.sign(total)) if return_sign else y


def _multigammaln(a: Array, d: int) -> Array:
    a = checked(a, a <= (d - 1) / 2, message=f"multigammaln: a must be above {(d - 1) / 2}.")
    return d * (d - 1) / 4 * np.log(np.pi) + sum(special.gammaln(a - j / 2) for j in range(d))


globals().update(taking_lists(special, __name__))
logsumexp = overload(special.logsumexp, _logsumexp)
softmax = overload(special.softmax, lambda x, axis=None: nn.softmax(x, axis))
log_softmax = overload(special.log_softmax, lambda x, axis=None: nn.log_softmax(x, axis))
polygamma = overload(special.polygamma, rules.polygamma)
multigammaln = overload(special.multigammaln, _multigammaln)
__getattr__ = functools.partial(getattr, special)  # every other name, and `__all__`
