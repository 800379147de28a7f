"""What a source says about a system. Every reader gives this one form, so that any sources can be merged."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from engine.spec.evidence import Unknown

FactPath = tuple[str, ...]

ANY = "*"  # In place of a name: whichever pool there is, or every job type.
# Keys of a pool that help to assemble it, and are in no experiment.
NOT_QUEUES = "not queues"  # A Celery worker that names no queue serves all but these.
PROCESS = "process"  # Pools with the same one, as Sidekiq's capsules are, have the same number of workers.


class Basis(IntEnum):
    """Where two facts about one key disagree, the higher stands."""

    ASSUMED = 0  # A stand-in for what no source gives. It always comes with an `Unknown`.
    INFERRED = 1  # Worked out from jobs or metrics.
    CONFIGURED = 2  # In a file, which flags or the environment may override.
    REPORTED = 3  # By the running system.
    OBSERVED = 4  # The jobs show it, whatever the settings say.
    TYPED = 5


@dataclass(frozen=True)
class Fact:
    """One value of the experiment, as its file would have it. Rows go by name:

    ("policy", "preset"), ("policy", "timeout"), ("policy", "types", "charge", "retry", "max_attempts")
    ("pools", "mail", "concurrency"), ("autoscale", "mail", "max"), ("job_types", "charge", "queue")
    ("dependencies", "api", "name"), ("incidents", "outage 1"), ("scenario", "duration")
    """

    path: FactPath
    value: Any
    source: str  # For the user: "sidekiq.yml, :concurrency", or "the waits of 212 retries".
    basis: Basis


@dataclass(frozen=True)
class Observation:
    """A figure of the real system over the whole period, which a backtest compares with the model's."""

    type: str | None  # None is all jobs.
    metric: str  # A name in `engine.metrics`.
    value: float
    # Where the source only brackets it, as a histogram's buckets do.
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Backlog:
    """Jobs that were ready in the broker. Time 0 is the scenario's."""

    types: tuple[str, ...]  # Those that it counts. Empty is all of them.
    times: list[float]
    jobs: list[float]


@dataclass
class Findings:
    facts: list[Fact] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    backlogs: list[Backlog] = field(default_factory=list)
    # By pool: the names of its workers, which tell that two sources speak of one pool.
    hosts: dict[str, list[str]] = field(default_factory=dict)

    def add(self, path: FactPath, value: Any, source: str, basis: Basis) -> None:
        self.facts.append(Fact(path, value, source, basis))

    def lacks(self, what: str, remedy: str, path: FactPath = ()) -> None:
        """With a `path`, it is forgotten if another source gives that key or one under it."""
        self.unknowns.append(Unknown(what=what, remedy=remedy, path=path))
