import tomllib
from contextlib import suppress

import pytest

import engine
from engine.explain.advice import advise
from tests.engine.random_specs import mixed_case
from tests.engine.simulating import experiment, metrics, trace


def job_type(**keys):
    return {"jobs": 10, "job_types": [{"rate": 1} | keys]}


SEEDS = 60
SCENARIO = job_type()
TWO_TYPES = {"jobs": 10, "job_types": [{"name": "a", "rate": 1}, {"name": "b", "rate": 1, "duration": 70}]}
TWO_QUEUES = {"jobs": 10, "job_types": [{"name": "a", "rate": 1}, {"name": "b", "rate": 1, "queue": "other"}]}


def fields(scenario, *policies, **keys):
    return [problem.field for problem in advise(engine.plan(experiment(scenario, *policies, **keys)))]


def advice(scenario, policy):
    return " ".join(problem.message for problem in advise(engine.plan(experiment(scenario, policy))))


def outage(**keys):
    incident = {"kind": "outage", "at": 0, "duration": 100} | keys
    return job_type(dependency="api") | {"dependencies": [{"name": "api"}], "incidents": [incident]}


@pytest.mark.parametrize(
    ("scenario", "clashing", "mended", "field"),
    [
        (trace((0, 70)), {"delivery": {"lease": 30}}, {"delivery": {"lease": 30, "heartbeat": 9}}, "delivery.lease"),
        (
            job_type(delay=99),
            {"delivery": {"lease": 30}, "retry": {"waits_in": "worker"}},
            {"retry": {}},
            "retry.waits_in",
        ),
        (SCENARIO, {"batch": {"size": 5}, "delivery": {"prefetch": 2}}, {"delivery": {"prefetch": 5}}, "batch.size"),
        (SCENARIO, {"batch": {"size": 5, "flush": "full"}}, {"batch": {"size": 5}}, "batch.flush"),
        (outage(), {}, {"retry": {"max_attempts": 8}}, "retry.max_attempts"),
        (outage(effect="hang"), {"timeout": 10}, {"timeout": 30}, "retry.max_attempts"),
        (SCENARIO, {"delivery": {"lease": 3, "prefetch": 3}}, {"delivery": {"lease": 3}}, "delivery.prefetch"),
        (
            SCENARIO,
            {"delivery": {"lease": {"min": 1}, "heartbeat": 5}},
            {"delivery": {"lease": {"min": 5}, "heartbeat": 5}},
            "delivery.heartbeat",
        ),
        (outage(), {}, {"retry": {"tick": 60}}, "retry.max_attempts"),
        (
            SCENARIO,
            {"batch": {"size": 5}, "limits": {"rate": 9}},
            {"limits": {"rate": 9, "throttled": "fail"}},
            "batch.size",
        ),
        (SCENARIO, {"preset": "kafka"}, {"batch": {"size": 200}}, "batch.size"),
        (trace((0, 400)), {"preset": "kafka"}, {"delivery": {"renew_for": 400}}, "delivery.renew_for"),
        (SCENARIO, {"preset": "sqs-lambda"}, {"timeout": 15}, "timeout"),
        (job_type(duration=40, blocking_rate=0.1), {"preset": "bullmq"}, {"delivery": {"lease": 50}}, "delivery.lease"),
        (job_type(delay=99), {"limits": {"ttl": 60}}, {"limits": {"ttl": 160}}, "limits.ttl"),
        (
            SCENARIO,
            {"preset": "laravel", "limits": {"rate": 1, "throttled": "fail"}},
            {"retry": {"max_attempts": 9}},
            "limits.throttled",
        ),
        (job_type(keys={"count": 9}), {"unique": {"keep": "last"}}, {"unique": {"keep": "first"}}, "unique.keep"),
        (
            SCENARIO | {"pools": [{"workers": 4}]},
            {"partitions": {"count": 3}},
            {"partitions": {"count": 4}},
            "partitions.count",
        ),
        (TWO_QUEUES, {"autoscale": {"like": "horizon", "max": 9}}, {"routes": {"b": "default"}}, "autoscale.like"),
        (
            SCENARIO,
            {"delivery": {"lease": 5}, "retry": {"waits_in": "slot"}},
            {"delivery": {"lease": 5, "ack": "early", "prefetch": 1}},
            "retry.waits_in",
        ),
    ],
)
def test_clashing_settings_are_pointed_out_until_mended(scenario, clashing, mended, field):
    assert fields(scenario, clashing) == [f"policies.0.{field}"]
    assert fields(scenario, clashing | mended) == []


