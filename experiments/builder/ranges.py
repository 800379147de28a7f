"""The settings that people most often sweep or tune, each with values to start from."""

import math
from contextlib import suppress
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple

from engine import Experiment, SpecError, parse
from engine.planning.attainable import JobLimits
from engine.planning.cells import overrides_of, vary_axes, written_value
from engine.planning.key_values import as_number
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.goals import Figure
from engine.spec.incidents import Outage
from engine.spec.policy import Policy
from engine.spec.scenario import Scenario
from experiments.builder.notation import write_time

WORKERS = "scenario.pools.0.workers"
ATTEMPTS = "policy.retry.max_attempts"
FIRST_WAIT = "policy.retry.base"
ROUND_WAITS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
LONG_OUTAGE = 15  # From here on, the usual first question has no answer.
USUAL_LATENCY, USUAL_LOSS = 30, 0.001
ROOM = 1.5  # Times the latency that the jobs would have if none ever waited.
ROUND_LATENCIES = (45, 60, 90, *(60 * minutes for minutes in (2, 3, 5, 10, 15, 20, 30, 45, 60, 90)))
MAX_ROWS = 4
MAX_FAILING = 2
MAX_STEPS = 40


class Suggestion(NamedTuple):
    label: str
    key: str
    values: Any
    kind: str = ""  # The key that it stands for in a first question.


def _range(first: float | str, last: float | str, steps: int) -> dict[str, Any]:
    return {"from": first, "to": last, "steps": steps}


def _around(count: int) -> dict[str, Any]:
    first, last = max(1, count // 4), max(3 * count, 12)
    return _range(first, last, min(last - first + 1, MAX_STEPS))


_OF_POLICY = (
    Suggestion("Timeout", "policy.timeout", _range("2s", "60s", 30)),
    Suggestion("Most attempts", ATTEMPTS, _range(1, 12, 12)),
    Suggestion("First retry's wait", FIRST_WAIT, _range("500ms", "10s", 20)),
    Suggestion("Longest retry wait", "policy.retry.cap", _range("10s", "5m", 30)),
    Suggestion("Jitter", "policy.retry.jitter", ["none", "equal", "full"]),
    Suggestion("Ordering", "policy.order", ["fifo", "lifo"]),
    Suggestion("Lease (visibility timeout)", "policy.delivery.lease", _range("10s", "5m", 30)),
    Suggestion("Prefetch", "policy.delivery.prefetch", _range(0, 10, 11)),
    Suggestion("Batch size", "policy.batch.size", _range(1, 20, 20)),
)


def suggested(scenario: Scenario, today: Policy | None = None) -> list[Suggestion]:
    """`today` is given for an imported system, whose present values are then among those to try."""
    found = [Suggestion("Load, as a multiple of today's", "scenario.load", _range(0.5, 4, 36))]
    for row, pool in enumerate(scenario.pools[:MAX_ROWS]):
        of = f" of {pool.name}" * (len(scenario.pools) > 1)
        kind = WORKERS if today or not row else ""
        found.append(Suggestion(f"Workers{of}", f"scenario.pools.{row}.workers", _around(pool.workers), kind))
        found.append(Suggestion(f"Concurrency{of}", f"scenario.pools.{row}.concurrency", _around(pool.concurrency)))
    for row, job_type in enumerate(scenario.job_types[:MAX_ROWS]):
        of = f" of {job_type.name}" * (len(scenario.job_types) > 1)
        found.append(Suggestion(f"Failure rate{of}", f"scenario.job_types.{row}.fail_rate", _range("0%", "50%", 26)))
    outlasting: dict[str, Any] = {}
    if outage := _long_outage(scenario):
        waits = [write_time(wait) for wait in ROUND_WAITS if wait <= outage / 2]
        outlasting = {ATTEMPTS: [4, 6, 8, 10, 15, 20, 30], FIRST_WAIT: waits}
    general = [each._replace(values=outlasting.get(each.key, each.values), kind=each.key) for each in _OF_POLICY]
    if today is None:
        return [*found, *general]
    found += [placed for each in general for placed in _where_set(each, scenario, today)]
    return [_with_present_value(each, scenario, today) for each in found]


def _where_set(general: Suggestion, scenario: Scenario, today: Policy) -> list[Suggestion]:
    """An import gives job types and queues values of their own. A first question is about the types that fail."""
    own = overrides_of(today, general.key)
    down = {each.dependency for each in scenario.incidents if isinstance(each, Outage)}
    faulty = {each.type for each in scenario.evidence.faults} if scenario.evidence else set()
    failing = [each for each in scenario.job_types if each.dependency and down & {each.dependency, None}]
    failing = failing or [each for each in scenario.job_types if each.name in faulty]
    first = [
        own.get(("types", each.name)) or own.get(("queues", today.routes.get(each.name, each.queue))) or general.key
        for each in failing[:MAX_FAILING]
    ] or [general.key]
    labels = {general.key: general.label} | {key: f"{general.label} of {name}" for (_, name), key in own.items()}
    return [
        Suggestion(labels[key], key, general.values, general.kind * (key in first))
        for key in dict.fromkeys([*first, *list(labels)[: MAX_ROWS + 1]])
    ]


def _with_present_value(each: Suggestion, scenario: Scenario, today: Policy) -> Suggestion:
    """Without it, no cell would be today's set-up, and there would be no baseline."""
    present = written_value(scenario, today, each.key) if each.kind else None
    if not isinstance(present, int | float):
        return each
    values = vary_axes(parse(Experiment, {"scenario": {}, "vary": {each.key: each.values}}))[each.key]
    by_number = {number: value for value in values if (number := as_number(each.key, value)) is not None}
    if present in by_number or len(by_number) < len(values):
        return each
    return each._replace(values=[value for _, value in sorted((by_number | {present: present}).items())])


def first_requirements(scenario: Scenario) -> list[str]:
    """Ones that some setting can meet. No job that meets an outage can be done before it ends."""
    outage = _long_outage(scenario)
    figure = Figure.named("latency_p99" if outage else "latency_p95")
    least = doomed = chance = 0.0
    with suppress(SpecError):
        limits = JobLimits(ResolvedScenario(scenario), max(pool.speed for pool in scenario.pools))
        least, doomed = limits.latency(figure), limits.doomed()
        chance = 2 * math.sqrt(doomed / max(limits.jobs(), 1))
    latency: float = round(1.5 * outage) if outage else USUAL_LATENCY
    if (needed := outage + ROOM * least) > latency:
        latency = next((each for each in ROUND_LATENCIES if each >= needed), math.ceil(needed / 3600) * 3600)
    lost = _rounded_up(100 * (doomed + max(USUAL_LOSS, doomed / 10, chance)))
    return [f"{figure.name} < {write_time(latency)}", *[f"lost < {lost:g}%"] * (lost < 100)]


def _rounded_up(number: float) -> float:
    """To two digits."""
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{number:.9g}"))


def _long_outage(scenario: Scenario) -> float:
    outages = (each.duration for each in scenario.incidents if isinstance(each, Outage))
    return max((seconds for seconds in outages if seconds >= LONG_OUTAGE), default=0)
