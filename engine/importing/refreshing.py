"""A user's scenario, carried over to a newer recording.

It is a three-way merge. What describes the jobs, and is still as the old import wrote it, gives way to the new import.
All else is the user's, and stays.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from engine.importing.assembling import Origin
from engine.importing.imported import Imported
from engine.importing.stand_ins import ARRIVAL_KEYS
from engine.planning.resolved_cell import keyed_settings
from engine.spec.evidence import Unknown
from engine.spec.experiment import Experiment
from engine.spec.goals import parse_figure, parse_requirement
from engine.spec.parsing import parse, to_data
from engine.spec.policy import Policy
from engine.spec.scenario import JobType, Pool, Scenario
from engine.units import listed

Data = dict[str, Any]

_USUAL = JobType()
_ARRIVALS = (*ARRIVAL_KEYS, "arrivals", "profile")
_FAULTS = ("fail_rate", "poison_rate", "fault_duration")
# An import works these out from the jobs. The keys of a group mean something only together.
_FROM_JOBS = (_FAULTS, ("then", "then_after", "burst"), ("delay",), ("hang_rate",))
_OF_RECORDING = ("id", "file", "incidents", "timeouts", "skip", "length")
_INFERRED_DEPENDENCY = "dependency of "
_FITTED_REST = "other jobs"


@dataclass(frozen=True)
class ImportedModel:
    """What an import made of one upload: a replay or a fit."""

    experiment: Data
    origins: Mapping[str, Origin] = field(default_factory=dict)
    unknowns: Sequence[Unknown] = ()
    backtested: Collection[str] = ()  # Job types. Among many, a plain one has no row.

    @classmethod
    def of(cls, imported: Imported, experiment: Data) -> Self:
        origins = {each.key: each for each in imported.origins}
        return cls(experiment, origins, imported.unknowns, {row.type for row in imported.backtest.rows})

    @cached_property
    def today(self) -> Policy:
        return parse(Policy, self.experiment.get("policies", [{}])[0])

    @cached_property
    def scenario(self) -> Data:
        return to_data(parse(Scenario, self.experiment["scenario"]))

    @cached_property
    def types(self) -> dict[str, Data]:
        return _by_name(self.scenario.get("job_types", ()))


def likeliest_source(scenario: Scenario, imports: Iterable[ImportedModel]) -> ImportedModel | None:
    """The import that a scenario began as. A fit does not name its upload, but has figures that no other has."""
    own = _fingerprints(to_data(scenario))
    shared = ((len(own & _fingerprints(each.scenario)), each) for each in imports)
    count, best = max(shared, key=lambda pair: pair[0], default=(0, None))
    return best if count else None


def _fingerprints(scenario: Data) -> set[str]:
    found = [_trace_of(scenario).get("id"), _trace_of(scenario).get("resample"), *scenario.get("incidents", ())]
    found += [(row.get("name"), row["duration"]) for row in scenario.get("job_types", ()) if "duration" in row]
    return {repr(each) for each in found if each}


class Refreshed:
    """`types` are those of the new jobs, and `old` is the import that the scenario began as. `data` is the result."""

    def __init__(
        self, experiment: Experiment, new: ImportedModel, types: Collection[str], old: ImportedModel | None
    ) -> None:
        self.data, self._own, self._new = to_data(experiment), to_data(experiment.scenario), new
        self._scenario = self.data["scenario"]
        self._old = old or ImportedModel({"scenario": _as_imported(self._own)})
        self._rows = _by_name(self._scenario.get("job_types", ()))
        # Jobs of no type are those of the only type that is declared.
        unnamed = next(iter(self._rows)) if len(self._rows) == 1 else _USUAL.name
        unnamed = _trace_of(self._own).get("default_type") or unnamed
        self._names = {name or _USUAL.name: name or unnamed for name in types}
        self.types = list(self._names.values())
        known = {*self._rows, *self._old.backtested}
        is_imported = "evidence" in self._own  # A scenario that was written by hand need not declare its types.
        self.new_types = [name for name in self.types if name in new.types and name not in known and is_imported]
        self.unserved: list[str] = []  # Queues that the model has no workers for.
        self.notes: list[str] = []
        if old is None and is_imported:
            self.notes.append(
                "Its first upload was not found, so any edits to its failures and workflows are left out."
            )

        self._own_incidents = [*self._incidents_of_the_user()]
        trace = self._merged_trace()
        self._drop_old_load(is_resampled="resample" in trace)
        self._merge_job_types()
        self._keep_named_types(experiment)
        recorded, self._replayed = self._merge_dependencies()
        self._scenario |= {
            "trace": trace | {"incidents": recorded},
            "job_types": [row | {"name": name} for name, row in self._rows.items()],
            "incidents": [*self._replayed, *self._own_incidents],
            "evidence": self._evidence(),
        }

    def as_recorded(self, policy: int) -> Experiment:
        """One policy, without the load and the incidents that the user added: production did not meet them."""
        scenario = _without(self._scenario, ("load", "warmup", "until", "duration", "jobs", "profile"))
        scenario["job_types"] = [_without(row, _ARRIVALS) for row in scenario["job_types"]]
        scenario |= {"incidents": self._replayed, "trace": _without(scenario["trace"], ("resample",))}
        return parse(Experiment, {"scenario": scenario, "policies": [self.data["policies"][policy]]})

    def _incidents_of_the_user(self) -> Iterator[Data]:
        """With the names that could be left out while there was only one job type, dependency or pool."""
        recorded = [*self._old.scenario.get("incidents", ()), *_trace_of(self._own).get("incidents", ())]
        dependencies = [each["name"] for each in self._own.get("dependencies", ())]
        pools = [each.get("name", Pool().name) for each in self._own.get("pools", [{}])]
        for each in (dict(each) for each in self._own.get("incidents", ()) if each not in recorded):
            if each["kind"] in ("surge", "inject") and len(self._rows) == 1:
                each.setdefault("type", next(iter(self._rows)))
            elif each["kind"] in ("outage", "slowdown") and not each.get("pool") and len(dependencies) == 1:
                each.setdefault("dependency", dependencies[0])
            elif each["kind"] == "slowdown" and not each.get("dependency") and len(pools) == 1:
                each.setdefault("pool", pools[0])
            yield each

    def _merged_trace(self) -> Data:
        own, old, new = (_trace_of(each) for each in (self._own, self._old.scenario, self._new.scenario))
        if own.get("skip") or own.get("length"):
            self.notes.append("The whole upload is played: the scenario's skip and length chose a part of another.")
        edits = {key: value for key, value in _without(own, _OF_RECORDING).items() if value != old.get(key)}
        return new | edits | {"timeouts": {self._names[name]: time for name, time in new.get("timeouts", {}).items()}}

    def _drop_old_load(self, is_resampled: bool) -> None:
        """Beside a trace a rate is load that the user added. In place of one, it stood for the same jobs."""
        edited = []
        for name, row in self._rows.items() if not self._own.get("trace") else ():
            old = self._old.types.get(name, {})
            if name in (*self.types, _FITTED_REST) or _only(old, _ARRIVALS):
                edited += [name] * (_only(row, _ARRIVALS) != _only(old, _ARRIVALS))
                self._rows[name] = _without(row, _ARRIVALS)
        if edited:
            self.notes.append(f"The upload's jobs replace the scenario's arrivals of {listed(edited)}.")
        if not (is_resampled or any(_only(row, _ARRIVALS) for row in self._rows.values())):
            self.data["scenario"] = self._scenario = _without(self._scenario, ("duration", "jobs", "profile"))
        for surge in [each for each in self._own_incidents if each["kind"] == "surge"]:
            if "rate" not in self._rows.get(surge.get("type", ""), {}):
                self._own_incidents.remove(surge)
                self.notes.append(f"The surge at {surge['at']:g} s is left out: recorded jobs have no rate to raise.")

    def _merge_job_types(self) -> None:
        fresh = {name: self._new.types.get(theirs, {}) for theirs, name in self._names.items()}
        for name in (name for name in self.types if name not in self._rows):
            # A model that was written by hand has queues of its own naming.
            is_placed = "evidence" not in self._own and all(_serves(each, _USUAL.queue) for each in self._pools())
            self._rows[name] = {} if is_placed else _only(fresh[name], ("queue",))
            self._serve(self._rows[name].get("queue", _USUAL.queue))
        for name, row in self._rows.items():
            if name not in fresh and _only(row, _ARRIVALS):
                continue  # Its jobs are the user's.
            old, new = self._old.types.get(name, {}), fresh.get(name, {})
            # A run time is needed for whatever jobs the user adds, so only a newer one displaces it.
            for keys in (*_FROM_JOBS, *[("duration",)] * ("duration" in new)):
                if _only(row, keys) == _only(old, keys):
                    row = _without(row, keys) | deepcopy(_only(new, keys))
            self._rows[name] = row

    def _keep_named_types(self, experiment: Experiment) -> None:
        """A type that has no jobs this time keeps a row, so that whatever names it still holds."""
        policies = experiment.policies
        goals = [parse_figure(experiment.objective), *(parse_requirement(each).figure for each in experiment.require)]
        named = [*(name for each in policies for name in (*each.types, *each.routes)), *(g.job_type for g in goals)]
        named += [each.get("type") for each in self._own_incidents]
        named += [stage["type"] for row in self._rows.values() for stage in row.get("then", ())]
        queue = _only(next(iter(self._rows.values()), {}), ("queue",))
        self._rows |= {name: dict(queue) for name in named if name and name not in self._rows}
        for name, row in self._rows.items():
            rules = (each.rules_for(row.get("queue", _USUAL.queue), name) for each in policies)
            if name not in self.types and not _only(row, _ARRIVALS) and any(map(keyed_settings, rules)):
                row.setdefault("keys", {"count": 1})

    def _pools(self) -> list[list[Data]]:
        return [each.get("pools") or self._scenario.setdefault("pools", [{}]) for each in self.data["policies"]]

    def _serve(self, queue: str) -> None:
        """With the workers that production has for it, if the model has none."""
        theirs = [each for each in self._new.scenario.get("pools", ()) if _serves([each], queue)] or [{}]
        for pools in (each for each in self._pools() if not _serves(each, queue)):
            for pool in theirs:
                name = _unused(f"{queue[:100]}, as recorded", [each.get("name", "") for each in pools])
                pools.append(pool | {"name": name, "queues": [queue]})
            self.unserved += [queue] * (queue not in self.unserved)

    def _merge_dependencies(self) -> tuple[list[Data], list[Data]]:
        """Gives the incidents that the jobs were recorded in, and those of them that every policy meets."""
        hit = {each.get("dependency") for each in self._own_incidents}
        imported = self._old.scenario.get("dependencies", ())
        own = _by_name(e for e in self._own.get("dependencies", ()) if e not in imported or e["name"] in hit)
        theirs = _by_name(self._new.scenario.get("dependencies", ()))
        found = {name: self._new.types.get(each, {}).get("dependency", "") for each, name in self._names.items()}
        tables, joined = dict(own), dict[tuple[str, str], str]()
        for name, row in self._rows.items():
            kept = row.pop("dependency", "")
            pair = kept, fresh = kept if kept in own else "", found.get(name, "")
            if not (kept or fresh):
                continue
            if pair not in joined:
                # Types that only some incidents hit need a dependency apart, unless they share its limits.
                is_whole = kept in own and (kept not in joined.values() or _has_limits(own[kept]))
                joined[pair] = new_name = kept if is_whole else _unused(kept or fresh, tables)
                table = own[kept] if kept and (not fresh or own[kept] not in imported) else {}
                tables[new_name] = theirs.get(fresh, {}) | table | {"name": new_name}
                if kept and new_name != kept:
                    copies = [each for each in self._own_incidents if each.get("dependency") == kept]
                    self._own_incidents += [each | {"dependency": new_name} for each in copies]
            row["dependency"] = joined[pair]
        self._scenario["dependencies"] = list(tables.values())
        recorded = [
            each | {"dependency": name}
            for each in _trace_of(self._new.scenario).get("incidents", ())
            for name in dict.fromkeys(name for (_, fresh), name in joined.items() if fresh == each["dependency"])
        ]
        # Where the user put a limit in place of the recorded incidents, it stands for the new ones too.
        deleted = [e for e in _trace_of(self._own).get("incidents", ()) if e not in self._own.get("incidents", ())]
        explained = {name for each in deleted if _has_limits(own.get(name := each.get("dependency"), {}))}
        return recorded, [each for each in recorded if each["dependency"] not in explained]

    def _evidence(self) -> Data:
        """Without a backtest, which is of a policy. The model's workers and settings are not among the unknowns."""
        own, old, new = (each.get("evidence", {}) for each in (self._own, self._old.scenario, self._new.scenario))
        vouched = {each["type"] for each in old.get("faults", ())} - {each["type"] for each in own.get("faults", ())}
        faults = []
        for each in new.get("faults", ()):
            if (name := self._names.get(each["type"], each["type"])) not in vouched:
                is_fitted = _only(self._rows[name], _FAULTS) == _only(self._new.types.get(each["type"], {}), _FAULTS)
                faults.append(each | {"type": name, "last": is_fitted and each.get("last", False)})
        unknowns = [
            {"what": each.what, "remedy": each.remedy}
            for each in self._new.unknowns
            if each.path[:1] not in (("pools",), ("autoscale",), ("policy",)) and "policy today" not in each.remedy
        ]
        return {"sources": new.get("sources", []), "faults": faults, "unknowns": unknowns}


