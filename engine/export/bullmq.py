"""BullMQ: the options of each queue, of its workers and of each job type that differs, as an ES module."""

import json
from collections.abc import Iterator
from itertools import count
from math import ceil, isclose
from typing import Any

from engine.export.backoffs import curve_data, curve_of, formula, jitter_range, plain_lease, retry_after_errors
from engine.export.fleet import Section
from engine.export.target import Configuration, Data, Target, each_alone
from engine.export.text import indented, number, plain, quoted
from engine.planning.contradictions import quota
from engine.spec.admission import Limits, Unique
from engine.spec.policy import QueueRules
from engine.spec.retry import Retry
from engine.spec.values import MAX_COUNT, MAX_SECONDS

DEFAULT_LOCK_SECONDS = DEFAULT_SWEEP_SECONDS = 30
# Node's timers overflow past 2^31 ms.
LONGEST_LOCK_SECONDS = 2_000_000
HIGHEST_RATE = 1e9  # The most that a policy can say.


def ms(seconds: float) -> int:
    return round(seconds * 1000)


def _window_ms(starts: int, rate: float) -> int:
    return ceil(round(1000 * starts / rate, 6))


def _limiter(limits: Limits, workers: int) -> Data:
    """Its windows are whole milliseconds, and open with their first start."""
    if limits.rate is None:
        return {}
    rate = min(limits.rate * workers, HIGHEST_RATE)
    if limits.window:
        starts = max(1, quota(rate, limits.window))
        window_ms = max(1, ms(limits.window))
    else:  # The smallest window that gives the rate to within 1%.
        tried = count(max(min(limits.burst, int(rate * MAX_SECONDS / 2)), int(rate / 1000), 1))
        starts = next(each for each in tried if 1000 * each / _window_ms(each, rate) >= 0.99 * rate)
        window_ms = _window_ms(starts, rate)
    given = 1000 * starts / window_ms
    is_same = isclose(given, rate) or (window_ms / 1000 == limits.window and quota(rate, window_ms / 1000))
    # With one start in each, such a window is a token bucket.
    window = {"window": window_ms / 1000, "window_start": "first_use"} if limits.window or starts > 1 else {}
    return {"rate": rate if is_same else min(max(given, 1e-9), HIGHEST_RATE), "window": None} | window


def _limits(limits: Limits, workers: int) -> Data:
    """All its limits are the whole queue's, so a worker's is multiplied."""
    if limits.per == "key":
        return {}
    workers = workers if limits.per == "worker" else 1
    return _limiter(limits, workers) | {
        "concurrency": limits.concurrency and min(limits.concurrency * workers, MAX_COUNT)
    }


def _unique(unique: Unique | None) -> Data | None:
    if unique is None:
        return None
    return {"ttl": max(ms(unique.ttl), 1) / 1000} if unique.ttl else {"until": "end"}


def _timer(seconds: float, least_ms: int) -> float:
    return min(max(ms(seconds), least_ms) / 1000, LONGEST_LOCK_SECONDS)


def _fit_one(rules: QueueRules, workers: int) -> Data:
    retry, delivery = retry_after_errors(rules), rules.delivery
    lease = _timer(plain_lease(rules) or DEFAULT_LOCK_SECONDS, 2)
    sweep = _timer(delivery.sweep or min(lease, DEFAULT_SWEEP_SECONDS), 1)
    heartbeat = _timer(delivery.heartbeat or lease, 1)
    if heartbeat >= lease:
        heartbeat = _timer(lease / 2, 1)
    redeliveries = delivery.max_redeliveries
    if redeliveries is None:
        redeliveries = retry.max_attempts if retry.max_attempts == "unlimited" else retry.max_attempts - 1
    return {
        "order": rules.order if rules.order in ("lifo", "priority") else "fifo",
        "retry": curve_data(retry) | retry.model_dump(include={"max_attempts", "jitter", "round"}),
        "delivery": {
            "lease": lease,
            "heartbeat": heartbeat,
            "sweep": sweep,
            "max_redeliveries": redeliveries,
        },
        "limits": _limits(rules.limits, workers),
        "unique": _unique(rules.unique),
    }


