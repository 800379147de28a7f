"""Celery's recorded settings, as the pools and the policy that make the simulator behave as it does."""

from collections import defaultdict
from typing import Any, NamedTuple

from engine.importing.facts import Basis, FactPath, Findings
from engine.importing.recorded import Recorded
from engine.importing.recorded.celery_rules import (
    PRESET_VALUES,
    Rule,
    lists_only_the_soft_limit,
    retries_by_options,
    rules_of,
)
from engine.importing.recorded.celery_settings import App, Offline, Task, Transport, Worker
from engine.importing.recorded.fleet import RecordedPool, Stint, longest, pools_of
from engine.units import listed

UNLIMITED_PREFETCH = 10_000  # Stands for a multiplier of 0.
_SOURCE = "Celery's workers"


class _Placed(NamedTuple):
    """A task on the worker that ran it for longest."""

    task: Task
    worker: Worker
    rules: dict[str, Rule]
    has_run: bool
    was_retried: bool


def _add(found: Findings, under: FactPath, values: dict[str, Any], setting: str, basis: Basis = Basis.REPORTED) -> None:
    for key, value in values.items():
        found.add((*under, *key.split(".")), value, f"{_SOURCE}, {setting}", basis)


def _stints(recorded: Recorded) -> list[Stint[Worker]]:
    stints: list[Stint[Worker]] = []
    current: dict[str, Stint[Worker]] = {}
    for timestamp, settings in recorded.reports:
        if "tasks" in settings:
            continue
        worker = None if "offline" in settings else Worker.model_validate(settings)
        name = worker.worker if worker else Offline.model_validate(settings).offline
        if name in current:
            current.pop(name).end = timestamp
        if worker:
            current[name] = Stint(worker, timestamp, recorded.end)
            stints.append(current[name])
    return stints


def _place_tasks(found: Findings, stints: list[Stint[Worker]], apps: list[App]) -> dict[str, _Placed]:
    """Every worker registers every task, so those that ran it, or else those that serve its queue, speak for it."""
    ran: defaultdict[str, set[str]] = defaultdict(set)
    retried = {name for stint in stints for name in stint.worker.retried}
    for stint in stints:
        ran[stint.worker.worker].update(stint.worker.ran)
    # A large fleet has many stints, and few that differ in more than their names.
    alike: dict[Worker, list[Stint[Worker]]] = defaultdict(list)
    for stint in stints:
        alike[stint.worker.model_copy(update={"worker": "", "ran": (), "retried": ()})].append(stint)
    tasks = {app.app: app.tasks for app in apps}
    options: defaultdict[str, list[tuple[int, float, Task, Worker]]] = defaultdict(list)
    for worker, group in alike.items():
        has_run = set().union(*(ran[name] for name in {stint.worker.worker for stint in group}))
        seconds = sum(stint.seconds for stint in group)
        for name, task in tasks.get(worker.app, {}).items():
            options[name].append((2 if name in has_run else task.queue in worker.queues, seconds, task, worker))
    placed = {}
    for name, candidates in sorted(options.items()):
        rank = max(each[0] for each in candidates)
        if name.startswith("celery.") and rank < 2:
            continue
        best = [
            (_Placed(task, worker, rules_of(task, worker, name in retried), rank == 2, name in retried), seconds)
            for own_rank, seconds, task, worker in candidates
            if own_rank == rank
        ]
        usual = longest((repr(each.rules), seconds) for each, seconds in best)
        placed[name] = chosen = next(each for each, _ in best if repr(each.rules) == usual)
        differing = {topic for each, _ in best for topic, rule in each.rules.items() if rule != chosen.rules.get(topic)}
        if differing and chosen.has_run:
            found.lacks(
                f"The settings of {name} ({listed(sorted(differing))}) differed between workers, or changed during "
                "the recording. Those that held for longest are used.",
                "Record while all its workers have the same settings.",
            )
    return placed


