"""A change from the baseline sets what differs, and nothing else."""

from copy import deepcopy

import pytest
import yaml

from engine.export import TARGETS, export
from tests.engine.random_specs import mixed_case
from tests.export.exporting import HOSTILE, candidate, change, changed, json_from
from tests.export.test_every_key import CHANGES, OF_A_QUEUE, OF_A_TYPE, nested

SHOP = {
    "duration": "10m",
    "job_types": [
        {"name": "Charge", "queue": "payments", "rate": 1, "keys": {"count": 9}},
        {"name": "Mail", "queue": "mail", "rate": 1},
    ],
    "dependencies": [{"name": "bank"}],
    "pools": [{"name": "pay", "queues": ["payments"], "concurrency": 2}, {"name": "rest", "queues": ["mail"]}],
}


def of_charge(system, old, new):
    return change(*({"preset": system, "types": {"Charge": each}} for each in (old, new)), system, SHOP)


@pytest.mark.parametrize(
    ("system", "setting", "values"),
    [
        ("celery", "max_retries", (1, 7)),
        ("sidekiq", "retry", (1, 7)),
        ("bullmq", "attempts", (2, 8)),
        ("temporal", "maximum_attempts", (2, 8)),
    ],
)
@pytest.mark.parametrize(
    "curve",
    [
        {},
        {"curve": "exponential", "base": 2},
        {"curve": "list", "delays": [0.5, 9, 11], "jitter": "full"},
        {"jitter": "equal"},
    ],
)
def test_more_attempts_for_one_task_change_one_setting_whatever_its_waits(system, setting, values, curve):
    exported = of_charge(system, *({"retry": curve | {"max_attempts": count}} for count in (2, 8)))
    assert changed(exported) == {("Charge", setting): values}
    assert (exported.gaps, exported.cautions) == ([], [])
    assert "Mail" not in exported.text


@pytest.mark.parametrize(
    ("system", "old", "setting", "value"),
    [
        ("celery", {"timeout": 5}, "time_limit", None),
        ("celery", {"limits": {"rate": 2}}, "rate_limit", 0),
        ("celery", {"limits": {"ttl": 60}}, "expires", None),
        ("celery", {"retry": {"curve": "exponential", "base": 2}}, "retry_backoff", False),
        ("celery", {"delivery": {"ack": "late"}}, "acks_late", False),
        ("celery", {"retry": {"queue": "mail"}}, "retry_kwargs", {"queue": None}),
        ("sidekiq", {"retry": {"queue": "mail"}}, "retry_queue", None),
        ("sidekiq", {"retry": {"curve": "fixed"}}, "sidekiq_retry_in", "{ nil }"),
        ("bullmq", {"retry": {"max_attempts": 3}}, "attempts", 1),
        ("temporal", {"timeout": 60, "delivery": {"lease": 9, "heartbeat": 3}}, "heartbeat_timeout", None),
    ],
)
def test_a_setting_that_returns_to_its_default_is_unset(system, old, setting, value):
    assert changed(of_charge(system, old, {}))["Charge", setting][1] == value


@pytest.mark.parametrize("system", TARGETS)
def test_a_policy_is_no_change_from_itself_however_little_of_it_the_system_has(system):
    for seed in range(10):
        scenario, policy = mixed_case(seed)
        assert change(policy, policy, system, scenario).changes_nothing, seed


@pytest.mark.parametrize("system", TARGETS)
def test_a_change_of_any_key_either_way_is_exported_or_reported(system):
    silent = []
    for prefix, keys in (("", CHANGES), ("queues.q.", OF_A_QUEUE), ("types.t.", OF_A_TYPE)):
        for key in sorted(set(keys) - {"name", "preset", "preset_copies", "routes"}):
            *values, needs = CHANGES[key]
            policies = [nested(deepcopy(needs) | {key: values[0]} | {prefix + key: value}) for value in values]
            if any(change(old, new, system).changes_nothing for old, new in (policies, policies[::-1])):
                silent.append(prefix + key)
    assert silent == []


def test_what_today_does_by_other_means_is_reported_only_if_it_changes():
    today = {"timeout": 10}
    assert of_charge("sidekiq", today, today | {"retry": {"max_attempts": 3}}).gaps == []
    assert [gap.key for gap in of_charge("sidekiq", today, {"timeout": 20}).gaps] == ['types."Charge".timeout']
    assert 'timeout is no longer 10 s for "Charge"' in of_charge("sidekiq", today, {}).cautions[0]


def test_waits_that_a_tasks_own_code_chooses_are_not_shown_as_its_settings():
    listed = {"retry": {"curve": "list", "delays": [2, 30, 31]}}
    exported = of_charge("celery", listed, {"retry": {"curve": "exponential", "base": 2, "cap": 60}})
    assert changed(exported)["Charge", "retry_backoff"] == (None, 2)
    assert "If its own code chooses them" in exported.cautions[0]