def test_an_outage_that_few_calls_meet_kills_no_job():
    assert advice(outage(share="2%"), {}) == ""
    assert "can die" in advice(outage(share="60%"), {})


def test_a_short_lease_on_the_only_attempt_kills_the_job():
    policy = {"retry": {"max_attempts": 1}, "delivery": {"lease": 30}}
    assert "given up for dead" in advice(trace((0, 40)), policy)
    assert metrics(trace((0, 40)), policy).dead == 1


def test_an_incident_after_the_last_job_is_pointed_out():
    assert "jobs stop arriving at about 10 s" in advice(outage(at=60), {})
    backlog = {"incidents": [{"kind": "inject", "at": 0, "count": 99}, {"kind": "crash", "at": 60}]}
    assert advice(SCENARIO | backlog, {}) == ""


def test_the_last_job_is_found_through_profiles_and_surges():
    stall = {"kind": "stall", "at": 60, "duration": 1}
    assert advice(job_type(profile={"period": 400, "factors": [0.1, 1.9]}) | {"incidents": [stall]}, {}) == ""
    surge = {"kind": "surge", "at": 0, "duration": 8, "factor": 5}
    assert "at about 2 s" in advice(SCENARIO | {"incidents": [surge, stall | {"at": 7}]}, {})


def test_an_outage_of_a_dependency_that_nothing_calls_is_pointed_out():
    assert "no job type calls api" in advice(outage() | SCENARIO, {})


def test_each_type_is_judged_by_its_own_rules():
    short = {"delivery": {"lease": 30}}
    assert fields(TWO_TYPES, short | {"types": {"b": {"delivery": {"lease": 90}}}}) == []
    assert fields(TWO_TYPES, {"types": {"a": short}}) == []
    assert fields(TWO_TYPES, {"types": {"b": short}}) == ["policies.0.types.b.delivery.lease"]
    assert 'for "b", the lease' in advice(TWO_TYPES, short | {"types": {"b": {"timeout": 99}}})


def test_retries_are_judged_by_the_queue_that_they_move_to():
    policy = {"retry": {"queue": "slow"}, "queues": {"slow": {"retry": {"base": 60}}}}
    assert fields(outage(), policy) == []
    assert fields(outage(duration=5000), policy) == ["policies.0.queues.slow.retry.max_attempts"]


def test_a_rate_for_each_worker_is_compared_with_the_dependencys():
    def said(limit, **api):
        scenario = job_type(dependency="api") | {"pools": [{"workers": 4}], "dependencies": [{"name": "api"} | api]}
        return advice(scenario, {"preset": "celery", "limits": {"rate": limit}})

    assert "4 times as many" in said("20/min", rate="20/min")
    assert "in step" in said("5/min", rate="20/min", burst=1)
    assert said("5/min", rate="20/min", window="1m") == said("5/min", rate="20/min") == ""


def test_a_policy_with_a_breaker_is_not_told_to_add_one():
    assert "add a breaker" in advice(outage(), {})
    assert "add a breaker" not in advice(outage(), {"breaker": {"when_open": "fail"}})


def keys(text):
    return tomllib.loads(text.replace("; ", "\n"))


