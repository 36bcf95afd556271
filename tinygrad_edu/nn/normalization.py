"""Layers that bring their input to mean 0 and variance 1, then learn a new scale and shift."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.mode import refuse_on_tape
from ..ops.op import Array, Op, Shape, numbers_of
from .inputs import as_input, check_fraction, check_sizes, misfit
from .module import Module
from .parameters import parameter


def _standardize(x: Array, axis: Shape, eps: float) -> Array:
    x = x - x.mean(axis, keepdims=True)
    return x / np.sqrt((x * x).mean(axis, keepdims=True) + eps)


def _standardize_rule(g: Array, y: Array, x: Array, axis: Shape, eps: float) -> Array:
    # Shifting or stretching x leaves y as it is, so those two directions are taken out of g.
    shift, stretch = g.mean(axis, keepdims=True), (g * y).mean(axis, keepdims=True)
    return (y * -stretch + g - shift) / np.sqrt(x.var(axis, keepdims=True) + eps)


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
            self.weight = parameter(np.ones(shape), "weight", dtype)
            self.bias = parameter(np.zeros(shape), "bias", dtype) if bias else None

    def forward(self, x: Any) -> Array:
        x, shape = as_input(x, "LayerNorm", self.weight), self.normalized_shape
        if x.shape[-len(shape) :] != shape:
            raise misfit("LayerNorm", x, f"shapes that end in {shape}", "Put the features last.")
        y = standardize(x, axis=tuple(range(-len(shape), 0)), eps=self.eps)
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias


class BatchNorm1d(Module):
    """Standardizes each feature of (batch, features) or (batch, features, length) over the batch.

    Training also keeps running statistics, which `eval()` uses in place of the batch's.
    With `momentum=None` they are plain averages over all batches.

    >>> norm = BatchNorm1d(1)
    >>> print(f"{norm([[10], [30]]).T:.2f}", norm.running_mean)
    [[-1.00 1.00]] [2.]
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        *,
        dtype: Any = np.float64,
    ) -> None:
        check_sizes("BatchNorm1d", num_features)
        check_fraction("BatchNorm1d", "momentum", momentum or 0)
        check_fraction("BatchNorm1d", "eps", eps)
        self.eps, self.momentum = float(eps), momentum
        self.weight = parameter(np.ones(num_features), "weight", dtype) if affine else None
        self.bias = parameter(np.zeros(num_features), "bias", dtype) if affine else None
        self.running_mean = np.zeros(num_features, dtype)
        self.running_var = np.ones(num_features, dtype)
        self.num_batches_tracked = np.array(0, np.int64)

    def forward(self, x: Any) -> Array:
        x, size = as_input(x, "BatchNorm1d", self.running_mean), len(self.running_mean)
        if x.ndim not in (2, 3) or x.shape[1] != size:
            wanted = f"(batch, {size}) or (batch, {size}, length)"
            raise misfit("BatchNorm1d", x, wanted, "For one example, pass x[None].")
        x = x.swapaxes(1, -1)  # with the features last, they broadcast
        if self.training:
            axis = tuple(range(x.ndim - 1))
            self._track(numbers_of(x), axis)
            y = standardize(x, axis=axis, eps=self.eps)
        else:
            y = (x - self.running_mean) / np.sqrt(self.running_var + self.eps)
        y = y if self.weight is None else y * self.weight + self.bias
        return y.swapaxes(1, -1)

    def _track(self, x: Array, axis: Shape) -> None:
        refuse_on_tape("BatchNorm1d in training", "Train without compile, or call model.eval().")
        if x.size < 2 * x.shape[-1]:
            raise ValueError(
                "BatchNorm1d: a batch of one example has no variance. Call model.eval() to "
                "predict; to train, choose a batch size that leaves no example over on its own."
            )
        # In place, since setting an attribute would make every compiled function trace again.
        self.num_batches_tracked[...] += 1
        rate = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        self.running_mean[...] = (1 - rate) * self.running_mean + rate * x.mean(axis)
        self.running_var[...] = (1 - rate) * self.running_var + rate * x.var(axis, ddof=1)
