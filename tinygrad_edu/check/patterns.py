"""What kind of mistake it is. Each guess at the true gradient is held to the measured slopes."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..ops.op import Array, Shape
from .probes import Probe
from .problem import Part
from .sampling import Sampling

FAULTS = ("swapped", "shape", "sign", "transpose", "scale", "penalty", "entries", "other")


class Pattern(NamedTuple):
    fault: str
    text: str  # a sentence about the gradient, to follow the name of its argument


def pattern_of(part: Part, sampling: Sampling, batch_sizes: set[int]) -> Pattern:
    """The first pattern that fits the wrong gradient of `part`."""
    probes = [probe for probe in sampling.probes if probe.part is part]
    claims = sampling.prober.claims[part.span].reshape(part.shape)
    for other in (x for x in sampling.prober.problem.parts if x.shape == part.shape):
        theirs = [p for p in sampling.probes if p.part is other is not part]
        if any(abs(p.slope.value) > 10 * p.error for p in theirs) and _fits(claims, theirs):
            return Pattern("swapped", f"this is the gradient for {other.name}. Mend their order.")
    if _fits(-claims, probes):
        return Pattern("sign", "the sign is flipped.")
    if any(_fits(guess, probes) for guess in _transposes(claims)):
        return Pattern("transpose", "the gradient is transposed.")
    if factors := _factors(probes):
        return Pattern("scale", _scaled(*factors, batch_sizes))
    if pattern := _penalty(probes, sampling.prober.problem.x, batch_sizes):
        return pattern

    sample = [probe for probe in sampling.sample if probe.part is part]
    wrong = sum(not probe.fits for probe in sample)
    where = _filled_block(part, sampling)
    if 2 * wrong < len(sample):
        count = f"{sum(probe.is_proven_wrong for probe in probes)} found among {claims.size:,}"
        return Pattern("entries", f"only some entries are wrong ({count}).{where}")
    if not claims.any():
        return Pattern("other", "the gradient is zero throughout, and should not be.")
    count = f"{wrong} of {len(sample)}" + (" sampled" if len(sample) < claims.size else "")
    return Pattern("other", f"entries are wrong ({count}).{where}")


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


def _penalty(probes: list[Probe], x: Array, batch_sizes: set[int]) -> Pattern | None:
    """Fit claimed = a * true + b * x, as a mistake in a penalty on sum(x**2) would give."""
    claims, xs, slopes, errors = np.transpose(
        [(p.claim, x[p.entries] @ p.weights, p.slope.value, p.error + p.slope.kink) for p in probes]
    )
    errors = errors + 1e-7 * np.abs(slopes) + 1e-12 * np.abs(slopes).max() + 1e-300
    if not np.isfinite([claims, slopes, errors]).all() or _solve([xs], slopes, errors):
        return None  # if true is itself a multiple of x, a and b cannot be told apart
    # The error bars belong to the slopes, so solve true - claimed = u * x + v * claimed.
    gaps = slopes - claims
    u_alone = _solve([xs], gaps, errors)
    u, v = (*u_alone, 0) if u_alone else _solve([xs, claims], gaps, errors) or (0, 0)
    if np.sum(np.abs(u * xs) > 3 * errors) < 4:
        return None
    a, extra = 1 / (1 + v), f"an extra {-u / (1 + v):.4g} times the argument"
    if not v:
        return Pattern("penalty", f"the gradient has {extra}. Look at the penalty's term.")
    scaled = _scaled(a - abs(a) * 1e-5, a + abs(a) * 1e-5, batch_sizes)
    return Pattern("scale", f"apart from {extra}, {scaled}")


def _solve(columns: list[Array], target: Array, errors: Array) -> list[float]:
    """The factors with which `columns` add up to `target`, within `errors`, if there are any."""
    basis = np.nan_to_num(np.transpose(columns / errors))
    units = np.abs(basis).max(axis=0) + 1e-300
    factors = np.linalg.lstsq(basis / units, np.nan_to_num(target / errors))[0] / units
    return list(factors) if np.all(np.abs(basis @ factors - target / errors) <= 2) else []


def _filled_block(part: Part, sampling: Sampling) -> str:
    """A sentence on the row, column or stretch that the wrong entries fill, if they fill one."""
    known = {int(p.entries[0]): p.fits for p in sampling.probes if p.part is part and p.is_single}
    if sum(not fits for fits in known.values()) < 2 or all(not fits for fits in known.values()):
        return ""

    def is_wrong(block: Array) -> bool:
        fits = [known.get(entry) for entry in block.ravel().tolist()]
        return False in fits or None in fits and not sampling.prober.probe(part, block.ravel()).fits

    block, index = np.arange(part.span.start, part.span.stop).reshape(part.shape), []
    for axis, n in enumerate(part.shape):  # trim each end for as long as what is cut off is right
        rows = np.moveaxis(block, axis, 0)
        start = bisect_left(range(n - 1), True, key=lambda i: is_wrong(rows[: i + 1]))
        stop = n - bisect_left(range(n - 1), True, key=lambda i: is_wrong(rows[n - i - 1 :]))
        block = np.moveaxis(rows[start:stop], 0, axis)
        index.append(
            ":" if stop - start == n else str(start) if stop - start == 1 else f"{start}:{stop}"
        )
    sample = sampling.rng.permutation(block.ravel())[:12, None]
    if set(index) == {":"} or sum(map(is_wrong, sample)) <= 0.7 * len(sample):
        return ""
    return f" They fill {part.name}[{', '.join(index)}]."


def _scaled(low: float, high: float, batch_sizes: set[int]) -> str:
    """A sentence on the roundest factor between `low` and `high`."""
    middle = (low + high) / 2
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, 10))
    factor = next((k for k in roundings if low <= k <= high), middle)
    text = f"the gradient is {factor:.9g} times the true one."
    n = round(min(max(abs(middle), 1 / abs(middle)), 1e18))
    is_whole = any(low * (1 - 1e-6) <= k <= high * (1 + 1e-6) for k in (n, 1 / n))
    if n < 3 or n not in batch_sizes or not is_whole:  # a 2 more often comes from a square
        return text
    of_f, of_gradient = ("mean", "sum") if middle > 1 else ("sum", "mean")
    return f"{text} Is {n} the batch size? f may take a {of_f}, and the gradient a {of_gradient}."


def wrong_shape(name: str, wanted: Shape, shape: Shape) -> str:
    text = f"{name} has shape {wanted}, but its gradient has shape {shape}."
    if shape == wanted[::-1]:
        return f"{text} Transpose it."
    if math.prod(shape) == math.prod(wanted):
        return f"{text} Reshape it."
    if math.prod(shape) < math.prod(wanted):
        return f"{text} Each entry needs a number of its own."
    padded = (0,) * (len(shape) - len(wanted)) + wanted
    axes = " and ".join(str(k) for k, (a, b) in enumerate(zip(padded, shape)) if a != b)
    return f"{text} If {name} was broadcast, sum its gradient over axis {axes}."