def _add_rules(found: Findings, placed: dict[str, _Placed]) -> None:
    """What all the tasks that have run share goes on the policy, and the rest on each type."""
    active = [each for each in placed.values() if each.has_run] or list(placed.values())
    shared: dict[str, dict[str, Any]] = defaultdict(dict)
    for topic in dict.fromkeys(topic for each in active for topic in each.rules):
        first, *others = [each.rules[topic] for each in active if topic in each.rules]
        if others and "retry.queue" not in first.values and all(rule == first for rule in others):
            shared[topic] = first.values
            # The policy's value must not outrank that of a type that differs.
            differing = [each.rules.get(topic, first).basis for each in placed.values()]
            _add(found, ("policy",), first.values, first.source, min(differing))
    for name, each in placed.items():
        for topic, rule in each.rules.items():
            if rule.values != shared[topic]:
                undone = {key: PRESET_VALUES[key] for key in shared[topic] if key not in rule.values}
                _add(found, ("policy", "types", name), rule.values | undone, f"{rule.source} of {name}", rule.basis)
        if each.task.queue:
            _add(found, ("job_types", name), {"queue": each.task.queue}, f"the route of {name}", Basis.CONFIGURED)
    limited = [each.worker.pool for each in active if each.rules["rate limit"].values]
    if limited and set(limited) <= {"gevent", "eventlet"}:  # They have timers of their own.
        _add(found, ("policy", "platform"), {"rate_limit_stall": 0}, f"a {limited[0]} pool")
    limits = [each.rules["time limit"] for each in active]
    kinds = {rule.source for rule in limits if rule.values.get("delivery.on.timeout") == "dead"}
    if kinds == {"soft_time_limit"}:  # Unlike the hard limit, it kills no process.
        _add(found, ("policy", "platform"), {"timeout_restart": 0}, "soft_time_limit")


def _add_doubts(found: Findings, placed: dict[str, _Placed]) -> None:
    """What a task's settings leave open, or say and the model cannot."""
    ran = {name: each for name, each in placed.items() if each.has_run and not name.startswith("celery.")}
    bound = (name for name, each in ran.items() if each.task.bind and not retries_by_options(each.task))
    unseen = [name for name in bound if not ran[name].was_retried]
    for retries, assumed in ((True, "Retries are assumed, as the options give them."), (False, "No retry is assumed.")):
        if names := [name for name in unseen if ("waits" in ran[name].rules) == retries]:
            found.lacks(
                f"No retry of {listed(names)} was seen, and only a task's code tells whether it calls self.retry(). "
                + assumed,
                "Record through a failure, or set the job type's retry.",
            )
    retrying = {name: each.task for name, each in ran.items() if "waits" in each.rules}
    soft = (name for name in retrying if ran[name].rules["time limit"].source == "soft_time_limit")
    if names := [name for name in soft if not retrying[name].autoretry_for]:
        found.lacks(
            f"Only the code of {listed(names)} tells whether a job is retried after its soft time limit. It is "
            "assumed to be.",
            'If it is not, set the job type\'s delivery.on.timeout = "dead".',
        )
    if names := [name for name, task in retrying.items() if lists_only_the_soft_limit(task) and not task.bind]:
        found.lacks(
            f"The autoretry_for of {listed(names)} has only SoftTimeLimitExceeded, so an error loses the job. The "
            "model retries errors too.",
            "Add the errors that are safe to retry, and record again.",
        )
    late = (name for name, each in ran.items() if each.task.acks_late and each.worker.pool == "prefork")
    if names := [name for name in late if not ran[name].task.reject_on_worker_lost]:
        found.lacks(
            f"A job of {listed(names)} is lost if only its pool process is killed, as for lack of memory, since it "
            "has acks_late without reject_on_worker_lost. The model only crashes whole workers, which it survives.",
            "Set reject_on_worker_lost, and record again.",
        )


def _add_pool(found: Findings, name: str, pool: RecordedPool[Worker]) -> None:
    worker, under = pool.worker, ("pools", name)
    queues = sorted(worker.queues) if worker.transport.queue_order_strategy == "sorted" else list(worker.queues)
    pool.describe(found, name)
    _add(found, under, {"queues": queues}, "their queues")
    _add(found, under, {"workers": pool.workers}, "how many answered")
    # Celery's autoscaler forks a process as soon as a task needs one, so it has all its slots whenever they are needed.
    setting = "concurrency" if worker.autoscale_min is None else "the most of --autoscale"
    _add(found, under, {"concurrency": worker.concurrency}, setting)
    if worker.max_tasks_per_child:
        _add(found, under, {"recycle_after": worker.max_tasks_per_child}, "max_tasks_per_child")


def _prefetch(pool: RecordedPool[Worker], placed: dict[str, _Placed]) -> int:
    """With `acks_late`, a task that runs still counts against the multiplier."""
    is_disabled, multiplier = longest(
        ((stint.worker.disable_prefetch, stint.worker.prefetch_multiplier), stint.seconds) for stint in pool.stints
    )
    if is_disabled or not multiplier:
        return 0 if is_disabled else UNLIMITED_PREFETCH
    ran = {name for stint in pool.stints for name in stint.worker.ran if name in placed}
    routed = [name for name, each in placed.items() if each.task.queue in pool.worker.queues]
    late = [placed[name].task.acks_late for name in ran or routed or placed]
    return multiplier - (2 * sum(late) > len(late))