LIMITED = "limits.rate = 1"
# The key that does nothing, what else is written, and what more would give it an effect.
IN_LINE, TWO_WORKERS = 'platform.worker_choice = "longest_waiting"', "pools = [{ workers = 2 }]"
IDLE_IN_A_POLICY = [
    ("delivery.lease = 60", 'preset = "sidekiq"', 'delivery.ack = "late"'),
    ("delivery.lease = 60", 'delivery.ack = "early"', "delivery.prefetch = 1"),
    ("delivery.max_redeliveries = 3", 'preset = "sidekiq"', 'delivery.ack = "late"'),
    ('delivery.on.crash = "retry"', 'preset = "sidekiq"', 'delivery.ack = "late"'),
    ("delivery.heartbeat = 5", "", "delivery.lease = 60"),
    ("delivery.sweep = 5", "", "delivery.lease = 60"),
    ('delivery.late_ack = "refuse"', "", "delivery.lease = 60"),
    ('delivery.on.expiry = "dead"', "", "delivery.lease = 60"),
    ("delivery.renew_for = 99", "delivery.lease = 60", "delivery.heartbeat = 5"),
    ('delivery.on.timeout = "dead"', "", "timeout = 5"),
    ('delivery.release = "at_exit"', "", "delivery.prefetch = 1"),
    ("delivery.poll_when_busy = true", "", "delivery.poll = 1"),
    ("delivery.eject_for = 5", "delivery.lease = 60", "delivery.eject_after = 2"),
    ("delivery.eject_after = 2", "", "delivery.lease = 60"),
    ("retry.base = 1", 'preset = "sqs"', 'delivery.on.error = "retry"'),
    ("retry.base = 5", 'preset = "bullmq"', "retry.max_attempts = 2"),
    ("retry.budget = {}", 'preset = "rq"', "retry.max_attempts = 2"),
    ('retry.waits_in = "slot"', 'preset = "solid-queue"', "retry.max_attempts = 2"),
    ("retry.factor = 3", 'preset = "celery"', 'retry.curve = "exponential"'),
    ("retry.offset = 3", 'retry.jitter = "decorrelated"', 'retry.jitter = "full"'),
    ("retry.power = 3", 'retry.curve = "fixed"', 'retry.curve = "polynomial"'),
    ("retry.delays = [3]", 'retry.curve = "fixed"', 'retry.curve = "list"'),
    ("retry.base = 3", 'retry.curve = "list"; retry.delays = [1]', 'retry.curve = "fixed"; retry.delays = []'),
    ("retry.obey_retry_after = true", LIMITED, 'limits.throttled = "fail"'),
    ('retry.requeue_at = "front"', 'retry.waits_in = "slot"', 'retry.waits_in = "queue"'),
    ('retry.when_due = "requeue"', "", 'retry.waits_in = "worker"'),
    ('retry.queue = "default"', "", 'retry.queue = "later"'),
    ("limits.burst = 5", "", LIMITED),
    ("limits.burst = 5", f"{LIMITED}; limits.window = 9", 'limits.window = "none"'),
    ("limits.window = 9", "", LIMITED),
    ('limits.window_start = "first_use"', LIMITED, "limits.window = 9"),
    ('limits.per = "worker"', "", "limits.concurrency = 1"),
    ('limits.throttled = "drop"', "", LIMITED),
    ("limits.by_type = true", LIMITED, 'limits.per = "worker"'),
    ("limits.fail_after = 1", LIMITED, 'limits.throttled = "fail"'),
    ("limits.retry_for = 9", LIMITED, 'limits.throttled = "fail"; limits.fail_after = 1'),
    ("batch.wait = 5", "batch.size = 1", "batch.size = 2"),
    ('batch.limited_as = "batch"', "batch.size = 2", LIMITED),
    ('order = "priority"', "", 'order = "lifo"'),
    ('order = "fair"', "", 'order = "lifo"'),
    ("timeout = 5", "types.job.timeout = 9", "types = {}"),
    ("types.job.limits.burst = 5", "", LIMITED),
    ("queues.default.delivery.sweep = 5", "", "delivery.lease = 60"),
    ("weights.default = 2", "", 'retry.queue = "later"'),
    ('platform.queue_choice = "round_robin"', "", 'retry.queue = "later"'),
    (IN_LINE, "", TWO_WORKERS),
    (IN_LINE, f"{TWO_WORKERS}; delivery.poll = 1", "delivery.poll = 0"),
    (IN_LINE, f"{TWO_WORKERS}; partitions.count = 2", 'partitions = "none"'),
    ("platform.wait_timeout = 1", TWO_WORKERS, IN_LINE),
    ("platform.wait_timeout = 1", 'preset = "sidekiq"', TWO_WORKERS),
    ("platform.poll_backoff = true", "", "delivery.poll = 1"),
    ('platform.swept_by = "workers"', "delivery.lease = 60", "delivery.sweep = 5"),
    ("platform.timeout_restart = 1", "timeout = 2", 'delivery.on.timeout = "dead"'),
    ("platform.timeout_restart = 1", 'preset = "celery"', "timeout = 2"),
    ('platform.recycles = "slot"', "", "pools = [{ recycle_after = 2 }]"),
    ('platform.scaler = "lambda"', "", "pools = [{ workers = 9 }]"),
    ('platform.queue_length = "ready"', "", 'autoscale.like = "keda"'),
    ("autoscale.cooldown = 9", 'autoscale.like = "keda"; autoscale.min = 1', "autoscale.min = 0"),
]


