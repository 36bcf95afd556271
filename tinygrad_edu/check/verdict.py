"""Probe a problem, and decide whether its gradient is right, wrong or cannot be judged."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from .patterns import FAULTS, pattern_of
from .probes import Probe, probes_of
from .problem import Part, Problem, max_abs
from .report import MOST_SHOWN, Entry, Report, listed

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
IN_FLOAT32 = (
    "The gradient is right in float64, but not in the float32 that you passed: for {} it gives "
    "{:.4g} in place of {:.4g}. Look for an overflow, or a difference of two nearly equal numbers."
)
TOO_SMALL = (
    "The gradient for {} is too small to measure, beside the rounding of f. Check at a point "
    "where it does not vanish, or check that layer on its own."
)


def judge(problem: Problem, allow_nan: bool = False) -> Report:
    if not problem.is_finite.any() or (np.isnan(problem.y).any() and not allow_nan):
        return problem.report("undecided", NOT_FINITE)
    claims, negligible = problem.claims, 1e-5 * problem.typical_claim + 1e-12
    if _is_random(problem, calls=3):
        return problem.report("undecided", RANDOM)
    growth = problem.gradient_at(0) - claims  # from one call to the next, at the same point
    if np.any(np.abs(growth) > negligible):
        if np.allclose(problem.gradient_at(0), claims + 2 * growth, atol=negligible):
            return problem.report("undecided", ADDS_UP)
        return problem.report("wrong", UNSTEADY, fault="other")

    probes = problem.probes = probes_of(problem)
    doubts = sorted((p for p in probes if p.is_doubtful), key=lambda p: not p.is_single)
    if doubts and _is_random(problem, calls=30):  # a rare event can escape three calls
        return problem.report("undecided", RANDOM)
    wrong = [p for p in doubts if p.is_proven_wrong]
    suspects = list(dict.fromkeys(p.part for p in wrong))
    unmeasured = list(_unmeasured(problem, probes))
    wrong.sort(key=lambda p: (-p.slope.distance(p.claim), p.entries[0]))
    report = partial(
        problem.report,
        precision=max(problem.tolerance, *(p.precision for p in probes)),
        entries=tuple(_entry(p) for p in (wrong or doubts)[:MOST_SHOWN] if p.is_single),
        notes=(*_coverage(problem, probes), *problem.notes),
    )
    if not doubts and not unmeasured:
        if problem.is_float32 and (trouble := _trouble_in_float32(problem)):
            return report("undecided", trouble)
        return report("right", *_on_kinks(probes))
    if not doubts:
        return report("undecided", TOO_SMALL.format(listed(unmeasured)))
    if not wrong:
        return report("undecided", _why_undecided(doubts[0]))
    if _is_constant(problem, [p for p in probes if p.part in suspects or not problem.in_place]):
        return report("undecided", CONSTANT.format(listed(suspects)))

    patterns = defaultdict[tuple[str, str], list[Part]](list)
    for part in suspects:
        patterns[pattern_of(problem, part, probes)].append(part)
    findings = [f"{listed(parts)}: {text}" for (_, text), parts in patterns.items()]
    if others := [part for parts in [*patterns.values()][MOST_SHOWN:] for part in parts]:
        findings[MOST_SHOWN:] = [f"Wrong too: {listed(others)}."]
    doubted = {*unmeasured, *(p.part for p in doubts)}
    if right := [part for part in problem.parts if part not in doubted]:
        findings.append(f"Right: {listed(right)}.")
    fault = max((fault for fault, _ in patterns), key=FAULTS.index)
    return report("wrong", *findings, *_on_kinks(wrong), fault=fault)


def _is_random(problem: Problem, calls: int) -> bool:
    """Whether f differs from call to call, by more than a change in the order of a sum."""
    return any(abs(problem.change(problem.x)) > 1e-14 * problem.magnitude for _ in range(calls))


def _trouble_in_float32(problem: Problem) -> str:
    """All was measured in float64. Does the code give that gradient in the user's dtype too?"""
    claims, given = problem.claims, problem.gradient_in_float32()
    unavoidable = np.abs(problem.gradient_at(1e-7) - claims)  # from rounding x itself
    negligible = 1e-5 + 1e-3 * max_abs(claims)  # as for a bias before batch norm
    for part in problem.parts:
        size, blur = max_abs(part.of(claims)), max_abs(part.of(unavoidable))
        is_near = np.abs(part.of(given - claims)) <= max(0.01 * size, 100 * blur, negligible)
        if (is_off := ~is_near & np.isfinite(part.of(claims))).any():
            right, got = (np.extract(is_off, part.of(x))[0] for x in (claims, given))
            return IN_FLOAT32.format(part.name, got, right)
    return ""


