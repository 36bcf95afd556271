"""What every check comes down to: a scalar function of one vector, and a claimed gradient."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..ops.op import Array, Shape
from ..ops.reductions import length
from ..training.progress import Progress
from .report import Report
from .slopes import Line, noise_of, noise_of_gradient

TOLERANCE = 1e-7  # relative to each entry of the gradient


class Context(NamedTuple):
    """What all the problems of one call of `gradcheck` share."""

    rng: np.random.Generator
    progress: Progress
    batch_sizes: set[int]  # the lengths of the arrays that f can reach


class Part(NamedTuple):
    """The stretch of the vector that one argument or parameter takes up."""

    name: str
    shape: Shape
    start: int
    stop: int

    def of(self, vector: Array) -> Array:
        return vector[self.start : self.stop].reshape(self.shape)[()]


class Problem:
    """The user's f as a function of one vector `x`: the `named` arrays in float64, end to end.

    Several outputs are summed with random weights: a plain sum of softmax's outputs is constant.
    With `weigh`, a single output gets a random weight too.
    """

    subject: str  # whose gradient it is
    in_place = False  # whether the user's own arrays are moved, rather than copies
    probes: Sequence[Any] = ()  # the measurements, once it has been judged
    outputs: Callable[[Array], Array]  # from x to all that f returns, end to end
    gradient: Callable[[Array], Array]  # from x to the claimed gradient of their weighted sum

    def __init__(self, named: Sequence[tuple[str, Array]], context: Context, weigh: bool) -> None:
        ends = np.cumsum([0, *(x.size for _, x in named)]).tolist()
        if not ends[-1]:
            raise ValueError(
                "gradcheck: there is nothing to check. Pass the point after f, as in "
                "gradcheck(f, x), or wrt= with a parameter that is not frozen."
            )
        self.context, self.notes = context, list[str]()
        self.parts = [Part(name, x.shape, *ends[i : i + 2]) for i, (name, x) in enumerate(named)]
        self.x = joined([x for _, x in named])
        self.tolerance = tolerance_for([x for _, x in named])
        self.is_float32 = all(x.dtype == np.float32 for _, x in named)

        self.outputs(self.x)  # the first call may differ from the rest, if it sets something up
        self.y = self.outputs(self.x).astype(float)
        self.weights = np.ones(1)
        self.is_finite, sizes = np.isfinite(self.y), np.abs(finite(self.y))
        if weigh or self.y.size != 1:
            self.weights = random_weights(sizes.size, context.rng) * self.is_finite
            self.notes.append("The numbers are slopes of the output, summed with random weights.")
            if sizes.any():  # a huge output weighs less, or it would drown the others
                large = max(100 * np.quantile(sizes, 0.5, method="lower"), 1e-6 * sizes.max())
                self.weights *= large / np.maximum(sizes, large)
        if not self.is_finite.all():
            self.notes.append(f"Outputs not finite, left out: {sum(~self.is_finite)}.")
        self.magnitude = norm(self.weights * sizes)  # the size of f, and so of its rounding error

        # Take an entry of 1e-9 among others near 1. Its rounding error is relative to 1e-9, but f
        # probably bends only over a distance near 1. So each entry has two scales.
        sizes = np.abs(finite(self.x))
        usual = joined([np.full(part.shape, _usual_size(part.of(sizes))) for part in self.parts])
        self.rounding_scale: Array = np.where(sizes > 1e-290, sizes, usual)
        self.bending_scale = np.maximum(sizes, usual)
        self.random_factors = random_weights(sizes.size, context.rng)  # no two entries move alike
        # A direction that leads away from zero, since zero is often the edge of the domain.
        self.outward = np.copysign(self.rounding_scale * self.random_factors, self.x)

    def report(self, verdict: Any, *findings: str, **details: Any) -> Report:
        return Report(verdict, findings, subject=self.subject, **details)

    def split(self, x: Array) -> list[Array]:
        return [part.of(x) for part in self.parts]

    def change(self, x: Array) -> float:
        """How much the weighted sum of the outputs has changed, from `self.x` to `x`."""
        # Subtracting first makes the outputs that did not move add no rounding error.
        return float(self.weights @ np.where(self.is_finite, self.outputs(x) - self.y, 0))

    def _nudged(self, function: Any, entries: Any, shift: Array, if_it_fails: Any) -> Any:
        x = self.x.copy()
        x[entries] += shift
        self.context.progress.advance()
        try:
            return function(x)
        except Exception:  # f works at self.x, so this step must have left its domain
            return if_it_fails

    def line(self, direction: Array, entries: Any = ...) -> Line:
        """The change in f, as a function of how far `entries` are moved along `direction`."""
        return lambda t: self._nudged(self.change, entries, t * direction, math.nan)

    def gradient_at(self, t: float, entry: int | None = None) -> Array:
        """The claimed gradient, a step `t` outward, or a step `t` along one `entry`."""
        entries, shift = (..., t * self.outward) if entry is None else (entry, t)
        return self._nudged(self.gradient, entries, shift, np.full(self.x.shape, np.nan))

    def gradient_in_float32(self) -> Array:
        failed = np.full(self.x.shape, np.nan)
        return self._nudged(lambda x: self.gradient(x.astype(np.float32)), ..., 0, failed)

    @cached_property
    def claims(self) -> Array:
        return self.gradient(self.x)

    @cached_property
    def typical_claim(self) -> float:
        return norm(self.claims) / math.sqrt(self.x.size)

    @cached_property
    def noise(self) -> float:
        reach = 1e-4 / min(self.rounding_scale.max(), 1.0)  # f may add a tiny x to 1
        return noise_of(self.line(self.outward), self.magnitude, reach)

    @cached_property
    def claim_noise(self) -> Array:
        return 5 * noise_of_gradient(self.gradient_at, max_abs(self.claims))


def _usual_size(sizes: Array) -> float:
    sizable = sizes[sizes > 1e-290]
    return np.median(sizable) if sizable.size else 1.0


def random_weights(count: int, rng: np.random.Generator) -> Array:
    return rng.choice([-1.0, 1.0], count) * rng.uniform(1, 2, count)


def tolerance_for(arrays: Sequence[Array]) -> float:
    return 1e-5 if any(x.dtype == np.float32 for x in arrays) else TOLERANCE


def finite(x: Array) -> Array:
    """`x`, with 0 for each NaN and infinity."""
    return np.where(np.isfinite(x), x, 0)


def max_abs(x: Array) -> float:
    """The size of the largest finite entry, or 0 if there is none."""
    return np.abs(finite(x)).max(initial=0)


def norm(x: Array) -> float:
    """The Euclidean length of the finite entries, safe from overflow."""
    return float(length(finite(x), axis=None, keepdims=False))


def joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=float)
