"""One comparison: the claimed slope along a direction, beside the measured one."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..ops.op import Array
from ..ops.reductions import length
from ..training.progress import Progress
from .noise import POINTS, TINY, noise_of, noise_of_gradient, off_cubic, stair_height
from .problem import Part, Problem
from .slopes import Line, Slope, slope_of

TOLERANCE, FLOAT32_TOLERANCE = 1e-7, 1e-5
USUAL_STEP = 6e-6  # the cube root of float64's precision


@dataclass(eq=False)
class Probe:
    """Along one entry, with the weight 1, or along a group of entries with random weights."""

    part: Part
    entries: Array
    weights: Array
    claim: float
    slope: Slope
    allowance: float  # for the rounding of the claim
    size: float  # of its entries of the gradient, or of a typical one if that is larger

    @property
    def name(self) -> str:
        index = np.unravel_index(self.entries[0] - self.part.span.start, self.part.shape)
        return self.part.name + (str([*map(int, index)]) if index and self.is_single else "")

    @property
    def is_single(self) -> bool:
        return len(self.entries) == 1

    @property
    def error(self) -> float:
        return self.slope.error + self.allowance

    @property
    def fits(self) -> bool:
        return self.slope.distance(self.claim) <= self.error

    @property
    def precision(self) -> float:
        """The error in one entry that could have passed, relative to it or to a typical one."""
        blur = self.error + (0.0 if self.is_single else self.slope.kink)
        scale = self.size if self.size > self.error else max(self.size, self.slope.secant)
        return blur / scale if blur < scale else float(blur > 0)

    @property
    def is_vague(self) -> bool:
        """Whether the measurement is too rough for a fit to mean anything."""
        if self.slope.kink and not self.is_single:
            return self.precision > 0.1
        return self.precision > 0.1 and self.error > max(0.1 * self.slope.secant, 1e-12)

    @property
    def is_proven_wrong(self) -> bool:
        """A group is never proof: its entries may sit on kinks, which add up to any slope."""
        is_finite_slope = self.slope.error < max(0.1 * self.size, 1e-12)
        return self.is_single and not self.fits and (math.isfinite(self.claim) or is_finite_slope)


class Prober:
    """Makes the probes of one problem, and knows its scales and its noise."""

    def __init__(self, problem: Problem, rng: np.random.Generator, progress: Progress) -> None:
        self.problem, self.progress, self.calls = problem, progress, 0
        self.origin, self.claims = problem.change(problem.x), problem.gradient(problem.x)
        self.typical = _length(self.claims) / math.sqrt(self.claims.size)
        self.tolerance = FLOAT32_TOLERANCE if problem.is_float32 else TOLERANCE

        sizes = np.abs(np.nan_to_num(problem.x, posinf=0, neginf=0))
        usual = np.concatenate([_usual_size(sizes[part.span]) for part in problem.parts])
        # An entry of 1e-9 among others near 1 is rounded as 1e-9 is, but f probably bends near 1.
        self.rounding_scale = np.where(sizes > 1e-290, sizes, usual)
        self.bending_scale = np.maximum(sizes, usual)
        self.jitter = rng.uniform(1, 2, sizes.size)  # so that no two entries move alike
        self.signs = rng.choice([-1.0, 1.0], sizes.size)
        # A direction that leads away from zero, since zero is often the edge of the domain.
        self.outward = np.copysign(self.rounding_scale, problem.x) * self.jitter

    def line(self, entries: Array, direction: Array) -> Line:
        """The change in f, as a function of how far `entries` are moved along `direction`."""

        def change(t: float) -> float:
            x = self.problem.x.copy()
            x[entries] += t * direction
            self.calls += 1
            self.progress.advance()
            try:
                return self.problem.change(x) - self.origin
            except Exception:  # f works at x, so this step has left its domain
                return math.nan

        return change

    def is_random(self, calls: int) -> bool:
        """Whether f differs from call to call, by more than a change in the order of a sum."""
        values = [self.problem.change(self.problem.x) for _ in range(calls)]
        return np.ptp([self.origin, *values]) > 1e-14 * self.problem.magnitude

    @cached_property
    def noise(self) -> float:
        widest = 1e-5 / min(self.rounding_scale.max(), 1.0)
        return noise_of(self.line(slice(None), self.outward), self.problem.magnitude, widest)

    def gradient_at(self, entries: Array, shift: Array) -> Array:
        x = self.problem.x.copy()
        x[entries] += shift
        self.progress.advance()
        try:
            return self.problem.gradient(x)
        except Exception:
            return np.full(x.shape, np.nan)

    def gradient_along(self, t: float) -> Array:
        return self.gradient_at(slice(None), t * self.outward)

    @cached_property
    def claim_noise(self) -> Array:
        sizes = np.abs(np.nan_to_num(self.claims, posinf=0, neginf=0))
        return 5 * noise_of_gradient(self.gradient_along, sizes.max())

    def probe(self, part: Part, entries: Array) -> Probe:
        size, weights = self.bending_scale[entries], np.ones(1)
        if len(entries) > 1:
            weights = self.signs[entries] * self.jitter[entries] * size / size.min()
        claims = self.claims[entries]
        terms = claims * weights
        claim, line = float(terms.sum()), self.line(entries, weights)
        # The signs are random, so the rounding errors of the terms add as squares do.
        spread = _length(terms) * min(math.sqrt(len(terms)), 3)

        slope = _quick_slope(line, claim, TOLERANCE * spread, USUAL_STEP * float(size.min()))
        smallest = TINY * float(np.min(self.rounding_scale[entries] / np.abs(weights)))
        if slope is None:
            slope = slope_of(line, self.noise, smallest, 2 * max(float(size.min()), 1.0))
        own = abs(slope.value) + slope.kink if len(entries) == 1 else np.abs(claims).min()
        scale = max(own, self.typical)
        probe = Probe(part, entries, weights, claim, slope, TOLERANCE * spread, scale)
        if not probe.fits:
            probe.allowance = self.tolerance * spread + _length(self.claim_noise[entries] * weights)
        while probe.is_proven_wrong and self._stepped_over_kink(probe):
            probe.slope = slope_of(line, self.noise, smallest, probe.slope.step / 2)
        return probe

    def _stepped_over_kink(self, probe: Probe) -> bool:
        """Whether the gradient shows a kink or a peak within the step. Noise may hide it in f."""
        (entry,) = probe.entries
        slight = (probe.slope.distance(probe.claim) - probe.error) / 10 + probe.allowance
        for step in (-probe.slope.step, probe.slope.step):
            if abs(self.gradient_at(entry, step)[entry] - probe.claim) < slight:
                continue
            shifts = [math.copysign(TINY * self.rounding_scale[entry], step), *(step * POINTS[1:])]
            claims = np.array([self.gradient_at(entry, shift)[entry] for shift in shifts])
            if off_cubic(claims) > slight:
                return True
        return False

    def finds_stairs(self, probe: Probe) -> bool:
        """Whether f rounds more coarsely along `probe` than was thought. If so, raise `noise`."""
        line, own = (
            self.line(probe.entries, probe.weights),
            float(self.rounding_scale[probe.entries[0]]),
        )
        height = stair_height(line, probe.slope.value, self.noise, TINY * own, max(own, 1) / 50)
        self.noise = max(self.noise, height)
        return height > 0


def _quick_slope(line: Line, claim: float, tolerance: float, step: float) -> Slope | None:
    """The plain checker's slope, if it agrees with the claim. Seven digits are no accident."""
    right, left = line(step) / step, line(-step) / -step
    central = (left + right) / 2
    is_smooth = abs(right - left) < 1e4 * tolerance
    return Slope(central, 0.0) if is_smooth and abs(central - claim) < tolerance else None


def _length(x: Array) -> float:
    """The Euclidean length of the finite entries, safe from overflow."""
    return float(length(x[np.isfinite(x)], axis=None, keepdims=False))


def _usual_size(sizes: Array) -> Array:
    sizable = sizes[sizes > 1e-290]
    return np.full(sizes.shape, np.median(sizable) if sizable.size else 1.0)