def _is_constant(problem: Problem, probes: list[Probe]) -> bool:
    """Whether f ignores the entries of these `probes`. If so, gradcheck was probably misused."""
    if any(p.slope.secant or p.slope.value for p in probes):
        return False
    if np.any(np.abs(problem.gradient_at(1e-3) - problem.claims) > 0):
        return True  # the gradient reads them, though f does not
    entries = np.concatenate([p.entries for p in probes])
    line = problem.line(
        np.abs(problem.random_factors * (problem.bending_scale + 1))[entries], entries
    )
    return line(-100) == line(100) == 0  # or else it is only flat nearby, as relu is


def _unmeasured(problem: Problem, probes: list[Probe]) -> Iterator[Part]:
    """The parts whose gradient is not zero, yet so small that its opposite would have passed."""
    seen = {p.part for p in probes if abs(p.claim) > 3 * p.error or p.slope.kink}
    for part in problem.parts:
        size = np.abs(part.of(problem.claims)).max(initial=0)
        if part in seen or not size:
            continue
        # A gradient that is 0 on paper comes out as rounding noise, and that is right. It happens
        # to a bias before batch norm, and at a minimum, where the gradient grows a step away.
        cancels = seen and size <= 10 * part.of(problem.claim_noise).max()
        is_minimum = np.abs(part.of(problem.gradient_at(1e-6))).max() > 100 * size
        if not (cancels or is_minimum):
            yield part


def _why_undecided(probe: Probe) -> str:
    where, noise = probe.name, probe.problem.noise
    if probe.slope.kink and not probe.is_single:
        return f"{where} sits on too many kinks to check one by one. Add a little noise to it."
    if math.isinf(probe.slope.error):
        return f"f fails on both sides of {where}. Check at a point inside its domain."
    if math.isinf(probe.claim) or probe.slope.secant * 100 * probe.smallest > noise:
        return f"f jumps or is infinitely steep at {where}. Check at a point nearby."
    return (
        f"Rounding drowns the slope at {where}: f is blurred by {noise:.0e}. Take large "
        "constants out of f, compute it in float64, or check at a point where it is steeper."
    )


def _on_kinks(probes: list[Probe]) -> Iterator[str]:
    kinks = sorted((p for p in probes if p.slope.kink and p.is_single), key=lambda p: p.entries[0])
    if kinks:
        value, error, kink, *_ = kinks[0].slope
        low, high = (x if abs(x) > 2 * error else 0 for x in (value - kink, value + kink))
        yield (
            f"f has a kink at {listed(kinks)}. There, anything between the one-sided slopes is "
            f"right: from {low:.6g} to {high:.6g} at {kinks[0].name}."
        )


def _entry(p: Probe) -> Entry:
    return Entry(p.name, p.claim, p.slope.value, p.error + p.slope.kink, p.slope.kink > 0)


def _coverage(problem: Problem, probes: list[Probe]) -> Iterator[str]:
    total, singles = problem.x.size, [p for p in probes if p.is_single]
    if groups := len(probes) - len(singles):
        how = f"{len(singles)} one by one, and the rest along {groups} random directions"
        yield f"Checked all {total:,} entries: {how}."
    else:
        yield f"Checked {total:,} of {total:,} entries, one by one."
    if not any(p.claim or p.is_doubtful or p.slope.kink for p in probes):
        yield "f is constant here, as its gradient says, which tests little. Try another point."
    if tiny := sum(p.fits and 0 < abs(p.claim) < p.slope.error for p in singles):
        yield f"Too small to tell from zero, given the rounding of f: {tiny} of them."
