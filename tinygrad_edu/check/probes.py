"""A probe compares the claimed slope along one direction with the measured one.

If there are few entries, each gets a probe. Otherwise they are probed in groups, each along a
random direction. A group that fails is halved until one entry stands alone, so finding one wrong
entry in a million takes twenty halvings.
"""

import math

import numpy as np

from ..ops.op import Array
from .problem import TOLERANCE, Part, Problem, norm
from .slopes import POINTS, TINY, Slope, cubic_residual, first_jump, slope_of, stair_height

MOST_ALONE = 256  # up to this many entries in all, each is probed alone
SINGLES, GROUPS = 8, 12  # otherwise, for each argument or parameter


class Probe:
    """Along one entry of `problem.x`, with the weight 1, or along several with random weights."""

    def __init__(self, problem: Problem, part: Part, entries: Array) -> None:
        self.problem, self.part, self.entries = problem, part, entries
        self.is_single = len(entries) == 1
        sizes, claims = problem.bending_scale[entries], problem.claims[entries]
        size = float(sizes.min())
        direction = problem.random_factors[entries] * sizes / size
        self.weights = np.ones(1) if self.is_single else direction
        self.claim = float(claims @ self.weights)
        self.line = problem.line(self.weights, entries)
        scales = problem.rounding_scale[entries] / np.abs(self.weights)
        self.smallest = TINY * float(scales.min())  # the shortest step to try
        # The signs are random, so the rounding errors of the terms add as squares do.
        spread = norm(claims * self.weights) * min(math.sqrt(len(entries)), 3)
        self.claim_error = TOLERANCE * spread

        # First try the plain checker's step. Agreement to seven digits is no accident.
        step = 6e-6 * size  # the cube root of float64's precision
        right, left = self.line(step) / step, self.line(-step) / -step
        self.slope = Slope((left + right) / 2, 0.0)
        if not (self.fits and abs(right - left) < 1e4 * self.claim_error):
            self.slope = slope_of(self.line, problem.noise, self.smallest, 2 * max(size, 1.0))
        if not self.fits:
            claim_noise = norm(problem.claim_noise[entries] * self.weights)
            self.claim_error = problem.tolerance * spread + claim_noise
        while self.is_single and not self.fits and self._stepped_over_kink():
            self.slope = slope_of(self.line, problem.noise, self.smallest, self.slope.step / 2)

        # `precision` is the error that could have passed, relative to the entry or a typical one.
        value, error, kink, _, secant = self.slope
        own = abs(value) + kink if self.is_single else np.abs(claims).min()
        self.size = max(own, problem.typical_claim)
        uncertainty = self.error if self.is_single else self.error + kink
        scale = self.size if self.size > self.error else max(self.size, secant)
        self.precision = uncertainty / scale if uncertainty < scale else float(uncertainty > 0)
        # Agreement proves little if the error bar is over a tenth of the gradient, and of `secant`.
        is_vague = uncertainty > self.error or self.error > max(0.1 * secant, 1e-12)
        self.is_doubtful = not self.fits or (self.precision > 0.1 and is_vague)
        # Only a single entry can prove it wrong: kinks in a group may add up to any slope.
        can_compare = math.isfinite(self.claim) or error < max(0.1 * self.size, 1e-12)
        self.is_proven_wrong = self.is_single and not self.fits and can_compare

    @property
    def name(self) -> str:
        index = np.unravel_index(self.entries[0] - self.part.start, self.part.shape)
        if not (self.is_single and index):
            return self.part.name
        return f"{self.part.name}{[int(i) for i in index]}"

    @property
    def error(self) -> float:
        return self.slope.error + self.claim_error

    @property
    def fits(self) -> bool:
        return self.slope.distance(self.claim) <= self.error

    def _stepped_over_kink(self) -> bool:
        """Whether the gradient shows a kink or a peak within the step. Noise may hide it in f."""
        (entry,) = self.entries
        negligible = (self.slope.distance(self.claim) - self.error) / 10 + self.claim_error
        for step in (-self.slope.step, self.slope.step):
            if abs(self.problem.gradient_at(step, entry)[entry] - self.claim) < negligible:
                continue
            shifts = [math.copysign(self.smallest, step), *(step * POINTS[1:])]
            claims = [self.problem.gradient_at(shift, entry)[entry] for shift in shifts]
            if cubic_residual(np.array(claims)) > negligible:
                return True
        return False

    def raise_noise_for_stairs(self) -> bool:
        """If f has stairs here that exceed `problem.noise`, raise that and return True."""
        slope, reach = self.slope.value, max(self.smallest / TINY, 1) / 50
        noise, line = self.problem.noise, self.line
        height = stair_height(lambda t: line(t) - slope * t, noise, self.smallest, reach)
        if not height and slope == 0:
            # The loss of a confident softmax may round to 0, and then has stairs on one side only.
            # Such a jump counts as a stair if it is as small as float32's rounding of x.
            size = max(self.problem.bending_scale.max(), 1)
            jumps = [first_jump(line, side * 100 * size) for side in (-1, 1)]
            height = max((x for x in jumps if 3 * noise < x < 1e-6 * size), default=0)
        self.problem.noise = max(noise, height)
        return height > 0


def probes_of(problem: Problem) -> list[Probe]:
    """Probes that cover every entry."""
    probes = [probe for part in problem.parts for probe in _probes_of_part(problem, part)]
    _halve(problem, probes, enough=1, rough=1e-3)
    doubtful = [p for p in probes if p.is_single and p.is_doubtful]
    if any(p.raise_noise_for_stairs() for p in doubtful[:3]):
        return probes_of(problem)  # again, with wider error bars
    return probes


def _probes_of_part(problem: Problem, part: Part) -> list[Probe]:
    shuffled = problem.context.rng.permutation(np.arange(part.start, part.stop))
    is_small = problem.x.size <= MOST_ALONE or len(shuffled) <= 32
    singles, rest = np.split(shuffled, [len(shuffled) if is_small else SINGLES])
    sample = [Probe(problem, part, entry) for entry in singles[:, None]]
    # Entries of like size go together, so that large ones do not hide an error in a small one.
    by_size = rest[np.argsort(np.abs(problem.claims[rest]), stable=True)]
    groups = [Probe(problem, part, x) for x in np.array_split(by_size, GROUPS) if x.size]
    _halve(problem, groups, enough=3 - sum(p.is_proven_wrong for p in sample))
    return sample + groups


def _halve(problem: Problem, probes: list[Probe], enough: int, rough: float = math.inf) -> None:
    """Halve groups that fail or are less precise than `rough`, until `enough` entries fail."""
    # A budget of calls rather than of seconds, so that every machine gives the same report.
    calls = problem.context.progress
    limit = calls.done + 3000 + 2 * 10**8 // (problem.x.size + 2000)
    while sum(p.is_proven_wrong for p in probes) < enough and calls.done < limit:
        groups = [p for p in probes if not p.is_single and (not p.fits or p.precision > rough)]
        if not groups:
            return
        # First the smallest group that fails, and then the roughest.
        group = min(groups, key=lambda p: (p.fits, -p.precision if p.fits else len(p.entries)))
        probes.remove(group)
        probes += [Probe(problem, group.part, x) for x in np.array_split(group.entries, 2)]
