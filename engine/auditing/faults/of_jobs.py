"""Single jobs that go wrong."""

from dataclasses import dataclass
from typing import Literal

from engine.auditing.faults.base import Fault, Strike, canary_of, harmless, inject, pickup_time, time_limits
from engine.auditing.peak import HOUR, Peak
from engine.auditing.setups import Setup
from engine.searching.edges import ladder, rounded

MAX_POISON = 1000


@dataclass(frozen=True)
class Poison(Fault):
    """The poison jobs themselves are not counted: nothing could save them."""

    effect: Literal["crash", "hang", "error"] = "crash"
    family, unit = "poison", "jobs"

    @property
    def kind(self) -> str:
        return "poison" if self.effect == "crash" else f"poison_{self.effect}"

    def usual(self, peak: Peak) -> float:
        return 1 if self.effect == "crash" else 3

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        slots = setup.slots_for(self.types[0])
        return sorted({*map(round, ladder(1, max(min(2 * slots, MAX_POISON), 10, aim), aim, step=3))})

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        name = self.types[0]
        poison = canary_of(peak, name, poison_rate=1, poison_effect=self.effect)
        # Only the first has the busiest key: jobs of one key could merge, or wait for each other and take no slot.
        jobs = [inject(poison, measured=False) | ({"key": peak.busiest_key} if poison.keys else {})]
        if self.effect == "crash" and any(setup.pools[pool].concurrency > 1 for pool in setup.pools_of(name)):
            # Its worker runs other jobs too, however idle it usually is. They are brief, so as to delay nothing.
            brief = {"duration": harmless(setup, name, min(peak.typical(name), max(1, 2 * pickup_time(setup, name))))}
            jobs = [jobs[0] | brief, inject(peak.job_type(name), count=max(setup.slots_for(name) - 1, 1)) | brief]
        jobs += [inject(poison, count=int(size) - 1, measured=False)] if size > 1 else []
        return Strike(jobs, canaries={name: poison})

    def describe(self, size: str) -> str:
        does = {"crash": "crash their workers", "hang": "hang", "error": "always fail"}[self.effect]
        return self.title if size == self.show(1) else f"getting {size}{self.of} that {does}"


class LongJob(Fault):
    family, unit = "long_job", "seconds"

    def usual(self, peak: Peak) -> float:
        return rounded(3 * peak.longest(self.types[0]), 2)

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        """A job that only just passes a lease can do harm where a longer one, which times out, does not."""
        limits = [rounded(1.02 * each) for each in time_limits(setup, self.types[:1]) if each <= 12 * HOUR]
        longest = max([HOUR, 2 * aim, *(rounded(1.2 * each, 2) for each in limits)])
        return ladder(rounded(min([peak.typical(self.types[0]), *limits]) / 2), longest, aim, *limits, step=4)

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        canary = canary_of(peak, self.types[0])
        return Strike([inject(canary, duration=size)], size, canaries={self.types[0]: canary})

    def describe(self, size: str) -> str:
        return f"a job{self.of} that runs for {size}"