@pytest.mark.parametrize(
    ("system", "line"), [("celery", "--queues=mail,slow  # was mail"), ("sidekiq", ':queues: ["mail", "slow"]')]
)
def test_a_task_that_moves_to_a_new_queue_brings_a_worker_for_it(system, line):
    scenario = SHOP | {"job_types": [{"name": name, "queue": "mail", "rate": 1} for name in "AB"], "pools": [{}]}
    exported = change({"preset": system}, {"preset": system, "routes": {"B": "slow"}}, system, scenario)
    assert changed(exported)["B", "queue"] == ("mail", "slow")
    assert line in exported.code
    assert "concurrency" not in exported.text


def test_a_queue_that_is_really_called_default_keeps_its_name_in_celery():
    def old_queue(job_type):
        scenario = {"jobs": 9, "job_types": [{"name": "a", "rate": 1} | job_type]}
        return changed(change({}, {"routes": {"a": "slow"}}, "celery", scenario))["a", "queue"][0]

    assert (old_queue({}), old_queue({"queue": "default"})) == ("celery", "default")


@pytest.mark.parametrize("system", TARGETS)
def test_pools_that_grow_go_or_get_a_scaler(system):
    pools = [{"name": "pay", "queues": ["payments", "mail"], "concurrency": 2}]
    scaled = {"pools": pools, "autoscale": {"like": "keda", "max": 40}}
    rows = changed(change({}, scaled, system, SHOP))
    assert (rows["pay", "workers"], rows["rest", "workers"]) == ((1, {"min": 0, "max": 40}), (1, 0))


def test_a_larger_dependency_is_told():

    larger = SHOP | {"dependencies": [{"name": "bank", "capacity": 9}]}
    exported = export(candidate("new", {}, larger), "celery", candidate("today", {}, SHOP))
    assert '"bank" needs capacity = 9' in exported.cautions[0]


def test_a_shorter_lock_says_how_long_bullmq_still_takes_to_recover():
    exported = change(
        {"preset": "bullmq"}, {"preset": "bullmq", "delivery": {"lease": 4, "heartbeat": 2}}, "bullmq", SHOP
    )
    assert {setting for _, setting in changed(exported)} == {"lockDuration", "lockRenewTime"}
    assert "can wait 60 s to be recovered" in exported.notes[-1]


def in_node(exported, expression):
    program = f"""
    import {{ readFileSync }} from "node:fs";
    const {{ jobOptions, workerOptions }} = await import("data:text/javascript;base64," + readFileSync(0, "base64"));
    console.log(JSON.stringify({expression}));"""
    return json_from("node", "--input-type=module", "-e", program, text=exported.text)


def test_bullmq_keeps_the_applications_own_options_and_strategy():
    old, new = (
        {"unique": {"ttl": 5}},
        {"unique": {"ttl": 9}, "retry": {"max_attempts": 3, "curve": "linear", "base": 2}},
    )
    job, waits = in_node(
        of_charge("bullmq", old, new),
        """[jobOptions("Charge", { priority: 2, deduplication: { id: "own" } }),
        ["own", jobOptions("Charge").backoff.type].map((type) =>
          workerOptions("payments", { settings: { backoffStrategy: () => 7 } }).settings.backoffStrategy(2, type))]""",
    )
    assert (job["priority"], job["attempts"], job["deduplication"]) == (2, 3, {"id": "own", "ttl": 9000})
    assert waits == [7, 4000]


def hostile_change(system):
    types = {name: {"retry": {"max_attempts": 7, "curve": "linear", "queue": name}} for name in HOSTILE}
    pools = [{"name": HOSTILE[1], "queues": ["default", *HOSTILE]}]
    new = {"types": types, "routes": {name: name for name in HOSTILE}, "pools": pools, "limits": {"concurrency": 2}}
    return change({}, new, system)


def test_names_stay_text_in_a_change():
    names = {}
    exec(compile(hostile_change("celery").text.encode(), "queue_policy.py", "exec"), names)
    assert [names["with_changes"](name)["queue"] for name in HOSTILE] == HOSTILE
    compile(hostile_change("temporal").text.encode(), "queue_policy.py", "exec")
    assert in_node(hostile_change("bullmq"), 'jobOptions("__proto__").attempts') == 7
    ruby = """
    Seen = []
    def Object.const_get(name) = Class.new.tap { Seen << name }
    class Class; def sidekiq_options(...) = nil; def sidekiq_retry_in = nil; end
    eval(STDIN.read.force_encoding("UTF-8"))
    puts JSON.generate(Seen)"""
    assert json_from("ruby", "-rjson", "-e", ruby, text=hostile_change("sidekiq").text) == HOSTILE


