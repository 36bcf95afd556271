"""The slope of a function of one number, with a bound on its error, and no step size to choose.

Small steps drown in rounding, and large ones see the curve bend. The rounding error is known, so
start small: each larger step gives a tighter error bar, until one disagrees with those before it.
Starting large would not do, since large steps agree with each other across kinks and ripples.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

Line = Callable[[float], float]  # t -> f(x + t * direction) - f(x), or NaN where f fails

RATIO = math.e  # from step to step; irrational, so that rounding errors do not repeat
SAFETY = 3  # the noise is known from a sample only, so every bar is this much wider
SHARP = 1e-8  # a relative error that is not worth reducing
_ERROR = attrgetter("error")


class Slope(NamedTuple):
    value: float
    error: float
    kink: float = 0.0  # the one-sided slopes are value ± kink
    step: float = 0.0  # the largest that went into it
    secant: float = 0.0  # how steep f is over the last step, which gives a zero slope a scale

    def distance(self, claim: float) -> float:
        """How far `claim` lies outside the one-sided slopes."""
        return max(abs(claim - self.value) - self.kink, 0.0) if math.isfinite(claim) else math.inf

    def overlaps(self, other: Slope) -> bool:
        return abs(self.value - other.value) <= self.error + other.error


class _Extrapolation:
    """Difference quotients at growing steps, extrapolated to a step of zero (Richardson)."""

    def __init__(self, powers: tuple[int, ...], gain: float) -> None:
        self.powers = powers  # of the step, in the error terms to cancel
        self.gain = gain  # the noise in an estimate, in units of f's noise over the smallest step
        self.row: list[float] = []
        self.low, self.high = -math.inf, math.inf  # where all bars so far overlap
        self.last = 0.0  # so that the first estimate, which nothing confirms, is wholly uncertain
        self.best, self.is_improving = Slope(0.0, math.inf), True

    def add(self, quotient: float, step: float, noise: float, past_edge: int) -> None:
        self.is_improving &= math.isfinite(quotient)
        if not self.is_improving:
            return
        row = [quotient]
        for finer, power in zip(self.row, self.powers):
            row.append(finer + (finer - row[-1]) / (RATIO**power - 1))
        self.row = row
        if len(row) > len(self.powers):
            rounding = SAFETY * self.gain * noise / step * RATIO ** len(self.powers)
            self._update_best(step, rounding, past_edge - len(row))

    def _update_best(self, step: float, rounding: float, unseen: int) -> None:
        estimate = self.row[-1]
        bar = rounding + SHARP / 1000 * abs(estimate)
        self.low, self.high = max(self.low, estimate - bar), min(self.high, estimate + bar)
        self.is_improving = self.low <= self.high
        if self.is_improving:
            # Bending adds an error too: compare with a shorter step, and with a lower order.
            # Near 0, the slope of x log x drifts as much at every scale. So count the drift once
            # for each `unseen` step, between the edge of the domain and the shortest one used.
            drift = abs(estimate - self.last) * max(unseen, 1)
            bending = drift + abs(estimate - self.row[-2])
            self.best = min(self.best, Slope(estimate, bar + bending, step=step), key=_ERROR)
            self.last = estimate


def slope_of(line: Line, noise: float, smallest: float, largest: float) -> Slope:
    """The slope of `line` at 0, from steps between `smallest` and `largest`.

    >>> slope = slope_of(lambda t: max(3 * t, t), noise=1e-16, smallest=1e-14, largest=1.0)
    >>> round(slope.value, 6), round(slope.kink, 6)
    (2.0, 1.0)
    """
    left, right = _Extrapolation((1, 2), gain=4), _Extrapolation((1, 2), gain=4)
    central = _Extrapolation((2, 4), gain=1.5)
    step, secant = _first_useful_step(line, noise, smallest, largest), 0.0
    past_edge = 0  # how many steps have left the domain of f on one side
    while step <= largest and (left.is_improving or right.is_improving or central.is_improving):
        below, above = line(-step), line(step)
        past_edge += not math.isfinite(above - below)
        left.add(-below / step, step, noise, past_edge)
        right.add(above / step, step, noise, past_edge)
        central.add((above - below) / (2 * step), step, noise, past_edge)
        secant = max((abs(y) / step for y in (below, above) if math.isfinite(y)), default=secant)
        if max(left.best.error, right.best.error) < SHARP * abs(central.best.value):
            break
        step *= RATIO
    return _combined(left.best, right.best, central.best)._replace(secant=secant)


def _first_useful_step(line: Line, noise: float, step: float, largest: float) -> float:
    """Skip the steps that are far too small to move f."""
    while (ahead := 1e5 * step) < largest and abs(line(ahead)) + abs(line(-ahead)) <= noise:
        step *= 1000
    return step


def _combined(left: Slope, right: Slope, central: Slope) -> Slope:
    if left.overlaps(right):
        # Beside a kink or the edge of the domain, only the far side has room for a good step.
        agree = central.overlaps(left) and central.overlaps(right)
        return min([left, right, central] if agree else [left, right], key=_ERROR)
    lower, upper = sorted([left, right])
    low, high = lower.value - lower.error, upper.value + upper.error
    error = min(left.error, right.error)
    return Slope((low + high) / 2, error, (high - low) / 2 - error, max(left.step, right.step))
