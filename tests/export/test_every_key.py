"""No key of a policy is lost on the way: it changes the configuration, or it is reported."""

from functools import reduce

import pytest

import engine
from engine import presets
from engine.export import TARGETS, Export
from engine.planning.contradictions import check_policy
from engine.spec.layering import dotted
from engine.spec.parsing import field_types, to_data
from engine.spec.policy import QUEUE_ONLY_KEYS, JobRules, Policy, QueueRules
from engine.spec.values import Spec
from tests.builder.random_specs import Maker
from tests.engine.random_specs import mixed_case
from tests.engine.simulating import result
from tests.export.exporting import export

LEASED = {"delivery.lease": 50}
SCALED = {"autoscale.max": 5}
LIMITED = {"limits.rate": 1}
REFUSING = LIMITED | {"limits.throttled": "fail", "limits.fail_after": 1}
# For each key: two values, and the other keys that it needs in order to have any effect.
CHANGES = {
    "name": ("a", "b", {}),
    "preset": ("celery", "temporal", {}),
    "preset_copies": ({}, {"celery": {"retry": {"max_attempts": 9}}}, {"preset": "celery"}),
    "order": ("lifo", "fair", {}),
    "timeout": (10, 20, {}),
    "retry.max_attempts": (3, 4, {}),
    "retry.curve": ("linear", "polynomial", {}),
    "retry.base": (2, 3, {}),
    "retry.cap": (2, 3, {}),
    "retry.offset": (2, 3, {}),
    "retry.factor": (3, 4, {}),
    "retry.power": (2, 3, {"retry.curve": "polynomial"}),
    "retry.shift": (0, -1, {"retry.curve": "polynomial"}),
    "retry.delays": ([1, 5], [1, 6], {"retry.curve": "list"}),
    "retry.jitter": ("equal", "decorrelated", {}),
    "retry.jitter.low": (0.25, 0.5, {}),
    "retry.jitter.high": (2, 3, {}),
    "retry.jitter.add": (2, 3, {}),
    "retry.jitter.add_per_retry": (2, 3, {}),
    "retry.round": (3, 5, {}),
    "retry.tick": (3, 5, {}),
    "retry.waits_in": ("slot", "worker", {}),
    "retry.when_due": ("start", "requeue", {"retry": {"waits_in": "worker"}}),
    "retry.obey_retry_after": (False, True, {}),
    "retry.queue": ("a", "b", {}),
    "retry.requeue_at": ("back", "front", {}),
    "retry.budget.ratio": (0.2, 0.3, {}),
    "retry.budget.burst": (2, 3, {}),
    "delivery.lease": (50, 70, {}),
    "delivery.lease.factor": (2, 3, {}),
    "delivery.lease.min": (2, 3, {}),
    "delivery.lease.max": (200, 300, {}),
    "delivery.heartbeat": (2, 3, LEASED),
    "delivery.renew_for": (200, 300, LEASED | {"delivery.heartbeat": 2}),
    "delivery.sweep": (2, 3, LEASED),
    "delivery.expiry_hits": ("job", "worker", LEASED),
    "delivery.late_ack": ("accept", "refuse", LEASED),
    "delivery.requeue_at": ("back", "front", {}),
    "delivery.release": ("at_once", "at_exit", {"delivery.prefetch": 1}),
    "delivery.poll_when_busy": (False, True, {"delivery.poll": 1}),
    "delivery.ack": ("early", "late", {}),
    "delivery.on.error": ("requeue", "dead", {}),
    "delivery.on.timeout": ("requeue", "dead", {"timeout": 9}),
    "delivery.on.crash": ("retry", "dead", {}),
    "delivery.on.expiry": ("retry", "dead", LEASED),
    "delivery.on.deploy": ("requeue", "crash", {}),
    "delivery.max_redeliveries": (2, 3, {}),
    "delivery.prefetch": (0, 1, {"delivery.ack": "early"}),
    "delivery.poll": (2, 3, {}),
    "delivery.eject_after": (2, 3, {}),
    "delivery.eject_for": (2, 3, {"delivery.eject_after": 1}),
    "batch.size": (2, 3, {}),
    "batch.flush": ("full", "linger", {}),
    "batch.wait": (2, 3, {}),
    "batch.on_failure": ("job", "batch", {}),
    "batch.limited_as": ("jobs", "batch", {}),
    "lifo_above": (2, 3, {}),
    "in_order": (False, True, {}),
    "partitions.count": (2, 3, {}),
    "partitions.rebalance": (2, 3, {}),
    "unique.until": ("start", "end", {}),
    "unique.ttl": (2, 3, {}),
    "unique.keep": ("first", "last", {}),
    "limits.window": (2, 3, LIMITED),
    "limits.window_start": ("clock", "first_use", LIMITED | {"limits.window": 5}),
    "limits.per": ("worker", "key", LIMITED),
    "limits.by_type": (False, True, LIMITED | {"limits.per": "worker"}),
    "limits.fail_after": (2, 3, REFUSING),
    "limits.retry_for": (2, 3, REFUSING),
    "limits.max_queue": (0, 3, {}),
    "limits.ttl": (200, 300, {}),
    "limits.rate": (2, 4, {}),
    "limits.burst": (2, 3, {"limits.rate": 1}),
    "limits.concurrency": (2, 3, {}),
    "limits.throttled": ("wait", "fail", {"limits.rate": 1}),
    "weights": ({"a": 2}, {"a": 3}, {}),
    "routes": ({"a": "default"}, {"b": "default"}, {}),
    "pools": ([{"workers": 2}], [{"workers": 3}], {}),
    "breaker.window": (2, 3, {}),
    "breaker.threshold": (0.2, 0.3, {}),
    "breaker.cooldown": (2, 3, {}),
    "breaker.probes": (2, 3, {}),
    "breaker.when_open": ("hold", "fail", {}),
    "autoscale.pool": ("a", "b", SCALED),
    "autoscale.max": (2, 3, {}),
    "autoscale.like": ("hpa", "keda", SCALED),
    "autoscale.signal": ("ready", "ready_and_running", SCALED),
    "autoscale.phase": ("clock", "random", SCALED),
    "autoscale.tolerance": (0.2, 0.3, SCALED),
    **{
        f"autoscale.{key}": (2, 3, SCALED | {"autoscale.like": "keda"})
        for key in [
            "min",
            "target",
            "interval",
            "startup",
            "step_up",
            "step_down",
            "stabilize",
            "stabilize_up",
            "poll",
            "cooldown",
            "grace",
        ]
    },
    "platform.queue_choice": ("precedence", "round_robin", {"routes": {"a": "other"}}),
    "platform.worker_choice": ("longest_waiting", "longest_waiting_slot", {}),
    "platform.wait_timeout": (2, 3, {"platform.worker_choice": "longest_waiting"}),
    "platform.poll_backoff": (False, True, {"delivery.poll": 1}),
    "platform.swept_by": ("broker", "workers", LEASED | {"delivery.sweep": 2}),
    "platform.rate_limited_at": ("start", "receipt", LIMITED | {"limits.per": "worker"}),
    "platform.rate_limit_stall": (2, 3, LIMITED | {"limits.per": "worker", "platform.rate_limited_at": "receipt"}),
    "platform.timeout_restart": (2, 3, {"timeout": 9, "delivery.on.timeout": "dead"}),
    "platform.next_stage_at": ("back", "front", {}),
    "platform.recycles": ("worker", "slot", {"pools": [{"recycle_after": 5}]}),
    "platform.scaler": (None, "lambda", {}),
    "platform.queue_length": ("ready", "ready_and_running", SCALED),
}
OF_A_QUEUE = [key for key in CHANGES if key.partition(".")[0] in QueueRules.model_fields]
NOT_OF_A_TYPE = {f"{table}.{key}" for table, keys in QUEUE_ONLY_KEYS.items() for key in keys}
NOT_OF_A_TYPE.add("limits.by_type")  # A type's own limit counts that type alone in any case.
OF_A_TYPE = [key for key in CHANGES if key.partition(".")[0] in JobRules.model_fields and key not in NOT_OF_A_TYPE]
# These are told in the file's comments, as things to do by hand.
BY_HAND = ("name", "routes", "pools", "weights", "delivery.heartbeat")


