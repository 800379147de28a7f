"""Which of the kernel's mechanisms a cell needs."""

from engine.kernel.codes import Uses
from engine.planning.resolved_cell import Setup
from engine.spec.incidents import Cancel, Crash, Delete, Deploy, Partition, Resize
from engine.spec.policy import QueueRules


def features(setup: Setup) -> int:
    world, policy, incidents = setup.world, setup.policy, setup.world.scenario.incidents
    crashes = any(each.crash_rate or (each.poison_rate and each.poison_effect == "crash") for each in world.job_types)
    fails = any(each.fail_rate or each.poison_rate or each.hang_rate for each in world.job_types)
    calls = any(dependency is not None for dependency in world.dependency_of_type)
    disrupted = any(
        isinstance(incident, Crash | Deploy | Resize | Partition | Cancel | Delete) for incident in incidents
    )
    uses = (
        Uses.FAULTS * bool(crashes or fails or (world.trace and world.trace.trace.has_failures))
        | Uses.MANY * (len(setup.rules) > 1 or len(setup.pools) > 1)
        | Uses.WEIGHTS * bool(policy.weights and len(setup.rules) > 1)
        | Uses.CLAIMS * (crashes or disrupted or any(pool.bad_workers for pool in setup.pools))
        | Uses.DEPENDENCIES * calls
        | Uses.GATES * bool(calls and policy.breaker)
        | Uses.INCIDENTS * bool(incidents)
        | (Uses.SCALING | Uses.CLAIMS) * bool(policy.autoscale)
    )
    for rules in setup.rules:
        uses |= _features_of_queue(rules)
    return uses


def _features_of_queue(rules: QueueRules) -> int:
    retry, delivery, limits = rules.retry, rules.delivery, rules.limits
    return (
        Uses.LANES * (rules.order not in ("fifo", "lifo"))
        | Uses.FAULTS * (rules.timeout is not None)
        | Uses.DECORRELATED * (retry.jitter == "decorrelated")
        | Uses.BUDGETS * (retry.budget is not None)
        | (Uses.LEASES | Uses.CLAIMS) * (delivery.lease is not None)
        | (Uses.HOLDING | Uses.CLAIMS) * bool(delivery.prefetch or retry.waits_in != "queue")
        | Uses.COUNTDOWNS * (retry.waits_in == "worker")
        | Uses.POLLING * (delivery.poll > 0)
        | Uses.BATCHES * (rules.batch is not None)
        | Uses.GATES * bool(limits.rate or limits.concurrency)
        | Uses.BOUNDS * (limits.max_queue is not None)
        | Uses.EXPIRY * (limits.ttl is not None)
    )
