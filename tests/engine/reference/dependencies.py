"""The calls that attempts make."""

import math

from tests.engine.reference import draws
from tests.engine.reference.meters import TokenBucket, Window
from tests.engine.reference.world import us


def spec_of(world, job):
    return next((each for each in world.scenario.dependencies if each.name == job.type.dependency), None)


def _meter(world, spec):
    if (spec.name, None) not in world.meters:
        burst = spec.burst or (spec.rate if spec.rate >= 1 else max(spec.rate * 60, 1))
        world.meters[spec.name, None] = Window(spec.rate, spec.window) if spec.window else TokenBucket(spec.rate, burst)
    return world.meters[spec.name, None]


def _calls(world, spec):
    """A slow call that timed out goes on without its caller."""
    running = world.running
    world.calls[spec.name] = [each for each in world.calls[spec.name] if each in running or each.call_end > world.now]
    return len(world.calls[spec.name])


def is_full(world, spec):
    return spec.capacity is not None and _calls(world, spec) >= spec.capacity


def _refuse(copy, spec):
    copy.cause, copy.takes = "error", us(spec.fail_after)
    return True


def is_refused(world, spec, copy):
    for outage in world.during("outage"):
        seed = draws.split_mix(copy.job.seed, draws.incident_salt(world.scenario, outage, "dependency"))
        if outage.dependency == spec.name and draws.luck(seed, draws.OUTAGE, copy.job.attempts) < outage.share:
            if outage.effect == "error":
                return _refuse(copy, spec)
            copy.cause, copy.takes, copy.not_over_before = "error", 0, us(outage.at + outage.duration)
            return True
    if spec.overload == "fail" and is_full(world, spec):
        return _refuse(copy, spec)
    if spec.rate:
        if _meter(world, spec).admits_at(world.now, copy.job.units) > world.now:
            copy.refused_by = [(_meter(world, spec), copy.job.units)]
            return _refuse(copy, spec)
        _meter(world, spec).take(world.now, copy.job.units)
    return False


def slowdown(world, spec):
    """Of a call that is admitted now."""
    crowding = (_calls(world, spec) + 1) / spec.capacity if spec.capacity and spec.overload == "slow" else 1
    return math.prod(each.factor for each in world.during("slowdown") if each.dependency == spec.name) * max(
        crowding, 1
    )