def keys_of(model, prefix=""):
    for name in model.model_fields:
        types = field_types(model, [name])
        tables = [each for each in types if issubclass(each, Spec) and name not in ("pools", "preset_copies")]
        if not tables or name in ("jitter", "lease"):
            yield prefix + name
        for table in tables if name not in ("queues", "types") else ():
            yield from keys_of(table, f"{prefix}{name}.")


def nested(keys):
    data = {}
    for key, value in keys.items():
        *tables, last = key.split(".")
        reduce(lambda table, part: table.setdefault(part, {}), tables, data)[last] = value
    return data


def test_the_walk_covers_every_key():
    assert set(keys_of(Policy)) == set(CHANGES)


@pytest.mark.parametrize("target", TARGETS)
def test_each_key_is_exported_or_reported(target):
    silent = []
    for prefix, keys in (("", CHANGES), ("queues.q.", OF_A_QUEUE), ("types.t.", OF_A_TYPE)):
        for key in keys:
            *values, needs = CHANGES[key]
            policy = needs | {key: values[0]}
            first, second = (export(nested(policy | {prefix + key: value}), target) for value in values)
            in_comments = key in BY_HAND and first.text != second.text
            given = dict(dotted(second.nearest.rules_for("q", "t").model_dump()))
            # A target with only one way reports the policy's, and the queue that asks for that way simply gets it.
            is_only_way = prefix and given.get(key) == values[1] and any(key.startswith(g.key) for g in second.gaps)
            if not (first.code != second.code or first.gaps != second.gaps or in_comments or is_only_way):
                silent.append(prefix + key)
    assert silent == []


