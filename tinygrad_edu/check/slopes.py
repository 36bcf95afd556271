"""The slope of a function of one number, with an error bar, and no step size to choose.

Small steps drown in rounding, and large ones see the curve bend. The rounding error is known, so
start small: each larger step gives a tighter error bar, until one disagrees with those before it.
Starting large would not do, since large steps agree with each other across kinks and ripples.

The rounding error, or noise, is measured, since it may hide inside f. `(x + 1e7) - 1e7` looks like
x and is a staircase with steps of 1e-9; so is anything that passes through float32. Over a short
stretch a smooth function is a cubic, and what is left is noise.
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
TINY = 1e-14  # of x: some fifty units in the last place
POINTS = (np.arange(12) + np.arange(12) ** 2 * math.sqrt(2) % 1 * 0.8 + 1e-6) / 12  # irregular
_CUBICS = np.vander(POINTS - 0.5, 4)
_OFF_CUBIC = np.eye(len(POINTS)) - _CUBICS @ np.linalg.pinv(_CUBICS)


class Slope(NamedTuple):
    value: float
    error: float
    kink: float = 0.0  # the one-sided slopes are value ± kink
    step: float = 0.0  # the largest that went into it
    secant: float = 0.0  # how steep f is over the last step tried, which gives a zero slope a scale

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

    def climb(quotient: Line, powers: tuple[int, int], rounding: float) -> Slope:
        """`quotient(h)` is off by `rounding / h`, and by multiples of these `powers` of h."""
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
            # Near 0 the slope of x log x drifts as much at every scale, even those that rounding
            # hides. So bending counts once for each shorter step that left the domain of f.
            error = bar + bending * max(past_edge - 2, 2)
            if error < best.error:
                best = Slope(value, error, step=step)
        return best._replace(secant=secant)

    # Mixing steps makes the noise 4 or 1.5 times as large, and a factor of 3 is for safety.
    left = climb(lambda h: -line(-h) / h, (1, 2), 12 * noise)
    right = climb(lambda h: line(h) / h, (1, 2), 12 * noise)
    central = climb(lambda h: (line(h) - line(-h)) / (2 * h), (2, 4), 4.5 * noise)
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


def off_cubic(values: Array) -> Array:
    """The largest residual about a cubic, of `values` (12, ...) that were taken at `POINTS`."""
    return np.abs(_OFF_CUBIC @ (values - values[0])).max(axis=0)


def roughness(line: Callable[[float], Array], width: float, away: float = 0) -> tuple[Array, Array]:
    """The residual about a cubic, and the range, of a stretch on each side of 0.

    Rounding is much the same on both sides. A kink or a jump is not, so the quieter side counts.
    """
    sides = [np.array([line(side * (away + width * t)) for t in POINTS]) for side in (-1, 1)]
    left, right = map(off_cubic, sides)
    residual = np.minimum(np.fmax(left, right), 3 * np.fmin(left, right))
    extent = np.fmin(*(np.ptp(values, axis=0) for values in sides))
    return np.nan_to_num(residual, posinf=0), np.nan_to_num(extent, posinf=0)


def noise_of(line: Line, size: float, reach: float) -> float:
    """The noise of a function whose value is about `size`, along a line where t = 1 is x's size."""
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
    return noise or math.ulp(1)  # log(1 + tiny) is 0 throughout, but it was rounded as 1 is


def noise_of_gradient(line: Callable[[float], Array], largest_entry: float) -> Array:
    """The noise of each entry of a gradient. A gradient has real jumps too, hence the caps."""
    fine, extent = roughness(line, TINY)
    float32, _ = roughness(line, 4e-6, away=1e-4)
    # sigmoid(x) - 1 may be tiny, but it is rounded as 1 is: it stands still, and then jumps.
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
        # A stair is level next door, and a steep rise is not. Near a pole, f is far steeper than
        # at 0, and so its stairs are far higher than the ones that count.
        height, flanks = rise(a, b), rise(0.999 * a, a) + rise(b, 1.001 * b)
        is_stair = rise(b, 2 * b - a) < height / 4 and flanks < height / 4 + rise(0, a) / 100
        return height if is_stair and height > 3 * noise else 0.0

    while reach > 100 * smallest:
        if (right := jump(0, reach)) and (left := jump(0, -reach)):
            return max(left, right)
        reach /= 100
    return 0.0
