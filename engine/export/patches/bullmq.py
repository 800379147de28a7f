"""BullMQ: functions that change the options of each job's add() and of each queue's workers."""

import json
from collections.abc import Iterator
from hashlib import sha256

from engine.explain.describe import describe_backoff
from engine.export.bullmq import (
    as_count,
    built_in_backoff,
    limiter_option,
    literal,
    lock_options,
    ms,
    recovery_note,
    wait_lines,
)
from engine.export.patches.dialect import Dialect, Edit, Side
from engine.export.settings import Change, Place, Setting, Settings, by_name, written
from engine.export.text import indented, quoted
from engine.spec.policy import QueueRules
from engine.spec.retry import Retry


def _backoff(retry: Retry) -> Setting:
    if backoff := built_in_backoff(retry):
        return Setting(backoff, literal(backoff), is_wait=True)
    # Named after its curve, so that it meets none of the application's own, and a later one does not replace it.
    backoff = {"type": f"queuelab-{sha256(' '.join(wait_lines(retry)).encode()).hexdigest()[:8]}"}
    return Setting(backoff, literal(backoff), describe_backoff(retry), is_wait=True)


def _job(queue: str, rules: QueueRules) -> dict[str, Setting]:
    values = {"queue": queue, "attempts": as_count(rules.retry.max_attempts), "lifo": rules.order == "lifo"}
    settings = written(literal, values | {"deduplication": None})
    if rules.retry.max_attempts != 1:
        settings["backoff"] = _backoff(rules.retry)
    if rules.unique:
        ttl = rules.unique.ttl and ms(rules.unique.ttl)
        text = f"{{ id: key, ...own.deduplication, ttl: {literal(ttl)} }}"
        settings["deduplication"] = Setting({"ttl": ttl}, text, f"for {ttl} ms" if ttl else "until the job ends")
    return settings


def _worker(side: Side, queue: str, rules: QueueRules) -> dict[str, Setting]:
    slots = side.configuration.fleet.concurrency_of(queue)
    values = {
        "maxStalledCount": as_count(rules.delivery.max_redeliveries),
        "limiter": limiter_option(rules.limits),
        "globalConcurrency": rules.limits.concurrency,
    }
    return written(literal, ({"concurrency": slots} if slots else {}) | lock_options(rules) | values)


def _settings(side: Side) -> Settings:
    jobs = {Place("task", name): _job(side.queue_of_task[name], rules) for name, rules in side.tasks.items()}
    return jobs | {Place("queue", queue): _worker(side, queue, rules) for queue, rules in side.of_queues.items()}


def _strategy(edit: Edit, tasks: list[str]) -> Iterator[str]:
    """A worker has one strategy, so this one hands other types of backoff on to the application's."""
    yield from ("settings: {", "  ...own.settings,", "  backoffStrategy: (n, type, ...rest) => {")
    retries = (edit.after.tasks[task].retry for task in tasks)
    for name, retry in {_backoff(retry).value["type"]: retry for retry in retries}.items():
        yield from (f'    if (type === "{name}") {{', *(f"      {line}" for line in wait_lines(retry)), "    }")
    yield from ("    return own.settings?.backoffStrategy?.(n, type, ...rest);", "  },", "},")


def _options(changes: list[Change]) -> list[str]:
    apart = ("queue", "globalConcurrency")
    return [f"{change.key}: {change.new.text}, // {change.was}" for change in changes if change.key not in apart]


def _function(signature: str, options: dict[str, list[str]], is_for_all: bool) -> str:
    lines = []
    for name, own in options.items():
        if own:
            lines += [f"name = {json.dumps(name)};  // It stands for any name."] * (is_for_all and len(options) == 1)
            lines += [f"if (name === {json.dumps(name)}) {{", "  return {", "    ...own,"]
            lines += [*(f"    {line}" for line in own), "  };", "}"]
    return f"export function {signature} {{\n{indented([*lines, 'return own;'], 2)}\n}}"


def _write(edit: Edit) -> str:
    jobs = {name: _options(changes) for name, changes in by_name(edit.changes, "task").items()}
    workers = {name: _options(changes) for name, changes in by_name(edit.changes, "queue").items()}
    with_strategy: dict[str, list[str]] = {}
    for task in dict.fromkeys(change.place.name for change in edit.changes if change.key in ("backoff", "queue")):
        if _backoff(edit.after.tasks[task].retry).meaning:
            with_strategy.setdefault(edit.after.queue_of_task[task], []).append(task)
    for queue, tasks in with_strategy.items():
        workers.setdefault(queue, []).extend(_strategy(edit, tasks))
    is_for_all = edit.stand_in is not None
    by_hand = [f"\n// {_call(change)}  // {change.was}" for change in edit.changes if not _options([change])]
    return "\n".join(
        [
            "// queue.add(name, data, jobOptions(name, { ...its own options }))",
            _function(f"jobOptions(name, own = {{}}{', key' * edit.touches('deduplication')})", jobs, is_for_all),
            "\n// new Worker(name, processor, workerOptions(name, { connection, ...its own options }))",
            _function("workerOptions(name, own = {})", workers, is_for_all),
            *by_hand,
        ]
    )


def _call(change: Change) -> str:
    name = quoted(change.place.name)
    if change.key == "queue":
        return f"Add the job {name} to the queue {change.new.text}."
    call = f"setGlobalConcurrency({change.new.text})" if change.new.value else "removeGlobalConcurrency()"
    return f"Once, on the queue {name}: await queue.{call};"


def _notes(edit: Edit) -> Iterator[str]:
    notes = {
        "Put the changed lines in the options of that add() or that Worker, or pass their own options through these "
        "functions. Their other options stay.": any(change.place.kind != "pool" for change in edit.changes),
        "A job that is already added keeps its old options.": by_name(edit.changes, "task"),
        "Ship the workers' backoffStrategy before any job is added with its type.": any(
            change.key == "backoff" and change.new.meaning for change in edit.changes
        ),
        "Pass jobOptions a key that tells equal jobs apart from all others in the queue, unless the job has a "
        "deduplication id already.": edit.touches("deduplication"),
        "Start a Worker on the new queue before any job is added to it.": edit.touches("queue"),
    }
    yield from (note for note, applies in notes.items() if applies)
    queues = [change.place.name for change in edit.changes if change.key in ("lockDuration", "stalledInterval")]
    yield from filter(None, (recovery_note(queue, edit.after.of_queues[queue]) for queue in queues))


DIALECT = Dialect(_settings, _write, _notes)