def valid_policies():
    for seed in range(120):
        policy = engine.parse(Policy, Maker(seed).table("Policy"))
        try:
            check_policy(policy)
        except engine.SpecError:
            continue
        yield policy
    for limits in ({"rate": 1e9, "window": 0.00111}, {"rate": 1e6, "window": 1.001}, {"rate": 1e-9, "burst": 100}):
        yield engine.parse(Policy, {"limits": limits})
    yield engine.parse(Policy, {"delivery": {"lease": 1, "heartbeat": 0.9999}})
    yield from (Policy(preset=name) for name in presets.NAMES)
    yield from (engine.parse(Policy, nested(needs | {key: value})) for key, (_, value, needs) in CHANGES.items())


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_the_nearest_policy_is_valid_and_is_itself_exported_exactly(target):
    for policy in valid_policies():
        first = Export(policy, target)
        check_policy(first.nearest)
        again = Export(first.nearest, target)
        assert again.gaps == [], dict(dotted(policy.model_dump(exclude_defaults=True)))
        assert first.text.endswith(first.code + "\n")


@pytest.mark.parametrize("target", TARGETS)
def test_the_same_holds_in_a_scenario_whose_pools_and_job_types_shape_the_export(target):
    for seed in range(40):
        scenario, policy = mixed_case(seed)
        nearest = export(policy, target, scenario).nearest
        assert export(to_data(nearest), target, scenario).gaps == [], seed


@pytest.mark.parametrize("name", ["celery", "sidekiq", "bullmq", "sqs"])
def test_a_preset_goes_back_to_its_own_system_exactly_and_runs_the_same(name):
    exported = export({"preset": name}, name)
    assert exported.gaps == []
    job_type = {"rate": 2, "duration": {"dist": "exponential", "mean": 1}, "fail_rate": 0.3, "crash_rate": 0.02}
    scenario = {"jobs": 500, "job_types": [job_type], "pools": [{"workers": 3, "concurrency": 2}]}
    original, nearest = result(scenario, {"preset": name}, exported.nearest.model_dump()).cells
    assert original.metrics == nearest.metrics


@pytest.mark.parametrize(
    ("key", "value", "beside"),
    [
        ("worker_choice", "longest_waiting_slot", {"pools": [{"workers": 1}, {"name": "other", "workers": 1}]}),
        ("worker_choice", "longest_waiting_slot", {"delivery": {"poll": 1}}),
        ("wait_timeout", 9, {}),
        ("poll_backoff", True, {}),
        ("swept_by", "workers_in_two_passes", {"delivery": {"lease": 50}}),
        ("timeout_restart", 9, {"timeout": 9}),
    ],
)
def test_a_key_of_the_platform_that_cannot_matter_is_no_gap(key, value, beside):
    assert f"platform.{key}" not in [gap.key for gap in export(beside | {"platform": {key: value}}, "celery").gaps]


def test_the_same_waits_written_another_way_are_no_difference():
    listed = {"preset": "celery", "retry": {"curve": "list", "delays": [2, 4, 8]}}
    assert export(listed, "celery").gaps == []
    listed["retry"]["delays"] = [2, 4, 9]
    assert [gap.key for gap in export(listed, "celery").gaps] == ["retry"]
