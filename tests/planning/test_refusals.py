"""Keys that cannot work are refused, by name."""

import pytest

import engine
from tests.engine.simulating import experiment

STEADY = {"name": "a", "rate": 1}
API = {"name": "api"}


def types(*job_types, **scenario):
    return {"duration": "1h", "job_types": job_types or [STEADY]} | scenario


def wide(name, following):
    return {"name": name, "then": [{"type": following, "count": 10_000}]}


@pytest.mark.parametrize(
    ("scenario", "policy", "key", "words"),
    [
        (types(STEADY | {"then": [{"type": "a"}]}), {}, "job_types.0.then", "a → a"),
        (types(STEADY | wide("a", "b"), wide("b", "c"), wide("c", "b")), {}, "then", "would never end"),
        (types(STEADY | wide("a", "b"), wide("b", "c"), {"name": "c"}), {}, "job_types.0.then", "jobs a run"),
        (types(STEADY | {"then": [{"type": "b", "count": 10**8}]}, {"name": "b"}, jobs=1), {}, "then.0.count", "MB"),
        (types(STEADY | {"then": [{"type": "zipp"}]}, {"name": "zip"}), {}, "then.0.type", 'did you mean "zip"'),
        (types(), {"unique": {}}, "policies.0.unique", "have keys"),
        (types(), {"in_order": True}, "policies.0.in_order", "have keys"),
        (types(), {"order": "fair_keys"}, "policies.0.order", "have keys"),
        (types(), {"limits": {"rate": 1, "per": "key"}}, "limits.per", "have keys"),
        (types(STEADY | {"keys": {"count": 9}}, {"name": "b"}), {"types": {"b": {"unique": {}}}}, "b.unique", "keys"),
        (types(), {"types": {"z": {}}}, "types.z", "unknown job type"),
        (types(), {"types": {"a": {"delivery": {"prefetch": 1}}}}, "delivery.prefetch", "whole queue"),
        (types({"rate": "3/fortnight"}), {}, "job_types.0.rate", '"20/min"'),
        (types({"rate": 1, "every": 5}), {}, "job_types.0.rate", "cannot go with every"),
        (types({"cron": "61 * * * *"}), {}, "job_types.0.cron", "minute"),
        (types({"cron": "0 2 * * *"}), {}, "job_types.0.cron", "never comes"),
        (types(), {"limits": {"rate": "1/min", "window": 10}}, "limits.window", "whole number"),
        (types(dependencies=[API | {"wait": 1}]), {}, "dependencies.0.wait", 'overload = "wait"'),
        (types(dependencies=[API | {"window": 1}]), {}, "dependencies.0.window", "set rate"),
        (types(pools=[{"queues": ["default"]}]), {"retry": {"queue": "again"}}, "queues", 'serves the queue "again"'),
        (types(), {"autoscale": {}}, "autoscale.max", "is required"),
        (types(), {"autoscale": [{"max": 2}, {"max": 3}]}, "autoscale.1.pool", "already"),
        (types(), {"autoscale": {"like": "hpa", "min": 0, "max": 2}}, "autoscale.min", "keda"),
        (types(), {"autoscale": {"max": 2, "cooldown": 9}}, "autoscale.cooldown", "keda"),
        (types(), {"order": "sjf", "lifo_above": 9}, "lifo_above", "fifo"),
    ],
)
def test_a_refusal_names_its_key(scenario, policy, key, words):
    with pytest.raises(engine.SpecError) as raised:
        engine.plan(experiment(scenario, policy))
    problem = raised.value.problems[0]
    assert problem.field.endswith(key)
    assert words in problem.message


def test_every_unknown_name_is_refused_and_the_first_few_are_told_the_nearest():
    with pytest.raises(engine.SpecError) as raised:
        engine.plan(experiment(types({"name": "mail", "rate": 1}), {"types": {f"mail{n}": {} for n in range(30)}}))
    messages = [problem.message for problem in raised.value.problems]
    assert messages[0] == 'unknown job type "mail0"; did you mean "mail"?'
    assert messages[29:] == ['unknown job type "mail29"']


@pytest.mark.parametrize(("text", "rate"), [("2/s", 2), ("30 / min", 0.5), ("36/H", 0.01), ("100/10s", 10), ("4", 4)])
def test_a_rate_can_have_a_unit(text, rate):
    assert experiment(types({"rate": text})).scenario.job_types[0].rate == rate
