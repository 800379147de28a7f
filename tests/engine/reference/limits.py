"""A policy's limits on the rate and the concurrency."""

from typing import NamedTuple

from tests.engine.reference.meters import TokenBucket, Window

SCOPES = ("fleet", "worker", "key")
KEYS = {"rate": {"rate", "burst", "window", "window_start"}, "concurrency": {"concurrency"}}


class Limit(NamedTuple):
    kind: str
    owner: tuple  # A queue or a job type.
    per: str
    size: tuple


def _limits(world, queue, job_type):
    override = world.policy.types.get(job_type)
    written = override.limits.model_fields_set if override else set()
    own = [kind for kind, keys in KEYS.items() if written & keys] or (KEYS if written & {"per", "by_type"} else [])
    for kind, keys in KEYS.items():
        spec = world.policy.rules_for(queue, job_type if kind in own else None).limits
        if getattr(spec, kind):
            owner = ("type", job_type) if kind in own or (spec.by_type and spec.per == "worker") else ("queue", queue)
            yield Limit(kind, owner, spec.per, tuple(getattr(spec, key) for key in sorted(keys)))


def limits_of_type(world, queue, job_type):
    if (queue, job_type) not in world.limits:
        world.limits[queue, job_type] = list(_limits(world, queue, job_type))
    return world.limits[queue, job_type]


def limits_of(world, queue, job, scopes=SCOPES):
    found = limits_of_type(world, queue, job.type.name)
    return tuple(each for each in found if each.per in scopes and (each.per != "key" or job.key is not None))


def waited_for(world, queue, job, scopes):
    return limits_of(world, queue, job, scopes) if job.rules.limits.throttled == "wait" else ()


def _scope(limit, job, worker):
    return job.key if limit.per == "key" else worker if limit.per == "worker" else None


def _meter(world, limit, job, worker):
    scope = _scope(limit, job, worker)
    if (limit, scope) not in world.meters:
        burst, rate, window, start = limit.size
        world.meters[limit, scope] = Window(rate, window, start) if window else TokenBucket(rate, burst)
    return world.meters[limit, scope]


def _has_room(world, limit, job, worker):
    if limit.kind == "rate":
        return _meter(world, limit, job, worker).admits_at(world.now) == world.now
    by_key = [copy for copy in world.current if limit.per == "key" and copy.rules.limits.throttled == "wait"]
    started = [copy for copy in world.running if limit.per != "key" or copy.rules.limits.throttled != "wait"]
    copies = by_key + [copy for copy in started if copy.admitted]
    copies = [copy for copy in copies if _scope(limit, copy.job, copy.worker) == _scope(limit, job, worker)]
    return sum(limit in limits_of(world, copy.queue, copy.job) for copy in copies) < limit.size[0]


def have_room(world, limits, job, worker):
    return all(_has_room(world, limit, job, worker) for limit in limits)


def take_tokens(world, limits, job, worker, received_at=None):
    for limit in (each for each in limits if each.kind == "rate"):
        is_early = limit.per == "worker" and world.policy.platform.rate_limited_at == "receipt"
        _meter(world, limit, job, worker).take(world.now, asked_at=received_at if is_early else None)


def meters_of(world, limits, job, worker):
    return [_meter(world, limit, job, worker) for limit in limits if limit.kind == "rate"]
