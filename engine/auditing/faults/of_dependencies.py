"""A dependency that fails, hangs or slows down."""

from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar

from engine.auditing.faults.base import Fault, Strike, canary_of, harmless, inject
from engine.auditing.peak import HOUR, Peak
from engine.auditing.setups import Setup
from engine.results.trust import total_wait
from engine.searching.edges import ladder, rounded
from engine.spec.audit import FaultKind

ASSUMED = "an assumed dependency"
SLOWDOWN_SECONDS, MAX_SLOWDOWN = 600, 50


class OfDependency(Fault):
    def _strike(self, peak: Peak, setup: Setup, length: float, **incident: Any) -> Strike:
        """A job meets the fault as it begins, however seldom jobs come: the longest of the types that are alike."""
        traits = attrgetter("retry", "timeout", "delivery", "limits")
        types = sorted(self.types, key=peak.typical, reverse=True)
        alike = {(traits(setup.rules(name)), setup.pools_of(name)): name for name in reversed(types)}
        canaries = {name: canary_of(peak, name) for name in alike.values()}
        jobs = [inject(each, duration=harmless(setup, name, peak.typical(name))) for name, each in canaries.items()]
        hit = incident | {"at": 0, "duration": length, "dependency": self.target}
        return Strike([hit, *jobs], length, canaries=canaries)


class Outage(OfDependency):
    family: ClassVar[FaultKind] = "outage"
    unit = "seconds"

    def usual(self, peak: Peak) -> float:
        return 1800

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        retrying = min(total_wait(setup.cell, name) or 0 for name in self.types)
        longest = max(2 * HOUR, 2 * aim, rounded(1.25 * retrying, 2) if retrying < 5 * HOUR else 0)
        return sorted({0.1, 1, 4, *ladder(15, longest, aim)})

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        return self._strike(peak, setup, size, kind="outage", effect="hang" if self.family == "hang" else "error")

    def describe(self, size: str) -> str:
        return f"an outage{self.of} for {size}"


class Hang(Outage):
    family = "hang"

    def usual(self, peak: Peak) -> float:
        return 300

    def describe(self, size: str) -> str:
        return f"a hang{self.of} for {size}"


class Slowdown(OfDependency):
    family, unit = "slowdown", "factor"

    def usual(self, peak: Peak) -> float:
        return 3

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        bearable = rounded(2 * HOUR / max(map(peak.longest, self.types)), 2)
        return [1.04, *ladder(1.5, max(min(MAX_SLOWDOWN, bearable), 2 * aim), aim, step=1.5)]

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        strike = self._strike(peak, setup, SLOWDOWN_SECONDS, kind="slowdown", factor=size)
        return replace(strike, length=SLOWDOWN_SECONDS + size * max(map(peak.longest, self.types)))

    def describe(self, size: str) -> str:
        return f"a {SLOWDOWN_SECONDS // 60}-minute slowdown{self.of} by {size}"
