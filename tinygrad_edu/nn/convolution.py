"""Convolution and pooling. Both slide a window over an image, and cut out a patch at each stop.

`window` stands for the options `kernel`, `stride` and `padding`. Inside the ops, images are
(channels, height, width, batch): with the batch last, NumPy copies long contiguous runs.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..engine import Value
from ..ops.op import Array, NonDifferentiable, Op, Selection, Shape
from .inputs import as_input, check_sizes, shape_error
from .layers import Init, Rng, glorot, parameter, random_parameter
from .module import Module

Size = int | tuple[int, int]


def _unfold(x: Array, kernel: Shape, stride: Shape, padding: Shape, fill: float = 0) -> Array:
    """A view (channels, *kernel, rows, columns, batch) of every patch of the padded images."""
    if any(padding):
        x = np.pad(x, [(n, n) for n in (0, *padding, 0)], constant_values=fill)
    x = np.ascontiguousarray(x)
    view = sliding_window_view(x, kernel, axis=(1, 2), writeable=x.flags.writeable)
    return view[:, :: stride[0], :: stride[1]].transpose(0, 4, 5, 1, 2, 3)


def _bands(patches: Array) -> list[Any]:
    """Cut the rows into bands. To copy all 7 by 7 patches at once takes 49 times the memory."""
    rows = patches.shape[3]
    step = max(2**20 * rows // max(patches.size, 1), 1)
    return [np.s_[..., i : i + step, :, :] for i in range(0, rows, step)]


def _scatter(patches_in: Callable[[Any], Array], shape: Shape, dtype: Any, **window: Any) -> Array:
    """The reverse of `unfold`: add each patch back into its place, in images of `shape`."""
    channels, height, width, batch = shape
    top, left = window["padding"]
    images = np.zeros((channels, height + 2 * top, width + 2 * left, batch), dtype)
    down, across = window["stride"]
    places = _unfold(images, window["kernel"], (down, across), padding=(0, 0))  # a view of `images`
    for band in _bands(places):
        patches = patches_in(band)
        # One += would lose terms where patches overlap. Parts one stride wide never overlap.
        for i, j in product(range(0, places.shape[1], down), range(0, places.shape[2], across)):
            part = np.s_[:, i : i + down, j : j + across]
            places[band][part] += patches[part]
    return images[:, top : top + height, left : left + width]


# unfold cuts images into patches, and fold adds them back. Each is the other's gradient rule.
unfold: Op = Op("unfold", _unfold, lambda g, y, x, fill=0, **kw: fold(g, shape=x.shape, **kw))
fold: Op = Op(
    "fold",
    lambda patches, shape, **kw: _scatter(lambda band: patches[band], shape, patches.dtype, **kw),
    lambda g, y, patches, shape, **kw: unfold(g, **kw),
)


def _convolve(x: Array, weight: Array, **window: Any) -> Array:
    patches = unfold(x, **window)  # with one patch to a column, a convolution is a matrix product
    return np.concatenate([np.tensordot(weight, patches[band], 3) for band in _bands(patches)], 1)


def _image_gradient(g: Array, weight: Array, shape: Shape, **window: Any) -> Array:
    border = tuple(k - 1 - p for k, p in zip(window["kernel"], window["padding"]))
    if window["stride"] == (1, 1) and min(border) >= 0 and len(g) <= 2 * shape[0]:
        # The gradient is then a convolution with flipped weights, which is quicker than `fold`.
        flipped = weight[..., ::-1, ::-1].swapaxes(0, 1).copy()
        return _convolve(g, flipped, **window | {"padding": border})
    dtype = np.result_type(g, weight)
    return _scatter(lambda band: np.tensordot(weight, g[band], (0, 0)), shape, dtype, **window)


def _weight_gradient(g: Array, x: Array, **window: Any) -> Array:
    patches = unfold(x, **window)
    size = math.prod(patches.shape[:3])  # of one patch
    parts = (patches[b].reshape(size, -1) @ g[b].reshape(len(g), -1).T for b in _bands(patches))
    return np.transpose(sum(parts)).reshape(len(g), *patches.shape[:3])


# sum(g * convolve(x, w)) is linear in each of g, x and w, and these three ops are its gradients by
# g, x and w. So the rules of each op are the other two. A rule's first argument, the incoming
# gradient, is named for the variable whose shape it has.
convolve: Op = Op(
    "convolve",
    _convolve,
    lambda g, y, x, w, **window: image_gradient(g, w, shape=x.shape, **window),
    lambda g, y, x, w, **window: weight_gradient(g, x, **window),
)
image_gradient: Op = Op(
    "convolve_image_gradient",
    _image_gradient,
    lambda x, y, g, w, shape, **window: convolve(x, w, **window),
    lambda x, y, g, w, shape, **window: weight_gradient(g, x, **window),
)
weight_gradient: Op = Op(
    "convolve_weight_gradient",
    _weight_gradient,
    lambda w, y, g, x, **window: convolve(x, w, **window),
    lambda w, y, g, x, **window: image_gradient(g, w, shape=x.shape, **window),
)


@NonDifferentiable
def first_maximum(patches: Array, top: Array) -> Array:
    """A mask of the first entry of each patch that equals `top`, or is NaN."""
    winners = np.equal(patches, top[:, None, None], order="C") | np.isnan(patches, order="C")
    undecided = np.ones(top.shape, bool)
    for i, j in np.ndindex(patches.shape[1:3]):
        winners[:, i, j] &= undecided
        undecided ^= winners[:, i, j]
    return winners


max_pool = Selection(
    "max_pool",
    lambda patches: patches.copy().max(axis=(1, 2)),  # max is quicker on contiguous memory
    lambda g, y, patches: g[:, None, None] * first_maximum(patches, y),
)


@NonDifferentiable
def winning_pixels(planes: Array, kernel: Shape, stride: Shape, padding: Shape) -> Array:
    """For each patch of `planes` (n, height, width, 1), the flat index of its greatest pixel."""
    patches = _unfold(planes, kernel, stride, padding, fill=-np.inf)
    parts = (np.moveaxis(patches[band], (1, 2), (4, 5)) for band in _bands(patches))
    best = np.hstack([p.reshape(*p.shape[:3], math.prod(kernel)).argmax(-1) for p in parts])
    plane, row, column = np.ix_(*map(range, best.shape))
    i, j = np.divmod(best, kernel[1])
    y = row * stride[0] - padding[0] + i
    x = column * stride[1] - padding[1] + j
    # In a patch that is all -inf the padding can win, so clip to a real pixel.
    return np.ravel_multi_index((plane, y, x), planes.shape[:3], mode="clip")


class _SlidingWindow(Module):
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
        height, width = (max(k - 2 * p, 1) for k, p in zip(self.kernel_size, self.padding))
        if x.ndim not in (3, 4) or x.shape[-2] < height or x.shape[-1] < width:
            wanted = f"(batch, channels, height, width), at least {height} by {width} pixels"
            raise shape_error(type(self).__name__, x, wanted, "Add the missing axis, or padding.")
        return x

    def _window(self) -> dict[str, Shape]:
        return {"kernel": self.kernel_size, "stride": self.stride, "padding": self.padding}


def _batch_last(x: Array) -> Array:
    moved = x[..., None] if x.ndim == 3 else x.transpose(1, 2, 3, 0)
    if isinstance(x, Value) and x.label and moved.op is None:
        moved.label = x.label  # a detached image leaves no graph, so `explain` sees only `moved`
    return moved


def _batch_first(x: Array, y: Array) -> Array:
    """`y` with its batch axis first, or with none if the input `x` had none."""
    return y[..., 0] if x.ndim == 3 else y.transpose(3, 0, 1, 2)


class Conv2d(_SlidingWindow):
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
        self.weight = random_parameter("weight", shape, init, rng, dtype)
        self.bias = parameter("bias", np.zeros(out_channels), dtype) if bias else None

    def forward(self, x: Any) -> Value:
        x, channels = self._images(x, self.weight), self.weight.shape[1]
        if x.shape[-3] != channels:
            fix = "Pass x[:, None] for grey images, or x.transpose(0, 3, 1, 2) if colour is last."
            raise shape_error("Conv2d", x, f"(batch, {channels}, height, width)", fix)
        y = convolve(_batch_last(x), self.weight, **self._window())
        if self.bias is not None:
            y = y + self.bias[:, None, None, None]
        return _batch_first(x, y)


class _Pool(_SlidingWindow):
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
        x, window = self._images(x), self._window()
        if math.prod(self.kernel_size) < 32:  # in a larger window, argmax is several times as quick
            return _batch_first(x, max_pool(unfold(_batch_last(x), fill=-np.inf, **window)))
        y = x.flatten()[winning_pixels(x.reshape(-1, *x.shape[-2:], 1), **window)]
        return y.reshape(x.shape[:-2] + y.shape[1:])


class AvgPool2d(_Pool):
    """The mean of each window, in which padding counts as zeros.

    >>> AvgPool2d(2)([[[1, 2, 5, 6], [4, 3, 8, 7]]])
    array([[[2.5, 6.5]]])
    """

    def forward(self, x: Any) -> Array:
        x = self._images(x)
        y = x.reshape(-1, *x.shape[-2:], 1)
        # Each pass averages down the columns, and then swaps rows (r) with columns (c).
        for size, step, border in zip(self.kernel_size, self.stride, self.padding):
            patches = unfold(y, kernel=(size, 1), stride=(step, 1), padding=(border, 0))
            y = np.einsum("nijrcb->ncrb", patches) / size
        return y.reshape(x.shape[:-2] + y.shape[1:3])
