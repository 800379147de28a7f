"""Policies, job types and incidents in plain words."""

from collections.abc import Iterator, Sequence

from engine.planning.contradictions import quota
from engine.planning.scalers import with_defaults
from engine.presets import preset
from engine.spec.admission import Limits, Unique
from engine.spec.autoscale import Autoscale, Platform
from engine.spec.delivery import AdaptiveLease, Delivery
from engine.spec.incidents import Lasting, Momentary
from engine.spec.layering import dotted
from engine.spec.policy import Policy, PresetRules, QueueRules
from engine.spec.retry import JitterRange, Retry
from engine.spec.scenario import JobType, Pool
from engine.units import counted, listed, show_rate, show_share, show_time

MAX_SCALERS = 3
MAX_STAGES = 4
ORDER_WORDS = {
    "fifo": "oldest first",
    "lifo": "newest first",
    "sjf": "shortest first",
    "priority": "by priority",
    "fair": "job types in turn",
    "fair_keys": "keys in turn",
}
_SCALERS = {None: "", "hpa": "the Kubernetes HPA", "keda": "KEDA", "lambda": "Lambda", "horizon": "Horizon"}
_SCOPES = {"fleet": "", "worker": " for each worker", "key": " for each key"}


def describe_backoff(retry: Retry) -> str:
    """Such as "exponential from 2 s up to 30 s, full jitter"."""
    cap = "" if retry.cap is None else f" up to {show_time(retry.cap)}"
    if retry.jitter == "decorrelated":
        return f"decorrelated jitter from {show_time(retry.base)}{cap}"
    first = show_time(retry.base)
    curve = {
        "fixed": f"fixed {show_time(retry.base if retry.cap is None else min(retry.base, retry.cap))}",
        "linear": f"linear from {first}{cap}",
        "exponential": f"exponential{'' if retry.factor == 2 else f' ×{retry.factor:g}'} from {first}{cap}",
        "polynomial": f"{first} × {f'(n − {retry.shift:g})' if retry.shift else 'n'}^{retry.power:g}{cap}",
        "list": listed([show_time(delay) for delay in retry.delays], most=6) + cap,
    }[retry.curve]
    offset = f" plus {show_time(retry.offset)}" if retry.offset else ""
    return curve + offset + ("" if retry.jitter == "none" else f", {describe_jitter(retry.jitter)}")


def describe_jitter(jitter: JitterRange | str) -> str:
    if isinstance(jitter, str):
        return "no jitter" if jitter == "none" else f"{jitter} jitter"
    scaled = "" if jitter.low == jitter.high == 1 else f"×{jitter.low:g} to ×{jitter.high:g}"
    added = [show_time(jitter.add)] * bool(jitter.add) + [f"{show_time(jitter.add_per_retry)} × n"] * bool(
        jitter.add_per_retry
    )
    parts = [scaled, f"up to {' + '.join(added)}" if added else ""]
    return f"jitter of {' plus '.join(filter(None, parts)) or 'nothing'}"


def describe_policy(policy: Policy) -> str:
    retry = policy.retry
    attempts = "unlimited attempts" if retry.max_attempts == "unlimited" else counted(retry.max_attempts, "attempt")
    waiting = describe_waiting(policy)
    retries = "no retries" if retry.max_attempts == 1 or not waiting else f"{attempts}, {waiting}"
    timeout = "no timeout" if policy.timeout is None else f"timeout {show_time(policy.timeout)}"
    order = ORDER_WORDS[policy.order]
    if policy.lifo_above is not None:
        order += f", but newest first above {policy.lifo_above:,} ready"
    settings = "; ".join([order, retries, timeout, *_extras(policy)]) + "."
    if policy.preset is None:
        return settings[0].upper() + settings[1:]
    return f"{preset(policy.preset).title}{', changed' if preset_overrides(policy) else ''}: {settings}"


def describe_waiting(rules: QueueRules) -> str:
    """What comes between an error and the next attempt. Empty if there is none."""
    return {
        "retry": f"waiting {describe_backoff(rules.retry)}",
        "requeue": "with no wait",
        "lease": "each when the last one's lease ends",
        "dead": "",
    }[rules.delivery.on.error]


