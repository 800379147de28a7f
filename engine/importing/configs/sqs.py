"""SQS queues and the Lambda functions that consume them, whichever file describes them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from engine.importing.configs.documents import Node, Unresolved, as_name
from engine.importing.facts import Basis, FactPath, Findings
from engine.importing.pool_matching import listed
from engine.importing.stand_ins import JOBS_OF_QUEUE
from engine.planning.scalers import LAMBDA_MAX

VISIBILITY_TIMEOUT, RETENTION, RECEIVES = 30, 345_600, 10
FUNCTION_TIMEOUT, BATCH_SIZE, ACCOUNT_CONCURRENCY = 3, 10, 1000
_ASK_QUEUE = "Give what `aws sqs get-queue-attributes --attribute-names All` prints for it."
_ASK_FUNCTION = "Give what `aws lambda get-function` prints for it."
_ASK_MAPPING = "Give what `aws lambda list-event-source-mappings` prints."


def absent(file: str, what: str) -> Node:
    return Node(Unresolved(f"{what} is in none of the files"), file)


@dataclass
class Stack:
    """Each node has the keys of AWS's API: a missing one has its default, and an unresolved one is not known."""

    queues: dict[str, Node] = field(default_factory=dict)
    functions: dict[str, Node] = field(default_factory=dict)
    mappings: dict[tuple[str, str], Node] = field(default_factory=dict)  # By queue and function.
    guesses_mapping: bool = False  # The files may show only a part of what there is.


def queue_name(address: str) -> str:
    """Of an ARN, a URL or a name."""
    return as_name(address.rpartition("/")[2].rpartition(":")[2])


def function_name(address: str) -> str:
    return as_name((address.partition(":function:")[2] or address).partition(":")[0])


class _Queue:
    def __init__(self, found: Findings, name: str, layer: FactPath) -> None:
        self.found, self.name, self.layer = found, name, layer

    def give(self, path: FactPath, value: Any, source: object) -> None:
        self.found.add((*self.layer, *path), value, str(source), Basis.CONFIGURED)

    def lacks(self, what: str, remedy: str, *path: str) -> None:
        self.found.lacks(what, remedy, (*self.layer, *path))

    def read(self, path: FactPath, node: Node, default: int, remedy: str, least: int = 0) -> None:
        if isinstance(node.value, Unresolved):
            key = node.path.rpartition(".")[2]
            what = f"{key} for {listed([self.name])}: {node.value.why}. The default, {default:,}, stands in."
            self.lacks(what, remedy, *path)
        elif node:
            # SQS allows a visibility timeout of 0, and the model none below a tick.
            self.give(path, node.whole(least) or (0.001 if path[-1] == "lease" else 0), node)
        else:
            self.give(path, default, f"{node}: the default")

    def add_attributes(self, queue: Node, is_own_system: bool) -> None:
        self.read(("delivery", "lease"), queue["VisibilityTimeout"], VISIBILITY_TIMEOUT, _ASK_QUEUE)
        self.read(("limits", "ttl"), queue["MessageRetentionPeriod"], RETENTION, _ASK_QUEUE, least=1)
        if delay := queue["DelaySeconds"].whole():
            self.found.add((JOBS_OF_QUEUE, self.name, "delay"), delay, str(queue["DelaySeconds"]), Basis.CONFIGURED)
        if queue["FifoQueue"].is_true or self.name.endswith(".fifo"):
            self.give(("in_order",), True, f"{queue}: a FIFO queue")
        redrive = queue["RedrivePolicy"].decoded
        receives = redrive["maxReceiveCount"]
        if isinstance(receives.value, Unresolved):
            what = f"maxReceiveCount for {listed([self.name])}: {receives.value.why}. No limit stands in."
            self.lacks(what, _ASK_QUEUE, "retry", "max_attempts")
        elif redrive and is_own_system:
            self.read(("retry", "max_attempts"), receives, RECEIVES, _ASK_QUEUE, least=1)
        elif redrive:  # A framework's retry is a new message, so only its redeliveries count.
            self.give(("delivery", "max_redeliveries"), (receives.whole(1) or RECEIVES) - 1, receives)
        elif is_own_system:
            self.give(("retry", "max_attempts"), "unlimited", f"{queue}: no redrive policy")

    def add_consumer(self, pool: str, mapping: Node, function: Node, sharers: int) -> None:
        self.read(("timeout",), function["Timeout"], FUNCTION_TIMEOUT, _ASK_FUNCTION, least=1)
        self.read(("batch", "size"), mapping["BatchSize"], BATCH_SIZE, _ASK_MAPPING, least=1)
        if mapping.is_known:
            self.read(("batch", "wait"), mapping["MaximumBatchingWindowInSeconds"], 0, _ASK_MAPPING)
        if any(each.text == "ReportBatchItemFailures" for each in mapping["FunctionResponseTypes"].rows):
            self.give(("batch", "on_failure"), "job", mapping["FunctionResponseTypes"])
        for key in (key for key in ("FilterCriteria", "ProvisionedPollerConfig") if mapping[key].is_known):
            self.lacks(f"The effect of {mapping[key]}, which is left out.", "", key)
        most, reserved = mapping["ScalingConfig"]["MaximumConcurrency"], function["ReservedConcurrentExecutions"]
        limit = reserved.whole(least=-1)
        limit = None if limit == -1 else limit  # Terraform's word for none.
        slots = most.whole(least=1) or (LAMBDA_MAX if limit else ACCOUNT_CONCURRENCY)
        source = str(most) if most.is_known else "Lambda's limit for a queue" if limit else "an account's default quota"
        for key, value in (("workers", slots), ("concurrency", 1), ("queues", [self.name])):
            self.found.add(("pools", pool, key), value, source if key == "workers" else str(mapping), Basis.CONFIGURED)
        if limit and limit < slots:  # Lambda's pollers do not know of it, so they take jobs and are throttled.
            self.give(("limits", "concurrency"), limit, reserved)
            self.give(("limits", "throttled"), "fail", reserved)
        doubts = [
            (limit == 0, f"{reserved} is 0, which stops the function"),
            (limit and limit < slots, "AWS does not publish how throttled pollers slow down, so losses may be fewer"),
            (limit and sharers > 1, f"{sharers} queues share {reserved}, but here each has all of it"),
            (isinstance(reserved.value, Unresolved), "whether it has reserved concurrency is not known"),
            (isinstance(most.value, Unresolved), "its maximum concurrency is not known"),
            (not (limit or most), "it shares the account's quota with other functions"),
        ]
        if said := [text for applies, text in doubts if applies]:
            what = f"How many invocations {listed([pool])} can have at once: {'; '.join(said)}."
            what += f" {min(slots, limit or slots):,} stands in."
            remedy = _ASK_FUNCTION if isinstance(reserved.value, Unresolved) else "Set the pool's workers."
            self.found.lacks(what, remedy, ("pools", pool, "quota"))


