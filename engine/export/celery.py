"""Celery: app settings, and a base class for the tasks of each queue and of each job type that differs."""

from collections.abc import Iterator, Sequence
from math import ceil, isclose
from typing import NamedTuple

from engine.export.backoffs import curve_of, jitter_range, mean_waits, plain_lease, retry_after_errors, retry_queue
from engine.export.fleet import Fleet, Section
from engine.export.target import RETRY_QUEUE_NOTE, Configuration, Data, Target, Wish
from engine.export.text import indented, number, plain, quoted
from engine.planning.retry_waits import retry_schedule
from engine.spec.delivery import Delivery
from engine.spec.policy import Policy, QueueRules
from engine.spec.retry import Retry
from engine.spec.scenario import Pool
from engine.spec.values import MAX_COUNT, MAX_SECONDS

DEFAULT_VISIBILITY_TIMEOUT = 3600
DEFAULT_SWEEP = 100
DEFAULT_BACKOFF_MAX = 600
WHOLE_SECONDS_UP_TO_THE_CURVE = {"low": 0, "high": 1, "add": 1}
POISON_LOOP = (
    "With reject_on_worker_lost, a task whose pool process is killed, as for lack of memory, runs again and is not "
    "lost. But one that ALWAYS kills its process loops at once and without limit, whatever its max_retries; the "
    "simulation repeats it only after each visibility timeout. To stop at max_retries, also set "
    "retry_on_worker_lost=True (Celery 5.7). The option overrides the app's task_reject_on_worker_lost, but a task "
    "that sets it to False keeps that."
)


class Window(NamedTuple):
    """A worker's unacknowledged tasks for each slot. With acks_late, the running ones count."""

    multiplier: int
    is_disabled: bool

    @classmethod
    def of(cls, delivery: Delivery) -> "Window":
        multiplier = delivery.prefetch + (delivery.ack == "late")
        return cls(min(max(1, multiplier), MAX_COUNT), multiplier == 0)

    def prefetch(self, ack: str) -> int:
        return 0 if self.is_disabled else self.multiplier - (ack == "late")


def _backoff(retry: Retry) -> Data:
    jitter = jitter_range(retry)
    has_jitter = jitter.high > jitter.low or bool(jitter.add or jitter.add_per_retry)
    waits = curve_of(retry) if has_jitter else mean_waits(retry)
    doubles = retry.curve == "exponential" and retry.factor == 2
    # A doubling curve stays one however few its retries, so that a change of their number changes nothing else.
    is_its_own = doubles and waits[0] == retry.base >= 1 and retry.base % 1 == 0
    if len(set(waits)) == 1 and not is_its_own and not (has_jitter and waits[0] >= 1):
        return {"curve": "fixed", "base": waits[0]}
    cap = retry.cap if retry.cap is not None and (doubles or retry.cap <= max(waits)) else max(waits)
    if doubles and retry.cap is None:
        cap = max(cap, DEFAULT_BACKOFF_MAX)
    if retry.max_attempts == "unlimited" and cap >= MAX_SECONDS:
        cap = DEFAULT_BACKOFF_MAX
    backoff = {"base": max(1, round(waits[0])), "cap": max(1, round(cap))}
    return backoff | ({"jitter": WHOLE_SECONDS_UP_TO_THE_CURVE, "round": 1} if has_jitter else {})


def _retry(rules: QueueRules) -> Data:
    retry = retry_after_errors(rules)
    return {"max_attempts": retry.max_attempts, "queue": retry_queue(rules)} | _backoff(retry)


def _longest_wait(retry: Retry) -> float:
    return max(curve_of(retry))


def _windows(fleet: Fleet, policy: Policy) -> dict[str, Window]:
    """For each queue. Those that share a worker share a window: the policy's own, unless none of them wants that."""
    together = {queue: [queue] if fleet.pools else fleet.queues for queue in fleet.queues}
    for served in {tuple(fleet.queues_of(pool)) for pool in fleet.pools}:
        groups = {id(together[queue]): together[queue] for queue in served}
        largest, *others = sorted(groups.values(), key=len, reverse=True)  # So that a queue moves only a few times.
        for group in others:
            largest += group
            together |= dict.fromkeys(group, largest)
    windows: dict[str, Window] = {}
    usual = Window.of(policy.delivery)
    for group in {id(group): group for group in together.values()}.values():
        wanted = [Window.of(policy.rules_for(queue).delivery) for queue in group]
        windows |= dict.fromkeys(group, usual if usual in wanted else min(wanted))
    return windows