def preset_overrides(policy: Policy) -> list[str]:
    """The keys in which a policy departs from its preset."""
    beneath = policy.rules_of_preset(policy.preset)
    before = dict(dotted(beneath.model_dump()))
    after = dict(dotted(policy.model_dump(include=set(PresetRules.model_fields))))
    return [key for key, value in after.items() if key not in before or before[key] != value]


def _extras(policy: Policy) -> Iterator[str]:
    yield from _of_delivery(policy.delivery)
    retry, partitions = policy.retry, policy.partitions
    yield from _that_apply({
        f"retries wait in the {retry.waits_in}": retry.waits_in != "queue",
        f"retries go to {retry.queue}": retry.queue,
        "retries keep their place": retry.requeue_at == "front",
        "obeys Retry-After": retry.obey_retry_after,
        "retry budget": retry.budget,
        f"batches of {policy.batch and policy.batch.size}": policy.batch,
    })  # fmt: skip
    yield from _of_limits(policy.limits)
    yield from [_of_unique(policy.unique)] if policy.unique else ()
    yield from _that_apply({
        "in order for each key": policy.in_order,
        counted(partitions.count, "partition") if partitions and partitions.count else "partitioned by key": partitions,
        "circuit breaker": policy.breaker,
        "weighted queues": policy.weights,
        "queues in turn": policy.platform.queue_choice == "round_robin" and not policy.weights,
        **_of_workers(policy),
        f"reroutes {listed(list(policy.routes))}": policy.routes,
        f"own settings for {listed(list(policy.queues))}": policy.queues,
        f"own settings for {listed(list(policy.types))} jobs": policy.types,
        counted(sum(pool.workers for pool in policy.pools or ()), "worker"): policy.pools,
        f"ramps up like {_SCALERS[policy.platform.scaler]}": policy.platform.scaler and not policy.autoscalers,
    })  # fmt: skip
    yield from (_of_scaler(scale, policy.platform) for scale in policy.autoscalers[:MAX_SCALERS])
    if more := len(policy.autoscalers[MAX_SCALERS:]):
        yield counted(more, "more autoscaler")


def _of_workers(policy: Policy) -> dict[str, object]:
    platform, delivery = policy.platform, policy.delivery
    is_in_line = platform.worker_choice != "round_robin" and not (delivery.poll or policy.partitions)
    waiter = "slot" if platform.worker_choice == "longest_waiting_slot" and not delivery.prefetch else "worker"
    return {
        f"the longest-waiting {waiter} first": is_in_line,
        "polls sooner after a job": platform.poll_backoff and delivery.poll,
        "only workers check leases": platform.swept_by != "broker" and delivery.is_swept,
        f"a timeout rests its slot for {show_time(platform.timeout_restart)}": (
            platform.timeout_restart and policy.has_hard_timeout
        ),
    }


def _that_apply(phrases: dict[str, object]) -> list[str]:
    return [phrase for phrase, applies in phrases.items() if applies]


def _of_delivery(delivery: Delivery) -> Iterator[str]:
    if delivery.lease is not None:
        lease = "adaptive lease" if isinstance(delivery.lease, AdaptiveLease) else f"lease {show_time(delivery.lease)}"
        renewing = f" for {show_time(delivery.renew_for)}" if delivery.renew_for else ""
        sweep = f", checked every {show_time(delivery.sweep)}" if delivery.sweep else ""
        yield lease + (f" with heartbeats{renewing}" if delivery.heartbeat else "") + sweep
    held = ", held until a worker exits" * (delivery.release == "at_exit")
    yield from _that_apply({
        "refuses late acknowledgements": delivery.late_ack == "refuse" and delivery.lease,
        "early acknowledgement": delivery.ack == "early",
        f"prefetch {delivery.prefetch}{held}": delivery.prefetch,
        f"polls every {show_time(delivery.poll)}{', even under a backlog' * delivery.poll_when_busy}": delivery.poll,
        "ejects silent workers": delivery.eject_after,
    })  # fmt: skip


