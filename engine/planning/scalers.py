"""A policy's autoscalers, with the rules and defaults of the real ones that they are like."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from engine.planning.distributions import mean_duration
from engine.planning.resolved_scenario import ResolvedScenario, find, numbered
from engine.spec.autoscale import Autoscale, Platform
from engine.spec.errors import KeyPath, spec_error
from engine.spec.policy import Policy
from engine.spec.scenario import Pool

# Lambda's SQS event source starts with 5 invocations, and adds 300 a minute.
LAMBDA_START, LAMBDA_STEP, LAMBDA_MAX = 5, 5, 1250
HPA_STABILIZE, HPA_MIN_STEP = 300.0, 4
_HPA = {"tolerance": 0.1, "stabilize": HPA_STABILIZE, "phase": "random"}
_MIN_STEADY_SECONDS = 60


class ResolvedScaler(NamedTuple):
    """Its `rules` have every default filled in."""

    pool: int
    rules: Autoscale
    max: int
    path: KeyPath
    has_own_signal: bool  # The user chose it.
    has_own_phase: bool


def scaler_defaults(like: str | None, platform: Platform, slots: int) -> dict[str, Any]:
    """The keys whose defaults a real scaler changes, for workers that have so many slots each."""
    if like == "hpa":
        return _HPA | {"signal": platform.queue_length}
    if like == "keda":
        return _HPA | {"signal": platform.queue_length, "min": 0, "max": 100, "target": 5.0}
    if like == "horizon":
        return {"signal": "ready", "interval": 3.0, "step_up": 1, "step_down": 1, "phase": "random"}
    if like == "lambda":
        step = math.ceil(LAMBDA_STEP / slots)
        sizes = {"min": math.ceil(LAMBDA_START / slots), "max": math.ceil(LAMBDA_MAX / slots), "step_up": step}
        # AWS does not say how fast it shrinks.
        return sizes | {"interval": step * slots / LAMBDA_STEP, "target": float(slots), "stabilize": 60.0}
    return {}


def with_defaults(scale: Autoscale, platform: Platform, slots: int) -> Autoscale:
    like, written = scale.like if "like" in scale.model_fields_set else platform.scaler, scale.model_fields_set
    defaults = {key: value for key, value in scaler_defaults(like, platform, slots).items() if key not in written}
    rules = scale.model_copy(update=defaults | {"like": like})
    if rules.max is not None and rules.max < rules.min:
        return rules.model_copy(update={"max": rules.min} if "max" in defaults else {"min": rules.max})
    return rules


def _resolved(scale: Autoscale, platform: Platform, index: int, pool: Pool, path: KeyPath) -> ResolvedScaler:
    rules = with_defaults(scale, platform, pool.concurrency)
    if rules.grace is None and pool.grace is not None:
        rules = rules.model_copy(update={"grace": pool.grace})
    like, written = rules.like, scale.model_fields_set
    if rules.max is None:
        raise spec_error((*path, "max"), "is required")
    if like == "hpa" and rules.min == 0:
        raise spec_error((*path, "min"), 'an HPA cannot scale to zero; use like = "keda"')
    for key in sorted(written & {"poll", "cooldown"}) if like != "keda" else ():
        raise spec_error((*path, key), 'applies only with like = "keda"')
    for key in sorted(written & {"signal", "target", "tolerance"}) if like == "horizon" else ():
        raise spec_error((*path, key), "Horizon has none: it shares max among its pools by their ready jobs")
    return ResolvedScaler(index, rules, rules.max or 0, path, "signal" in written, "phase" in written)


def resolve_scalers(policy: Policy, pools: Sequence[Pool], path: KeyPath) -> dict[int, ResolvedScaler]:
    """By pool. Raises SpecError."""
    found: dict[int, ResolvedScaler] = {}
    names = numbered(pool.name for pool in pools)
    for place, scale in enumerate(policy.autoscalers):
        at = (*path, "autoscale", place) if isinstance(policy.autoscale, tuple) else (*path, "autoscale")
        index = find((*at, "pool"), "pool", scale.pool, names)
        if index in found:
            raise spec_error((*at, "pool"), f'the pool "{pools[index].name}" has an autoscaler already')
        found[index] = _resolved(scale, policy.platform, index, pools[index], at)
    return found


def lambda_ramp(index: int, pool: Pool, queues: int, busy: float, path: KeyPath) -> tuple[Pool, ResolvedScaler]:
    """Each slot becomes a worker. If steady work keeps `busy` slots busy, it has ramped up that far already."""
    most = min(pool.workers * pool.concurrency, LAMBDA_MAX * queues)
    warm = min(max(math.ceil(busy + 3 * math.sqrt(busy)), LAMBDA_START), most)
    price = pool.price and pool.price / pool.concurrency
    single = pool.model_copy(update={"workers": warm, "concurrency": 1, "price": price})
    scale = Autoscale(like="lambda", max=most)
    return single, _resolved(scale, Platform(), index, single, (*path, "platform", "scaler"))


def opening_work(resolved: ResolvedScenario) -> list[float]:
    """For each job type, the seconds of work a second that come steadily as the run begins."""
    rates = [
        (each.rate or 0) * (each.profile.factors[0] if each.profile else 1) * (not each.every and not each.cron)
        for each in resolved.job_types
    ]
    following, trace = resolved.workflows.following(rates), resolved.trace
    span = trace.last_arrival if trace else 0
    return [
        (rate + more) * mean_duration(each.duration)
        + (trace.effort(each.name).seconds / span if trace and span > _MIN_STEADY_SECONDS else 0)
        for rate, more, each in zip(rates, following, resolved.job_types, strict=True)
    ]


def fitted(scaler: ResolvedScaler, is_periodic: bool, partitions: int | None) -> ResolvedScaler:
    """To its scenario and its queues."""
    changes: dict[str, object] = {}
    if is_periodic and not scaler.has_own_phase:
        changes["phase"] = "random"  # Or it would look in the very instant of every burst.
    if scaler.rules.like == "keda" and partitions:
        changes["max"] = max(min(scaler.max, partitions), scaler.rules.min)
    rules = scaler.rules.model_copy(update=changes)
    return scaler._replace(rules=rules, max=rules.max or 0)
