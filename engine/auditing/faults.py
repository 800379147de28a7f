"""Each kind of fault: the sizes at which it is tried, and what it does to a scenario."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, ClassVar, Literal

from engine.auditing.peak import HOUR, Peak
from engine.auditing.setups import Changes, Setup
from engine.planning.distributions import mean_duration
from engine.results.trust import total_wait
from engine.searching.edges import ladder, rounded
from engine.spec.audit import FaultKind
from engine.spec.scenario import JobType, Keys
from engine.units import counted, show_number, show_time

Data = dict[str, Any]
Unit = Literal["factor", "seconds", "jobs", "workers", "deploys"]
ASSUMED = "an assumed dependency"
SLOWDOWN_SECONDS, BURST_SECONDS = 600, 300
MAX_BURST, MAX_POISON, MAX_LOAD, MAX_SLOWDOWN = 1_000_000, 1000, 20, 50
CANARY_KEYS = 1000
_TITLES = {
    "load": "more load",
    "burst": "a burst{of}",
    "noisy_key": "a noisy key{of}",
    "outage": "an outage{of}",
    "hang": "a hang{of}",
    "slowdown": "a slowdown{of}",
    "lost_workers": "lost workers{of}",
    "crash": "a crash{of}",
    "deploy": "a deploy{of}",
    "scale_down": "a scale-down{of}",
    "poison": "a job{of} that crashes its worker",
    "poison_hang": "a job{of} that hangs",
    "poison_error": "a job{of} that always fails",
    "long_job": "a long job{of}",
    "outage+deploy": "a deploy during an outage{of}",
    "hang+deploy": "a deploy during a hang{of}",
    "load+lost_workers": "more load with a worker{of} lost",
}


@dataclass(frozen=True)
class Strike:
    """A fault at one size. Its incidents' times count from the moment at which it strikes."""

    incidents: list[Data] = field(default_factory=list)
    length: float = 0  # Until the fault itself is over.
    load: float = 1
    changes: Changes = field(default_factory=dict)
    # A canary is a copy of a job type without its own failures, so that whatever becomes of its jobs is the fault's.
    canaries: dict[str, JobType] = field(default_factory=dict)

    def without_fault(self) -> "Strike":
        """Its control: the same canaries, in calm."""
        names = {each.name for each in self.canaries.values() if not each.poison_rate}
        jobs = [each for each in self.incidents if each.get("type") in names]
        if len(jobs) == len(self.incidents):  # The job itself is the fault, so it takes its type's usual time.
            jobs = [{key: value for key, value in each.items() if key != "duration"} for each in jobs]
        return Strike(jobs, canaries=self.canaries) if jobs else Strike()


def _canary(peak: Peak, name: str, **keys: Any) -> JobType:
    model, resolved = peak.job_type(name), peak.resolved
    if resolved.type_index[name] in resolved.keyed_types:
        keys["keys"] = model.keys or Keys(count=CANARY_KEYS)
    if model.deadline and model.deadline > (delay := mean_duration(model.delay)):
        keys["deadline"] = model.deadline - delay
    copied = {key: getattr(model, key) for key in model.model_fields_set & {"queue", "priority", "dependency", "units"}}
    return JobType(name=f"{name[:80]} (audit)", duration=peak.typical(name), **copied, **keys)


def _inject(job_type: JobType, at: float = 0, **keys: Any) -> Data:
    return {"kind": "inject", "at": at, "type": job_type.name, **keys}


def _harmless(setup: Setup, name: str, seconds: float) -> float:
    """A duration that by itself meets neither a timeout nor the end of a lease."""
    rules = setup.rules(name)
    lease = rules.delivery.lease if rules.delivery.ack == "late" and not rules.delivery.heartbeat else None
    speed = min(setup.pools[pool].speed for pool in setup.pools_of(name))
    return min([seconds, *(0.8 * limit * speed for limit in (rules.timeout, lease) if isinstance(limit, int | float))])


def _pickup(setup: Setup, name: str) -> float:
    """How long it can take an idle worker to start a job."""
    rules = setup.rules(name)
    return rules.delivery.poll + (rules.batch.wait if rules.batch else 0) + 0.01


def time_limits(setup: Setup, types: tuple[str, ...]) -> Iterator[float]:
    for rules in map(setup.rules, types):
        delivery = rules.delivery
        yield from filter(None, [rules.timeout, delivery.renew_for])
        if isinstance(delivery.lease, int | float):
            yield from (delivery.lease, delivery.lease + (delivery.sweep or 0) + (delivery.renew_for or 0))


