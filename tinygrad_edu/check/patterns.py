"""What kind of mistake it is. Each guess at the true gradient is held to the measured slopes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..ops.op import Array
from .probes import Probe
from .problem import Part
from .survey import Survey

FAULTS = ("shape", "sign", "transpose", "scale", "entries", "other")


class Pattern(NamedTuple):
    fault: str
    text: str  # a sentence about the gradient, to follow the name of its argument


def pattern_of(part: Part, survey: Survey) -> Pattern:
    """The first pattern that fits."""
    probes = [probe for probe in survey.probes if probe.part is part]
    claims = survey.gauge.claims[part.span].reshape(part.shape)
    if _fits(-claims, probes):
        return Pattern("sign", "the sign is flipped.")
    if any(_fits(guess, probes) for guess in _transposes(claims)):
        return Pattern("transpose", "the gradient is transposed.")
    if factors := _factors(probes):
        return Pattern("scale", _scaled(*factors))

    sample = [probe for probe in survey.sample if probe.part is part]
    wrong = sum(not probe.fits for probe in sample)
    convictions = [probe for probe in probes if probe.convicts]
    hint = _hint(convictions)
    if 2 * wrong < len(sample):
        count = f"{len(convictions)} found among {claims.size:,}"
        return Pattern("entries", f"only some entries are wrong ({count}).{hint}")
    if not claims.any():
        return Pattern("other", "the gradient is zero throughout, and should not be.")
    count = f"{wrong} of {len(sample)}" + (" sampled" if len(sample) < claims.size else "")
    return Pattern("other", f"entries are wrong ({count}), by no common factor.{hint}")


def _fits(guess: Array, probes: list[Probe]) -> bool:
    for probe in probes:
        terms = np.ravel(guess)[probe.entries - probe.part.span.start] * probe.weights
        slack = probe.error + 1e-6 * np.hypot.reduce(np.nan_to_num(np.abs(terms)))
        if not probe.slope.distance(terms.sum()) <= slack:
            return False
    return True


def _transposes(claims: Array) -> Iterator[Array]:
    if claims.ndim > 1:  # a transpose of another shape may have been reshaped to fit
        *batch, rows, columns = claims.shape
        yield claims.reshape(*batch, columns, rows).mT
        yield claims.reshape(claims.shape[::-1]).T


def _factors(probes: list[Probe]) -> tuple[float, float] | None:
    """The range of the k for which each claim is k times its slope, if there is such a k."""
    low, high = -math.inf, math.inf  # of 1 / k
    for probe in probes:
        if not math.isfinite(probe.claim) or not probe.claim and not probe.fits:
            return None
        if probe.claim:
            slope = probe.slope
            slack = slope.error + slope.kink + probe.allowance * abs(slope.value / probe.claim)
            a, b = sorted((slope.value + side * slack) / probe.claim for side in (-1, 1))
            low, high = max(low, a), min(high, b)
    return (1 / high, 1 / low) if low <= high and (low > 0 or high < 0) else None


def _scaled(low: float, high: float) -> str:
    middle = (low + high) / 2
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, 10))
    factor = next((k for k in roundings if low <= k <= high), middle)
    text = f"the gradient is {factor:.9g} times the true one."
    ratio = max(abs(middle), 1 / abs(middle))
    n = round(min(ratio, 1e18))
    if n < 2 or abs(ratio - n) > n * max(abs((high - low) / middle), 1e-6) or middle < 0:
        return text
    if n == 2:
        return f"{text} Is the 2 from a square, or the 1/2 before it, on one side only?"
    of_f, of_gradient = ("mean", "sum") if middle > 1 else ("sum", "mean")
    return f"{text} Is {n} the batch size? f may take a {of_f}, and the gradient a {of_gradient}."


def _hint(wrong: list[Probe]) -> str:
    if not any(math.isfinite(probe.claim) for probe in wrong):
        return " They are not finite: look for 0/0 or 0 * inf."
    if not any(probe.claim for probe in wrong):
        return " They are zero: is a mask too strict, or a loop too short?"
    if not any(probe.slope.distance(0.0) > probe.error for probe in wrong):
        return " They should be zero: is a mask missing, or does f ignore this argument?"
    return ""
