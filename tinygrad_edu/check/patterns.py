"""What kind of mistake is it? Undo each kind, such as a flipped sign, and see if the probes fit."""

import math
from bisect import bisect_left

import numpy as np

from ..ops.op import Array, Shape
from .probes import Probe
from .problem import Part, Problem, finite, norm

FAULTS = ("swapped", "shape", "sign", "transpose", "scale", "penalty", "entries", "other")
SWAPPED = "this is the gradient for {}. Mend their order."
SAMPLE = 32  # entries of a large argument, to tell whether most are wrong


def pattern_of(problem: Problem, part: Part, all_probes: list[Probe]) -> tuple[str, str]:
    """The first fault that fits the wrong gradient of `part`, and a sentence about it."""
    probes, claims = [p for p in all_probes if p.part is part], part.of(problem.claims)
    for other in (x for x in problem.parts if x.shape == part.shape and x is not part):
        theirs = [p for p in all_probes if p.part is other]
        if any(abs(p.slope.value) > 10 * p.error for p in theirs) and _fits(claims, theirs):
            return "swapped", SWAPPED.format(other.name)
    if _fits(-claims, probes):
        return "sign", "the sign is flipped."
    if claims.ndim > 1:  # a transpose of another shape may have been reshaped to fit
        *batch, rows, columns = claims.shape
        guesses = claims.reshape(*batch, columns, rows).mT, claims.reshape(claims.shape[::-1]).T
        if any(_fits(guess, probes) for guess in guesses):
            return "transpose", "the gradient is transposed."
    pattern = _scale_or_penalty(claims, part.of(problem.x), probes)
    return pattern or _wrong_entries(problem, part, probes)


def _terms(gradient: Array, probe: Probe) -> Array:
    """The terms of the dot product of `gradient` with the direction of `probe`."""
    return np.ravel(gradient)[probe.entries - probe.part.start] * probe.weights


def _fits(guess: Array, probes: list[Probe], factor: float = 1) -> bool:
    """Whether `guess` is `factor` times the true gradient."""
    for probe in probes:
        terms = _terms(guess, probe)
        rounding = max(probe.claim_error, probe.problem.tolerance * norm(terms)) / abs(factor)
        if not probe.slope.distance(terms.sum() / factor) <= probe.slope.error + rounding:
            return False
    return True


def _scale_or_penalty(claims: Array, x: Array, probes: list[Probe]) -> tuple[str, str] | None:
    """Fit claimed = a * true + b * x. A mistake in a penalty on sum(x**2) gives such a b."""
    slopes = np.array([p.slope.value for p in probes])
    errors = np.array([p.error + p.slope.kink for p in probes]) + 1e-15 * norm(slopes) + 1e-300
    claimed, xs = (np.array([_terms(v, p).sum() for p in probes]) for v in (claims, x))

    def solve(target: Array, *columns: Array) -> Array:
        """The factors with which `columns` come nearest to `target`, in units of the error bars."""
        basis = finite(np.transpose(columns / errors))
        units = np.abs(basis).max(axis=0) + 1e-300
        return np.linalg.lstsq(basis / units, finite(target / errors))[0] / units

    if _fits(0 * x, probes):  # f is flat, so any huge factor would fit
        return None
    guesses = [(1 / solve(slopes, claimed)[0], 0)]
    if not _fits(solve(slopes, xs)[0] * x, probes):  # or else a and b cannot be told apart
        u, v = solve(slopes, claimed, xs)
        guesses += [(1, solve(claimed - slopes, xs)[0]), (1 / u, -v / u)]
    for a, b in guesses:
        rest, extra = claims - b * x, f"an extra {b:.4g} times the argument"
        if b and np.sum(np.abs(b * xs / a) > 3 * errors) < 4:
            continue  # a few entries would fit some a and b by chance
        if not (math.isfinite(a) and _fits(rest, probes, a)):
            continue
        if a == 1:
            return "penalty", f"the gradient has {extra}. Look at the penalty's term."
        return "scale", (f"apart from {extra}, " if b else "") + _scaled(rest, a, probes)
    return None


def _scaled(claims: Array, factor: float, probes: list[Probe]) -> str:
    roundings = (float(f"{factor:.{digits}g}") for digits in range(1, 18))
    roundest = next(k for k in roundings if _fits(claims, probes, k))
    text = f"the gradient is {roundest:.9g} times the true one."
    for n in probes[0].problem.context.batch_sizes - {0, 1, 2}:  # a 2 often comes from a square
        for k, of_f, of_gradient in [(n, "mean", "sum"), (1 / n, "sum", "mean")]:
            if _fits(claims, probes, k):
                hint = f"f may take a {of_f}, and the gradient a {of_gradient}."
                return f"{text} Is {n} the batch size? {hint}"
    return text


def _wrong_entries(problem: Problem, part: Part, probes: list[Probe]) -> tuple[str, str]:
    """How many entries are wrong, and the row, column or stretch that they fill, if any."""
    fits = {int(p.entries[0]): p.fits for p in probes if p.is_single}

    def is_wrong(block: Array) -> bool:
        known = [fits.get(entry) for entry in block.ravel().tolist()]
        return False in known or (None in known and not Probe(problem, part, block.ravel()).fits)

    def sampled(block: Array) -> list[bool]:
        is_known, sample = all(entry in fits for entry in block.flat), list[bool]()
        for entry in problem.context.rng.permutation(block.ravel()):
            if not is_known and (len(sample) == SAMPLE or sample == [True] * 8):
                break  # wrong entries are slow to measure, and eight in a row say enough
            sample.append(is_wrong(entry))
        return sample

    block, index, where = np.arange(part.start, part.stop).reshape(part.shape), [], ""
    size, sample = block.size, sampled(block)
    found = sum(p.is_proven_wrong for p in probes)
    if found > 1 and not all(sample):
        for axis, n in enumerate(part.shape):  # cut the rows that are right off both ends
            rows = np.moveaxis(block, axis, 0)
            start = bisect_left(range(n - 1), True, key=lambda i: is_wrong(rows[: i + 1]))
            stop = n - bisect_left(range(n - 1), True, key=lambda i: is_wrong(rows[n - i - 1 :]))
            block = np.moveaxis(rows[start:stop], 0, axis)
            index.append({1: str(start), n: ":"}.get(stop - start, f"{start}:{stop}"))
        if block.size < size and np.mean(sampled(block)) > 0.7:
            where = f" They fill {part.name}[{', '.join(index)}]."
    if np.mean(sample) < 0.5:
        return "entries", f"only some entries are wrong ({found} found among {size:,}).{where}"
    if not part.of(problem.claims).any():
        return "other", "the gradient is zero throughout, and should not be."
    count = f"{sum(sample)} of {len(sample)}" + (" sampled" if len(sample) < size else "")
    return "other", f"entries are wrong ({count}).{where}"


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
