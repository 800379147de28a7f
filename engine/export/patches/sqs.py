"""Amazon SQS: the properties to change in each queue's CloudFormation resource."""

import json
from collections.abc import Iterator

from engine.export.backoffs import plain_lease
from engine.export.patches.dialect import Dialect, Edit, Side
from engine.export.settings import Change, Place, Settings, by_name, written
from engine.export.text import plain, quoted
from engine.spec.policy import QueueRules


def _properties(rules: QueueRules) -> dict[str, object]:
    attempts = rules.retry.max_attempts
    return {
        "FifoQueue": rules.in_order or None,
        "VisibilityTimeout": plain(plain_lease(rules) or 0),
        "MessageRetentionPeriod": plain(rules.limits.ttl or 0),
        "RedrivePolicy": None if attempts == "unlimited" else {"maxReceiveCount": attempts},
    }


def _settings(side: Side) -> Settings:
    queues = {Place("queue", name): written(json.dumps, _properties(rules)) for name, rules in side.of_queues.items()}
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
        lines += [f"  Queue{identifiers[queue]}:  # {quoted(queue)}", "    Properties:", *map(_property, changes)]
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


def _notes(edit: Edit) -> Iterator[str]:
    if by_name(edit.changes, "queue"):
        yield "Merge these properties into each queue's resource, whatever your template calls it. Its others stay."


DIALECT = Dialect(_settings, _write, _notes, _cautions)
