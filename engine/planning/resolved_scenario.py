"""A scenario with its names resolved, and the checks that need more than one key."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from engine.planning.contradictions import dependency_contradictions
from engine.planning.periodic import with_rates
from engine.planning.workflows import Workflows
from engine.spec.errors import KeyPath, Problem, SpecError, spec_error, unknown
from engine.spec.incidents import Inject, Outage, Slowdown, Surge
from engine.spec.scenario import JobType, Scenario
from engine.traces.loader import TraceLoader

MAX_SURGES = 500


def numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}


def find(path: KeyPath, what: str, name: str | None, names: Mapping[str, int]) -> int:
    """The index of the thing that a key names. The key may be left out where there is only one."""
    if name is None:
        if len(names) == 1:
            return 0
        first = ", ".join([*names][:12])
        raise spec_error(path, f"name the {what}: one of {first}" if names else f"there is no {what}")
    if name not in names:
        raise spec_error(path, unknown(what, name, names))
    return names[name]


class ResolvedScenario:
    """Raises SpecError if the scenario's keys do not fit together."""

    def __init__(self, scenario: Scenario, loader: TraceLoader | None = None) -> None:
        self.trace = (loader or TraceLoader()).replay(scenario)
        if self.trace and self.trace.how.incidents:
            scenario = scenario.model_copy(update={"incidents": tuple(map(self.trace.moved, scenario.incidents))})
        self.scenario = scenario
        self.job_types = self._all_job_types()
        self.type_names = [job_type.name for job_type in self.job_types]
        self.type_index = numbered(self.type_names)
        self.workflows = Workflows(self.job_types, self.trace)
        self.dependency_names = [dependency.name for dependency in scenario.dependencies]
        self._dependency_index = numbered(self.dependency_names)
        self.dependency_of_type = [
            find(("scenario", "job_types", index, "dependency"), "dependency", each.dependency, self._dependency_index)
            if each.dependency
            else None
            for index, each in enumerate(self.job_types)
        ]
        self.type_of_incident: dict[int, int] = {}
        self.dependency_of_incident: dict[int, int] = {}
        self._resolve_incidents()
        if problems := list(self._problems()):
            raise SpecError(problems)

    def _all_job_types(self) -> tuple[JobType, ...]:
        declared = with_rates(self.scenario)
        if self.trace is None:
            return declared
        traced = dict.fromkeys(self.trace.names)
        if "job" not in traced and len(declared) == 1 and declared[0].model_dump() == JobType().model_dump():
            declared = ()
        known = {job_type.name for job_type in declared}
        return tuple(map(self.trace.completed, (*declared, *(JobType(name=n) for n in traced if n not in known))))

    def _resolve_incidents(self) -> None:
        for index, incident in enumerate(self.scenario.incidents):
            path = ("scenario", "incidents", index)
            if isinstance(incident, Surge | Inject):
                self.type_of_incident[index] = find((*path, "type"), "job type", incident.type, self.type_index)
            elif isinstance(incident, Slowdown) and incident.dependency and incident.pool:
                raise spec_error((*path, "pool"), "a slowdown hits a dependency or a pool, not both")
            elif isinstance(incident, Outage) or (
                isinstance(incident, Slowdown) and not incident.pool and (incident.dependency or self.dependency_names)
            ):
                self.dependency_of_incident[index] = find(
                    (*path, "dependency"), "dependency", incident.dependency, self._dependency_index
                )

    def _problems(self) -> Iterator[Problem]:
        scenario = self.scenario
        if self.generates and scenario.jobs is None and scenario.duration is None:
            yield Problem(("scenario", "duration"), "give duration or jobs, to say when arrivals stop")
        if not self.generates and not self.trace and not any(isinstance(i, Inject) for i in scenario.incidents):
            yield Problem(("scenario", "job_types", 0, "rate"), "no job arrives: give a rate, a trace or an inject")
        if scenario.until is not None and scenario.warmup > scenario.until:
            yield Problem(("scenario", "warmup"), "must not be after until, or nothing is measured")
        if self.generates and scenario.duration is not None and scenario.warmup >= scenario.duration:
            yield Problem(("scenario", "warmup"), "must be less than duration, or nothing is measured")
        surges = [index for index, incident in enumerate(scenario.incidents) if isinstance(incident, Surge)]
        if len(surges) > MAX_SURGES:
            yield Problem(("scenario", "incidents"), f"the limit is {MAX_SURGES} surges; use a profile for a pattern")
        for index in surges:
            if self.job_types[self.type_of_incident[index]].rate is None:
                yield Problem(("scenario", "incidents", index, "type"), "a surge needs a job type that has a rate")
        for index, dependency in enumerate(scenario.dependencies):
            for key, message in dependency_contradictions(dependency):
                yield Problem(("scenario", "dependencies", index, key), message)

    @cached_property
    def generates(self) -> bool:
        return any(job_type.rate for job_type in self.job_types)

    def draws_durations(self, index: int) -> bool:
        """Whether any job of that type takes its duration from the type."""
        job_type = self.job_types[index]
        is_lacking = self.trace is not None and job_type.name in self.trace.lacking
        return bool(job_type.rate) or is_lacking or index in self._injected or index in self.workflows.enqueued

    @cached_property
    def _injected(self) -> set[int]:
        return set(self.type_of_incident.values())

    @property
    def samples_endless_traffic(self) -> bool:
        """With `until`, the quiet after the last job is part of the scenario."""
        is_steady = bool(self.trace) or any(each.rate or each.every or each.cron for each in self.job_types)
        return is_steady and self.scenario.until is None

    @cached_property
    def surges_of_type(self) -> list[dict[int, Surge]]:
        """Each by its index among the incidents."""
        found: list[dict[int, Surge]] = [{} for _ in self.job_types]
        for index, hit in self.type_of_incident.items():
            if isinstance(incident := self.scenario.incidents[index], Surge):
                found[hit][index] = incident
        return found

    @cached_property
    def keyed_types(self) -> set[int]:
        """Those of which any job can have a key."""
        scenario, traced = self.scenario, self.trace.keyed if self.trace else set()
        keyed = {index for index, each in enumerate(self.job_types) if each.keys or each.name in traced}
        keyed |= {hit for index, hit in self.type_of_incident.items() if vars(scenario.incidents[index])["key"]}
        for index in self.workflows.parents_first:
            keyed.update(child for child, _ in self.workflows.stages[index] if index in keyed)
        return keyed

    @cached_property
    def has_chance(self) -> bool:
        """Whether two replications can differ, whatever the policy."""
        shares = [incident.share for incident in self.scenario.incidents if isinstance(incident, Outage)]
        for index, each in enumerate(self.job_types):
            shares += [each.fail_rate, each.poison_rate, each.hang_rate, each.blocking_rate]
            drawn = [each.duration] * self.draws_durations(index) + [each.fault_duration] * bool(each.fail_rate)
            drawn += [each.delay, each.units]
            if (
                (each.rate and each.arrivals == "poisson")
                or each.crash_rate
                or any(stage.count % 1 for stage in each.then)
                or (each.keys and each.keys.count > 1)
                or (each.poison_rate and each.poison_effect == "crash")
                or any(not isinstance(duration, int | float | None) for duration in drawn)
            ):
                return True
        return any(0 < share < 1 for share in shares) or bool(self.trace and self.trace.has_chance)
