"""The slope of a function of one number, with an error bar, and no step size to choose.

A small step is spoiled by rounding, and a large one by the bend of the curve. We know how large the
rounding error is, so we start small. Each larger step gives a tighter error bar, until one of them
disagrees with those before it. Starting large would step over kinks and ripples without noticing.

The rounding error, or noise, must be measured, since it may arise inside f. `(x + 1e7) - 1e7` looks
like x, but is a staircase with stairs 1e-9 high. Anything that passes through float32 has stairs
too. Over a short stretch a smooth function is a cubic, so what a cubic cannot fit is noise.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..ops.op import Array

Line = Callable[[float], float]  # t -> f(x + t * direction) - f(x), or NaN where f fails
RATIO = math.e  # from step to step; irrational, so that rounding errors do not repeat
TINY = 1e-14  # the shortest step, relative to x: some fifty units in the last place
# Twelve points between 0 and 1, unevenly spaced so that they cannot fall in step with the stairs.
POINTS = (np.arange(12) + np.arange(12) ** 2 * math.sqrt(2) % 1 * 0.8 + 1e-6) / 12
_CUBICS = np.vander(POINTS - 0.5, 4)
_TO_RESIDUAL = np.eye(len(POINTS)) - _CUBICS @ np.linalg.pinv(_CUBICS)


class Slope(NamedTuple):
    value: float
    error: float
    kink: float = 0.0  # the one-sided slopes are value ± kink
    step: float = 0.0  # the largest step that was used
    secant: float = 0.0  # |rise| / step at the last step tried: a scale for a slope that is 0

    def distance(self, claim: float) -> float:
        """How far `claim` lies outside the one-sided slopes."""
        return max(abs(claim - self.value) - self.kink, 0.0) if math.isfinite(claim) else math.inf

    def overlaps(self, other: "Slope") -> bool:
        return abs(self.value - other.value) <= self.error + other.error


def slope_of(line: Line, noise: float, smallest: float, largest: float) -> Slope:
    """The slope of `line` at 0, from steps between `smallest` and `largest`.

    >>> slope = slope_of(lambda t: max(3 * t, t), noise=1e-16, smallest=1e-14, largest=1.0)
    >>> round(slope.value, 6), round(slope.kink, 6)
    (2.0, 1.0)
    """
    line = cache(line)
    while (h := 1e5 * smallest) < largest and abs(line(h)) + abs(line(-h)) <= noise:
        smallest *= 1000  # such steps are far too small to move f
    steps = np.exp(np.arange(math.log(smallest), math.log(largest), math.log(RATIO))).tolist()

    def best_estimate(quotient: Line, powers: tuple[int, int], rounding: float) -> Slope:
        """`quotient(h)` is the slope, plus up to `rounding / h`, plus terms in `h**powers`."""
        best, last, secant, past_edge = Slope(0.0, math.inf), 0.0, 0.0, 0
        low, high = -math.inf, math.inf  # where all bars so far overlap
        for i, step in enumerate(steps[2:]):
            rises = [abs(y) for y in (line(-step), line(step)) if math.isfinite(y)]
            secant = max(rises) / step if rises else secant
            past_edge += len(rises) < 2
            # Richardson's extrapolation: a mix of two steps cancels one power of h.
            row = [quotient(h) for h in steps[i : i + 3]]
            for power in powers:
                rougher = row[-1]
                row = [a + (a - b) / (RATIO**power - 1) for a, b in pairwise(row)]
            value = row[0]
            bar = rounding / steps[i] + 1e-11 * abs(value)
            low, high = max(low, value - bar), min(high, value + bar)
            if low > high or not math.isfinite(value) or best.error < 1e-8 * abs(value):
                break
            # Bending adds an error too: compare with a shorter step, and with a rougher mix.
            bending = max(abs(value - last), abs(value - rougher))
            last = value
            # Near 0, the slope of x log x keeps changing at scales too small to measure. So count
            # the bending once more for each step that has crossed the edge of f's domain.
            error = bar + bending * max(past_edge - 2, 2)
            if error < best.error:
                best = Slope(value, error, step=step)
        return best._replace(secant=secant)

    # Mixing steps makes the noise 4 or 1.5 times as large, and a factor of 3 is for safety.
    left = best_estimate(lambda h: -line(-h) / h, (1, 2), 12 * noise)
    right = best_estimate(lambda h: line(h) / h, (1, 2), 12 * noise)
    central = best_estimate(lambda h: (line(h) - line(-h)) / (2 * h), (2, 4), 4.5 * noise)
    secant = max(left.secant, right.secant, central.secant)
    if left.overlaps(right):
        # Beside a kink or the edge of the domain, only the far side has room for a good step.
        agree = central.overlaps(left) and central.overlaps(right)
        best = min([left, right, central] if agree else [left, right], key=lambda x: x.error)
        return best._replace(secant=secant)
    lower, upper = sorted([left, right])
    low, high = lower.value - lower.error, upper.value + upper.error
    error, step = min(left.error, right.error), max(left.step, right.step)
    return Slope((low + high) / 2, error, (high - low) / 2 - error, step, secant)


def cubic_residual(values: Array) -> Array:
    """How far `values` (12, ...), taken at `POINTS`, stray from the cubic that fits them best."""
    return np.abs(_TO_RESIDUAL @ (values - values[0])).max(axis=0)


def roughness(line: Callable[[float], Array], width: float, away: float = 0) -> tuple[Array, Array]:
    """The `cubic_residual` and the range of the values, over a stretch on each side of 0.

    Rounding is much the same on both sides. A kink or a jump is not, so trust the smoother side.
    """
    sides = [np.array([line(side * (away + width * t)) for t in POINTS]) for side in (-1, 1)]
    left, right = map(cubic_residual, sides)
    residual = np.minimum(np.fmax(left, right), 3 * np.fmin(left, right))
    extent = np.fmin(*(np.ptp(values, axis=0) for values in sides))
    return np.nan_to_num(residual, posinf=0), np.nan_to_num(extent, posinf=0)


def noise_of(line: Line, size: float, reach: float) -> float:
    """The noise of a function whose value is about `size`. On `line`, t = 1 is the size of x."""
    rough, has_moved = roughness(line, TINY)
    is_float32 = not has_moved and size == float(np.float32(size)) and (size * 256) % 1 != 0
    noise = max(float(rough), size * (2.0**-24 if is_float32 else 2.0**-53))
    for width in (1e-11, 1e-8, reach):  # in a long sum, rounding builds up over longer stretches
        rough, _ = roughness(line, width)
        if noise < rough < 50 * noise:  # if it is far rougher, it may be a ripple or a kink
            noise = float(rough)
    height = stair_height(line, noise, TINY, reach) if rough > noise else 0.0
    if height < max(1e-5 * size, abs(line(reach)) / 100):  # unlike the jumps of np.floor
        noise = max(noise, height)
    return noise or math.ulp(1)  # log(1 + tiny) is exactly 0, but has the rounding error of 1


def noise_of_gradient(line: Callable[[float], Array], largest_entry: float) -> Array:
    """The noise of each entry of a gradient. A gradient has real jumps too, hence the caps."""
    fine, extent = roughness(line, TINY)
    float32, _ = roughness(line, 4e-6, away=1e-4)
    # sigmoid(x) - 1 may be tiny, but has the rounding error of 1: it stays level, and then jumps.
    near_one = np.where(extent, 0, roughness(line, 3e-2)[0])
    return fine + np.minimum(float32, 1e-5 * largest_entry) + np.minimum(near_one, 2e-16)


def first_jump(line: Line, reach: float) -> float:
    """For a line that is level around 0: how far it jumps, where it first moves at all."""
    level, moved = 0.0, reach
    for _ in range(60):
        middle = (level + moved) / 2
        level, moved = (middle, moved) if line(middle) == 0 else (level, middle)
    return abs(line(moved))


def stair_height(line: Line, noise: float, smallest: float, reach: float) -> float:
    """The height of the jumps within `reach` on both sides of 0, or 0 if there are none."""
    line = cache(line)

    def rise(a: float, b: float) -> float:
        return abs(line(b) - line(a))

    def jump(a: float, b: float) -> float:
        """Halve the stretch again and again: a bend shrinks, and a jump does not."""
        while rise(a, b) > 3 * noise and abs(b - a) >= max(smallest, TINY * abs(b)):
            middle = (a + b) / 2
            a, b = (a, middle) if rise(a, middle) > rise(middle, b) else (middle, b)
        # Just past a stair, f is level. If it keeps rising, this is only a steep part. If its
        # flanks are steep, it is near a pole, where stairs are far higher than they are at 0.
        height, flanks = rise(a, b), rise(0.999 * a, a) + rise(b, 1.001 * b)
        is_stair = rise(b, 2 * b - a) < height / 4 and flanks < height / 4 + rise(0, a) / 100
        return height if is_stair and height > 3 * noise else 0.0

    while reach > 100 * smallest:
        if (right := jump(0, reach)) and (left := jump(0, -reach)):
            return max(left, right)
        reach /= 100
    return 0.0
