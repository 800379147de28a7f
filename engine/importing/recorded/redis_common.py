"""What the recordings of Sidekiq, BullMQ and RQ have in common: a list of workers, and options that jobs carry."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field

from engine.importing.facts import Basis, FactPath, Findings
from engine.importing.recorded import Recorded
from engine.importing.recorded.fleet import RecordedPool, Stint, pools_of
from engine.units import listed

Amount = Annotated[float, Field(allow_inf_nan=False)]


class Worker(BaseModel, frozen=True):
    worker: str = Field(alias="name")
    queues: tuple[str, ...]
    concurrency: int | None = None
    weights: dict[str, int] | None = None
    version: str | None = None

    @property
    def kind(self) -> Hashable:
        return self.concurrency, self.queues


class JobType(BaseModel):
    queue: str | None = None
    varies: list[str] = []  # The options in which its jobs differed.


class Settings(BaseModel):
    workers: list[Worker]
    has_jobs: bool = True  # False if Redis refused to show them.


Reported = TypeVar("Reported", bound=Settings)


def _stints(recorded: Recorded) -> list[Stint[Worker]]:
    stints: list[Stint[Worker]] = []
    current: dict[Hashable, Stint[Worker]] = {}
    for timestamp, settings in recorded.reports:
        present = {(each.worker, each.kind): each for each in Settings.model_validate(settings).workers}
        for key in current.keys() - present.keys():
            current.pop(key).end = timestamp
        for key, worker in present.items():
            if key not in current:
                stints.append(current.setdefault(key, Stint(worker, timestamp, recorded.end)))
    return stints


def read(recorded: Recorded, system: str, title: str, kind: type[Reported]) -> tuple[Findings, Reported]:
    """The last settings, which sum up the recording."""
    found = Findings()
    found.add(("policy", "preset"), system, f"a recording of {title}", Basis.REPORTED)
    return found, kind.model_validate(recorded.reports[-1].settings)


def add_pools(found: Findings, recorded: Recorded, source: str) -> dict[str, RecordedPool[Worker]]:
    pools = pools_of(_stints(recorded))
    for name, pool in pools.items():
        pool.describe(found, name)
        values = {"queues": list(pool.worker.queues), "workers": pool.workers, "concurrency": pool.worker.concurrency}
        add(found, ("pools", name), values, source)
    if not pools:
        found.lacks("No worker was seen during the recording.", "Record while the workers run.", ("pools",))
    return pools


def add(
    found: Findings, under: FactPath, values: Mapping[str, Any], source: str, basis: Basis = Basis.REPORTED
) -> None:
    for key, value in values.items():
        if value is not None:
            found.add((*under, *key.split(".")), value, source, basis)


def add_types(found: Findings, types: Mapping[str, JobType], rules: Mapping[str, dict[str, Any]], source: str) -> None:
    """A rule that all the types share goes on the policy, where one key changes it for all."""
    for topic in dict.fromkeys(key for each in rules.values() for key in each):
        first, *others = values = [each.get(topic) for each in rules.values()]
        if others and all(value == first for value in others):
            add(found, ("policy",), {topic: first}, f"{source} of every job")
        else:
            for name, value in zip(rules, values, strict=True):
                add(found, ("policy", "types", name), {topic: value}, f"{source} of {name}")
    for name, each in types.items():
        add(found, ("job_types", name), {"queue": each.queue}, f"the queue of most {name} jobs", Basis.CONFIGURED)
        if each.varies:
            found.lacks(
                f"The jobs of {name} differed in {listed(each.varies)}. All are given the options that most had.",
                "Give jobs with different options different names.",
            )


def lacks_for(found: Findings, names: Sequence[str], what: str, remedy: str) -> None:
    """One entry for all the types that it concerns, which go in place of {}."""
    if names:
        shown = [*names[:8], f"{len(names) - 8} more"] if len(names) > 9 else list(names)
        found.lacks(what.replace("{}", listed(shown)), remedy)
