"""What was written in the scenario, and does nothing in a cell."""

from collections.abc import Iterator
from typing import NamedTuple

from engine.explain.advice.idle_policy import idle_pools
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.errors import KeyPath, Problem
from engine.spec.scenario import JobType
from engine.spec.values import Spec
from engine.units import listed


class _Need(NamedTuple):
    key: str
    is_met: object
    reason: str


def trace_remarks(resolved: ResolvedScenario) -> Iterator[Problem]:
    if resolved.trace is None:
        return
    yield from resolved.trace.remarks
    lacking = (each for each in resolved.job_types if each.name in resolved.trace.lacking)
    if names := [each.name for each in lacking if "duration" not in each.model_fields_set]:
        yield Problem(
            ("scenario", "trace", "durations"),
            f"The trace has no durations for {listed(names)}, so each job takes 1 s. Give a time or a distribution.",
        )


def idle_in_scenario(setup: ResolvedCell) -> Iterator[Problem]:
    resolved, scenario = setup.resolved, setup.resolved.scenario
    yield from _unmet(("scenario",), scenario, _of_scenario(setup))
    yield from _of_job_types(setup)
    called, hit = set(resolved.dependency_of_type), set(resolved.dependency_of_incident.values())
    for index, each in enumerate(scenario.dependencies):
        path = ("scenario", "dependencies", index)
        if index in called:
            needs = [
                _Need("overload", each.capacity, "it is never overloaded. Set its capacity"),
                _Need("fail_after", each.capacity or each.rate or index in hit, "it refuses no call. Add a limit"),
            ]
            yield from _unmet(path, each, needs)
        elif index not in hit:  # Otherwise the advice is on its incident.
            yield Problem((*path, "name"), f"No job type calls {each.name}. Set a type's dependency.")
    if not setup.policy.pools:
        yield from (Problem(path, f"This {message}") for path, message in idle_pools(setup))
    elif "pools" in scenario.model_fields_set:
        yield Problem(("scenario", "pools"), "These do nothing: each policy has pools of its own. Change those.")


def _unmet(path: KeyPath, table: Spec, needs: list[_Need]) -> Iterator[Problem]:
    fields = type(table).model_fields
    for key, is_met, reason in needs:
        if not is_met and key in table.model_fields_set and getattr(table, key) != fields[key].default:
            yield Problem((*path, key), f"This does nothing: {reason}.")


def _of_scenario(setup: ResolvedCell) -> list[_Need]:
    resolved = setup.resolved
    ends_nothing = "it ends generated arrivals, and no job type has a rate. To stop the clock, set until"
    return [
        _Need("jobs", resolved.generates, ends_nothing),
        _Need("duration", resolved.generates or (resolved.trace and resolved.trace.how.resample), ends_nothing),
        _Need("load", resolved.generates or resolved.trace, "it does not multiply injected jobs. Change their count"),
        _Need(
            "profile",
            any(each.rate and not each.profile for each in resolved.scenario.job_types),
            "no job type has a rate and lacks a profile of its own. Leave it out",
        ),
    ]


def _of_job_types(setup: ResolvedCell) -> Iterator[Problem]:
    resolved, trace = setup.resolved, setup.resolved.trace
    ranked = {route.job_type for route in setup.routes if route.rules.order == "priority"}
    renewed = {r.job_type for r in setup.routes if r.rules.delivery.lease and r.rules.delivery.heartbeat}
    for place, each in enumerate(resolved.scenario.job_types):
        if (index := resolved.type_index.get(each.name)) is None:
            continue
        path, is_drawn = ("scenario", "job_types", place), resolved.draws_durations(index)
        if not is_drawn and (trace is None or trace.longest(each.name) is None):
            remedy = f"The trace has {listed(trace.names)}" if trace else "Give it a rate, or name it in a `then`"
            if each.rate is None:  # A rate of 0 switches a type off on purpose.
                message = f'No job is of the type "{each.name}", so its settings do nothing. {remedy}.'
                yield Problem((*path, "name"), message)
            continue
        called = resolved.dependency_of_type[index]
        needs = [
            _Need("duration", is_drawn, "the trace gives each job's duration. Leave it out"),
            _Need("priority", index in ranked, 'no policy orders these jobs by priority. Set order = "priority"'),
            _Need("blocking_rate", index in renewed, "no policy renews their leases. Set a lease and a heartbeat"),
            _Need(
                "units",
                called is not None and resolved.scenario.dependencies[called].rate,
                "the type calls no dependency that has a rate. Give it one",
            ),
        ]
        yield from _unmet(path, each, [*_of_own_keys(each), *needs])
        if each.keys:
            yield from _unmet((*path, "keys"), each.keys, [_Need("skew", each.keys.count > 1, "there is one key")])


def _of_own_keys(each: JobType) -> list[_Need]:
    has_rate, no_rate = each.rate is not None, "the type has no rate. Give it one"
    is_periodic = each.every or each.cron
    return [
        _Need("arrivals", has_rate, "a periodic type arrives by the clock. Leave it out" if is_periodic else no_rate),
        _Need("burst", has_rate or is_periodic or each.then_after == "burst", no_rate),
        _Need("then_after", each.then, "the type has no stages. Give it a `then`"),
        _Need("profile", has_rate, no_rate),
        _Need("fault_duration", each.fail_rate, "no job meets a fault. Set fail_rate"),
        _Need("poison_effect", each.poison_rate, "no job is poison. Set poison_rate"),
    ]
