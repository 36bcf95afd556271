"""Which directions to probe: every entry if there are few, else groups that cover them all.

A group that fails is halved until one entry stands alone, so finding one wrong entry in a million
takes twenty halvings. A group that was measured roughly is halved too, as far as the budget goes.
"""

import math

import numpy as np

from .probes import Probe, Prober
from .problem import Part

FEW = 256  # up to this many entries in all, each is probed alone
SINGLES, GROUPS = 8, 12  # otherwise, for each argument or parameter
SAMPLE = 32  # single entries, at most, that show whether most of a wrong argument is wrong
ENOUGH = 3  # wrong entries to track down in one argument
ROUGH = 1e-3  # a group's precision that is worth improving


class Sampling:
    """The probes that cover one problem. A group that is halved gives way to its halves."""

    def __init__(self, prober: Prober, rng: np.random.Generator) -> None:
        self.prober, self.rng = prober, rng
        self.sample: list[Probe] = []  # the single entries that were chosen at random
        self.probes = [probe for part in prober.problem.parts for probe in self._cover(part)]
        self._halve(self.probes, enough=1, rough=ROUGH)

    @property
    def proven_wrong(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.is_proven_wrong]

    @property
    def doubts(self) -> list[Probe]:
        return [probe for probe in self.probes if not probe.fits or probe.is_vague]

    def _cover(self, part: Part) -> list[Probe]:
        shuffled = self.rng.permutation(np.arange(part.span.start, part.span.stop))
        is_small = self.prober.claims.size <= FEW or len(shuffled) <= SAMPLE
        singles, rest = np.split(shuffled, [len(shuffled) if is_small else SINGLES])
        sample = [self.prober.probe(part, entry) for entry in singles[:, None]]
        # Entries of like size go together, so that large ones do not hide an error in a small one.
        by_size = rest[np.argsort(np.abs(self.prober.claims[rest]), stable=True)]
        groups = [self.prober.probe(part, x) for x in np.array_split(by_size, GROUPS) if x.size]
        self._halve(groups, enough=ENOUGH - sum(probe.is_proven_wrong for probe in sample))
        if any(probe.is_proven_wrong for probe in sample + groups):
            for entry in rest[: SAMPLE - SINGLES, None]:
                if sum(-1 if probe.fits else 1 for probe in sample) >= SINGLES:
                    break  # clearly most are wrong, and wrong entries are slow to measure
                sample.append(self.prober.probe(part, entry))
        self.sample += sample
        return sample + groups

    def _halve(self, probes: list[Probe], enough: int, rough: float = math.inf) -> None:
        """Halve the groups that fail or are `rough`, until `enough` entries are proven wrong."""
        # A budget of calls rather than of seconds, so that every machine gives the same report.
        limit = self.prober.calls + 3000 + 2 * 10**8 // (self.prober.claims.size + 2000)
        while sum(p.is_proven_wrong for p in probes) < enough and self.prober.calls < limit:
            groups = [p for p in probes if not p.is_single and (not p.fits or p.precision > rough)]
            if not groups:
                return
            # First the smallest group that fails, and then the roughest.
            group = min(groups, key=lambda p: (p.fits, -p.precision if p.fits else len(p.entries)))
            probes.remove(group)
            probes += [self.prober.probe(group.part, x) for x in np.array_split(group.entries, 2)]
