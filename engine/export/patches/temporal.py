"""Temporal: the options to change on each activity and on each queue's workers."""

from collections.abc import Iterator

from engine.export.backoffs import plain_lease
from engine.export.patches.dialect import Dialect, Edit, Side
from engine.export.settings import Kind, Place, Setting, Settings, by_name, written
from engine.export.temporal import duration, start_to_close
from engine.export.text import plain, quoted
from engine.spec.policy import QueueRules

_WITH_CHANGES = '''def with_changes(activity_name, /, **own):
    """An activity's own options, changed: execute_activity(job, **with_changes("its name", ...))"""{renaming}
    options = own | ACTIVITY_OPTIONS.get(activity_name, {{}})
    if activity_name in RETRY_POLICY:
        options["retry_policy"] = replace(own.get("retry_policy") or RetryPolicy(), **RETRY_POLICY[activity_name])
    return options'''
_IMPORTS = (
    "from dataclasses import replace\nfrom datetime import timedelta\n\nfrom temporalio.common import RetryPolicy"
)
_OF_RETRY_POLICY = ("initial_interval", "backoff_coefficient", "maximum_interval", "maximum_attempts")


def _times(values: dict[str, float | None], is_wait: bool = False) -> dict[str, Setting]:
    seconds = {key: value and plain(value) for key, value in values.items()}
    return written(lambda value: "None" if value is None else duration(value), seconds, is_wait)


def _activity(queue: str, rules: QueueRules) -> dict[str, Setting]:
    retry, is_fixed = rules.retry, rules.retry.curve == "fixed"
    attempts = 0 if retry.max_attempts == "unlimited" else retry.max_attempts
    heartbeat = plain_lease(rules) if rules.delivery.heartbeat else None
    settings = written(repr, {"task_queue": queue, "maximum_attempts": attempts})
    settings |= _times({"start_to_close_timeout": start_to_close(rules), "heartbeat_timeout": heartbeat})
    if attempts != 1:
        waits = {"initial_interval": retry.base, "maximum_interval": retry.base if is_fixed else retry.cap}
        settings |= _times(waits, is_wait=True)
        settings |= written(repr, {"backoff_coefficient": 1.0 if is_fixed else float(retry.factor)}, is_wait=True)
    return settings


def _worker(side: Side, queue: str, rules: QueueRules) -> dict[str, Setting]:
    fleet, rate, is_own = side.configuration.fleet, rules.limits.rate, rules.limits.per == "worker"
    values: dict[str, float | None] = {
        "max_activities_per_second": rate if is_own else None,
        "max_task_queue_activities_per_second": None if is_own else rate,
    }
    if slots := fleet.concurrency_of(queue):
        values["max_concurrent_activities"] = slots
    graces = [grace for pool in fleet.pools_of(queue) if (grace := fleet.grace(pool)) is not None]
    return written(repr, values) | _times({"graceful_shutdown_timeout": max(graces)} if graces else {})


def _settings(side: Side) -> Settings:
    tasks = {Place("task", name): _activity(side.queue_of_task[name], rules) for name, rules in side.tasks.items()}
    return tasks | {Place("queue", queue): _worker(side, queue, rules) for queue, rules in side.of_queues.items()}


def _table(title: str, edit: Edit, kind: Kind, of_retry_policy: bool = False) -> str:
    lines = []
    chosen = (change for change in edit.changes if (change.key in _OF_RETRY_POLICY) == of_retry_policy)
    for name, changes in by_name(chosen, kind).items():
        options = (f"        {change.key}={change.new.text},  # {change.was}" for change in changes)
        lines += [f"    {name!r}: dict(", *options, "    ),"]
    return "\n".join([f"{title} = {{", *lines, "}"]) if lines else f"{title} = {{}}"


def _write(edit: Edit) -> str:
    tables = [
        _table("ACTIVITY_OPTIONS", edit, "task"),
        _table("RETRY_POLICY", edit, "task", of_retry_policy=True),
        "# By task queue.\n" + _table("WORKER_OPTIONS", edit, "queue"),
    ]
    renaming = f"\n    activity_name = {edit.stand_in!r}" if edit.stand_in else ""
    return "\n\n".join([_IMPORTS, *tables, f"\n{_WITH_CHANGES.format(renaming=renaming)}\n"])


def _cautions(edit: Edit) -> Iterator[str]:
    for name, rules in edit.after.tasks.items():
        if (seconds := rules.delivery.heartbeat) and seconds != edit.before.tasks[name].delivery.heartbeat:
            yield f"The activity {quoted(name)} must call activity.heartbeat() every {seconds:g} s, or it times out."


def _notes(edit: Edit) -> Iterator[str]:
    yield "Put these options in place of the old values, or pass an activity's own options through with_changes."
    if edit.touches("initial_interval") and not edit.touches("maximum_interval"):
        yield "If maximum_interval is unset it is 100 times initial_interval, so set it to keep the present cap."
    if not edit.touches("graceful_shutdown_timeout"):
        yield (
            "Check that each Worker has a graceful_shutdown_timeout. At its default of 0, every deploy cancels the "
            "running activities and uses up an attempt of each."
        )


DIALECT = Dialect(_settings, _write, _notes, _cautions)
