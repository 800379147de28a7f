"""Amazon SQS: the properties to change in the CloudFormation resources of each queue and its Lambda function."""

import json
from collections.abc import Iterator

from engine.export.backoffs import plain_lease
from engine.export.patches.dialect import Dialect, Edit, Side
from engine.export.settings import Change, Place, Settings, by_name, written
from engine.export.text import plain, quoted
from engine.spec.policy import QueueRules

_LEAST_CONCURRENCY, _MOST_CONCURRENCY = 2, 1000  # Of a mapping.
_RESOURCE_OF = {
    **dict.fromkeys(("Timeout", "ReservedConcurrentExecutions"), "Function"),
    **dict.fromkeys(
        ("BatchSize", "MaximumBatchingWindowInSeconds", "FunctionResponseTypes", "ScalingConfig"), "Mapping"
    ),
}


def _properties(rules: QueueRules) -> dict[str, object]:
    attempts = rules.retry.max_attempts
    return {
        "FifoQueue": rules.in_order or None,
        "VisibilityTimeout": plain(plain_lease(rules) or 0),
        "MessageRetentionPeriod": plain(rules.limits.ttl or 0),
        "RedrivePolicy": None if attempts == "unlimited" else {"maxReceiveCount": attempts},
    }


def _slots(side: Side, queue: str) -> int:
    fleet = side.configuration.fleet
    return sum(fleet.most_workers(pool) * pool.concurrency for pool in fleet.pools_of(queue))


def _of_function(side: Side, queue: str) -> dict[str, object]:
    rules, slots = side.of_queues[queue], _slots(side, queue)
    if rules.batch is None:  # No function consumes it.
        return {}
    most = {"MaximumConcurrency": max(slots, _LEAST_CONCURRENCY)}
    return {
        "Timeout": plain(rules.timeout or 0),
        "ReservedConcurrentExecutions": rules.limits.concurrency,
        "BatchSize": rules.batch.size,
        "MaximumBatchingWindowInSeconds": plain(rules.batch.wait),
        "FunctionResponseTypes": ["ReportBatchItemFailures"] * (rules.batch.on_failure == "job"),
        "ScalingConfig": most if 0 < slots < _MOST_CONCURRENCY else None,
    }


def _settings(side: Side) -> Settings:
    queues = {
        Place("queue", name): written(json.dumps, _properties(rules) | _of_function(side, name))
        for name, rules in side.of_queues.items()
    }
    tasks = {Place("task", name): written(quoted, {"queue": queue}) for name, queue in side.queue_of_task.items()}
    return queues | tasks


def _property(change: Change) -> str:
    value = '{Ref: "AWS::NoValue"}' if change.new.value is None else change.new.text
    return f"      {change.key}: {value}  # {change.was}"


def _write(edit: Edit) -> str:
    """With no `Type`, it cannot be deployed in place of the template that it belongs in."""
    sections = [*edit.before.configuration.fleet.sections, *edit.after.configuration.fleet.sections]
    identifiers = {section.queue: section.identifier for section in sections if section.job_type is None}
    lines = []
    for queue, changes in by_name(edit.changes, "queue").items():
        for kind in ("Queue", "Function", "Mapping"):
            if own := [_property(each) for each in changes if _RESOURCE_OF.get(each.key, "Queue") == kind]:
                lines += [f"  {kind}{identifiers[queue]}:  # {quoted(queue)}", "    Properties:", *own]
    moves = [change for change in edit.changes if change.key == "queue"]
    told = [f"# Send {quoted(each.place.name)} to the queue {each.new.text}.  # {each.was}" for each in moves]
    return "\n".join(["Resources:" if lines else "Resources: {}", *lines, *told])


def _cautions(edit: Edit) -> Iterator[str]:
    for change in edit.changes:
        name = quoted(change.place.name)
        if change.key == "FifoQueue" and change.old:
            yield f"A change of FifoQueue replaces the queue {name}, and its messages are lost. Drain it first."
        if change.key == "RedrivePolicy" and not (change.old and change.old.value):
            yield f"The queue {name} needs a dead-letter queue, as the deadLetterTargetArn of its RedrivePolicy."
        if change.key == "RedrivePolicy" and change.old and change.old.value and change.new.value:
            yield f"Keep the deadLetterTargetArn in the RedrivePolicy of {name}."
        if change.key == "FunctionResponseTypes" and change.new.value:
            yield f"The function of {name} must return its failed messages as batchItemFailures, or they are deleted."
        if change.key == "ScalingConfig" and _slots(edit.after, change.place.name) < _LEAST_CONCURRENCY:
            yield f"MaximumConcurrency is at least {_LEAST_CONCURRENCY}, so {name} gets that, and not 1."
        if change.key in ("Timeout", "VisibilityTimeout"):
            rules = edit.after.of_queues[change.place.name]
            if (rules.timeout or 0) > (plain_lease(rules) or 0):
                yield f"Lambda refuses a mapping whose function's Timeout is over the VisibilityTimeout, as for {name}."


def _notes(edit: Edit) -> Iterator[str]:
    if by_name(edit.changes, "queue"):
        yield "Merge these properties into each queue's resource, whatever your template calls it. Its others stay."
    if edit.touches(*_RESOURCE_OF):
        yield "A Function is the one that consumes the queue. A Mapping is its event source mapping, or its SAM event."


DIALECT = Dialect(_settings, _write, _notes, _cautions)
