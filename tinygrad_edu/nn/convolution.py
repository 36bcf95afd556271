"""Convolution and pooling: layers that slide a window over an image."""

import math
from typing import Any

import numpy as np

from ..engine import Value
from ..ops.op import Array, NonDifferentiable, Selection, Shape
from .inputs import as_input, check_sizes, misfit
from .module import Module
from .parameters import Init, Rng, drawn, glorot, parameter
from .windows import bands, convolve, unfold

Size = int | tuple[int, int]
WIDE = 32  # from this many pixels on, it is quicker to search each window by itself


def first_maximum(patches: Array, top: Array) -> Array:
    """A mask of the first entry of each patch that equals `top`, or is NaN."""
    winners = np.equal(patches, top[:, None, None], order="C") | np.isnan(patches, order="C")
    undecided = np.ones(top.shape, bool)
    for i, j in np.ndindex(patches.shape[1:3]):
        winners[:, i, j] &= undecided
        undecided ^= winners[:, i, j]
    return winners


_first_maximum = NonDifferentiable(first_maximum)
max_pool = Selection(
    "max_pool",
    lambda patches: patches.copy().max(axis=(1, 2)),  # the copy has longer runs
    lambda g, y, patches: g[:, None, None] * _first_maximum(patches, y),
)


def winning_pixels(x: Array, kernel: Shape, stride: Shape, padding: Shape) -> Array:
    """For each window on the planes `x` (n, height, width, 1), the flat index of its maximum."""
    patches = unfold(x, kernel=kernel, stride=stride, padding=padding, fill=-np.inf)
    parts = (np.moveaxis(patches[band], (1, 2), (4, 5)) for band in bands(patches))
    best = np.hstack([p.reshape(*p.shape[:3], math.prod(kernel)).argmax(-1) for p in parts])
    plane, row, column = np.ix_(*map(range, best.shape))
    i, j = np.divmod(best, kernel[1])
    place = plane, row * stride[0] - padding[0] + i, column * stride[1] - padding[1] + j
    return np.ravel_multi_index(place, x.shape[:3], mode="clip")  # padding wins if all is -inf


_winning_pixels = NonDifferentiable(winning_pixels)


class _Sliding(Module):
    """What convolution and pooling share: a window, and how it moves."""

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

    def _images(self, x: Any, like: Array = None) -> Array:
        """`x` as images (batch, channels, height, width), or one image, that the window fits."""
        x = as_input(x, type(self).__name__, like)
        least = [max(k - 2 * p, 1) for k, p in zip(self.kernel_size, self.padding)]
        if x.ndim not in (3, 4) or x.shape[-2] < least[0] or x.shape[-1] < least[1]:
            wanted = f"(batch, channels, height, width), at least {least[0]} by {least[1]} pixels"
            raise misfit(type(self).__name__, x, wanted, "Add the missing axis, or padding.")
        return x

    def _window(self) -> dict[str, Shape]:
        return {"kernel": self.kernel_size, "stride": self.stride, "padding": self.padding}


def _batch_last(x: Array) -> Array:
    moved = x[..., None] if x.ndim == 3 else x.transpose(1, 2, 3, 0)
    if isinstance(x, Value) and x.label and moved.op is None:
        moved.label = x.label  # a detached image leaves no graph, so `explain` sees only this
    return moved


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
        x, inputs = self._images(x, self.weight), self.weight.shape[1]
        if x.shape[-3] != inputs:
            fix = "Pass x[:, None] for grey images, or x.transpose(0, 3, 1, 2) if colour is last."
            raise misfit("Conv2d", x, f"(batch, {inputs}, height, width)", fix)
        y = convolve(_batch_last(x), self.weight, **self._window())
        return _laid_out_like(x, y if self.bias is None else y + self.bias[:, None, None, None])


class _Pool(_Sliding):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        super().__init__(kernel_size, kernel_size if stride is None else stride, padding)
        if any(2 * p > k for p, k in zip(self.padding, self.kernel_size)):
            name = type(self).__name__
            raise ValueError(f"{name}: padding is {padding}. Write half the kernel, or less.")


class MaxPool2d(_Pool):
    """The greatest pixel in each window. At a tie, the first gets the gradient.

    >>> MaxPool2d(2)([[[1, 2, 5, 6], [4, 3, 8, 7]]])
    array([[[4., 8.]]])
    """

    def forward(self, x: Any) -> Array:
        x, how = self._images(x), self._window()
        if math.prod(self.kernel_size) < WIDE:
            patches = unfold(_batch_last(x), fill=-np.inf, **how)
            return _laid_out_like(x, max_pool(patches))
        planes = x.reshape(-1, *x.shape[-2:], 1)
        y = x.flatten()[_winning_pixels(planes, **how)]
        return y.reshape(x.shape[:-2] + y.shape[1:])


class AvgPool2d(_Pool):
    """The mean of each window, in which padding counts as zeros.

    >>> AvgPool2d(2)([[[1, 2, 5, 6], [4, 3, 8, 7]]])
    array([[[2.5, 6.5]]])
    """

    def forward(self, x: Any) -> Array:
        x = self._images(x)
        y = x.reshape(-1, *x.shape[-2:], 1)
        for size, step, border in zip(self.kernel_size, self.stride, self.padding):  # down, across
            y = unfold(y, kernel=(size, 1), stride=(step, 1), padding=(border, 0))
            y = np.einsum("nijrcb->ncrb", y) / size  # over a short axis, quicker than mean
        return y.reshape(x.shape[:-2] + y.shape[1:3])