def _as_imported(scenario: Data) -> Data:
    """The parts of a scenario that an import would have written, for when that import is gone."""
    if "evidence" not in scenario:
        return {}
    inferred = [each for each in scenario.get("dependencies", ()) if each["name"].startswith(_INFERRED_DEPENDENCY)]
    # A replay lists its recorded incidents itself.
    incidents = [] if scenario.get("trace") else scenario.get("incidents", ())
    return scenario | {
        "dependencies": [each for each in inferred if not _has_limits(each)],
        "incidents": [
            each for each in incidents if each["kind"] == "inject" or each.get("dependency") in _by_name(inferred)
        ],
    }


def _by_name(rows: Iterable[Data]) -> dict[str, Data]:
    return {row.get("name", _USUAL.name): row for row in rows}


def _trace_of(scenario: Data) -> Data:
    """Nothing for jobs that are listed one by one."""
    return trace if isinstance(trace := scenario.get("trace"), dict) else {}


def _only(table: Data, keys: Collection[str]) -> Data:
    return {key: value for key, value in table.items() if key in keys}


def _without(table: Data, keys: Collection[str]) -> Data:
    return {key: value for key, value in table.items() if key not in keys}


def _serves(pools: Sequence[Data], queue: str) -> bool:
    return any(queue in (each.get("queues") or [queue]) for each in pools)


def _has_limits(dependency: Data) -> bool:
    return bool(dependency.get("rate") or dependency.get("capacity"))


def _unused(name: str, used: Collection[str]) -> str:
    return next(each for each in (name, *(f"{name[:110]}, {n + 2}" for n in range(len(used)))) if each not in used)