def merged(*tables):
    found = {}
    for key, value in (item for table in tables for item in table.items()):
        is_nested = isinstance(value, dict) and value and isinstance(found.get(key), dict)
        found[key] = merged(found[key], value) if is_nested else value
    return found


@pytest.mark.parametrize(("idle", "beside", "remedy"), IDLE_IN_A_POLICY)
def test_a_policys_key_that_does_nothing_is_pointed_out_until_it_does_something(idle, beside, remedy):
    assert fields(SCENARIO, merged(keys(beside), keys(idle))) == [f"policies.0.{idle.split()[0]}"]
    assert fields(SCENARIO, merged(keys(beside), keys(idle), keys(remedy))) == []


@pytest.mark.parametrize(("idle", "beside", "remedy"), IDLE_IN_A_POLICY)
def test_such_a_key_really_changes_nothing(idle, beside, remedy):
    scenario = job_type(fail_rate=0.4, crash_rate=0.1, duration={"dist": "exponential", "mean": 1}) | {"jobs": 60}
    assert metrics(scenario, merged(keys(beside), keys(idle))) == metrics(scenario, keys(beside))


def without(table, path):
    first, *rest = path
    if isinstance(table, list):
        return [without(each, rest) if place == first else each for place, each in enumerate(table)]
    return table | {first: without(table[first], rest)} if rest else {k: v for k, v in table.items() if k != first}


def test_in_random_cases_no_key_that_matters_is_said_to_do_nothing():
    tried = 0
    for scenario, policy in map(mixed_case, range(SEEDS)):
        for problem in advise(engine.plan(experiment(scenario, policy))):
            # An order that "runs as fifo" may still override another order.
            if "this does nothing" in problem.message and problem.path[-1] != "order":
                with suppress(engine.SpecError):  # Another key may be refused without it.
                    if problem.path[0] == "scenario":
                        bare = metrics(without(scenario, problem.path[1:]), policy)
                    else:
                        bare = metrics(scenario, without(policy, problem.path[2:]))
                    assert bare == metrics(scenario, policy), (problem, scenario, policy)
                    tried += 1
    assert tried > SEEDS / 2


API = {"dependencies": [{"name": "api"}]}
INJECTED = {"incidents": [{"kind": "inject", "at": 0}]}
PROFILE = {"period": 9, "factors": [1, 2]}


