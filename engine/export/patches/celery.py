"""Celery: each task's options, the transport's, and each pool's flags.

They are not `task_annotations`, which lose to a decorator's own `retry_backoff` without a word.
"""

import shlex
from collections.abc import Iterable, Iterator

from engine.export.backoffs import plain_lease
from engine.export.celery import (
    DEFAULT_SWEEP,
    POISON_LOOP,
    broker_name,
    max_retries,
    rate_text,
    rule_notes,
    wait_options,
    window_of,
)
from engine.export.fleet import Section
from engine.export.patches.dialect import Dialect, Edit, Side
from engine.export.settings import Change, Place, Setting, Settings, by_name, written
from engine.export.text import indented, plain, quoted
from engine.spec.policy import QueueRules
from engine.spec.scenario import Pool
from engine.units import listed

_SOFT = "SoftTimeLimitExceeded"
_EVERY_ERROR = Setting(["Exception"], "(Exception,)", "(Exception,), if it lists none", if_unset=True)
_EVERY_ERROR_AND_SOFT = Setting(
    ["Exception", _SOFT],
    f"(Exception, {_SOFT})",
    f"(Exception,) if it lists none, plus {_SOFT}",
    if_unset=True,
    adds=(_SOFT,),
)
_PLUS_SOFT = Setting([_SOFT], f"({_SOFT},)", f"its own errors plus {_SOFT}", adds=(_SOFT,))
_WITH_CHANGES = '''def with_changes(task_name, /, **own):
    """A task's own options, changed: @app.task(**with_changes("its.name", bind=True, ...))"""
    changes = dict(TASK_OPTIONS.get({name}, {{}}))'''
_PRESENT = """
    def present(option):
        return own.get(option, getattr(own.get("base"), option, None))
"""
# What with_changes also does if any of these options changes.
_STEPS = {
    ("reject_on_worker_lost",): """
    if present("reject_on_worker_lost") is False and changes.pop("reject_on_worker_lost", None):
        warnings.warn(f"{task_name} keeps reject_on_worker_lost=False, so it is lost if its pool process is killed")""",
    ("retry_backoff",): """
    errors = present("autoretry_for") or changes.get("autoretry_for", ())
    if changes.get("retry_backoff") and all(error.__name__ == "SoftTimeLimitExceeded" for error in errors):
        warnings.warn(f"{task_name} has no autoretry_for errors, so its call of retry() must pass the new waits")""",
    ("autoretry_for", "dont_autoretry_for"): """
    # A task keeps its own lists of errors. Only the soft time limit's is added, or moves between them.
    wanted = dict(changes)
    for option, other in (("autoretry_for", "dont_autoretry_for"), ("dont_autoretry_for", "autoretry_for")):
        added = [error for error in wanted.get(option, ()) if error is not Exception]
        if option in wanted and present(option):
            changes[option] = (*present(option), *added)
        if added and present(other):
            changes[other] = tuple(error for error in present(other) if error not in added)""",
    ("max_retries", "default_retry_delay", "retry_kwargs"): """
    # What is in retry_kwargs wins over the options.
    arguments = dict(present("retry_kwargs") or {}) | changes.get("retry_kwargs", {})
    for argument, option in (("max_retries", "max_retries"), ("countdown", "default_retry_delay")):
        if argument in arguments and option in changes:
            arguments[argument] = changes[option]
    if arguments:
        changes["retry_kwargs"] = arguments""",
    ("time_limit", "soft_time_limit"): """
    # The limit to change is the one that comes first, and a later one must stay later.
    soft, hard = present("soft_time_limit"), present("time_limit")
    if soft and hard and soft < hard and changes.get("soft_time_limit") and not changes.get("time_limit"):
        changes.pop("time_limit", None)
    limits = changes.keys() & {"soft_time_limit", "time_limit"}
    if soft and len(limits) == 1 and not (hard and hard <= soft):
        limit = changes["soft_time_limit"] = changes.pop(*limits)
        if hard and (limit is None or limit >= hard):
            changes["time_limit"] = limit and limit + hard - soft""",
}
_REMARKS = {
    "reject_on_worker_lost": "Can loop: see CHECK FIRST.",
    "retry_kwargs": "Add it to any others.",
}


def _has_hard_limit(side: Side, task: str) -> bool:
    """A timeout that is final but kills no process is a soft limit whose error is not retried."""
    policy, action = side.configuration.fleet.policy, side.wanted(task).delivery.on.timeout
    kills_nothing = policy.preset == "celery" and not policy.platform.timeout_restart
    return action == "requeue" or (action == "dead" and not kills_nothing)


