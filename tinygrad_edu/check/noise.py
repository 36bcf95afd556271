"""How much a function's values are blurred by rounding. It is measured, since it may hide inside.

`(x + 1e7) - 1e7` looks like x and is a staircase with steps of 1e-9; so is anything that passes
through float32. Over a short stretch a smooth function is a cubic, and what is left is noise.
"""

import math
from collections.abc import Callable

import numpy as np

from ..ops.op import Array
from .slopes import Line

TINY = 1e-14  # of x: some fifty units in the last place
POINTS = (np.arange(12) + np.arange(12) ** 2 * math.sqrt(2) % 1 * 0.8 + 1e-6) / 12  # irregular
_CUBICS = np.vander(POINTS - 0.5, 4)
_OFF_CUBIC = np.eye(len(POINTS)) - _CUBICS @ np.linalg.pinv(_CUBICS)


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


def noise_of(line: Line, magnitude: float, widest: float) -> float:
    """The noise of a function of size `magnitude`, along a line whose t = 1 is the size of x.

    Over the shortest stretch all roughness is noise. Longer ones meet wider stairs, but also
    ripples and kinks, so they count only if they are not much rougher, or if they hold jumps.
    """
    fine, has_moved = roughness(line, TINY)
    noise = max(float(fine), _rounding_of(magnitude, bool(has_moved)))
    for width in (1e-11, 1e-8, 1e-5, 1e-3):
        if not has_moved and width >= 1e-5:  # x may be far smaller than what it is added to
            width = max(width, widest)
        rough, extent = roughness(line, width)
        is_slight = rough < max(1e-5 * magnitude, extent / 100)  # unlike the jumps of np.floor
        if is_slight and (
            rough < 50 * noise or width <= widest and _has_stairs(line, width, noise, rough)
        ):
            noise = max(noise, float(rough))
        has_moved = has_moved or extent
    # log(1 + tiny) is 0 throughout, but it was rounded as 1 is.
    return noise if has_moved else noise or math.ulp(1)


def _rounding_of(y: float, has_moved: bool) -> float:
    """The rounding of the result itself. If tiny steps do not move it, it may be a float32."""
    is_float32 = not has_moved and y == float(np.float32(y)) and (y * 256) % 1 != 0
    return y * (2.0**-24 if is_float32 else 2.0**-53)


def _has_stairs(line: Line, width: float, noise: float, rough: float) -> bool:
    """Whether jumps, rather than bends, make this stretch `rough`."""
    step = width / 1e5
    slope = np.median([line(t + step) - line(t) for t in width * POINTS[:5]]) / step
    return stair_height(line, float(slope), noise, TINY, width) > rough / 100


def noise_of_gradient(line: Callable[[float], Array], largest_entry: float) -> Array:
    """The noise of each entry of a gradient. A gradient has real jumps too, hence the caps."""
    fine, extent = roughness(line, TINY)
    float32, _ = roughness(line, 4e-6, away=1e-4)
    # sigmoid(x) - 1 may be tiny, but it is rounded as 1 is: it stands still, and then jumps.
    near_one = np.where(extent, 0, roughness(line, 3e-2)[0])
    return fine + np.minimum(float32, 1e-5 * largest_entry) + np.minimum(near_one, 2e-16)


def stair_height(line: Line, slope: float, noise: float, smallest: float, widest: float) -> float:
    """The height of the jumps that lie close by on both sides of 0, if there are any, else 0.

    `slope` is the slope between jumps. This finds what `noise_of` cannot, such as float16.
    """
    reach = widest
    while reach > 100 * smallest:
        if (right := _jump(line, slope, noise, reach, smallest)) and (
            left := _jump(line, slope, noise, -reach, smallest)
        ):
            return max(left, right)
        reach /= 100
    return 0.0


def _jump(line: Line, slope: float, noise: float, reach: float, smallest: float) -> float:
    """The height of a jump before `reach`, by bisection: a bend shrinks, and a jump does not."""

    def level(t: float) -> float:
        return line(t) - slope * t

    ends = [(0.0, 0.0), (reach, level(reach))]
    while True:
        (a, at_a), (b, at_b) = ends
        if not abs(at_b - at_a) > 3 * noise:
            return 0.0
        if abs(b - a) < max(smallest, TINY * abs(b)):
            return abs(at_b - at_a) if _is_stair(level, a, b) else 0.0
        middle = (a + b) / 2
        at_middle = level(middle)
        is_in_first_half = abs(at_middle - at_a) > abs(at_b - at_middle)
        ends[1 if is_in_first_half else 0] = middle, at_middle


def _is_stair(line: Line, a: float, b: float) -> bool:
    """Whether the jump from `a` to `b` is a rounding error like those at 0."""
    at_a, at_b = line(a), line(b)
    slight = abs(at_b - at_a) / 4
    # A steep rise is as steep next door, and a stair is not.
    is_sudden = abs(line(2 * b - a) - at_b) < slight
    # Near a pole f is far steeper than at 0, and so its stairs are far higher.
    flanks = abs(at_a - line(0.999 * a)) + abs(line(1.001 * b) - at_b)
    return is_sudden and flanks < slight + abs(at_a) / 100
