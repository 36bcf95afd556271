"""Which directions to probe: every entry if there are few, else groups that cover them all.

A group that fails is halved until one entry stands alone, so finding one wrong entry in a million
takes twenty halvings. A group that was measured roughly is halved too, as far as the budget goes.
"""

from __future__ import annotations

import heapq

import numpy as np

from ..ops.op import Array
from .probes import Probe, Prober
from .problem import Part

FEW = 256  # up to this many entries in all, each is probed alone
SINGLES, GROUPS = 8, 12  # otherwise, for each argument or parameter
SAMPLE = 32  # single entries, at most, that show whether most of a wrong argument is wrong
ENOUGH = 3  # wrong entries to track down in one argument
ROUGH = 1e-3  # a group's precision that is worth improving


class Sampling:
    def __init__(self, prober: Prober, rng: np.random.Generator) -> None:
        self.prober, self.rng = prober, rng
        self.probes: list[Probe] = []  # those that stand; a halved group gives way to its halves
        self.sample: list[Probe] = []  # the single entries among them that were chosen blindly
        for part in prober.problem.parts:
            self._cover(part, part.span.start + rng.permutation(part.span.stop - part.span.start))
        if not self.proven_wrong:
            self._sharpen()

    @property
    def proven_wrong(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.is_proven_wrong]

    @property
    def doubts(self) -> list[Probe]:
        return [probe for probe in self.probes if not probe.fits or probe.is_vague]

    def _cover(self, part: Part, shuffled: Array) -> None:
        is_small = self.prober.claims.size <= FEW or len(shuffled) <= SAMPLE
        count = len(shuffled) if is_small else SINGLES
        sample = self._singles(part, shuffled[:count])
        # Entries of like size go together, so that large ones do not hide an error in a small one.
        rest = shuffled[count:][
            np.argsort(np.abs(self.prober.claims[shuffled[count:]]), stable=True)
        ]
        groups = [] if is_small else np.array_split(rest, GROUPS)
        found = self._track_down([self.prober.probe(part, group) for group in groups], sample)
        if any(probe.is_proven_wrong for probe in sample + found):
            for entry in shuffled[count:SAMPLE, None]:
                if sum(-1 if probe.fits else 1 for probe in sample) >= SINGLES:
                    break  # most are wrong, by a clear lead, and wrong entries are slow to measure
                sample.append(self.prober.probe(part, entry))
        self.sample += sample
        self.probes += sample + found

    def _singles(self, part: Part, entries: Array) -> list[Probe]:
        return [self.prober.probe(part, entry) for entry in entries[:, None]]

    def _halves(self, group: Probe) -> list[Probe]:
        return [self.prober.probe(group.part, half) for half in np.array_split(group.entries, 2)]

    def _track_down(self, groups: list[Probe], sample: list[Probe]) -> list[Probe]:
        """Halve the groups that fail, depth first, until enough single entries are proven wrong."""
        settled: list[Probe] = []
        wrong, limit = sum(probe.is_proven_wrong for probe in sample), self._call_limit() + 3000
        while groups and wrong < ENOUGH and self.prober.calls < limit:
            probe = groups.pop()
            if probe.fits or probe.is_single:
                settled.append(probe)
                wrong += probe.is_proven_wrong
            else:
                groups += self._halves(probe)
        return settled + groups

    def _sharpen(self) -> None:
        """Halve the roughest group, again and again. Fewer entries meet fewer kinks."""
        queue = [(_urgency(probe), i, probe) for i, probe in enumerate(self.probes)]
        heapq.heapify(queue)
        count, limit = len(queue), self._call_limit()
        while queue[0][0] < -ROUGH and self.prober.calls < limit:
            halves = self._halves(heapq.heappop(queue)[2])
            for half in halves:
                heapq.heappush(queue, (_urgency(half), count := count + 1, half))
            if any(half.is_proven_wrong for half in halves):
                break
        self.probes = [probe for _, _, probe in queue]

    def _call_limit(self) -> int:
        """A budget of calls rather than of seconds, so that every machine gives the same report."""
        return self.prober.calls + 2 * 10**8 // (self.prober.claims.size + 2000)


def _urgency(probe: Probe) -> float:
    """The most urgent is the lowest: a group that fails, the smallest first, then a rough one."""
    if probe.is_single:
        return 0.0
    return -probe.precision if probe.fits else -1 - 1 / len(probe.entries)
