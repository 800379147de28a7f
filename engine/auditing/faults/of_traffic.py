"""More jobs than usual."""

from typing import ClassVar

from engine.auditing.faults.base import Fault, Strike, inject
from engine.auditing.peak import HOUR, Peak
from engine.auditing.setups import Setup
from engine.searching.edges import ladder, rounded
from engine.spec.audit import FaultKind

BURST_SECONDS = 300
MAX_BURST, MAX_LOAD = 1_000_000, 20


class Load(Fault):
    family, unit, passes = "load", "factor", False

    def usual(self, peak: Peak) -> float:
        return 1.5

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        return ladder(1, max(MAX_LOAD, 2 * aim), aim, step=1.5)

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        return Strike(load=size)

    def describe(self, size: str) -> str:
        return f"{size} the load"


class NoFault(Load):
    """The usual load, at a size of 1."""


class Burst(Fault):
    family: ClassVar[FaultKind] = "burst"
    unit = "jobs"

    def _rate(self, peak: Peak) -> float:
        """At which the first type alone would bring as much work as they all do."""
        first = self.types[0]
        return sum(map(peak.work, self.types)) * peak.rates[first] / peak.work(first) if peak.work(first) else 0

    def usual(self, peak: Peak) -> float:
        return max(round(rounded(self._rate(peak) * BURST_SECONDS, 1)), 10)

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        most = min(max(rounded(self._rate(peak) * HOUR, 1), 1000), MAX_BURST)
        return [1, *map(round, ladder(10, max(most, 2 * aim), aim, step=3))]

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        return Strike([inject(peak.job_type(self.types[0]), count=int(size))])

    def describe(self, size: str) -> str:
        return f"a burst of {size}{self.of}"


class NoisyKey(Burst):
    family = "noisy_key"

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        return Strike([inject(peak.job_type(self.types[0]), count=int(size), key="noisy", measured=False)])

    def describe(self, size: str) -> str:
        return f"one key that sends {size}{self.of} at once"