def built_in_backoff(retry: Retry) -> Data | None:
    jitter = jitter_range(retry)
    only_shortens = jitter.high == 1 and not (jitter.add or jitter.add_per_retry or retry.round)
    is_doubling = retry.curve == "exponential" and retry.factor == 2 and retry.max_attempts != "unlimited"
    is_capped = retry.cap is not None and retry.cap <= max(curve_of(retry))
    if not only_shortens or retry.offset or is_capped or not (is_doubling or retry.curve == "fixed"):
        return None
    shortened = {"jitter": plain(1 - jitter.low)} if jitter.low < 1 else {}
    return {"type": retry.curve, "delay": plain(retry.base * 1000)} | shortened


def literal(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key}: {literal(inner)}' for key, inner in value.items())} }}"
    return "undefined" if value is None else json.dumps(value)


def wait_lines(retry: Retry) -> Iterator[str]:
    jitter = jitter_range(retry)
    widths = {"c": jitter.high - jitter.low, "1": jitter.add, "n": jitter.add_per_retry}
    width = " + ".join(f"{number(size)} * {unit}".removesuffix(" * 1") for unit, size in widths.items() if size)
    terms = [f"{number(jitter.low)} * c"] * bool(jitter.low) + [f"Math.random() * ({width})"] * bool(width)
    seconds = " + ".join(term.replace("(1 * c)", "c").removeprefix("1 * ") for term in terms) or "0"
    if retry.round:
        seconds = f"Math.floor(({seconds}) / {number(retry.round)} + 1e-9) * {number(retry.round)}"
    yield f"const c = {formula(retry, 'Math.min({}, {})')};"
    yield f"return Math.round(1000 * ({seconds}));"


def _strategy(rules: QueueRules, of_types: dict[Section, QueueRules]) -> Iterator[str]:
    """A worker has one strategy, which is told the type of each job's backoff."""
    for section, own in of_types.items():
        if built_in_backoff(own.retry) is None:
            yield f'if (type === "{section.identifier}") {{'
            yield from (f"  {line}" for line in wait_lines(own.retry))
            yield "}"
    if built_in_backoff(rules.retry) is None:
        yield from wait_lines(rules.retry)


def as_count(limit: int | str | None) -> int:
    return limit if isinstance(limit, int) else MAX_COUNT


def lock_options(rules: QueueRules) -> Data:
    return {
        "lockDuration": ms(plain_lease(rules) or 0),
        "lockRenewTime": ms(rules.delivery.heartbeat or 0),
        "stalledInterval": ms(rules.delivery.sweep or 0),
    }


def limiter_option(limits: Limits) -> Data | None:
    if limits.rate and limits.window:
        return {"max": quota(limits.rate, limits.window), "duration": ms(limits.window)}
    return {"max": 1, "duration": _window_ms(1, limits.rate)} if limits.rate else None


def recovery_note(queue: str, rules: QueueRules) -> str:
    """A job is marked at one look, and taken back at a later one if its lock has ended by then."""
    lock, sweep = plain_lease(rules) or 0, rules.delivery.sweep or 0
    return (
        f"In the queue {quoted(queue)} a lock lasts {lock:g} s, but stalledInterval is {sweep:g} s, so a crashed job "
        f"can wait {2 * sweep:g} s to be recovered. To shorten that, lower delivery.sweep too."
    ) * (lock < sweep)


def _worker_options(configuration: Configuration, section: Section, rules: QueueRules) -> Iterator[str]:
    queue = section.queue
    if concurrency := configuration.concurrency_of(queue):
        yield f"concurrency: {concurrency},"
    if configuration.decides(section, "delivery.lease", "delivery.heartbeat", "delivery.sweep"):
        yield from (f"{key}: {value}," for key, value in lock_options(rules).items())
    if configuration.decides(section, "delivery.max_redeliveries"):
        yield f"maxStalledCount: {as_count(rules.delivery.max_redeliveries)},"
    if limiter := limiter_option(rules.limits):
        yield f"limiter: {literal(limiter)},"
    if strategy := list(_strategy(rules, configuration.of_types_in(queue))):
        yield from (
            "settings: {",
            "  backoffStrategy: (n, type) => {",
            *(f"    {each}" for each in strategy),
            "  },",
            "},",
        )


def _job_options(configuration: Configuration, section: Section, rules: QueueRules) -> Iterator[str]:
    custom = "custom" if section.job_type is None else section.identifier
    if configuration.decides(section, "retry.max_attempts"):
        yield f"attempts: {as_count(rules.retry.max_attempts)},"
    if configuration.decides_waits(section):
        yield f"backoff: {literal(built_in_backoff(rules.retry) or {'type': custom})},"
    if rules.order == "lifo":
        yield "lifo: true,"