def _rate(wish: Wish, fleet: Fleet) -> float | None:
    """Celery counts each task on each worker, so a wider limit is divided among them."""
    limits = wish.rules.limits
    if limits.rate is None or limits.per == "key":
        return None
    is_by_type = wish.has_own_limit or (limits.by_type and limits.per == "worker")
    types = 1 if is_by_type else max(1, fleet.types_in[wish.queue])
    workers = fleet.workers_of(wish.queue) if limits.per == "fleet" else 1
    return max(limits.rate / (types * workers), 1e-9)


def _fit(wishes: Sequence[Wish], fleet: Fleet) -> list[Data]:
    policy, retries = fleet.policy, [_retry(wish.rules) for wish in wishes]
    longest = max(fleet.longest_delay, *(_longest_wait(Retry(**retry)) for retry in retries))
    lease = None if policy.delivery.heartbeat else plain_lease(policy)
    # A lease that was safe while retries waited in the broker would now make every long wait run twice.
    if lease is None or (lease <= longest and any(wish.rules.retry.waits_in != "worker" for wish in wishes)):
        lease = min(max(DEFAULT_VISIBILITY_TIMEOUT, ceil(2 * longest)), MAX_SECONDS)
    sweep = policy.delivery.sweep or min(DEFAULT_SWEEP, ceil(lease / 10))
    windows = _windows(fleet, policy)
    fitted = []
    for wish, retry in zip(wishes, retries, strict=True):
        rules = wish.rules
        window = Window.of(rules.delivery) if wish is wishes[0] else windows[wish.queue]
        delivery: Data = {"lease": lease, "sweep": sweep, "ack": rules.delivery.ack}
        delivery["prefetch"] = window.prefetch(rules.delivery.ack)
        delivery["on"] = {"timeout": "dead" if rules.delivery.on.timeout == "dead" else "retry"}
        limits = {"ttl": rules.limits.ttl or None, "rate": _rate(wish, fleet), "per": "worker", "by_type": True}
        fitted.append({"timeout": rules.timeout, "retry": retry, "delivery": delivery, "limits": limits})
    return fitted


def _fit_platform(policy: Policy) -> Data:
    return {"queue_choice": "round_robin" if policy.weights else policy.platform.queue_choice}


def broker_name(fleet: Fleet, queue: str) -> str:
    is_unnamed = queue == "default" and not fleet.names_default_queue and "celery" not in fleet.queues
    return "celery" if is_unnamed else queue


def _named_queues(fleet: Fleet) -> list[str]:
    return [queue for queue in fleet.queues if broker_name(fleet, queue) == queue]


def window_of(configuration: Configuration, queue: str) -> Window:
    return Window.of(configuration.policy.rules_for(queue).delivery)


def _common_window(configuration: Configuration) -> Window | None:
    """None if the pools differ, and so each must have its own on its command line."""
    fleet = configuration.fleet
    queues = [fleet.queues_of(pool)[0] for pool in fleet.pools] or fleet.queues[:1]
    windows = {window_of(configuration, queue) for queue in queues}
    return windows.pop() if len(windows) == 1 else None


def _decides_window(configuration: Configuration) -> bool:
    return any(configuration.decides(section, "delivery.prefetch") for section in configuration.of_queues)


def _transport_options(configuration: Configuration) -> Iterator[str]:
    policy = configuration.policy
    if configuration.decides(None, "delivery.lease"):
        yield f'"visibility_timeout": {number(plain_lease(policy) or 0)},'
    if policy.delivery.sweep and policy.delivery.sweep != DEFAULT_SWEEP:
        yield f'"unacked_restore_interval": {number(policy.delivery.sweep)},'
        yield '"unacked_restore_throttle": 1,'
    if policy.platform.queue_choice == "precedence" and len(configuration.fleet.queues) > 1:
        yield '"queue_order_strategy": "priority",'


def _settings(configuration: Configuration) -> Iterator[str]:
    if named := _named_queues(configuration.fleet):
        yield "# A worker that is started without --queues consumes all of these."
        yield "task_queues=["
        yield "    *(app.conf.task_queues or [Queue(app.conf.task_default_queue)]),"
        yield from (f"    Queue({queue!r}, Exchange({queue!r}), {queue!r})," for queue in named)
        yield "],"
    if _decides_window(configuration) and (window := _common_window(configuration)):
        yield f"worker_prefetch_multiplier={window.multiplier},"
        yield from ["worker_disable_prefetch=True,"] * window.is_disabled
    if options := list(_transport_options(configuration)):
        yield from ("broker_transport_options={", "    **app.conf.broker_transport_options,")
        yield from (f"    {option}" for option in options)
        yield "},"


