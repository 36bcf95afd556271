"""From a problem to its report: probe it, and say what the probes show."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..training.progress import Progress
from .patterns import FAULTS, pattern_of
from .probes import Probe, Prober
from .problem import Part, Problem, WrongShape
from .report import Entry, Report, Verdict
from .sampling import Sampling

MOST_SHOWN = 5  # entries in the table, and arguments in the text

NOT_FINITE = "f is not finite at this point, so it has no slope. Check at another point."
RANDOM = (
    "f is random: it gave different results at the same point. Call model.eval() to switch dropout "
    "off. Inside f, seed any random generator and reset any recurrent state. Let the backward pass "
    "update no weights."
)
UNSTEADY = "The gradient differs from call to call, though f does not. Does it draw its own mask?"
ADDS_UP = "The gradient grows by the same amount at each call. Clear its buffer before each one."
CONSTANT = (
    "f is constant: it does not change with {}, though the gradient says that it should. If f "
    "reads its model's own arrays, pass those very arrays as wrt=. If rounding may have swallowed "
    "the change, check at a point where f has a slope, or compute it in float64."
)
TOO_SMALL = (
    "The gradient for {} is too small to measure, beside the rounding of f. Check at a point "
    "where it does not vanish, or check that layer on its own."
)


@dataclass
class Judge:
    """What all the problems of one check share. Call it on a problem to get the report."""

    rng: np.random.Generator
    progress: Progress
    batch_sizes: set[int]  # the lengths of the arrays that f can reach

    def __call__(self, problem: Problem, allow_nan: bool = False) -> Report:
        return replace(self._judge(problem, allow_nan), subject=problem.subject)

    def _judge(self, problem: Problem, allow_nan: bool) -> Report:
        if not math.isfinite(problem.magnitude) or np.isnan(problem.y).any() and not allow_nan:
            return Report("undecided", (NOT_FINITE,))
        try:
            prober = Prober(problem, self.rng, self.progress)
        except WrongShape as error:
            sentence, op = error.args
            return Report("wrong", (sentence,), "shape", op)
        if prober.is_random(3):
            return Report("undecided", (RANDOM,))
        growth, slight = prober.gradient_along(0) - prober.claims, 1e-5 * prober.typical + 1e-12
        if np.any(np.abs(growth) > slight):
            if np.allclose(prober.gradient_along(0), prober.claims + 2 * growth, atol=slight):
                return Report("undecided", (ADDS_UP,))
            return Report("wrong", (UNSTEADY,), "other")

        sampling = Sampling(prober, self.rng)
        while any(map(prober.finds_stairs, [p for p in sampling.doubts if p.is_single][:3])):
            sampling = Sampling(prober, self.rng)  # again, with wider error bars
        if not sampling.doubts:
            if names := [part.name for part in _unmeasured(sampling)]:
                return _report("undecided", sampling, [TOO_SMALL.format(_listed(names))], [])
            return _report("right", sampling, _on_kinks(sampling.probes), [])
        if prober.is_random(30):  # a rare event can escape three calls
            return Report("undecided", (RANDOM,))
        if not (wrong := sampling.proven_wrong):
            doubts = sorted(sampling.doubts, key=lambda probe: not probe.is_single)
            return _report("undecided", sampling, [_why_undecided(doubts[0], prober)], doubts)
        if _is_constant(sampling):
            names = list(dict.fromkeys(probe.part.name for probe in wrong))
            return _report("undecided", sampling, [CONSTANT.format(_listed(names))], wrong)
        problem.probes = sampling.probes
        return _wrong(sampling, self.batch_sizes)


def _wrong(sampling: Sampling, batch_sizes: set[int]) -> Report:
    wrong = sampling.proven_wrong
    parts = dict.fromkeys(probe.part for probe in wrong)
    patterns = {part: pattern_of(part, sampling, batch_sizes) for part in parts}
    names: dict[str, list[str]] = {}
    for part, pattern in patterns.items():
        names.setdefault(pattern.text, []).append(part.name)
    findings = [f"{_listed(group)}: {text}" for text, group in names.items()]
    if others := sum([*names.values()][MOST_SHOWN:], []):
        findings[MOST_SHOWN:] = [f"Wrong too: {_listed(others)}."]
    doubted = {probe.part for probe in sampling.doubts}.union(_unmeasured(sampling))
    if right := [part.name for part in sampling.prober.problem.parts if part not in doubted]:
        findings.append(f"Right: {_listed(right)}.")
    wrong.sort(key=lambda probe: (-probe.slope.distance(probe.claim), probe.entries[0]))
    fault = max((pattern.fault for pattern in patterns.values()), key=FAULTS.index)
    return _report("wrong", sampling, [*findings, *_on_kinks(wrong)], wrong, fault)


def _is_constant(sampling: Sampling) -> bool:
    """Whether f ignores the arrays that seem wrong. Then the call may be at fault instead."""
    prober = sampling.prober
    suspects = {probe.part for probe in sampling.proven_wrong}
    probes = [p for p in sampling.probes if p.part in suspects or not prober.problem.in_place]
    if any(probe.slope.secant or probe.slope.value for probe in probes):
        return False
    if np.any(np.abs(prober.gradient_along(1e-3) - prober.claims) > 0):
        return True  # the gradient reads them, though f does not
    entries = np.concatenate([probe.entries for probe in probes])
    line = prober.line(
        entries, prober.jitter[entries] * np.maximum(prober.bending_scale[entries], 1)
    )
    return line(-100) == line(100) == 0  # or else it is only flat nearby, as relu is


def _unmeasured(sampling: Sampling) -> Iterator[Part]:
    """The parts whose gradient is not zero, yet so small that its opposite would have passed."""
    prober = sampling.prober
    seen = {p.part for p in sampling.probes if abs(p.claim) > 3 * p.error or p.slope.kink}
    for part in prober.problem.parts:
        size = np.abs(prober.claims[part.span]).max(initial=0)
        if part in seen or not size:
            continue
        # Two gradients are 0 on paper, and rounding noise in practice: that of a bias before batch
        # norm, beside others that were measured, and that at a minimum, which grows a step away.
        cancels = seen and size <= 10 * prober.claim_noise[part.span].max()
        if not (cancels or np.abs(prober.gradient_along(1e-6)[part.span]).max() > 100 * size):
            yield part


def _why_undecided(probe: Probe, prober: Prober) -> str:
    where = probe.name
    if probe.slope.kink and not probe.is_single:
        return f"{where} sits on too many kinks to check one by one. Add a little noise to it."
    if math.isinf(probe.slope.error):
        return f"f fails on both sides of {where}. Check at a point inside its domain."
    rise = probe.slope.secant * 1e-12 * prober.rounding_scale[probe.entries[0]]
    if math.isinf(probe.claim) or rise > prober.noise:
        return f"f jumps or is infinitely steep at {where}. Check at a point nearby."
    return (
        f"Rounding drowns the slope at {where}: f is blurred by {prober.noise:.0e}. Take large "
        "constants out of f, compute it in float64, or check at a point where it is steeper."
    )


def _on_kinks(probes: list[Probe]) -> Iterator[str]:
    kinks = sorted((p for p in probes if p.slope.kink and p.is_single), key=lambda p: p.entries[0])
    if kinks:
        slope, names = kinks[0].slope, [probe.name for probe in kinks]
        sides = (slope.value - slope.kink, slope.value + slope.kink)
        low, high = (side if abs(side) > 2 * slope.error else 0 for side in sides)
        yield (
            f"f has a kink at {_listed(names)}. There, anything between the one-sided slopes is "
            f"right: from {low:.6g} to {high:.6g} at {names[0]}."
        )


def _report(
    verdict: Verdict,
    sampling: Sampling,
    findings: Iterable[str],
    worst: list[Probe],
    fault: str | None = None,
) -> Report:
    precision = max(sampling.prober.tolerance, *(probe.precision for probe in sampling.probes))
    notes = (*_coverage(sampling), *sampling.prober.problem.remarks)
    entries = tuple(
        Entry(p.name, p.claim, p.slope.value, p.error + p.slope.kink, p.slope.kink > 0)
        for p in worst
        if p.is_single
    )
    return Report(verdict, tuple(findings), fault, None, precision, entries[:MOST_SHOWN], notes)


def _coverage(sampling: Sampling) -> Iterator[str]:
    total, singles = sampling.prober.claims.size, [p for p in sampling.probes if p.is_single]
    if groups := len(sampling.probes) - len(singles):
        how = f"{len(singles)} one by one, and the rest along {groups} random directions"
        yield f"Checked all {total:,} entries: {how}."
    else:
        yield f"Checked {total:,} of {total:,} entries, one by one."
    if not (sampling.prober.claims.any() or sampling.doubts or any(p.slope.kink for p in singles)):
        yield "f is constant here, as its gradient says, which tests little. Try another point."
    if tiny := sum(p.fits and 0 < abs(p.claim) < p.slope.error for p in singles):
        yield f"Too small to tell from zero, given the rounding of f: {tiny} of them."


def _listed(names: list[str]) -> str:
    rest = len(names) - MOST_SHOWN
    return ", ".join(names[:MOST_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