def _enabled(stack: Stack, found: Findings) -> Iterator[tuple[tuple[str, str], Node]]:
    for key, mapping in stack.mappings.items():
        if mapping["Enabled"].is_false or mapping["State"].text in ("Disabled", "Disabling", "Deleting"):
            found.lacks(f"{mapping} is disabled, so {listed([key[1]])} is left out.", "Enable it in the file.")
        else:
            yield key, mapping


def add_stack(found: Findings, stack: Stack, has_other_system: bool) -> None:
    """`has_other_system` if Celery or the like consumes the queues."""
    mappings = dict(_enabled(stack, found))
    redrives = (queue["RedrivePolicy"].decoded["deadLetterTargetArn"] for queue in stack.queues.values())
    dead_letters = {queue_name(each.text) for each in redrives}
    names = list(dict.fromkeys([*(q for q, _ in mappings), *(q for q in stack.queues if q not in dead_letters)]))
    if not stack.mappings and len(names) == len(stack.functions) == 1 and stack.guesses_mapping:
        ((name, function),) = stack.functions.items()
        mappings[names[0], name] = absent(function.file, "its event source mapping")
    if not names:
        return
    file = next(iter([*mappings.values(), *stack.queues.values()])).file
    if not has_other_system:
        found.add(("policy", "preset"), "sqs-lambda" if mappings else "sqs", file, Basis.CONFIGURED)
    sharers = Counter(function for _, function in mappings)
    consumers: dict[str, list[tuple[str, Node]]] = {}
    for (name, function_id), mapping in mappings.items():
        consumers.setdefault(name, []).append((function_id, mapping))
    for name in names:
        queue = _Queue(found, name, ("policy",) if len(names) == 1 else ("policy", "queues", name))
        queue.add_attributes(stack.queues.get(name) or absent(file, "the queue"), not has_other_system)
        for function_id, mapping in consumers.get(name, ()):
            pool = function_id if sharers[function_id] == 1 else f"{function_id[:55]} for {name[:60]}"
            function = stack.functions.get(function_id) or absent(file, f"the function {listed([function_id])}")
            queue.add_consumer(pool, mapping, function, sharers[function_id])
        if mappings and name not in consumers:
            queue.give(("timeout",), "none", f"{file}: no function consumes it")
            queue.give(("batch",), "none", f"{file}: no function consumes it")