def describe_limit(limits: Limits, kind: str) -> str:
    """Its "rate" or its "concurrency"."""
    rate, scope = limits.rate or 0, _SCOPES[limits.per]
    scope += " and job type" * (limits.per == "worker" and limits.by_type)
    starts = show_rate(rate, "start")
    if limits.window:
        starts = f"{counted(quota(rate, limits.window), 'start')} in each window of {show_time(limits.window)}"
    return (starts if kind == "rate" else f"at most {limits.concurrency} at once") + scope


def _of_limits(limits: Limits) -> list[str]:
    refusal = "refuses" if limits.throttled == "fail" else "drops"
    return _that_apply({
        f"at most {limits.max_queue} waiting": limits.max_queue is not None,
        f"jobs expire after {show_time(limits.ttl or 0)}": limits.ttl is not None,
        describe_limit(limits, "rate"): limits.rate,
        describe_limit(limits, "concurrency"): limits.concurrency,
        f"{refusal} jobs over the limit": limits.throttled != "wait" and (limits.rate or limits.concurrency),
    })  # fmt: skip


def _of_unique(unique: Unique) -> str:
    spans = [f"until a job {unique.until or 'end'}s"] * bool(unique.until or not unique.ttl)
    spans += [f"for {'at most ' * bool(unique.until)}{show_time(unique.ttl)}"] if unique.ttl else []
    return f"merges duplicates {', '.join(spans)}{', keeping the last' * (unique.keep == 'last')}"


def _of_scaler(scale: Autoscale, platform: Platform) -> str:
    rules = with_defaults(scale, platform, slots=1)
    sizes = f"from {rules.min} to {rules.max} workers" if rules.max else ""
    if rules.like == "lambda" and not scale.model_fields_set >= {"min", "max"}:
        # Its defaults count slots, and so depend on the pool.
        sizes = f"up to {counted(scale.max, 'worker')}" if scale.max else ""
    aims = {"age": f"a wait of {show_time(rules.target)}", "utilization": f"{show_share(rules.target)} busy"}
    words = [
        "autoscales",
        scale.pool,
        rules.like and f"like {_SCALERS[rules.like]}",
        sizes,
        rules.signal in aims and f"aiming at {aims[rules.signal]}",
    ]
    return " ".join(word for word in words if word)


def describe_arrivals(job_type: JobType) -> str:
    """Such as "20 jobs/min" or "5 jobs every 10 min". Empty for a type that something else feeds."""
    if job_type.every or job_type.cron:
        when = f"every {show_time(job_type.every)}" if job_type.every else f"on the cron line {job_type.cron}"
        return f"{counted(job_type.burst, 'job')} {when}"
    return show_rate(job_type.rate, "job") if job_type.rate else ""


def describe_workers(pools: Sequence[Pool]) -> str:
    """Such as "3 workers with 24 slots"."""
    workers, slots = sum(pool.workers for pool in pools), sum(pool.workers * pool.concurrency for pool in pools)
    return f"{counted(workers, 'worker')} with {counted(slots, 'slot')}"


def describe_stages(job_type: JobType) -> str:
    """Such as "then 6 × thumbnail, then zip"."""
    stages = [
        f"{'and' if stage.parallel and place else 'then'} {f'{stage.count:,.10g} × ' * (stage.count != 1)}{stage.type}"
        for place, stage in enumerate(job_type.then)
    ]
    if stages and job_type.then_after == "burst":
        stages[0] += " after each burst"
    more = [f"then {counted(len(stages) - MAX_STAGES, 'more stage')}"] * (len(stages) > MAX_STAGES)
    return ", ".join([*stages[:MAX_STAGES], *more])


def describe_incident(incident: Momentary) -> str:
    """Such as "outage of payments at 10 min for 5 min"."""
    target = next(filter(None, (getattr(incident, key, None) for key in ("dependency", "pool", "type"))), None)
    factor = getattr(incident, "factor", None)
    words = [
        incident.kind,
        "" if factor is None else f"×{factor:g}",
        f"of {target}" if target else "",
        f"with the key {key}" if (key := getattr(incident, "key", None)) else "",
        f"at {show_time(incident.at)}",
        f"for {show_time(incident.duration)}" if isinstance(incident, Lasting) else "",
    ]
    return " ".join(filter(None, words))
