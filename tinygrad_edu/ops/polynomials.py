"""Polynomials. Convolution, which slides one array along another, multiplies two of them."""

import numpy as np

from .op import Array, Op, shaped

# y[i] = a[i : i + len(v)] @ v, wherever v fits inside a. Each rule is such a slide again.
_slide: Op = Op(
    "correlate",
    np.correlate,
    lambda g, y, a, v: convolve(g, v),
    lambda g, y, a, v: _slide(a, g),
)


def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    v, a = sorted(np.atleast_1d(v, a), key=len)
    m = len(v)
    margins = {"full": (m - 1, m - 1), "same": (m // 2, (m - 1) // 2), "valid": (0, 0)}
    if mode not in margins:
        raise ValueError(f"convolve: mode is {mode!r}. Write 'full', 'same' or 'valid'.")
    return _slide(np.pad(a, margins[mode]), v[::-1])


def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = shaped(a), shaped(v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else correlate(v, a, mode)[::-1]


def polyval(p: Array, x: Array) -> Array:
    x = shaped(x)
    y = np.zeros_like(x)
    for coefficient in shaped(p):
        y = y * x + coefficient
    return y
