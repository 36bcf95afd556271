"""What every check comes down to: a scalar function of one vector, and a claimed gradient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..conversion import as_numbers
from ..ops.op import Array, Shape, numbers_of


@dataclass(frozen=True, eq=False)
class Part:
    """The stretch of the vector that one argument or parameter takes up."""

    name: str
    shape: Shape
    span: slice


class WrongShape(Exception):
    """A gradient has the wrong shape. The arguments are a sentence, and the op's name or None."""


class Problem:
    """`x` holds float64 copies of the `named` arrays, end to end.

    Several outputs are summed with random weights: a plain sum of softmax's outputs is constant.
    """

    subject = "engine's gradient"
    in_place = False  # whether the user's own arrays are moved, rather than copies
    probes: Sequence[Any] = ()  # all the measurements, once the gradient is proven wrong

    def __init__(self, named: Sequence[tuple[str, Array]]) -> None:
        ends = np.cumsum([0, *(x.size for _, x in named)]).tolist()
        if not ends[-1]:
            raise ValueError(
                "gradcheck: there is nothing to check. Pass the point after f, as in "
                "gradcheck(f, x), or wrt= with a parameter that is not frozen."
            )
        self.parts = [
            Part(name, x.shape, slice(start, end))
            for (name, x), start, end in zip(named, ends, ends[1:])
        ]
        self.x = joined([x for _, x in named])
        self.is_float32 = any(x.dtype == np.float32 for _, x in named)

    def outputs(self, x: Array) -> Array:
        """All that f returns, end to end."""
        raise NotImplementedError

    def gradient(self, x: Array) -> Array:
        """The claimed gradient of `change`."""
        raise NotImplementedError

    def choose_weights(self, y: Array, rng: np.random.Generator | None) -> None:
        """Weight each of the outputs `y` at random. With no `rng`, `y` is one number."""
        self.y, self.counted = y, np.isfinite(y)
        self.weights, self.remarks = np.ones(1), list[str]()
        if rng:
            self.weights = _weights(np.where(self.counted, y, 0), rng) * self.counted
            self.remarks.append("The numbers are slopes of the output, summed with random weights.")
        if not self.counted.all():
            self.remarks.append(f"Outputs not finite, left out: {sum(~self.counted)}.")
        terms = np.abs(self.weights * y)[self.counted]
        # The size of f, and so of its rounding error.
        self.magnitude = float(np.hypot.reduce(terms)) if terms.size else math.nan

    def change(self, x: Array) -> float:
        """How much the weighted sum of the outputs has changed, from `self.x` to `x`."""
        # Subtracting first makes the outputs that did not move add no rounding error.
        return float(self.weights @ np.where(self.counted, self.outputs(x) - self.y, 0))

    def split(self, x: Array) -> list[Array]:
        return [x[part.span].reshape(part.shape)[()] for part in self.parts]


def _weights(y: Array, rng: np.random.Generator) -> Array:
    """Random weights near ±1, but less for an output so large that it would drown the others."""
    weights = rng.choice([-1.0, 1.0], y.size) * rng.uniform(0.5, 1.5, y.size)
    if not y.any():
        return weights
    large = max(100 * np.quantile(np.abs(y), 0.5, method="lower"), 1e-6 * np.abs(y).max())
    return weights * large / np.maximum(np.abs(y), large)


def numbers(x: Any, what: str, who: str = "gradcheck") -> Array:
    return as_numbers(numbers_of(x), f"{who}, {what}")


def joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=float)
