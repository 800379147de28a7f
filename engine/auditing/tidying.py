"""Takes out of an audit's files the keys that do nothing, so that they run with no warning of the audit's making."""

from typing import Any

from engine.auditing.levers import export_of
from engine.auditing.setups import Setup
from engine.explain.advice.idle_rules import idle_rules
from engine.explain.advice.job_groups import job_groups
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.errors import KeyPath, SpecError
from engine.spec.parsing import parse, to_data
from engine.spec.policy import Policy
from engine.spec.scenario import JobType, Scenario


def _idle_keys(setup: Setup) -> list[KeyPath]:
    return [problem.path[len(setup.cell.path) :] for problem in idle_rules(job_groups(setup.cell))]


def _without(table: dict[str, Any], path: KeyPath) -> dict[str, Any]:
    first, rest = path[0], path[1:]
    kept = {key: _without(value, rest) if key == first and rest else value for key, value in table.items()}
    return {key: value for key, value in kept.items() if key != first or (rest and value)}


def _exported(setup: Setup, today: Setup) -> str | None:
    document = export_of(setup, today)
    return document.text if document else None


def tidy_setup(setup: Setup, today: Setup) -> Setup:
    """Without the keys that its changes have left idle, unless its export needs them."""
    data, idle_today = to_data(setup.policy), set(_idle_keys(today))
    paths = [path for path in _idle_keys(setup) if path not in idle_today]
    for path in paths:
        data = _without(data, path)
    try:
        tidy = Setup(setup.resolved, parse(Policy, data))
        return tidy if paths and _exported(tidy, today) == _exported(setup, today) else setup
    except SpecError:
        return setup


def tidy_scenario(resolved: ResolvedScenario) -> Scenario:
    """An audit gives each traced type a duration, which only a fault that injects its jobs reads."""

    def tidy(each: JobType) -> JobType:
        if resolved.draws_durations(resolved.type_index[each.name]):
            return each
        return parse(JobType, _without(to_data(each), ("duration",)))

    scenario = resolved.scenario
    if resolved.trace is None:
        return scenario
    return scenario.model_copy(update={"job_types": tuple(map(tidy, scenario.job_types))})