def rate_text(rate: float) -> str:
    per_unit = {"s": rate, "m": rate * 60, "h": rate * 3600}
    unit = next((unit for unit, count in per_unit.items() if isclose(count, round(count))), "s")
    return f"{per_unit[unit]:.12g}/{unit}"


def max_retries(retry: Retry) -> int | None:
    return None if retry.max_attempts == "unlimited" else retry.max_attempts - 1


def wait_options(retry: Retry) -> Data:
    if retry.curve == "fixed":
        return {"default_retry_delay": plain(retry.base)}
    sizes = {"retry_backoff": plain(retry.base), "retry_backoff_max": plain(retry.cap or 0)}
    return sizes | {"retry_jitter": retry.jitter != "none"}


def _retries_every_error(configuration: Configuration, section: Section) -> bool:
    is_decided = configuration.decides(section, "retry.max_attempts", "retry.queue")
    return configuration.rules[section].retry.max_attempts != 1 and (is_decided or configuration.decides_waits(section))


def _retry_options(configuration: Configuration, section: Section, retry: Retry) -> Iterator[str]:
    if configuration.decides(section, "retry.max_attempts"):
        yield f"max_retries = {max_retries(retry)}"
    if not _retries_every_error(configuration, section):
        return
    yield "# This retries every error. List only those after which the task is safe to run again."
    yield "autoretry_for = (Exception,)"
    if configuration.decides_waits(section):
        yield from (f"{key} = {value}" for key, value in wait_options(retry).items())
    if retry.queue:
        yield f"retry_kwargs = {{'queue': {broker_name(configuration.fleet, retry.queue)!r}}}"


def _task_options(configuration: Configuration, section: Section, rules: QueueRules) -> Iterator[str]:
    if broker_name(configuration.fleet, section.queue) == section.queue:
        yield f"queue = {section.queue!r}"
    if configuration.decides(section, "delivery.ack"):
        yield f"acks_late = {rules.delivery.ack == 'late'}"
    if rules.delivery.ack == "late":
        yield "reject_on_worker_lost = True"
    yield from _retry_options(configuration, section, rules.retry)
    if rules.timeout:
        yield f"{'time_limit' if rules.delivery.on.timeout == 'dead' else 'soft_time_limit'} = {number(rules.timeout)}"
    if rules.limits.rate:
        yield f"rate_limit = {rate_text(rules.limits.rate)!r}"
    if rules.limits.ttl:
        yield f"expires = {number(rules.limits.ttl)}"


def _worker_options(configuration: Configuration) -> dict[str, list[str]]:
    windows_differ = _common_window(configuration) is None
    return {pool.name: list(_pool_options(configuration, pool, windows_differ)) for pool in configuration.fleet.pools}


def _pool_options(configuration: Configuration, pool: Pool, has_own_window: bool) -> Iterator[str]:
    queues = configuration.fleet.queues_of(pool)
    if configuration.decides_queues(pool):
        yield f"--queues={','.join(broker_name(configuration.fleet, queue) for queue in queues)}"
    if configuration.decides_slots(pool):
        yield f"--concurrency={pool.concurrency}"
    if has_own_window:
        window = window_of(configuration, queues[0])
        yield f"--prefetch-multiplier={window.multiplier}"
        yield from ["--disable-prefetch"] * window.is_disabled
    if pool.recycle_after:
        yield f"--max-tasks-per-child={pool.recycle_after}"


def _write(configuration: Configuration) -> str:
    classes = []
    for section, rules in configuration.rules.items():
        body = [f"# For {section.title}.", *(list(_task_options(configuration, section, rules)) or ["pass"])]
        classes.append(f"class {section.identifier}Task(app.Task):\n{indented(body, 4)}")
    imports = "from celery import Celery\n"
    if _named_queues(configuration.fleet):
        imports += "from kombu import Exchange, Queue\n"
    app = "app = Celery()  # Or your own app."
    if settings := list(_settings(configuration)):
        app += f"\napp.conf.update(\n{indented(settings, 4)}\n)"
    return "\n\n\n".join([f"{imports}\n{app}", *classes])