def _members(configuration: Configuration, section: Section, rules: QueueRules) -> Iterator[str]:
    def table(name: str, lines: Iterator[str]) -> list[str]:
        return [f"{name}: {{", *(f"  {line}" for line in lines), "},"]

    if section.job_type is None:
        yield f"name: {json.dumps(section.queue)},"
        yield from table("defaultJobOptions", _job_options(configuration, section, rules))
        yield from table("workerOptions", _worker_options(configuration, section, rules))
        if rules.limits.concurrency:
            yield f"globalConcurrency: {rules.limits.concurrency},"
    else:
        yield from (f"name: {json.dumps(section.job_type)},", f"queue: {json.dumps(section.queue)},")
        yield from table("jobOptions", _job_options(configuration, section, rules))
    if rules.unique:
        ttl = f", ttl: {ms(rules.unique.ttl)}" if rules.unique.ttl else ""
        yield f"deduplication: (type, key) => ({{ id: JSON.stringify([type, key]){ttl} }}),"


def _write(configuration: Configuration) -> str:
    return "\n\n".join(
        f"export const {section.identifier}{'Queue' if section.job_type is None else 'Job'} = {{\n"
        f"{indented(_members(configuration, section, rules), 2)}\n}};"
        for section, rules in configuration.rules.items()
    )


def _notes(configuration: Configuration) -> Iterator[str]:
    yield (
        "For each queue: new Queue(name, { connection, defaultJobOptions }) and "
        "new Worker(name, processor, { connection, ...workerOptions }). On SIGTERM, await worker.close()."
    )
    if len(configuration.of_queues) > 1:
        yield "A Worker serves one queue, so queues cannot share slots or take precedence. Divide the slots among them."
    for section, rules in configuration.rules.items():
        notes = {
            "Add a job of a type that has its own options with queue.add(name, data, jobOptions).": section.job_type,
            recovery_note(section.queue, rules): section.job_type is None,
            "Add each unique job with the option deduplication: deduplication(type, key).": rules.unique,
            "Give each job its type's priority, from 0, in its own options.": rules.order == "priority",
            "A retry that has waited rejoins at the back, even with lifo.": rules.order == "lifo",
            "Call queue.setGlobalConcurrency(globalConcurrency) once.": rules.limits.concurrency,
            'BullMQ refuses a queue name with ":" in it, so rename that queue.': ":" in section.queue,
        }
        yield from (note for note, applies in notes.items() if applies and note)


TARGET = Target(
    "bullmq",
    "6",
    "queue-policy.mjs",
    "//",
    each_alone(_fit_one),
    _write,
    _notes,
    {
        "order": "It orders by age or by priority.",
        "timeout": "It has no job timeout. Abort the job's calls from your own code, and throw.",
        "retry": "A backoff strategy is not told the previous wait.",
        "retry.max_attempts": "An error that is final means no retries at all.",
        "retry.waits_in": "Retries wait in Redis.",
        "delivery.lease": "A running job always holds a lock of a fixed length.",
        "delivery.heartbeat": "A live worker always renews its locks in time.",
        "delivery.ack": "A job is acknowledged when it ends.",
        "delivery.max_redeliveries": "Stalls are counted apart from attempts.",
        "delivery.on.deploy": "A worker that is closing never hands back a running job.",
        "delivery.on.*": "An error backs off, and a crashed job is ready once its lock has ended.",
        "delivery.prefetch": "A worker takes a job only for a free slot.",
        "delivery.poll": "Workers block on Redis.",
        "delivery.sweep": "Workers look for stalled jobs every stalledInterval.",
        "limits.max_queue": "A queue has no bound.",
        "limits.ttl": "A job never expires. Have it check its own age.",
        "limits.*": "Its limits are the whole queue's, and a job waits for them. The limiter counts starts in windows "
        "of whole milliseconds, each of which opens with its first start.",
        "unique": "It drops a newcomer until the job ends, or else for a ttl.",
        "in_order": "Groups of jobs are in the paid edition.",
        "weights": "A Worker serves one queue.",
    },
    type_keys=("retry", "unique"),
)