def test_sqs_changes_only_the_properties_that_differ():
    new = {"preset": "sqs", "queues": {"mail": {"delivery": {"lease": 120}, "retry": {"max_attempts": 4}}}}
    exported = change({"preset": "sqs"}, new, "sqs", SHOP)
    properties = {"VisibilityTimeout": 120, "RedrivePolicy": {"maxReceiveCount": 4}}
    assert yaml.safe_load(exported.text) == {"Resources": {"QueueMail": {"Properties": properties}}}
    assert "needs a dead-letter queue" in exported.cautions[0]


@pytest.mark.parametrize(
    ("system", "absent"),
    [
        ("celery", ["autoretry_for", "max_retries", "acks_late", "visibility_timeout", "prefetch", "--concurrency"]),
        ("sidekiq", ["sidekiq_options", "sidekiq_retry_in", " -c ", " -q "]),
        ("bullmq", ["attempts", "backoff", "lockDuration", "maxStalledCount", "concurrency"]),
        ("temporal", ["max_concurrent_activities"]),
    ],
)
def test_with_no_baseline_what_the_policy_leaves_to_the_system_is_not_set(system, absent):
    code = change(None, {"preset": system}, system, {"jobs": 9, "job_types": [{"rate": 1}]}).code
    assert [word for word in absent if word in code] == []


def test_with_no_baseline_a_default_is_set_if_the_policy_writes_it():
    policy = {"preset": "celery", "types": {"Mail": {"retry": {"max_attempts": 4}}}}
    exported = change(None, policy, "celery", SHOP)
    *queues, mail = exported.code.split("class ")[1:]
    assert "max_retries = 3" in mail
    assert not any("retr" in each for each in queues)
    assert "such as a payment" in exported.cautions[0]
    lock = change(None, {"preset": "bullmq", "delivery": {"lease": 4, "heartbeat": 2}}, "bullmq")
    assert "stalledInterval: 30000" in lock.code


LAMBDA = {"preset": "sqs-lambda", "timeout": 10, "delivery": {"lease": 60}, "retry": {"max_attempts": 5}}
ORDERS = {"jobs": 5, "job_types": [{"rate": 1, "duration": 1, "queue": "orders"}], "pools": [{"workers": 1000}]}


def test_a_change_for_lambda_reaches_its_function_and_its_mapping():
    new = LAMBDA | {"timeout": 20, "batch": {"size": 50, "wait": 2, "on_failure": "job"}, "pools": [{"workers": 20}]}
    exported = change(LAMBDA, new | {"limits": {"concurrency": 30, "throttled": "fail"}}, "sqs", ORDERS)
    assert {name: each["Properties"] for name, each in yaml.safe_load(exported.text)["Resources"].items()} == {
        "FunctionOrders": {"Timeout": 20, "ReservedConcurrentExecutions": 30},
        "MappingOrders": {
            "BatchSize": 50,
            "MaximumBatchingWindowInSeconds": 2,
            "FunctionResponseTypes": ["ReportBatchItemFailures"],
            "ScalingConfig": {"MaximumConcurrency": 20},
        },
    }
    assert (exported.system, exported.gaps) == ("sqs", [])
    assert "batchItemFailures" in exported.cautions[0]


def test_a_queue_that_no_function_consumes_gets_no_functions_settings():
    today = LAMBDA | {"timeout": "none", "batch": "none"}
    exported = change(today, today | {"delivery": {"lease": 5}}, "sqs", ORDERS)
    assert ([each.key for each in exported.changes], exported.cautions) == (["VisibilityTimeout"], [])


@pytest.mark.parametrize(
    ("new", "said"),
    [
        ({"delivery": {"lease": 5}}, "Lambda refuses a mapping"),
        ({"timeout": 90}, "Lambda refuses a mapping"),
        ({"timeout": 2000, "delivery": {"lease": 2000}}, "2000 s becomes 900 s"),
        ({"batch": {"size": 50}}, "at least 1 if it may have over 10"),
        ({"limits": {"concurrency": 3}}, "Reserved concurrency refuses"),
        ({"pools": [{"workers": 1}]}, "MaximumConcurrency is at least 2"),
        ({"retry": {"max_attempts": 3}}, "Keep the deadLetterTargetArn"),
    ],
)
def test_what_aws_would_refuse_or_lose_is_said(new, said):
    exported = change(LAMBDA, LAMBDA | new, "sqs", ORDERS)
    assert said in " ".join([*exported.cautions, *map(str, exported.gaps)])