def _add_prefetch(found: Findings, pools: dict[str, RecordedPool[Worker]], placed: dict[str, _Placed]) -> None:
    """Prefetch is a queue's here, and a worker's in Celery. A queue takes that of its largest pool."""
    of_queue: dict[str, tuple[int, bool]] = {}
    for name, pool in sorted(pools.items(), key=lambda each: -each[1].workers * each[1].worker.concurrency):
        prefetch = _prefetch(pool, placed)
        is_measured = any(stint.worker.is_prefetch_measured for stint in pool.stints)
        taken = {queue: of_queue.setdefault(queue, (prefetch, is_measured))[0] for queue in pool.worker.queues}
        if differing := [queue for queue, value in taken.items() if value != prefetch]:
            found.lacks(
                f"The pool {name} prefetches {prefetch} for each slot, but on {listed(differing)} it is given the "
                "prefetch of a larger pool, since a queue has only one here.",
                "Give the workers of a queue the same prefetch multiplier.",
            )
        if not is_measured:
            found.lacks(
                f"The workers of the pool {name} held too many tasks for later to show their prefetch multiplier. "
                "The application's setting is used.",
                "If they are started with --prefetch-multiplier, set delivery.prefetch on their queues.",
            )
    basis = Basis.REPORTED if all(is_measured for _, is_measured in of_queue.values()) else Basis.CONFIGURED
    usual = longest((prefetch, 1) for prefetch, _ in of_queue.values())
    _add(found, ("policy",), {"delivery.prefetch": usual}, "the prefetch multiplier", basis)
    for queue, (prefetch, _) in of_queue.items():
        if prefetch != usual:
            _add(found, ("policy", "queues", queue), {"delivery.prefetch": prefetch}, "the prefetch multiplier", basis)


def _add_redis(found: Findings, transport: Transport) -> None:
    _add(found, ("policy", "delivery"), {"lease": transport.visibility_timeout}, "visibility_timeout")
    sweep = transport.unacked_restore_interval * transport.unacked_restore_throttle
    if sweep != Transport().unacked_restore_interval * Transport().unacked_restore_throttle:
        _add(found, ("policy", "delivery"), {"sweep": sweep}, "unacked_restore_interval")
    if transport.queue_order_strategy in ("priority", "sorted"):
        _add(found, ("policy", "platform"), {"queue_choice": "precedence"}, "queue_order_strategy")


def _add_rabbitmq(found: Findings, transport: Transport) -> None:
    """It takes back a dead worker's jobs at once, and closes the channel of a worker that holds one for too long."""
    delivery = {"on.crash": "requeue", "expiry_hits": "worker", "late_ack": "refuse", "sweep": 60}
    _add(found, ("policy", "delivery"), delivery, "a RabbitMQ broker")
    _add(found, ("policy", "platform"), {"wait_timeout": "none", "swept_by": "broker"}, "a RabbitMQ broker")
    if transport.quorum_queues:
        _add(found, ("policy", "retry"), {"waits_in": "queue"}, "quorum queues")
    found.add(("policy", "delivery", "lease"), 1800, "RabbitMQ's default consumer_timeout", Basis.ASSUMED)
    found.lacks(
        "RabbitMQ's consumer_timeout is not told to its clients. Its default of 30 minutes is used.",
        "If yours differs, set delivery.lease to it.",
        ("policy", "delivery", "lease"),
    )


def findings(recorded: Recorded) -> Findings:
    found, stints = Findings(), _stints(recorded)
    found.add(("policy", "preset"), "celery", "a recording of Celery", Basis.REPORTED)
    if not (pools := pools_of(stints)):
        return found
    for name, pool in pools.items():
        _add_pool(found, name, pool)
    apps = [App.model_validate(settings) for _, settings in recorded.reports if "tasks" in settings]
    placed = _place_tasks(found, stints, apps)
    _add_rules(found, placed)
    _add_doubts(found, placed)
    _add_prefetch(found, pools, placed)
    transport = longest((stint.worker.transport, stint.seconds) for stint in stints)
    (_add_rabbitmq if transport.driver == "amqp" else _add_redis)(found, transport)
    if shared := sorted({stint.worker.worker for stint in stints if stint.worker.is_name_shared}):
        found.lacks(
            f"Several workers shared the name {listed(shared)}, so they count as one, with a mix of their settings.",
            "Give each worker a name of its own with -n, and record again.",
        )
    if silent := sorted({stint.worker.worker for stint in stints if stint.worker.events_off}):
        found.lacks(
            f"Task events were off on {listed(silent)}, so the jobs that ran there are missing from the load.",
            "Record again with --enable-events, or start the workers with -E.",
        )
    return found
