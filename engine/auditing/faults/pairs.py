"""The likeliest faults that come together."""

from dataclasses import replace

from engine.auditing.faults.base import Strike
from engine.auditing.faults.of_dependencies import Hang, Outage
from engine.auditing.faults.of_traffic import Load
from engine.auditing.faults.of_workers import LostWorkers, deploy_of
from engine.auditing.peak import Peak
from engine.auditing.setups import Setup


class _DeployDuring(Outage):
    @property
    def kind(self) -> str:
        return f"{self.family}+deploy"

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        strike = super().strike(peak, setup, size)
        pools = dict.fromkeys(pool for name in self.types for pool in setup.pools_of(name))
        deploys = [deploy_of(setup, pool, min(size / 2, 5)) for pool in pools]
        return replace(strike, incidents=[*strike.incidents, *deploys])

    def describe(self, size: str) -> str:
        return f"a deploy during {super().describe(size)}"


class DeployInOutage(_DeployDuring):
    pass


class DeployInHang(_DeployDuring, Hang):
    pass


class LoadWithLostWorker(Load):
    @property
    def kind(self) -> str:
        return "load+lost_workers"

    def usual(self, peak: Peak) -> float:
        return 1

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        return replace(LostWorkers(self.target, self.types).strike(peak, setup, 1), load=size)

    def describe(self, size: str) -> str:
        return f"{super().describe(size)} with a worker{self.of} lost"
