"""Merges what any number of sources say into one experiment, and keeps where each value came from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from engine.importing.deployed_names import with_deployed_names
from engine.importing.facts import ANY, Basis, Fact, FactPath, Findings
from engine.importing.pool_matching import MatchedPools, listed, match_pools, pool_in
from engine.importing.precedence import ROWS, Stated, single_keys, with_value
from engine.importing.stand_ins import Draft, draft_of, prefixes
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.errors import KeyPath, Problem, SpecError, spec_error
from engine.spec.evidence import Unknown
from engine.spec.experiment import Experiment
from engine.spec.parsing import parse

TODAY = "today"
NO_JOBS = Unknown(
    what="The jobs: these sources hold only settings, so there is nothing to simulate yet.",
    remedy="Add a recording from `queuelab record`, a trace of jobs, or a dashboard's metrics.",
    path=("job_types",),
)


class Claim(BaseModel, frozen=True):
    """What one source says that a key is."""

    value: Any
    source: str
    basis: str  # The name of a `Basis`, in lower case.


class Origin(Claim, frozen=True):
    """A value that the experiment uses."""

    key: str  # As `vary` would name it: "scenario.pools.mail.workers", "policy.retry.base".
    overruled: tuple[Claim, ...] = ()


@dataclass(frozen=True)
class Assembled:
    experiment: dict[str, Any]
    origins: list[Origin]
    unknowns: list[Unknown]
    has_jobs: bool


def assemble(findings: Sequence[Findings], keyed: Collection[str] = ()) -> Assembled:
    """`keyed` are the types whose jobs have keys in the trace. Raises SpecError if no experiment can be made."""
    findings = with_deployed_names(findings)
    sources = [single_keys(each.facts, by) for by, each in enumerate(findings)]
    matched = match_pools(sources, [each.hosts for each in findings])
    draft = draft_of(matched.facts, counted={by for by, each in enumerate(findings) if each.hosts})
    if not draft.has_jobs:
        draft.unknowns.insert(0, NO_JOBS)
    while problems := _problems(draft, keyed):
        _leave_out(draft, problems)
    origins = [_origin(fact) for path, fact in draft.facts.items() if (path[0] not in ROWS or path[2:] != ("name",))]
    unknowns = _unknowns(findings, matched, draft)
    _require_jobs(draft, unknowns)
    return Assembled(_experiment(draft), origins, unknowns, draft.has_jobs)


def _require_jobs(draft: Draft, unknowns: list[Unknown]) -> None:
    """Nothing can stand in for how often jobs come, or for how long they run."""
    about = {each.path: each for each in unknowns}
    types, generated = draft.names("job_types"), draft.generated_types
    for path in (("job_types", name, "duration") for name in types if name in generated):
        if path not in draft.facts:
            remedy = about[path].remedy if path in about else "Give --run-p50 and --run-p95, or a trace."
            raise spec_error((), f"no source says how long the jobs of {listed([path[1]])} run. {remedy}")
    if not generated and ("scenario", "trace") not in draft.facts:
        for path in (path for name in types if (path := ("job_types", name, "rate")) in about):
            raise spec_error((), f"no source says how often jobs arrive. {about[path].remedy}")


def _key(path: FactPath) -> str:
    within = {"autoscale": ("policy",), "policy": (), "scenario": ()}.get(path[0], ("scenario",))
    return ".".join((*within, *path))


def _claim(fact: Fact) -> dict[str, Any]:
    return {"value": fact.value, "source": fact.source, "basis": fact.basis.name.lower()}


def _origin(fact: Stated) -> Origin:
    return Origin(key=_key(fact.path), overruled=tuple(Claim(**_claim(f)) for f in fact.overruled), **_claim(fact))


def _experiment(draft: Draft) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for path, fact in draft.facts.items():
        with_value(tables, path, fact.value)
    scenario, policy = tables.get("scenario", {}), {"name": TODAY} | tables.get("policy", {})
    for table in (table for table in ROWS if table in tables):
        if table == "autoscale":
            policy[table] = [{"pool": name} | row for name, row in tables[table].items()]
        elif table == "incidents":
            scenario[table] = list(tables[table].values())
        else:
            scenario[table] = [{"name": name} | row | {"name": name} for name, row in tables[table].items()]
    return {"scenario": scenario, "policies": [policy]}


def _problems(draft: Draft, keyed: Collection[str]) -> Sequence[Problem]:
    """What the engine would refuse. One job of each type stands for the trace, which may be large."""
    data = _experiment(draft)
    types = draft.names("job_types") or ["job"]
    jobs = [{"at": 0, "duration": 1, "type": name, "key": "a" if name in keyed else None} for name in types]
    data["scenario"]["trace"] = jobs
    try:
        experiment = parse(Experiment, data)
        if draft.has_jobs:
            ResolvedCell(ResolvedScenario(experiment.scenario), experiment.policies[0])
    except SpecError as error:
        return error.problems
    return ()


def _fact_path(draft: Draft, at: KeyPath) -> FactPath:
    table, keys = ("policy", at[2:]) if at[0] == "policies" else ("scenario", at[1:])
    if len(keys) > 1 and keys[0] in ROWS and isinstance(keys[1], int):
        return (str(keys[0]), draft.names(str(keys[0]))[keys[1]], *map(str, keys[2:]))
    return (table, *map(str, keys))


def _leave_out(draft: Draft, problems: Sequence[Problem]) -> None:
    """The facts that the problems blame. An incident or an autoscaler goes as a whole."""
    blamed: set[FactPath] = set()
    for problem in problems:
        at = _fact_path(draft, problem.path)
        scope = at[:2] if at[0] in ("incidents", "autoscale") else at
        facts = [fact for path, fact in draft.facts.items() if path[: len(scope)] == scope[: len(path)]]
        if not facts and at[0] == "policy" and len(at) > 2:
            facts = [fact for path, fact in draft.facts.items() if path[: len(at) - 1] == at[:-1]]
        culprit = next((fact for fact in facts if fact.path == at), facts[0] if facts else None)
        source = f" ({culprit.source})" if culprit else ""
        if not culprit or culprit.basis == Basis.TYPED or len(at) < 2 or (at[0] in ROWS and at[2:] == ("name",)):
            raise spec_error((), f"{_key(at)}{source}: {problem.message}")
        blamed.update(fact.path for fact in facts)
        draft.lacks(f"{_key(scope)}{source} is left out: {at[-1]} {problem.message}.", "Set it in the file.", scope)
    draft.drop(blamed)


def _unknowns(findings: Sequence[Findings], matched: MatchedPools, draft: Draft) -> list[Unknown]:
    givers: dict[FactPath, set[int]] = {}
    for fact in (fact for fact in draft.facts.values() if fact.basis > Basis.ASSUMED and fact.path[2:] != ("name",)):
        for prefix in prefixes(fact.path):
            givers.setdefault(prefix, set()).add(fact.by)
    types = draft.names("job_types")

    def is_given(path: FactPath, by: int) -> bool:
        return bool(givers.get(path, set()) - {by})

    def is_answered(path: FactPath, by: int) -> bool:
        if is_given(path, by) or not draft.dropped.isdisjoint(prefixes(path)):
            return True
        if path[:2] == ("policy", "types") and len(path) > 3:
            queue = draft.value("job_types", path[2], "queue") or "default"
            return is_given(("policy", *path[3:]), by) or is_given(("policy", "queues", queue, *path[3:]), by)
        if path[0] != "policy" or len(path) == 1 or path[1] in ("types", "queues") or not types:
            return False
        return all(is_answered(("policy", "types", name, *path[1:]), by) for name in types)

    asked: list[Unknown] = []
    covered: set[FactPath] = set()
    for by, each in enumerate(findings):
        said = set(covered)  # Two sources may lack the same thing.
        for unknown in each.unknowns:
            if not unknown.path:
                asked.append(unknown)
            elif paths := [
                p for p in _renamed(unknown.path, by, matched, draft) if not (p in said or is_answered(p, by))
            ]:
                asked.append(unknown.model_copy(update={"path": paths[0]}))
                covered.update(paths)
    own = [each for each in draft.unknowns if not pool_in(each.path) or each.path not in covered]
    covered.update(each.path for each in own)
    # A stand-in may outlive its own note, as when one source gives a pool's threads and none its processes.
    own += [
        Unknown(what=f"{_key(path)}: {fact.value} stands in ({fact.source}).", remedy="Set it in the file.", path=path)
        for path, fact in draft.facts.items()
        if fact.basis == Basis.ASSUMED and pool_in(path) and covered.isdisjoint(prefixes(path))
    ]
    return list(dict.fromkeys([*own, *matched.unknowns, *asked]))


def _renamed(path: FactPath, by: int, matched: MatchedPools, draft: Draft) -> Iterator[FactPath]:
    if path[1:2] == (ANY,):
        yield from ((path[0], name, *path[2:]) for name in draft.names("pools" if pool_in(path) else path[0]))
    elif (pool := pool_in(path)) is None:
        yield path
    elif name := matched.names.get((by, pool), pool):
        yield (path[0], name, *path[2:])
