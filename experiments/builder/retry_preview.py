"""The preview of retries: the waits of a job that keeps failing, and when it is dead."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice
from typing import Any, Self

from engine.explain.describe import describe_backoff
from engine.planning.retry_waits import Wait, retry_schedule
from engine.spec.policy import Policy
from engine.spec.retry import Retry
from engine.units import counted, show_range, show_time
from experiments.results.charts import Chart, band, line, time_scale

MAX_LINES = 5
RETRIES_DRAWN = 30
RETRIES_SUMMED = 1000
HEIGHT = 190


@dataclass(frozen=True)
class Course:
    """The settings in force at each failure. A retry that moves to another queue follows that queue's from then on."""

    opening: tuple[Retry, ...]
    repeating: tuple[Retry, ...]

    @classmethod
    def of(cls, policy: Policy, queue: str | None = None, job_type: str | None = None) -> Self:
        visited: dict[str | None, Retry] = {}
        while queue not in visited:
            visited[queue] = retry = policy.rules_for(queue or "", job_type).retry
            queue = retry.queue or queue
        retries, first_repeated = tuple(visited.values()), list(visited).index(queue)
        return (
            cls((), retries[:1]) if len(set(retries)) == 1 else cls(retries[:first_repeated], retries[first_repeated:])
        )

    @property
    def retries(self) -> tuple[Retry, ...]:
        return self.opening + self.repeating

    def steps(self, most: int) -> Iterator[tuple[Retry, Wait]]:
        schedules = {id(retry): retry_schedule(retry, most) for retry in self.retries}
        for index, retry in enumerate(islice(chain(self.opening, cycle(self.repeating)), most)):
            if index >= len(waits := schedules[id(retry)]):
                return
            yield retry, waits[index]


def of_retries(policies: Sequence[Policy], queue_of_type: Mapping[str, str] | None = None) -> dict[str, Any]:
    """One schedule for each way of retrying that the policies, their queues or their job types have, up to a few."""
    users: dict[Course, list[str]] = {}
    for policy in policies:
        users.setdefault(usual := Course.of(policy), []).append(policy.name)
        for noun, name, course in _own_courses(policy, queue_of_type or {}):
            if course != usual:
                users.setdefault(course, []).append(f"{policy.name}: {name}" if len(policies) > 1 else f"{noun} {name}")
    named = {course: _common_name(names) for course, names in list(users.items())[:MAX_LINES]}
    every = [rules for policy in policies for rules in (policy, *policy.queues.values(), *policy.types.values())]
    return {
        "schedule": _schedule_chart(named),
        "lifetimes": [(name if len(users) > 1 else "", lifetime(course)) for course, name in named.items()],
        "more_schedules": len(users) - len(named),
        "skips_backoff": any(rules.delivery.on.error != "retry" for rules in every),
        "obeys_retry_after": any(rules.retry.obey_retry_after for rules in every),
    }


def _own_courses(policy: Policy, queue_of_type: Mapping[str, str]) -> Iterator[tuple[str, str, Course]]:
    retry_queues = {rules.retry.queue for rules in (policy, *policy.queues.values(), *policy.types.values())}
    for queue in policy.queues:
        # No job begins its course in a queue that is only for retries.
        if queue not in retry_queues or queue in (*queue_of_type.values(), *policy.routes.values()):
            yield "queue", queue, Course.of(policy, queue)
    for name, override in policy.types.items():
        if "retry" in override.model_fields_set:
            yield "type", name, Course.of(policy, policy.routes.get(name, queue_of_type.get(name)), name)


def lifetime(course: Course) -> str:
    """How long a job that keeps failing waits before it is dead."""
    steps = list(course.steps(RETRIES_SUMMED))
    has_budget = any(retry.budget for retry in course.retries)
    if not steps:
        return "dead at its first failure"
    low = sum(wait.low for _, wait in steps)
    attempts, total = len(steps) + 1, show_range(low, sum(wait.high + (retry.tick or 0) for retry, wait in steps))
    if len(steps) == RETRIES_SUMMED:
        limits = [retry.max_attempts for retry in course.repeating if retry.max_attempts != "unlimited"]
        if not limits:
            return "dead only when the retry budget runs out" if has_budget else "never dead: attempts are unlimited"
        if min(limits) > attempts:
            attempts, total = min(limits), f"at least {show_time(low)}"
    sooner = ", or sooner if the retry budget runs out" if has_budget else ""
    return f"dead after {counted(attempts, 'attempt')} and {total} of waiting{sooner}"


def _common_name(names: list[str]) -> str:
    """The name of "fifo/exp" and "lifo/exp" together is "exp"."""
    endings = {name.rpartition("/")[2] for name in names}
    if len(names) == 1:
        return names[0]
    return endings.pop() if len(endings) == 1 else f"{names[0]} and {len(names) - 1:,} more"


def _schedule_chart(named: dict[Course, str]) -> Chart | None:
    schedules = {course: waits for course in named if (waits := [wait for _, wait in course.steps(RETRIES_DRAWN)])}
    if not schedules:
        return None
    scale = time_scale(max(wait.high for waits in schedules.values() for wait in waits))
    traces = []
    for index, (course, waits) in enumerate(schedules.items()):
        numbers = [wait.retry for wait in waits]
        if any(wait.low < wait.high for wait in waits):
            traces.append(band(numbers, scale.of(w.low for w in waits), scale.of(w.high for w in waits), index))
        middle = scale.of((wait.low + wait.high) / 2 for wait in waits)
        traces.append(line(named[course], numbers, middle, index, mode="lines+markers", marker={"size": 5}))
    longest = max(map(len, schedules.values()))
    layout = {
        "xaxis": {"title": {"text": "Retry"}, "dtick": 1 if longest <= 12 else 5, "zeroline": False},
        "yaxis": {"rangemode": "tozero", "ticksuffix": f" {scale.unit}"},
        "showlegend": len(schedules) > 1,
    }
    ranges = [[show_range(wait.low, wait.high) for wait in waits] for waits in schedules.values()]
    titles = [
        named[each] if len(named) > 1 else ", then ".join(map(describe_backoff, each.retries)) for each in schedules
    ]
    return Chart(
        "Wait before each retry",
        traces,
        layout,
        columns=["Retry", *titles],
        rows=[
            [str(row + 1), *(column[row] if row < len(column) else "" for column in ranges)] for row in range(longest)
        ],
        note="The band is the range of the jitter." if len(traces) > len(schedules) else "",
        height=HEIGHT,
    )