def _notes(configuration: Configuration) -> Iterator[str]:
    fleet = configuration.fleet
    yield (
        "Give each task the base class of its job type or else of its queue: "
        f"@app.task(base={fleet.sections[0].identifier}Task). The broker is Redis."
    )
    if len(fleet.queues) > max(1, len(_named_queues(fleet))):
        yield 'Celery calls the default queue "celery".'
    for section, rules in configuration.rules.items():
        if rules.retry.max_attempts != 1 and not _retries_every_error(configuration, section):
            yield (
                "Where the policy decides nothing about retries, a task keeps its own. The simulation took Celery's "
                "defaults for a task that retries: 3 retries, 3 minutes apart."
            )
    yield from rule_notes(configuration, configuration.rules)


def _cautions(configuration: Configuration) -> Iterator[str]:
    if any(_retries_every_error(configuration, section) for section in configuration.rules):
        yield (
            "autoretry_for = (Exception,) repeats a task after any error, as the simulation does, unless the task has "
            "a list of its own. Narrow it for a task that is not safe to repeat, such as a payment."
        )
    if any(rules.delivery.ack == "late" for rules in configuration.rules.values()):
        yield POISON_LOOP


def rule_notes(configuration: Configuration, sections: dict[Section, QueueRules]) -> Iterator[str]:
    fleet, lease = configuration.fleet, plain_lease(configuration.policy) or 0
    if fleet.longest_delay >= lease:
        yield "A task's countdown outlasts the visibility timeout, so it runs more than once."
    for section, rules in sections.items():
        retries, is_late = retry_schedule(rules.retry, 1), rules.delivery.ack == "late"
        notes = {
            "With acks_late, a task that outlasts the visibility timeout runs twice.": is_late,
            "A soft time limit is an exception inside the task, which code that is stuck in C does not see.": (
                rules.timeout and rules.delivery.on.timeout != "dead"
            ),
            "A rate_limit counts one task on one worker, so each worker that you add raises it.": rules.limits.rate,
            RETRY_QUEUE_NOTE: rules.retry.queue,
            f"A retry of {section.title} can wait past the visibility timeout, and then runs more than once.": (
                retries and _longest_wait(rules.retry) >= lease
            ),
            f"--queues splits names at commas, so rename the queue {quoted(section.queue)}.": "," in section.queue,
        }
        yield from (note for note, applies in notes.items() if applies)


TARGET = Target(
    "celery",
    "5.7",
    "queue_policy.py",
    "#",
    _fit,
    _write,
    _notes,
    {
        "order": "A queue is first in, first out. Separate queues can stand in for priorities.",
        "retry": "It waits a fixed time, or doubles from whole seconds up to a cap, with no jitter or a draw of whole "
        "seconds from 0 to the curve.",
        "retry.max_attempts": "An error that is final means no retries at all.",
        "retry.waits_in": "A worker holds each retry, unacknowledged, until it is due.",
        "delivery.lease": "All queues share one fixed visibility timeout, which must outlast the longest wait.",
        "delivery.heartbeat": "The visibility timeout is never renewed.",
        "delivery.sweep": "Workers look for expired deliveries on a timer, which all queues share.",
        "delivery.prefetch": "All queues of a worker share its prefetch window. Give this one a pool of its own.",
        "delivery.release": "A stopping worker returns its prefetched tasks only as it exits.",
        "delivery.max_redeliveries": "Redeliveries are not counted.",
        "delivery.on.crash": "The jobs of a dead worker return only after the visibility timeout.",
        "delivery.on.deploy": "A worker that is stopping never hands back a running task.",
        "delivery.on.*": "An error backs off, a timeout backs off or is final, and an expired job is ready at once.",
        "delivery.poll": "Workers block on Redis.",
        "limits.concurrency": "Only the slots of the workers that serve a queue limit its concurrency.",
        "limits.max_queue": "A list in Redis has no bound.",
        "limits.*": "Its rate_limit spaces the starts of one task on one worker evenly, and a task waits for it.",
        "unique": "That takes a lock of your own, or an extension such as celery-once.",
        "weights": "A worker takes its queues in turn, or in order.",
    },
    cautions=_cautions,
    type_keys=("timeout", "retry", "delivery.ack", "delivery.on", "limits.rate", "limits.ttl"),
    fit_platform=_fit_platform,
    command="celery -A queue_policy worker",
    worker_options=_worker_options,
)