@pytest.mark.parametrize(
    ("scenario", "field"),
    [
        (job_type(blocking_rate=0.1), "job_types.0.blocking_rate"),
        (job_type(units=5, dependency="api") | API, "job_types.0.units"),
        (job_type(priority=3), "job_types.0.priority"),
        (job_type(fault_duration=5), "job_types.0.fault_duration"),
        (job_type(poison_effect="crash"), "job_types.0.poison_effect"),
        (job_type(keys={"count": 1, "skew": 2}), "job_types.0.keys.skew"),
        (job_type(rate=None, every=5, arrivals="constant"), "job_types.0.arrivals"),
        (INJECTED | {"job_types": [{"burst": 5}]}, "job_types.0.burst"),
        (INJECTED | {"job_types": [{"profile": PROFILE}]}, "job_types.0.profile"),
        (trace((0, 1), job_types=[{"duration": 5}]), "job_types.0.duration"),
        ({"jobs": 10, "job_types": [{"rate": 1}, {"name": "unfed"}]}, "job_types.1.name"),
        (job_type(profile=PROFILE) | {"profile": PROFILE}, "profile"),
        (INJECTED | {"load": 2}, "load"),
        (INJECTED | {"duration": 60}, "duration"),
        (SCENARIO | API, "dependencies.0.name"),
        (
            job_type(dependency="api") | {"dependencies": [{"name": "api", "overload": "slow"}]},
            "dependencies.0.overload",
        ),
        (
            job_type(dependency="api") | {"dependencies": [{"name": "api", "fail_after": 1}]},
            "dependencies.0.fail_after",
        ),
        (SCENARIO | {"pools": [{}, {"name": "spare", "queues": ["defualt"]}]}, "pools.1.queues"),
    ],
)
def test_a_scenarios_key_that_does_nothing_is_pointed_out(scenario, field):
    assert fields(scenario, {}) == [f"scenario.{field}"]


def test_a_key_that_matters_somewhere_is_not_said_to_do_nothing():
    assert fields(job_type(blocking_rate=0.1), {}, {"preset": "bullmq"}) == []
    assert fields(SCENARIO, {"retry": {"factor": 3}}, vary={"policy.retry.curve": ["fixed", "exponential"]}) == []
    assert fields(TWO_TYPES, {"limits": {"burst": 5}, "types": {"b": {"limits": {"rate": 1}}}}) == []
    assert fields(SCENARIO | {"pools": [{}]}, {"pools": [{}]}, {}) == []
    assert fields(SCENARIO | {"pools": [{}]}, {"pools": [{}]}) == ["scenario.pools"]


def test_a_large_sweep_is_sampled_at_each_value_of_its_axes():
    vary = {"policy.retry.base": list(range(1, 151)), "policy.retry.curve": ["fixed", "exponential", "linear"]}
    assert fields(SCENARIO, {"retry": {"factor": 3}}, vary=vary) == []


def test_switching_off_what_a_preset_sets_needs_no_advice():
    assert fields(SCENARIO, {"preset": "bullmq", "delivery": {"lease": "none", "late_ack": "accept"}}) == []


def test_keys_that_do_nothing_for_one_reason_get_one_remark():
    assert len(fields(SCENARIO, {"preset": "sqs", "retry": {"base": 5, "cap": 9, "jitter": "full"}})) == 1


def test_the_same_advice_for_many_job_types_is_given_five_times():
    job_types = [{"name": f"t{number}", "rate": 0.01, "duration": 1, "priority": 1 + number} for number in range(30)]
    found = advise(engine.plan(experiment({"jobs": 100, "job_types": job_types})))
    assert [each.path[2] for each in found] == [0, 1, 2, 3, 4]
    assert found[-1].message.endswith('Set order = "priority". The same goes for 25 more keys.')
