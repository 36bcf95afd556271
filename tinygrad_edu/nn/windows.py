"""The ops that slide a window over images: copying out its patches, and convolving.

Here images are (channels, height, width, batch). With the batch last, every slice of an image is
made of long runs of memory, which NumPy copies and adds many times faster.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..ops.op import Array, Op, Shape

BAND = 2**20  # how many numbers a convolution copies out at a time


def _framed(shape: Shape, padding: Shape, fill: float, dtype: Any) -> tuple[Array, Array]:
    """A blank image with a border, and a view of the part inside the border."""
    (channels, height, width, batch), (top, left) = shape, padding
    frame = np.full((channels, height + 2 * top, width + 2 * left, batch), fill, dtype)
    return frame, frame[:, top : top + height, left : left + width]


def _patches(image: Array, kernel: Shape, stride: Shape, writeable: bool = False) -> Array:
    """A view (channels, *kernel, rows, columns, batch) of every place where the window stops."""
    view = sliding_window_view(image, kernel, axis=(1, 2), writeable=writeable)
    return view[:, :: stride[0], :: stride[1]].transpose(0, 4, 5, 1, 2, 3)


def _add(target: Array, patches: Array, stride: Shape) -> None:
    """`target += patches`. Overlapping windows take turns, or a pixel would count only once."""
    (height, width), (down, across) = target.shape[1:3], stride
    for i in range(0, height, down):
        for j in range(0, width, across):
            part = np.s_[:, i : i + down, j : j + across]
            target[part] += patches[part]


def _unfold(x: Array, kernel: Shape, stride: Shape, padding: Shape, fill: float = 0) -> Array:
    if any(padding) or not x.flags.c_contiguous:
        frame, inside = _framed(x.shape, padding, fill, x.dtype)
        inside[...], x = x, frame
    return _patches(x, kernel, stride)


def _fold(patches: Array, shape: Shape, kernel: Shape, stride: Shape, padding: Shape) -> Array:
    frame, inside = _framed(shape, padding, 0, patches.dtype)
    _add(_patches(frame, kernel, stride, writeable=True), patches, stride)
    return inside


# One cuts an image into patches, and the other adds them back: each is the other's derivative.
unfold: Op = Op("unfold", _unfold, lambda g, y, x, fill=0, **how: fold(g, shape=x.shape, **how))
fold: Op = Op("fold", _fold, lambda g, y, patches, shape, **how: unfold(g, **how))


def bands(patches: Array) -> list[Any]:
    """Indices of a few rows each. Under a 7 by 7 kernel, all the patches are 49 images' worth."""
    rows = patches.shape[3]
    step = max(BAND * rows // max(patches.size, 1), 1)
    return [np.s_[..., i : i + step, :, :] for i in range(0, rows, step)]


def _convolve(x: Array, weight: Array, **how: Any) -> Array:
    patches = unfold(x, **how)  # with one patch to a column, a convolution is a matrix product
    return np.concatenate([np.tensordot(weight, patches[band], 3) for band in bands(patches)], 1)


def _image_gradient(g: Array, weight: Array, shape: Shape, **how: Any) -> Array:
    border = tuple(k - 1 - p for k, p in zip(how["kernel"], how["padding"]))
    if how["stride"] == (1, 1) and min(border) >= 0 and len(g) <= 2 * shape[0]:
        # This is a convolution with the weights flipped, and copying patches beats adding them.
        return _convolve(
            g, weight[..., ::-1, ::-1].swapaxes(0, 1).copy(), **how | {"padding": border}
        )
    frame, inside = _framed(shape, how["padding"], 0, np.result_type(g, weight))
    patches = _patches(frame, how["kernel"], how["stride"], writeable=True)
    for band in bands(patches):
        _add(patches[band], np.tensordot(weight, g[band], (0, 0)), how["stride"])
    return inside


def _weight_gradient(g: Array, x: Array, **how: Any) -> Array:
    patches, size = unfold(x, **how), len(x) * math.prod(how["kernel"])
    parts = (patches[b].reshape(size, -1) @ g[b].reshape(len(g), -1).T for b in bands(patches))
    return np.transpose(sum(parts)).reshape(len(g), *patches.shape[:3])


# sum(g * convolve(x, w)) is linear in each of g, x and w. These three ops are its three
# gradients, so the rules of each are the other two.
convolve: Op = Op(
    "convolve",
    _convolve,
    lambda g, y, x, w, **how: image_gradient(g, w, shape=x.shape, **how),
    lambda g, y, x, w, **how: weight_gradient(g, x, **how),
)
image_gradient: Op = Op(
    "convolve_image_gradient",
    _image_gradient,
    lambda x, y, g, w, shape, **how: convolve(x, w, **how),
    lambda x, y, g, w, shape, **how: weight_gradient(g, x, **how),
)
weight_gradient: Op = Op(
    "convolve_weight_gradient",
    _weight_gradient,
    lambda w, y, g, x, **how: convolve(x, w, **how),
    lambda w, y, g, x, **how: image_gradient(g, w, shape=x.shape, **how),
)
