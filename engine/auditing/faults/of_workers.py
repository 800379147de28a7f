"""Workers that are lost, die or are told to stop."""

from dataclasses import replace
from typing import ClassVar

from engine.auditing.faults.base import Data, Fault, Strike, Unit, canary_of, harmless, inject, pickup_time
from engine.auditing.peak import Peak
from engine.auditing.setups import Changes, Setup
from engine.searching.edges import ladder


class OfPool(Fault):
    unit: ClassVar[Unit] = "workers"

    @property
    def pool(self) -> str:
        return self.target or ""

    def usual(self, peak: Peak) -> float:
        return 1

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        return ladder(1, setup.most_workers(self.pool), aim)

    def _keeping_one(self, setup: Setup) -> Changes:
        """A probe's jobs stop coming, so a pool that then scaled to zero would never find the jobs that it lost."""
        scaler = setup.scaler(self.pool)
        return {(*setup.scaler_path(self.pool), "min"): 1} if scaler and not scaler.min else {}

    def _busy(self, peak: Peak, setup: Setup, seconds: float, incident: Data) -> Strike:
        """Every slot runs a job that has so long to go."""
        name, lead = self.types[0], pickup_time(setup, self.types[0])
        pools = [setup.pools[each] for each in setup.pools_of(name)]
        canary, duration = canary_of(peak, name), harmless(setup, name, seconds + 2 * lead * pools[0].speed)
        at_once = batch.size if (batch := setup.rules(name).batch) else 1
        incidents = [
            inject(canary, count=max(setup.slots_for(name), 1) * at_once, duration=duration / at_once),
            incident | {"at": lead, "pool": self.pool},
        ]
        length = lead + duration + setup.pools[self.pool].restart
        return Strike(incidents, length, changes=self._keeping_one(setup), canaries={name: canary})


class LostWorkers(OfPool):
    family, passes = "lost_workers", False

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        return Strike(changes=setup.resized(self.pool, max(setup.most_workers(self.pool) - int(size), 0)))

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        most = setup.most_workers(self.pool)
        return ladder(1, most - bool(setup.scaler(self.pool) and aim < most), aim)

    def describe(self, size: str) -> str:
        return f"losing {size}{self.of} for good"


class Crash(OfPool):
    family = "crash"

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        return self._busy(peak, setup, 0, {"kind": "crash", "count": int(size)})

    def describe(self, size: str) -> str:
        return f"a crash of {size}{self.of}"


class ScaleDown(OfPool):
    family, only_harms = "scale_down", True

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        return sorted({1, aim})

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        """The pool is held at its largest, since its scaler would choose its own moment."""
        most, path, scaler = setup.most_workers(self.pool), setup.pool_path(self.pool), setup.scaler(self.pool)
        grace = scaler.grace if scaler and scaler.grace is not None else setup.grace(self.pool)
        resize = {"kind": "resize", "workers": max(most - int(size), 0)}
        strike = self._busy(peak, setup, max(map(peak.longest, self.types)), resize)
        back = strike.incidents[1] | {"at": strike.incidents[1]["at"] + grace + 1, "workers": most}
        changes = {(*path, "grace"): grace, (*path, "workers"): most}
        if scaler:
            changes[*setup.scaler_path(self.pool), "min"] = most
        return replace(strike, incidents=[*strike.incidents, back], length=strike.length + grace, changes=changes)

    def describe(self, size: str) -> str:
        return f"scaling down by {size}{self.of}"


def deploy_of(setup: Setup, pool: str, at: float) -> Data:
    return {"kind": "deploy", "at": at, "pool": pool, "grace": setup.grace(pool)}


class Deploy(OfPool):
    family, unit = "deploy", "deploys"

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        return list(range(1, max(3, int(aim)) + 1))

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        """Each comes just after the longest usual job has begun."""
        name = max(self.types, key=peak.longest)
        canary, lead = canary_of(peak, name), pickup_time(setup, name)
        duration = harmless(setup, name, peak.longest(name))
        gap = min(setup.grace(self.pool), duration) + setup.pools[self.pool].restart + 60
        others = [pool for pool in setup.pools_of(name) if pool != self.pool]
        incidents = []
        for at in (gap * number for number in range(int(size))):
            # For a moment no other pool can take the job.
            incidents += [{"kind": "partition", "at": at, "duration": lead, "pool": pool} for pool in others]
            incidents += [inject(canary, at, duration=duration), deploy_of(setup, self.pool, at + lead)]
        return Strike(incidents, gap * size + duration, changes=self._keeping_one(setup), canaries={name: canary})

    def describe(self, size: str) -> str:
        return self.title if size == self.show(1) else f"a series of {size}{self.of}"