def _task(side: Side, task: str, rules: QueueRules) -> dict[str, Setting]:
    fleet, retry, limits = side.configuration.fleet, rules.retry, rules.limits
    timeout, is_hard = rules.timeout and plain(rules.timeout), _has_hard_limit(side, task)
    values = {
        "queue": broker_name(fleet, side.queue_of_task[task]),
        "acks_late": rules.delivery.ack == "late",
        "time_limit": timeout if is_hard else None,
        "soft_time_limit": None if is_hard else timeout,
        # With None it would take task_default_rate_limit.
        "rate_limit": rate_text(limits.rate) if limits.rate else 0,
        "expires": limits.ttl and plain(limits.ttl),
        "max_retries": max_retries(retry),
    }
    settings = written(repr, values)
    if not limits.rate:
        settings["rate_limit"] = Setting(0, "0", meaning="no limit")
    if values["acks_late"]:
        # Without it, Celery acknowledges a task whose pool process was killed. The simulation loses no such job.
        settings["reject_on_worker_lost"] = Setting(True, "True", "True, unless the task sets it", if_unset=True)
    moved = {"queue": retry.queue and broker_name(fleet, retry.queue)}
    settings["retry_kwargs"] = Setting(moved, repr(moved))
    if retry.max_attempts == 1:
        return settings
    is_soft = bool(timeout) and not is_hard
    is_retried = side.wanted(task).delivery.on.timeout != "dead"
    settings["autoretry_for"] = _EVERY_ERROR_AND_SOFT if is_soft and is_retried else _EVERY_ERROR
    if is_soft and not is_retried:
        settings["dont_autoretry_for"] = _PLUS_SOFT
    return settings | written(repr, {"retry_backoff": False} | wait_options(retry), is_wait=True)


def _pool(side: Side, pool: Pool) -> dict[str, Setting]:
    queues = side.queues_of(pool)
    window = window_of(side.configuration, queues[0])
    values = {
        "--queues": ",".join(broker_name(side.configuration.fleet, queue) for queue in queues),
        "--concurrency": pool.concurrency,
        "--prefetch-multiplier": window.multiplier,
        "--disable-prefetch": window.is_disabled or None,
        "--max-tasks-per-child": pool.recycle_after,
    }
    return written(lambda value: {None: "off"}.get(value, "on" if value is True else shlex.quote(str(value))), values)


def _settings(side: Side) -> Settings:
    policy = side.configuration.policy
    sweep = policy.delivery.sweep or DEFAULT_SWEEP
    # The sweep's period is the product of these two.
    interval, throttle = (10, 10) if sweep == DEFAULT_SWEEP else (plain(sweep), 1)
    transport = {
        "visibility_timeout": plain(plain_lease(policy) or 0),
        "unacked_restore_interval": interval,
        "unacked_restore_throttle": throttle,
        "queue_order_strategy": "priority" if policy.platform.queue_choice == "precedence" else "round_robin",
    }
    return {
        **{Place("task", name): _task(side, name, rules) for name, rules in side.tasks.items()},
        Place("app"): written(repr, transport),
        **{Place("pool", pool.name): _pool(side, pool) for pool in side.pools},
    }


def _refine(changes: Iterable[Change]) -> Iterator[Change]:
    """A task that retried already has its own list of errors, which can lack only the soft time limit's."""
    for change in changes:
        if change.key != "autoretry_for" or change.old is None:
            yield change
        elif change.new.adds:
            yield change._replace(old=None, new=_PLUS_SOFT)


def _remark(change: Change) -> str:
    if change.new == _PLUS_SOFT:
        return "Add it to any others."
    if change.key == "autoretry_for":
        own = f" If it lists some, add {_SOFT}." * bool(change.new.adds)
        return f"EVERY error. Only if it lists none; better, list the safe ones.{own}"
    if change.key == "time_limit" and change.new.value is None:
        return "If the task has a later one beside a soft_time_limit that stays, keep it."
    return _REMARKS.get(change.key, "0 is no limit." if change.new.meaning else "")


def _option(change: Change) -> str:
    remark = _remark(change)
    comment = ". ".join(filter(None, [change.old and change.was, remark]))
    return f"{change.key}={change.new.text},{'  # ' * bool(comment)}{comment}"


