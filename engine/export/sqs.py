"""Amazon SQS: a CloudFormation template of queues."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from statistics import median

from engine.export.backoffs import mean_waits, plain_lease, retry_after_errors
from engine.export.target import Configuration, Data, Target, each_alone
from engine.export.text import indented, number, quoted
from engine.spec.policy import QueueRules

DEFAULT_VISIBILITY, LONGEST_VISIBILITY = 30, 43_200
SHORTEST_RETENTION, LONGEST_RETENTION = 60, 1_209_600
MAX_RECEIVES = 1000
LONGEST_POLL = 20
LONGEST_CALL, LONGEST_WINDOW = 900, 300
MAX_BATCH, MAX_BATCH_AT_ONCE = 10_000, 10


def _fit_one(rules: QueueRules, _workers: int) -> Data:
    retry = retry_after_errors(rules)
    lease = plain_lease(rules)
    if lease is None or rules.delivery.heartbeat:
        # It is both the wait before a retry and the time that an attempt may take.
        lease = max(lease or DEFAULT_VISIBILITY, rules.timeout or 0, median(mean_waits(retry)))
    lease = min(ceil(lease), LONGEST_VISIBILITY)
    attempts = retry.max_attempts if retry.max_attempts == "unlimited" else min(retry.max_attempts, MAX_RECEIVES)
    ttl = LONGEST_RETENTION if rules.limits.ttl is None else ceil(rules.limits.ttl)
    return {
        "retry": {"max_attempts": attempts},
        "delivery": {"lease": lease},
        "in_order": rules.in_order or rules.partitions is not None,
        "limits": {"ttl": min(max(ttl, SHORTEST_RETENTION), LONGEST_RETENTION)},
    }


def _fit_with_lambda(rules: QueueRules, workers: int) -> Data:
    queue, batch, limits = _fit_one(rules, workers), rules.batch, rules.limits
    if batch is None and rules.timeout is None:  # No function consumes this queue.
        return queue | {"timeout": None, "batch": None}
    size = min(batch.size if batch else 1, MAX_BATCH_AT_ONCE if queue["in_order"] else MAX_BATCH)
    wait = min(ceil(batch.wait), LONGEST_WINDOW) if batch and not queue["in_order"] else 0
    if limits.concurrency and limits.per == "fleet":
        queue["limits"] |= {"concurrency": limits.concurrency, "throttled": "fail"}
    return queue | {
        "timeout": min(ceil(rules.timeout or LONGEST_CALL), LONGEST_CALL),
        "batch": {
            "size": size,
            "wait": max(wait, int(size > MAX_BATCH_AT_ONCE)),
            "on_failure": batch.on_failure if batch else "batch",
        },
    }


def _resources(configuration: Configuration) -> Iterator[str]:
    # Names stay in comments: CloudFormation would act on a {{resolve:...}} in any string.
    for (queue, _, name), rules in configuration.of_queues.items():
        opening = ["  Type: AWS::SQS::Queue", "  Properties:", *["    FifoQueue: true"] * rules.in_order]
        yield from (f"Queue{name}:  # {quoted(queue)}", *opening)
        yield f"    VisibilityTimeout: {number(plain_lease(rules) or 0)}"
        yield f"    MessageRetentionPeriod: {number(rules.limits.ttl or 0)}"
        yield f"    ReceiveMessageWaitTimeSeconds: {LONGEST_POLL}"
        if rules.retry.max_attempts != "unlimited":
            yield "    RedrivePolicy:"
            yield f"      maxReceiveCount: {rules.retry.max_attempts}"
            yield f"      deadLetterTargetArn:\n          Fn::GetAtt: [DeadLetters{name}, Arn]"
            yield from (f"DeadLetters{name}:", *opening)
            yield f"    MessageRetentionPeriod: {LONGEST_RETENTION}"


def _write(configuration: Configuration) -> str:
    return f'AWSTemplateFormatVersion: "2010-09-09"\nResources:\n{indented(_resources(configuration), 2)}'


def _notes(configuration: Configuration) -> Iterator[str]:
    yield "Have each free slot receive one message, and delete it only after a success."
    for rules in configuration.of_queues.values():
        if rules.in_order:
            yield "Send to a FIFO queue with the job's key as MessageGroupId, and its id as MessageDeduplicationId."
        else:
            yield "A standard queue keeps order only roughly, and may deliver a message twice."


TARGET = Target(
    "sqs",
    "2012-11-05 of the API",
    "queues.yaml",
    "#",
    each_alone(_fit_one),
    _write,
    _notes,
    {
        "order": "A standard queue is roughly first in, first out. Separate queues can stand in for priorities.",
        "timeout": "It never stops a consumer. Enforce the timeout in your own code.",
        "retry": "Only a consumer's own calls to ChangeMessageVisibility can make a backoff.",
        "retry.max_attempts": f"maxReceiveCount counts every delivery, whatever ended it, up to {MAX_RECEIVES:,}.",
        "retry.waits_in": "Messages wait in the queue.",
        "delivery.lease": "Every message has a fixed visibility timeout of whole seconds, up to 12 hours.",
        "delivery.heartbeat": "Only a consumer's own calls to ChangeMessageVisibility renew it.",
        "delivery.max_redeliveries": "maxReceiveCount counts every delivery, whatever ended it.",
        "delivery.on.*": "It has no backoff: a message that is not deleted returns when its visibility timeout ends.",
        "delivery.*": "That is up to the consumer's code, not the queue.",
        "limits.ttl": "Retention is whole seconds, from a minute to 14 days.",
        "unique": "Only a FIFO queue drops duplicates, for a fixed 5 minutes, by MessageDeduplicationId.",
        "partitions": "A FIFO queue keeps each key in order, and gives no worker a partition of its own.",
        "in_order": "A FIFO queue stands in for partitions.",
        "batch": "That is up to the consumer's code, or to Lambda's event source mapping.",
    },
)
# Only for a change: a whole function is code too.
WITH_LAMBDA = replace(
    TARGET,
    name="sqs-lambda",
    fit=each_alone(_fit_with_lambda),
    reasons=TARGET.reasons
    | {
        "timeout": "A function's timeout is whole seconds, up to 15 minutes.",
        "batch": "A batch lingers for whole seconds up to 300, and for at least 1 if it may have over 10 messages. "
        "That of a FIFO queue has up to 10, and does not linger.",
        "limits.throttled": "Reserved concurrency refuses the calls beyond it. To make jobs wait, lower the workers.",
    },
)
