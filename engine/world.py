"""A scenario with its names resolved, and the checks that need more than one key."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from engine.spec.errors import KeyPath, Problem, SpecError, refusal, unknown
from engine.spec.incidents import Inject, Outage, Slowdown, Surge
from engine.spec.scenario import JobType, Scenario, TraceRow

MOST_SURGES = 500


def find(path: KeyPath, what: str, name: str | None, names: Sequence[str]) -> int:
    """The index of the thing that a key names. The key may be left out where there is only one."""
    if name is None:
        if len(names) == 1:
            return 0
        raise refusal(path, f"name the {what}: one of {', '.join(names[:12])}" if names else f"there is no {what}")
    if name not in names:
        raise refusal(path, unknown(what, name, names))
    return names.index(name)


class World:
    """Raises SpecError if the scenario's keys do not fit together."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.job_types = self._all_job_types()
        self.type_names = [job_type.name for job_type in self.job_types]
        self.dependency_names = [dependency.name for dependency in scenario.dependencies]
        self.dependency_of_type = [
            find(("scenario", "job_types", index, "dependency"), "dependency", each.dependency, self.dependency_names)
            if each.dependency
            else None
            for index, each in enumerate(self.job_types)
        ]
        self.type_of_incident: dict[int, int] = {}
        self.dependency_of_incident: dict[int, int] = {}
        self._resolve_incidents()
        if problems := list(self._problems()):
            raise SpecError(problems)

    def type_name_of(self, row: TraceRow) -> str:
        declared = self.scenario.job_types
        return row.type or (declared[0].name if len(declared) == 1 else "job")

    def _all_job_types(self) -> tuple[JobType, ...]:
        declared = self.scenario.job_types
        traced = dict.fromkeys(self.type_name_of(row) for row in self.scenario.trace)
        if traced and "job" not in traced and len(declared) == 1 and declared[0].model_dump() == JobType().model_dump():
            declared = ()
        known = {job_type.name for job_type in declared}
        return (*declared, *(JobType(name=name) for name in traced if name not in known))

    def _resolve_incidents(self) -> None:
        for index, incident in enumerate(self.scenario.incidents):
            path = ("scenario", "incidents", index)
            if isinstance(incident, Surge | Inject):
                self.type_of_incident[index] = find((*path, "type"), "job type", incident.type, self.type_names)
            elif isinstance(incident, Slowdown) and incident.dependency and incident.pool:
                raise refusal((*path, "pool"), "a slowdown hits a dependency or a pool, not both")
            elif isinstance(incident, Outage) or (
                isinstance(incident, Slowdown) and not incident.pool and (incident.dependency or self.dependency_names)
            ):
                self.dependency_of_incident[index] = find(
                    (*path, "dependency"), "dependency", incident.dependency, self.dependency_names
                )

    def _problems(self) -> Iterator[Problem]:
        scenario = self.scenario
        if self.generates and scenario.jobs is None and scenario.duration is None:
            yield Problem(("scenario", "duration"), "give duration or jobs, to say when arrivals stop")
        if not self.generates and not scenario.trace and not any(isinstance(i, Inject) for i in scenario.incidents):
            yield Problem(("scenario", "job_types", 0, "rate"), "no job arrives: give a rate, a trace or an inject")
        if scenario.until is not None and scenario.warmup > scenario.until:
            yield Problem(("scenario", "warmup"), "must not be after until, or nothing is measured")
        if self.generates and scenario.duration is not None and scenario.warmup >= scenario.duration:
            yield Problem(("scenario", "warmup"), "must be less than duration, or nothing is measured")
        surges = [index for index, incident in enumerate(scenario.incidents) if isinstance(incident, Surge)]
        if len(surges) > MOST_SURGES:
            yield Problem(("scenario", "incidents"), f"the limit is {MOST_SURGES} surges; use a profile for a pattern")
        for index in surges:
            if self.job_types[self.type_of_incident[index]].rate is None:
                yield Problem(("scenario", "incidents", index, "type"), "a surge needs a job type that has a rate")

    @cached_property
    def generates(self) -> bool:
        return any(job_type.rate for job_type in self.job_types)

    @cached_property
    def longest_traced(self) -> dict[str, float]:
        """The longest duration in the trace, by job type."""
        rows = sorted(self.scenario.trace, key=lambda row: row.duration)
        return {self.type_name_of(row): row.duration for row in rows}

    @cached_property
    def has_chance(self) -> bool:
        """Whether two replications can differ, whatever the policy."""
        shares = [incident.share for incident in self.scenario.incidents if isinstance(incident, Outage)]
        injected = set(self.type_of_incident.values())
        for index, each in enumerate(self.job_types):
            shares += [each.fail_rate, each.poison_rate, each.hang_rate]
            drawn = [each.duration] * bool(each.rate or index in injected) + [each.fault_duration] * bool(
                each.fail_rate
            )
            if (
                (each.rate and each.arrivals == "poisson")
                or each.crash_rate
                or (each.poison_rate and each.poison_effect == "crash")
                or any(not isinstance(duration, int | float | None) for duration in drawn)
            ):
                return True
        return any(0 < share < 1 for share in shares)