def _write(edit: Edit) -> str:
    lines = ["import warnings\n"] * edit.touches("retry_backoff", "reject_on_worker_lost")
    lines += [f"from celery.exceptions import {_SOFT}\n"] * any(change.new.adds for change in edit.changes)
    lines.append("TASK_OPTIONS = {")
    for task, changes in by_name(edit.changes, "task").items():
        lines += [f"    {task!r}: dict(", indented(map(_option, changes), 8), "    ),"]
    lines += [
        "}",
        "",
        "# For app.conf.broker_transport_options.update(TRANSPORT_OPTIONS).",
        "TRANSPORT_OPTIONS = dict(",
    ]
    lines += [*(f"    {_option(change)}" for change in by_name(edit.changes, "app").get("", ())), ")"]
    text = "\n".join(lines).replace("= {\n}", "= {}").replace("dict(\n)", "{}")
    steps = "".join(step for options, step in _STEPS.items() if edit.touches(*options))
    start = _WITH_CHANGES.format(name=repr(edit.stand_in) if edit.stand_in else "task_name")
    helper = f"\n{_PRESENT}{steps}" if steps else ""
    return f"{text}\n\n\n{start}{helper}\n    return own | changes\n"


def _pool_line(change: Change) -> str:
    if change.new.value is None:
        return f"Remove {change.key}, and its worker_ setting"
    return change.key if change.new.value is True else f"{change.key}={change.new.text}"


def _cautions(edit: Edit) -> Iterator[str]:
    lists = (change for change in edit.changes if change.key == "autoretry_for")
    if tasks := [quoted(change.place.name) for change in lists if change.new.if_unset]:
        yield (
            f"Retries are new for {listed(tasks, most=12)}. Celery retries only the errors in autoretry_for, so a task "
            "that lists none gets (Exception,), and is repeated after any error, as in the simulation. Narrow that "
            "for a task that is not safe to repeat, such as a payment."
        )
    backoffs = (change for change in edit.changes if change.key == "retry_backoff" and change.new.value)
    if tasks := [quoted(change.place.name) for change in backoffs if change.old]:
        yield (
            f"The new retry_backoff of {listed(tasks, most=12)} acts only on the errors in autoretry_for. A task that "
            "calls self.retry() itself keeps its old waits, and may give up far sooner than simulated. Pass that call "
            "countdown=min(self.retry_backoff * 2**self.request.retries, self.retry_backoff_max)."
        )
    if any(change.key == "acks_late" and change.new.value for change in edit.changes):
        yield (
            "With acks_late, a task runs again if its worker dies, so it must be safe to repeat. On Redis it comes "
            "back only when its visibility_timeout has passed."
        )
    if edit.touches("reject_on_worker_lost"):
        yield POISON_LOOP


def _notes(edit: Edit) -> Iterator[str]:
    tasks, after = by_name(edit.changes, "task"), edit.after
    notes = {
        "Put each task's options in its decorator, in place of the old values, or pass its own options through "
        "with_changes. Leave its other options as they are.": tasks,
        "A max_retries or countdown in retry_kwargs, or in the task's own call of retry(), wins over these options. "
        "retry_backoff acts only on the errors in autoretry_for.": edit.touches(
            "max_retries", "retry_backoff", "retry_backoff_max", "retry_jitter", "default_retry_delay"
        ),
        "If a task has both time limits, change the one that comes first, and keep the other later. One that is "
        "None takes the app's task_time_limit or task_soft_time_limit.": edit.touches("time_limit", "soft_time_limit"),
        "With acks_late a running task counts against its worker's prefetch window, so the worker holds one task "
        "fewer for that slot than without.": (edit.touches("acks_late") and not edit.touches("--prefetch-multiplier")),
        "A queue that a caller passes wins over the task's.": edit.touches("queue"),
        "Start the workers on their new queues before any task is sent there, and keep in --queues any other queue "
        "that they serve.": edit.touches("--queues"),
        "The transport options are those of Redis. Set them in every process that uses the broker.": any(
            change.place.kind == "app" for change in edit.changes
        ),
    }
    yield from (note for note, applies in notes.items() if applies)
    names = after.tasks if edit.touches("visibility_timeout") else tasks
    old, new = (
        rule_notes(
            side.configuration, {Section(side.queue_of_task[each], each, ""): side.tasks[each] for each in names}
        )
        for side in (edit.before, after)
    )
    known = set(old)
    yield from (note for note in new if note not in known)


DIALECT = Dialect(_settings, _write, _notes, _cautions, _pool_line, _refine)