@dataclass(frozen=True)
class Fault(ABC):
    """`types` are the job types that it hits, the busiest first."""

    target: str | None
    types: tuple[str, ...]
    of: str = field(
        default="", compare=False, repr=False
    )  # Names it in a sentence, where there is a choice: " of mail".

    family: ClassVar[FaultKind]
    unit: ClassVar[Unit]
    passes: ClassVar[bool] = True
    only_harms: ClassVar[bool] = False  # Its strike is made to find lost and repeated jobs, so its waits say nothing.

    @property
    def kind(self) -> str:
        return self.family

    @abstractmethod
    def usual(self, peak: Peak) -> float:
        """The size that a set-up should survive, where the user states none."""

    @abstractmethod
    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]: ...

    @abstractmethod
    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike: ...

    @abstractmethod
    def describe(self, size: str) -> str:
        """With its size in words, such as "over 9 min"."""

    @property
    def title(self) -> str:
        """Without its size."""
        return _TITLES[self.kind].format(of=self.of)

    def show(self, size: float) -> str:
        if self.unit == "seconds":
            return show_time(size)
        return f"{show_number(size)} times" if self.unit == "factor" else counted(size, self.unit.removesuffix("s"))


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
        return Strike([_inject(peak.job_type(self.types[0]), count=int(size))])

    def describe(self, size: str) -> str:
        return f"a burst of {size}{self.of}"


class NoisyKey(Burst):
    family = "noisy_key"

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        return Strike([_inject(peak.job_type(self.types[0]), count=int(size), key="noisy", measured=False)])

    def describe(self, size: str) -> str:
        return f"one key that sends {size}{self.of} at once"


class OfDependency(Fault):
    def _strike(self, peak: Peak, setup: Setup, length: float, **incident: Any) -> Strike:
        """A job meets the fault as it begins, however seldom jobs come: the longest of the types that are alike."""
        traits = attrgetter("retry", "timeout", "delivery", "limits")
        types = sorted(self.types, key=peak.typical, reverse=True)
        alike = {(traits(setup.rules(name)), setup.pools_of(name)): name for name in reversed(types)}
        canaries = {name: _canary(peak, name) for name in alike.values()}
        jobs = [_inject(each, duration=_harmless(setup, name, peak.typical(name))) for name, each in canaries.items()]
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
        name, lead = self.types[0], _pickup(setup, self.types[0])
        pools = [setup.pools[each] for each in setup.pools_of(name)]
        slots = sum(setup.most_workers(each.name) * each.concurrency for each in pools)
        canary, duration = _canary(peak, name), _harmless(setup, name, seconds + 2 * lead * pools[0].speed)
        at_once = batch.size if (batch := setup.rules(name).batch) else 1
        incidents = [
            _inject(canary, count=max(slots, 1) * at_once, duration=duration / at_once),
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


def _deploy(setup: Setup, pool: str, at: float) -> Data:
    return {"kind": "deploy", "at": at, "pool": pool, "grace": setup.grace(pool)}


class Deploy(OfPool):
    family, unit = "deploy", "deploys"

    def sizes(self, peak: Peak, setup: Setup, aim: float) -> list[float]:
        return list(range(1, max(3, int(aim)) + 1))

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        """Each comes just after the longest usual job has begun."""
        name = max(self.types, key=peak.longest)
        canary, lead = _canary(peak, name), _pickup(setup, name)
        duration = _harmless(setup, name, peak.longest(name))
        gap = min(setup.grace(self.pool), duration) + setup.pools[self.pool].restart + 60
        others = [pool for pool in setup.pools_of(name) if pool != self.pool]
        incidents = []
        for at in (gap * number for number in range(int(size))):
            # For a moment no other pool can take the job.
            incidents += [{"kind": "partition", "at": at, "duration": lead, "pool": pool} for pool in others]
            incidents += [_inject(canary, at, duration=duration), _deploy(setup, self.pool, at + lead)]
        return Strike(incidents, gap * size + duration, changes=self._keeping_one(setup), canaries={name: canary})

    def describe(self, size: str) -> str:
        return self.title if size == self.show(1) else f"a series of {size}{self.of}"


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
        slots = sum(setup.most_workers(pool) * setup.pools[pool].concurrency for pool in setup.pools_of(self.types[0]))
        return sorted({*map(round, ladder(1, max(min(2 * slots, MAX_POISON), 10, aim), aim, step=3))})

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        name = self.types[0]
        poison = _canary(peak, name, poison_rate=1, poison_effect=self.effect)
        # Only the first has the busiest key: jobs of one key could merge, or wait for each other and take no slot.
        jobs = [_inject(poison, measured=False) | ({"key": peak.busiest_key} if poison.keys else {})]
        jobs += [_inject(poison, count=int(size) - 1, measured=False)] if size > 1 else []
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
        canary = _canary(peak, self.types[0])
        return Strike([_inject(canary, duration=size)], size, canaries={self.types[0]: canary})

    def describe(self, size: str) -> str:
        return f"a job{self.of} that runs for {size}"


class _DeployDuring(Outage):
    @property
    def kind(self) -> str:
        return f"{self.family}+deploy"

    def strike(self, peak: Peak, setup: Setup, size: float) -> Strike:
        strike = super().strike(peak, setup, size)
        pools = dict.fromkeys(pool for name in self.types for pool in setup.pools_of(name))
        deploys = [_deploy(setup, pool, min(size / 2, 5)) for pool in pools]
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
