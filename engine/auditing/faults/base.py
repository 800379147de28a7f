"""What every fault has, and the canaries that it strikes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from engine.auditing.peak import Peak
from engine.auditing.setups import Changes, Setup
from engine.planning.distributions import mean_duration
from engine.spec.audit import FaultKind
from engine.spec.scenario import JobType, Keys
from engine.units import counted, show_number, show_time

Data = dict[str, Any]
Unit = Literal["factor", "seconds", "jobs", "workers", "deploys"]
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


def canary_of(peak: Peak, name: str, **keys: Any) -> JobType:
    model, resolved = peak.job_type(name), peak.resolved
    if resolved.type_index[name] in resolved.keyed_types:
        keys["keys"] = model.keys or Keys(count=CANARY_KEYS)
    if model.deadline and model.deadline > (delay := mean_duration(model.delay)):
        keys["deadline"] = model.deadline - delay
    copied = {key: getattr(model, key) for key in model.model_fields_set & {"queue", "priority", "dependency", "units"}}
    return JobType(name=f"{name[:80]} (audit)", duration=peak.typical(name), **copied, **keys)


def inject(job_type: JobType, at: float = 0, **keys: Any) -> Data:
    return {"kind": "inject", "at": at, "type": job_type.name, **keys}


def harmless(setup: Setup, name: str, seconds: float) -> float:
    """A duration that by itself meets neither a timeout nor the end of a lease."""
    rules = setup.rules(name)
    lease = rules.delivery.lease if rules.delivery.ack == "late" and not rules.delivery.heartbeat else None
    speed = min(setup.pools[pool].speed for pool in setup.pools_of(name))
    return min([seconds, *(0.8 * limit * speed for limit in (rules.timeout, lease) if isinstance(limit, int | float))])


def pickup_time(setup: Setup, name: str) -> float:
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
