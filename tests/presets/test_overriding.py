"""Other keys override a preset, key by key, wherever they are written, and history keeps the preset as it was."""

import dataclasses

import pytest

import engine
from engine import presets
from engine.explain.advice import advise
from engine.explain.describe import describe_policy, preset_overrides
from engine.files import dumps, read_data
from engine.spec.matrix import matrix_policies
from engine.spec.parsing import to_data
from engine.spec.policy import Policy, preset_rules
from experiments.models import Experiment
from tests.builder.forms import Form

SCENARIO = {"jobs": 20, "job_types": [{"rate": 1, "fail_rate": 0.5}]}


def experiment(policy, vary=None):
    return engine.parse(engine.Experiment, {"scenario": SCENARIO, "policies": [policy], "vary": vary or {}})


def policies(policy, vary):
    return [cell.setup.policy for cell in engine.plan(experiment(policy, vary)).cells]


def test_a_key_replaces_only_itself():
    policy = engine.parse(Policy, {"preset": "sqs", "delivery": {"on": {"timeout": "dead"}}, "limits": {"rate": 5}})
    assert (policy.delivery.lease, policy.delivery.on.error, policy.delivery.on.timeout) == (30, "lease", "dead")
    assert (policy.limits.ttl, policy.limits.rate) == (345_600, 5)
    assert preset_overrides(policy) == ["delivery.on.timeout", "limits.rate"]
    assert describe_policy(policy).startswith("Amazon SQS, changed: ")


def test_a_key_that_is_written_with_the_usual_default_still_overrides():
    assert engine.parse(Policy, {"preset": "celery", "retry": {"curve": "exponential"}}).retry.curve == "exponential"


def test_a_key_of_the_presets_own_curve_needs_no_curve_beside_it():
    assert policies({"preset": "river", "retry": {"power": 3}}, {})[0].retry.power == 3
    with pytest.raises(engine.SpecError, match="applies only with curve"):
        policies({"preset": "celery", "retry": {"power": 3}}, {})


@pytest.mark.parametrize("nothing", [None, "none"])
def test_none_switches_a_setting_off_and_survives_a_file(nothing):
    written = experiment({"preset": "sqs-lambda", "timeout": nothing, "batch": nothing, "limits": {"ttl": nothing}})
    text, suffix = dumps(written)
    assert suffix == ".toml"  # Or nobody could add a policy to the file that an import wrote.
    [policy] = engine.parse(engine.Experiment, read_data(text.encode())).policies
    assert (policy.timeout, policy.batch, policy.limits.ttl, policy.delivery.lease) == (None, None, None, 30)


def test_only_what_was_written_is_written_back():
    data = {"preset": "river", "retry": {"jitter": {"high": 2.0}}}
    policy = engine.parse(Policy, data)
    assert to_data(policy) == data
    assert policy.retry.jitter.low == 0.9


def test_a_queue_overrides_the_policy_and_its_preset():
    policy = engine.parse(Policy, {"preset": "sidekiq", "timeout": 5, "queues": {"q": {"retry": {"max_attempts": 2}}}})
    rules = policy.rules_for("q")
    assert (rules.retry.max_attempts, rules.retry.offset, rules.timeout, rules.delivery.ack) == (2, 15, 5, "early")


def test_vary_overrides_one_key():
    varied = policies({"preset": "sidekiq"}, {"policy.retry.max_attempts": [2, 3], "policy.retry.jitter.add": [7]})
    assert [(each.retry.max_attempts, each.retry.power) for each in varied] == [(2, 4), (3, 4)]
    assert (varied[0].retry.jitter.add, varied[0].retry.jitter.add_per_retry) == (7, 10)


def test_vary_overrides_one_key_of_one_queue():
    policy = {"preset": "sidekiq", "queues": {"default": {"timeout": 1}}}
    rules = policies(policy, {"policy.queues.default.timeout": [2]})[0].rules_for("default")
    assert (rules.timeout, rules.retry.max_attempts) == (2, 26)


@pytest.mark.parametrize("start", [{}, {"preset": "sqs-lambda"}, {"preset": "river"}])
def test_varying_the_preset_leaves_nothing_of_the_one_before(start):
    own = {"retry": {"max_attempts": 3}, "batch": {"wait": 1}, "delivery": {"on": {"expiry": "dead"}}}
    names = [None, *presets.NAMES]
    varied = policies(start | own, {"policy.limits.max_queue": [9], "policy.preset": names})
    direct = [engine.parse(Policy, own | {"preset": name, "limits": {"max_queue": 9}}) for name in names]
    assert [each.model_dump() for each in varied] == [each.model_dump() for each in direct]


def test_a_matrix_keeps_the_rest_of_its_preset():
    [policy] = matrix_policies(Policy(preset="celery"), ["lifo"], ["eqj"])
    assert (policy.retry.curve, policy.retry.max_attempts, policy.delivery.prefetch) == ("exponential", 4, 4)


def test_an_unknown_preset_names_the_nearest():
    with pytest.raises(engine.SpecError, match=r'policies.0.preset: unknown preset "sidekick"; did you mean "sidekiq"'):
        experiment({"preset": "sidekick"})


@pytest.mark.parametrize("name", presets.NAMES)
def test_no_preset_clashes_with_itself(name):
    scenario = {"jobs": 5, "job_types": [{"rate": 1, "duration": 0.1}]}
    assert (
        advise(engine.plan(engine.parse(engine.Experiment, {"scenario": scenario, "policies": [{"preset": name}]})))
        == []
    )


@pytest.fixture
def mend_presets(monkeypatch):
    """A later release in which every preset allows 2 attempts, and sets a key that it did not."""
    today = presets.preset

    def mend():
        settings = {"retry": {"max_attempts": 2}, "limits": {"rate": 3}}
        monkeypatch.setattr(presets, "preset", lambda name: dataclasses.replace(today(name), settings=settings))
        preset_rules.cache_clear()

    yield mend
    preset_rules.cache_clear()


def test_history_keeps_its_presets_when_they_are_mended(submitted, signed_in, mend_presets):
    def cells(definition):
        return {
            cell.name: cell.setup.policy.model_dump(exclude={"preset_copies"}) for cell in engine.plan(definition).cells
        }

    original = experiment({"preset": "celery", "timeout": 9}, {"policy.preset": ["celery", "sidekiq", "sqs-lambda"]})
    before, stored = cells(original), submitted(original)
    assert stored.spec["policies"][0]["preset_copies"]["sidekiq"]["retry"]["max_attempts"] == 26
    assert to_data(Experiment.objects.get().definition) == to_data(original)
    mend_presets()
    assert Policy(preset="sidekiq").retry.max_attempts == 2
    assert cells(Experiment.objects.get().definition) == before
    through_the_form = Form.at(signed_in, f"/compare/?from={stored.pk}").press("export").content
    assert cells(engine.parse(engine.Experiment, read_data(through_the_form))) != before
