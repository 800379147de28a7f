"""Sidekiq: each job class's options, and each pool's lines of sidekiq.yml."""

import json
import re
from collections.abc import Iterator
from typing import Any

from engine.explain.describe import describe_backoff
from engine.export.patches.dialect import Dialect, Edit, Side
from engine.export.settings import Change, Place, Setting, Settings, by_name, written
from engine.export.sidekiq import own_curve, retries, string
from engine.export.target import RETRY_QUEUE_NOTE
from engine.export.text import indented
from engine.spec.retry import Retry
from engine.spec.scenario import Pool

_CONSTANT = re.compile(r"[A-Z]\w*(::[A-Z]\w*)*", re.ASCII)


def _literal(value: Any) -> str:
    return "nil" if value is None else string(value) if isinstance(value, str) else str(value)


def _job(queue: str, retry: Retry) -> dict[str, Setting]:
    settings = written(_literal, {"queue": queue, "retry": retries(retry), "retry_queue": retry.queue})
    if retries(retry):
        curve = own_curve(retry)
        block = f"{{ |count| n = count + 1; {curve} }}" if curve else "{ nil }"
        meaning = describe_backoff(retry) if curve else "Sidekiq's own waits"
        settings["sidekiq_retry_in"] = Setting(block, block, meaning, is_wait=True)
    return settings


def _pool(side: Side, pool: Pool) -> dict[str, Setting]:
    weights, grace = side.configuration.policy.weights, side.configuration.fleet.grace(pool)
    # Without weights the order is strict.
    queues = [[queue, round(weights.get(queue, 1))] if weights else queue for queue in side.queues_of(pool)]
    timeout = {} if grace is None else {"timeout": max(1, round(grace))}
    return written(json.dumps, {"concurrency": pool.concurrency, "queues": queues} | timeout)


def _settings(side: Side) -> Settings:
    jobs = {Place("task", name): _job(side.queue_of_task[name], rules.retry) for name, rules in side.tasks.items()}
    return jobs | {Place("pool", pool.name): _pool(side, pool) for pool in side.pools}


def _line(change: Change) -> str:
    call = change.key if change.new.is_wait else f"sidekiq_options {change.key}:"
    return f"{call} {change.new.text} # {change.was}"


def _write(edit: Edit) -> str:
    if edit.stand_in and (changes := by_name(edit.changes, "task").get(edit.stand_in)):
        return (
            "# Put `include QueueLabChanges` at the end of each job class.\n"
            "module QueueLabChanges\n  def self.included(job)\n    job.class_eval do\n"
            f"{indented(map(_line, changes), 6)}\n    end\n  end\nend"
        )
    # `class Name` would define an empty class where the real one is yet to be loaded.
    return (
        "\n\n".join(
            f"{name if _CONSTANT.fullmatch(name) else f'Object.const_get({string(name)})'}.class_eval do\n"
            f"{indented(map(_line, changes), 2)}\nend"
            for name, changes in by_name(edit.changes, "task").items()
        )
        or "# No job class changes."
    )


def _notes(edit: Edit) -> Iterator[str]:
    notes = {
        "Put each block's lines at the end of that job class, or load this file after the classes, both where jobs "
        "are enqueued and where they run. Their other options stay.": by_name(edit.changes, "task"),
        "A job that is already enqueued keeps its old options. Active Job's retry_on has attempts and waits of its "
        "own, which come first.": edit.touches("retry", "retry_queue", "queue"),
        "A class has one sidekiq_retry_in. If its present one treats some errors apart, keep that part.": edit.touches(
            "sidekiq_retry_in"
        ),
        RETRY_QUEUE_NOTE: any(change.key == "retry_queue" and change.new.value for change in edit.changes),
        "A pool's lines replace the same lines of its sidekiq.yml. The flags -c, -q and -t win over that file, and an "
        "environment's block over its top level.": edit.touches("concurrency", "queues", "timeout"),
        "Start the processes on their new queues before any job is sent there, and keep in :queues: any other queue "
        "that they serve.": edit.touches("queues"),
    }
    return (note for note, applies in notes.items() if applies)


DIALECT = Dialect(_settings, _write, _notes, pool_line=lambda change: f":{change.key}: {change.new.text}")
