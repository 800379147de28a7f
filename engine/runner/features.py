"""Which of the kernel's mechanisms a cell needs."""

from engine.kernel.codes import Feature
from engine.planning.resolved_cell import ResolvedCell
from engine.spec.incidents import Cancel, Crash, Delete, Deploy, Partition, Resize
from engine.spec.policy import QueueRules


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
    uses = (
        Feature.FAULTS * bool(crashes or fails or (resolved.trace and resolved.trace.trace.has_failures))
        | Feature.QUEUES * (len(setup.rules) > 1)
        | Feature.POOLS * (len(setup.pools) > 1)
        | Feature.WEIGHTS * bool(policy.weights and len(setup.rules) > 1)
        | Feature.REDELIVERY * (crashes or disrupted or any(pool.bad_workers for pool in setup.pools))
        | Feature.DEPENDENCIES * calls
        | Feature.BREAKERS * bool(calls and policy.breaker)
        | Feature.INCIDENTS * bool(incidents)
        | (Feature.SCALING | Feature.REDELIVERY) * bool(policy.autoscale)
    )
    for rules in {id(rules): rules for rules in setup.rules}.values():
        uses |= _features_of_queue(rules)
    return uses


def _features_of_queue(rules: QueueRules) -> int:
    retry, delivery, limits = rules.retry, rules.delivery, rules.limits
    return (
        Feature.BUCKETS * (rules.order not in ("fifo", "lifo"))
        | Feature.FAULTS * (rules.timeout is not None)
        | Feature.DECORRELATED * (retry.jitter == "decorrelated")
        | Feature.BUDGETS * (retry.budget is not None)
        | (Feature.LEASES | Feature.REDELIVERY) * (delivery.lease is not None)
        | (Feature.PREFETCH | Feature.REDELIVERY) * bool(delivery.prefetch or retry.waits_in != "queue")
        | Feature.COUNTDOWNS * (retry.waits_in == "worker")
        | Feature.POLLING * (delivery.poll > 0)
        | Feature.BATCHES * (rules.batch is not None)
        | Feature.LIMITS * bool(limits.rate or limits.concurrency)
        | Feature.MAX_QUEUE * (limits.max_queue is not None)
        | Feature.TTL * (limits.ttl is not None)
    )
