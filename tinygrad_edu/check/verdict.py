"""From a problem to its report: probe it, and say what the probes show."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from .patterns import FAULTS, pattern_of
from .probes import Gauge, Probe
from .problem import Misshapen, Problem
from .report import Entry, Report, Verdict
from .survey import Survey

MOST_SHOWN = 5  # entries in the table, and arguments in the text

NOT_FINITE = "f is not finite at this point, so it has no slope. Check at another point."
RANDOM = (
    "f is random: it gave different results at the same point. Call model.eval() to switch dropout "
    "off. Inside f, make any random generator from a fixed seed, and reset any recurrent state."
)
UNSTEADY = (
    "The gradient differs from call to call, though f does not. Does it add to a buffer that is "
    "never cleared, or draw a mask of its own?"
)
TOO_FLAT = (
    "f does not change at all near this point, though the gradient does. Rounding may have "
    "swallowed the change: check at a point where f has a slope, or compute it in float64."
)


def judge(problem: Problem, rng: np.random.Generator) -> Report:
    if not math.isfinite(problem.magnitude):
        return Report("undecided", (NOT_FINITE,))
    try:
        gauge = Gauge(problem, rng)
    except Misshapen as error:
        return Report("wrong", (str(error),), "shape", error.op)
    if problem.is_random(3):
        return Report("undecided", (RANDOM,))
    if np.any(np.abs(gauge.gradient_along(0) - gauge.claims) > 1e-5 * gauge.typical + 1e-12):
        return Report("wrong", (UNSTEADY,), "other")

    survey = Survey(gauge, rng)
    while any(map(gauge.finds_stairs, [probe for probe in survey.doubts if probe.is_single][:3])):
        survey = Survey(gauge, rng)
    if not survey.doubts:
        return _report("right", survey, _on_kinks(survey.probes), [])
    if problem.is_random(30):  # a rare event can escape three calls
        return Report("undecided", (RANDOM,))
    if not survey.convictions:
        doubts = sorted(survey.doubts, key=lambda probe: not probe.is_single)
        return _report("undecided", survey, [_doubt(doubts[0], gauge)], doubts)
    if _is_too_flat(survey):
        return _report("undecided", survey, [TOO_FLAT], survey.convictions)
    return _wrong(survey)


def _wrong(survey: Survey) -> Report:
    wrong = survey.convictions
    parts = dict.fromkeys(probe.part for probe in wrong)
    patterns = {part: pattern_of(part, survey) for part in parts}
    names: dict[str, list[str]] = {}
    for part, pattern in patterns.items():
        names.setdefault(pattern.text, []).append(part.name)
    findings = [f"{_listed(group)}: {text}" for text, group in names.items()]
    if len(findings) > MOST_SHOWN:
        findings[MOST_SHOWN:] = [f"Wrong too: {_listed(sum([*names.values()][MOST_SHOWN:], []))}."]
    doubted = {probe.part for probe in survey.doubts}
    if sound := [part.name for part in survey.gauge.problem.parts if part not in doubted]:
        findings.append(f"Right: {_listed(sound)}.")
    wrong.sort(key=lambda probe: (-probe.slope.distance(probe.claim), probe.entries[0]))
    fault = max((pattern.fault for pattern in patterns.values()), key=FAULTS.index)
    return _report("wrong", survey, [*findings, *_on_kinks(wrong)], wrong, fault)


def _is_too_flat(survey: Survey) -> bool:
    gauge = survey.gauge
    if any(probe.slope.secant or probe.slope.value for probe in survey.probes):
        return False
    return bool(np.any(np.abs(gauge.gradient_along(1e-3) - gauge.claims) > 0))


def _doubt(probe: Probe, gauge: Gauge) -> str:
    where = probe.part.entry(probe.entries[0]) if probe.is_single else probe.part.name
    if probe.slope.kink and not probe.is_single:
        return (
            f"{where} sits on more kinks than can be checked one by one. Add a little noise to it."
        )
    if math.isinf(probe.slope.error):
        return f"f fails on both sides of {where}. Check at a point inside its domain."
    rise = probe.slope.secant * 1e-12 * gauge.own[probe.entries[0]]
    if math.isinf(probe.claim) or rise > gauge.noise:
        return f"f jumps or is infinitely steep at {where}. Check at a point nearby."
    return (
        f"Rounding drowns the slope at {where}: f is blurred by {gauge.noise:.0e}. Take large "
        "constants out of f, compute it in float64, or check at a point where it is steeper."
    )


def _on_kinks(probes: list[Probe]) -> Iterator[str]:
    kinks = sorted((p for p in probes if p.slope.kink and p.is_single), key=lambda p: p.entries[0])
    if kinks:
        slope, names = kinks[0].slope, [probe.part.entry(probe.entries[0]) for probe in kinks]
        sides = (slope.value - slope.kink, slope.value + slope.kink)
        low, high = (side if abs(side) > 2 * slope.error else 0 for side in sides)
        yield (
            f"f has a kink at {_listed(names)}. There, anything between the one-sided slopes is "
            f"right: from {low:.6g} to {high:.6g} at {names[0]}."
        )


def _report(
    verdict: Verdict,
    survey: Survey,
    findings: Iterable[str],
    worst: list[Probe],
    fault: str | None = None,
) -> Report:
    precision = max(survey.gauge.tolerance, *(probe.precision for probe in survey.probes))
    notes = (*_coverage(survey), *survey.gauge.problem.remarks)
    shown = tuple(_entry(probe) for probe in worst if probe.is_single)[:MOST_SHOWN]
    return Report(verdict, tuple(findings), fault, None, precision, shown, notes)


def _entry(probe: Probe) -> Entry:
    name, slope = probe.part.entry(probe.entries[0]), probe.slope
    return Entry(name, probe.claim, slope.value, probe.error + slope.kink, slope.kink > 0)


def _coverage(survey: Survey) -> Iterator[str]:
    total, singles = survey.gauge.claims.size, [p for p in survey.probes if p.is_single]
    groups = len(survey.probes) - len(singles)
    if not groups:
        yield f"Checked {total:,} of {total:,} entries, one by one."
    else:
        yield (
            f"Checked all {total:,} entries: {len(singles)} one by one, and the rest along "
            f"{groups} random directions."
        )
    if not (survey.gauge.claims.any() or survey.doubts or any(p.slope.kink for p in singles)):
        yield "The gradient is zero throughout, which tests little. Try another point as well."
    if faint := sum(p.fits and 0 < abs(p.claim) < p.slope.error for p in singles):
        yield f"Too small to tell from zero, given the rounding of f: {faint} of them."


def _listed(names: list[str]) -> str:
    rest = len(names) - MOST_SHOWN
    return ", ".join(names[:MOST_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
