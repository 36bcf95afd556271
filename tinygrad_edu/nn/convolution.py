"""Convolution and pooling. Both slide a window over an image, so both start with `unfold`.

Inside, images are (channels, height, width, batch). With the batch last, every slice of an image is
made of long runs of memory, which NumPy copies and adds many times faster.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..engine.value import Value
from ..ops.op import Array, Op, Question, Selection, Shape
from .inputs import as_input, check_sizes, misfit
from .module import Module
from .parameters import Init, Rng, drawn, glorot, parameter

Size = int | tuple[int, int]


def _framed(shape: Shape, padding: Shape, fill: float, dtype: Any) -> tuple[Array, Array]:
    """A blank image with a border, and a view of the part inside the border."""
    (channels, height, width, batch), (top, left) = shape, padding
    frame = np.full((channels, height + 2 * top, width + 2 * left, batch), fill, dtype)
    return frame, frame[:, top : top + height, left : left + width]


def _windows(image: Array, kernel: Shape, stride: Shape, writeable: bool = False) -> Array:
    """A view (channels, *kernel, rows, columns, batch) of every place where the window stops."""
    view = sliding_window_view(image, kernel, axis=(1, 2), writeable=writeable)
    return view[:, :: stride[0], :: stride[1]].transpose(0, 4, 5, 1, 2, 3)


def _unfold(x: Array, kernel: Shape, stride: Shape, padding: Shape, fill: float = 0) -> Array:
    if any(padding) or not x.flags.c_contiguous:
        frame, inside = _framed(x.shape, padding, fill, x.dtype)
        inside[...], x = x, frame
    return _windows(x, kernel, stride).copy()


def _fold(patches: Array, shape: Shape, kernel: Shape, stride: Shape, padding: Shape) -> Array:
    frame, inside = _framed(shape, padding, 0, patches.dtype)
    windows = _windows(frame, kernel, stride, writeable=True)
    for i, j in np.ndindex(kernel):  # one at a time, since the windows may overlap
        windows[:, i, j] += patches[:, i, j]
    return inside


# One copies pixels out into patches, and the other adds them back: each is the other's derivative.
unfold: Op = Op("unfold", _unfold, lambda g, y, x, fill=0, **how: fold(g, shape=x.shape, **how))
fold: Op = Op("fold", _fold, lambda g, y, patches, shape, **how: unfold(g, **how))


def first_maximum(patches: Array, top: Array) -> Array:
    """A mask of the first entry of each patch that equals `top`, or is NaN."""
    winners = (patches == top[:, None, None]) | np.isnan(patches)
    undecided = np.ones(top.shape, bool)
    for i, j in np.ndindex(patches.shape[1:3]):
        winners[:, i, j] &= undecided
        undecided ^= winners[:, i, j]
    return winners


_first_maximum = Question(first_maximum)
max_pool = Selection(
    "max_pool",
    lambda patches: patches.max(axis=(1, 2)),
    lambda g, y, patches: g[:, None, None] * _first_maximum(patches, y),
)


class _Sliding(Module):
    """What Conv2d and MaxPool2d share: a window, and how it moves."""

    def __init__(self, kernel_size: Size, stride: Size, padding: Size) -> None:
        self.kernel_size = self._pair("kernel_size", kernel_size, least=1)
        self.stride = self._pair("stride", stride, least=1)
        self.padding = self._pair("padding", padding, least=0)

    def _pair(self, name: str, size: Any, least: int) -> Shape:
        pair = tuple(size) if isinstance(size, (tuple, list)) else (size, size)
        if len(pair) != 2 or not all(isinstance(n, (int, np.integer)) and n >= least for n in pair):
            raise ValueError(
                f"{type(self).__name__}: {name} is {size!r}. Write a whole number of {least} or "
                "more, or a pair (height, width) of them."
            )
        return tuple(map(int, pair))

    def _patches(self, x: Array, fill: float) -> Array:
        """Images (batch, channels, height, width), or one image, cut into patches."""
        least = [max(k - 2 * p, 1) for k, p in zip(self.kernel_size, self.padding)]
        if x.ndim not in (3, 4) or x.shape[-2] < least[0] or x.shape[-1] < least[1]:
            wanted = f"(batch, channels, height, width), at least {least[0]} by {least[1]} pixels"
            raise misfit(type(self).__name__, x, wanted, "Add the missing axis, or padding.")
        x = x[..., None] if x.ndim == 3 else x.transpose(1, 2, 3, 0)
        how = {"kernel": self.kernel_size, "stride": self.stride, "padding": self.padding}
        return unfold(x, fill=fill, **how)


def _laid_out_like(x: Array, y: Array) -> Array:
    """`y` with its batch axis where `x` has it: first, or nowhere."""
    return y[..., 0] if x.ndim == 3 else y.transpose(3, 0, 1, 2)


class Conv2d(_Sliding):
    """Slides `weight` (out, in, *kernel_size) over images (batch, in, height, width).

    >>> Conv2d(3, 8, 5, stride=2, padding=2, rng=0)(np.ones((10, 3, 28, 28))).shape
    (10, 8, 14, 14)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        *,
        bias: bool = True,
        init: Init = glorot,
        dtype: Any = np.float64,
        rng: Rng = None,
    ) -> None:
        check_sizes("Conv2d", in_channels, out_channels)
        super().__init__(kernel_size, stride, padding)
        shape = (out_channels, in_channels, *self.kernel_size)
        self.weight = drawn("weight", shape, init, rng, dtype)
        self.bias = parameter(np.zeros(out_channels), "bias", dtype) if bias else None

    def forward(self, x: Any) -> Value:
        x, (outputs, inputs, *_) = as_input(x, "Conv2d", self.weight), self.weight.shape
        if x.shape[-3:-2] != (inputs,):
            fix = "Pass x[:, None] for grey images, or x.transpose(0, 3, 1, 2) if colour is last."
            raise misfit("Conv2d", x, f"(batch, {inputs}, height, width)", fix)
        # With one patch to a column, a convolution is a matrix product.
        patches, filters = self._patches(x, fill=0), self.weight.reshape(outputs, -1)
        y = filters @ patches.reshape(filters.shape[1], -1)
        if self.bias is not None:
            y = y + self.bias[:, None]
        return _laid_out_like(x, y.reshape(outputs, *patches.shape[3:]))


class MaxPool2d(_Sliding):
    """The greatest pixel in each window. At a tie, the first gets the gradient.

    >>> MaxPool2d(2)([[[1, 2, 5, 6], [4, 3, 8, 7]]])
    array([[[4., 8.]]])
    """

    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        super().__init__(kernel_size, kernel_size if stride is None else stride, padding)
        if any(2 * p > k for p, k in zip(self.padding, self.kernel_size)):
            raise ValueError(f"MaxPool2d: padding is {padding}. Write half the kernel, or less.")

    def forward(self, x: Any) -> Array:
        x = as_input(x, "MaxPool2d")
        return _laid_out_like(x, max_pool(self._patches(x, fill=-np.inf)))
