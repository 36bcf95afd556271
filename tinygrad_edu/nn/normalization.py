"""Layers that bring their input to mean 0 and variance 1, then learn a new scale and shift."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import refuse_if_tracing
from ..ops.op import Array, Op, Shape, numbers_of
from ..ops.reductions import count
from ..ops.shape import SHORT_SUM
from .inputs import as_input, check_fraction, check_sizes, shape_error
from .layers import parameter
from .module import Module


def _mean(x: Array, axis: Shape) -> Array:
    # Add long runs in float64. A large float32 total would round each new term away.
    wide = np.float64 if count(x, axis) > SHORT_SUM else None
    return x.mean(axis, wide, keepdims=True).astype(x.dtype, copy=False)


def _standardize(x: Array, axis: Shape, eps: float) -> Array:
    x = x - _mean(x, axis)
    return x / np.sqrt(_mean(x * x, axis) + eps)


def _standardize_rule(g: Array, y: Array, x: Array, axis: Shape, eps: float) -> Array:
    # Shifting or stretching x leaves y as it is, so those two directions are taken out of g.
    shift, stretch = _mean(g, axis), _mean(g * y, axis)
    deviation = np.sqrt(_mean((x - _mean(x, axis)) ** 2, axis) + eps)
    return (y * -stretch + g - shift) / deviation


standardize = Op("standardize", _standardize, _standardize_rule)


class LayerNorm(Module):
    """Standardizes each example over its last axes, which have the shape `normalized_shape`.

    >>> print(f"{LayerNorm(2)([[1, 3], [50, 10]]):.2f}")
    [[-1.00 1.00]
     [1.00 -1.00]]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = np.float64,
    ) -> None:
        shape = tuple(np.ravel(normalized_shape).tolist())
        check_sizes("LayerNorm", *shape)
        check_fraction("LayerNorm", "eps", eps)
        self.normalized_shape, self.eps = shape, float(eps)
        self.weight = self.bias = None
        if elementwise_affine:
            self.weight = parameter("weight", np.ones(shape), dtype)
            self.bias = parameter("bias", np.zeros(shape), dtype) if bias else None

    def forward(self, x: Any) -> Array:
        x, shape = as_input(x, "LayerNorm", self.weight), self.normalized_shape
        if x.shape[-len(shape) :] != shape:
            raise shape_error("LayerNorm", x, f"shapes that end in {shape}", "Put features last.")
        y = standardize(x, axis=tuple(range(-len(shape), 0)), eps=self.eps)
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias


class _BatchNorm(Module):
    """Training standardizes with the batch's statistics, and keeps running ones for `eval()`."""

    _ndims: Shape  # how many axes an input may have
    _layout: str  # their names, for an error

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,  # with None, all batches so far count alike
        affine: bool = True,
        *,
        dtype: Any = np.float64,
    ) -> None:
        name = type(self).__name__
        check_sizes(name, num_features)
        check_fraction(name, "momentum", momentum or 0)
        check_fraction(name, "eps", eps)
        self.eps, self.momentum = float(eps), None if momentum is None else float(momentum)
        self.weight = parameter("weight", np.ones(num_features), dtype) if affine else None
        self.bias = parameter("bias", np.zeros(num_features), dtype) if affine else None
        self.running_mean = np.zeros(num_features, dtype)
        self.running_var = np.ones(num_features, dtype)
        self.num_batches_tracked = np.array(0, np.int64)

    def forward(self, x: Any) -> Array:
        name, size = type(self).__name__, len(self.running_mean)
        x = as_input(x, name, self.running_mean)
        if x.ndim not in self._ndims or x.shape[1] != size:
            raise shape_error(name, x, self._layout.format(size), "For one example, pass x[None].")
        x = x.swapaxes(1, -1)  # with the features last, they broadcast
        if self.training:
            axis = tuple(range(x.ndim - 1))
            refuse_if_tracing(f"{name} in training")
            self._track(numbers_of(x, f"{name} in training"), axis)
            y = standardize(x, axis=axis, eps=self.eps)
        else:
            y = (x - self.running_mean) / np.sqrt(self.running_var + self.eps)
        y = y if self.weight is None else y * self.weight + self.bias
        return y.swapaxes(1, -1)

    def _track(self, x: Array, axis: Shape) -> None:
        if count(x, axis) < 2:
            raise ValueError(
                f"{type(self).__name__}: a batch of one example has no variance. To train, choose "
                "a batch_size that does not leave one example for the last batch, as 32 does with "
                "33 examples. To predict, call model.eval() first."
            )
        mean, variance = x.mean(axis, np.float64), x.var(axis, np.float64, ddof=1)
        if not np.isfinite(variance.astype(self.running_var.dtype)).all():
            return  # one bad batch must not spoil the averages for ever; its output shows the NaN
        self.num_batches_tracked[...] += 1
        rate = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        for running, new in (self.running_mean, mean), (self.running_var, variance):
            old = np.where(np.isfinite(running), running, new)  # a NaN may have come from a file
            running[...] = (1 - rate) * old + rate * new


class BatchNorm1d(_BatchNorm):
    """Standardizes each feature of (batch, features) or (batch, features, length) over the batch.

    >>> norm = BatchNorm1d(1)
    >>> print(f"{norm([[10], [30]]).T:.2f}", norm.running_mean)
    [[-1.00 1.00]] [2.]
    """

    _ndims, _layout = (2, 3), "(batch, {0}) or (batch, {0}, length)"


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of (batch, channels, height, width) over the batch and pixels."""

    _ndims, _layout = (4,), "(batch, {0}, height, width)"
