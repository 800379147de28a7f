"""Which of the kernel's mechanisms a cell needs. Those that depend on how its tables come out are set with them."""

from engine.kernel.codes import Feature
from engine.planning.many_cells import once_for_each
from engine.planning.resolved_cell import ResolvedCell
from engine.spec.incidents import Cancel, Crash, Delete, Deploy, Partition, Resize
from engine.spec.policy import QueueRules


@once_for_each
def features(setup: ResolvedCell) -> int:
    resolved, policy, incidents = setup.resolved, setup.policy, setup.resolved.scenario.incidents
    crashes = any(
        each.crash_rate or (each.poison_rate and each.poison_effect == "crash") for each in resolved.job_types
    )
    fails = any(each.fail_rate or each.poison_rate or each.hang_rate for each in resolved.job_types)
    calls = any(dependency is not None for dependency in resolved.dependency_of_type)
    disrupted = any(
        isinstance(incident, Crash | Deploy | Resize | Partition | Cancel | Delete) for incident in incidents
    )
    platform, recycles = policy.platform, any(pool.recycle_after for pool in setup.pools)
    ejects = any(rules.delivery.eject_after for rules in setup.distinct_rules)
    is_empty = not any(pool.workers for pool in setup.pools)
    may_stop = bool(crashes or disrupted or setup.scalers or recycles or ejects or is_empty)
    uses = (
        Feature.FAULTS * bool(crashes or fails or (resolved.trace and resolved.trace.playback.jobs.has_failures))
        | (Feature.TRACE_DETAILS | Feature.FAULTS) * bool(resolved.trace and resolved.trace.playback.has_details)
        | Feature.LASTING_FAULTS * any(each.fault_duration is not None for each in resolved.job_types)
        | Feature.QUEUES * (len(setup.rules) > 1)
        | Feature.POOLS * (len(setup.pools) > 1)
        | Feature.WEIGHTS * bool(policy.weights and len(setup.rules) > 1)
        | Feature.REDELIVERY * (crashes or disrupted or any(pool.bad_workers for pool in setup.pools))
        | Feature.DEPENDENCIES * calls
        | Feature.BREAKERS * bool(calls and policy.breaker)
        | Feature.INCIDENTS * bool(incidents)
        | (Feature.SCALING | Feature.REDELIVERY) * bool(setup.scalers)
        | Feature.SCALING * bool(setup.billed_by_use)
        | Feature.AGES * any(scaler.rules.signal == "age" for scaler in setup.scalers.values())
        | Feature.WORKFLOWS * bool(resolved.workflows)
        | Feature.KEYS * bool(resolved.keyed_types)
        | Feature.REROUTES * (len(setup.routes) > len(resolved.job_types))
        | Feature.LIMITS * bool(setup.limits)
        | Feature.CONNECTIONS * (calls and any(each.overload == "wait" for each in resolved.scenario.dependencies))
        | Feature.BLOCKING * any(each.blocking_rate for each in resolved.job_types)
        | Feature.ROUND_ROBIN * (platform.queue_choice == "round_robin" and len(setup.rules) > 1 and not policy.weights)
        | (Feature.RECYCLING | Feature.REDELIVERY) * recycles
        | Feature.RESTING * ((recycles and platform.recycles == "slot") or setup.rests_after_timeouts)
    )
    for rules in setup.distinct_rules:
        uses |= _features_of_rules(rules)
        uses |= Feature.SWEEPERS * (may_stop and platform.swept_by != "broker" and rules.delivery.is_swept)
    return uses


@once_for_each
def _features_of_rules(rules: QueueRules) -> int:
    retry, delivery, limits = rules.retry, rules.delivery, rules.limits
    return (
        Feature.BUCKETS * (rules.order in ("sjf", "priority", "fair"))
        | Feature.ADAPTIVE_LIFO * (rules.lifo_above is not None)
        | Feature.FAULTS * (rules.timeout is not None)
        | Feature.DECORRELATED * (retry.jitter == "decorrelated")
        | Feature.BUDGETS * (retry.budget is not None)
        | (Feature.LEASES | Feature.REDELIVERY) * (delivery.lease is not None)
        | (Feature.PREFETCH | Feature.REDELIVERY) * bool(delivery.prefetch or retry.waits_in != "queue")
        | Feature.REDELIVERY * (rules.unique is not None and rules.unique.keep == "last")
        | Feature.COUNTDOWNS * (retry.waits_in == "worker")
        | Feature.POLLING * (delivery.poll > 0)
        | Feature.RESTING * (delivery.poll > 0 and delivery.poll_when_busy)
        | Feature.BATCHES * (rules.batch is not None)
        | Feature.SLOW_REFUSALS * (limits.throttled != "wait" and limits.fail_after > 0)
        | Feature.MAX_QUEUE * (limits.max_queue is not None)
        | Feature.TTL * (limits.ttl is not None)
    )
