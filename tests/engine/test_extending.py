import pytest

import engine

TODAY = {
    "name": "today",
    "preset": "celery",
    "timeout": 9,
    "types": {
        "charge": {"retry": {"max_attempts": 5, "curve": "exponential", "base": 2, "cap": 60, "jitter": "full"}},
        "mail": {"retry": {"max_attempts": 7}, "limits": {"rate": 2}},
    },
}


def changed(today=TODAY, **keys):
    policies = [today, {"name": "new", "extends": "today"} | keys]
    return engine.parse(engine.Experiment, {"scenario": {}, "policies": policies}).policies[1]


def test_a_policy_keeps_what_it_does_not_change():
    policy = changed(types={"charge": {"retry": {"max_attempts": 11}}})
    retry = policy.rules_for("default", "charge").retry
    assert (policy.name, policy.preset, policy.timeout) == ("new", "celery", 9)
    assert (retry.max_attempts, retry.base, retry.jitter) == (11, 2, "full")
    assert policy.rules_for("default", "mail").limits.rate == 2


def test_a_new_curve_takes_nothing_from_the_old_one():
    retry = changed(types={"charge": {"retry": {"curve": "fixed", "base": 90}}}).rules_for("default", "charge").retry
    assert (retry.max_attempts, retry.base, retry.cap, retry.jitter) == (5, 90, None, "none")


def test_a_change_to_the_whole_policy_reaches_every_type():
    policy = changed(retry={"max_attempts": 2})
    charge, mail = (policy.rules_for("default", name) for name in ("charge", "mail"))
    assert (charge.retry.max_attempts, mail.retry.max_attempts) == (2, 2)
    assert (charge.retry.base, mail.limits.rate) == (2, 2)


def test_only_an_earlier_policy_can_be_extended():
    with pytest.raises(engine.SpecError, match=r'policies.1.extends: unknown earlier policy "todya"; did you mean'):
        changed(extends="todya")


def test_one_weight_changes_and_the_others_stay():
    today = {"name": "today", "weights": {"a": 5, "b": 3}}
    assert changed(today, weights={"a": 9}).weights == {"a": 9, "b": 3}
    assert changed(today, weights={}).weights == {}


def test_an_autoscaler_keeps_what_is_not_changed():
    mail, video = ({"pool": pool, "like": "keda", "max": 9, "target": 10, "poll": 5} for pool in ("mail", "video"))

    def scalers(today, change):
        return [
            each.model_dump(exclude_unset=True)
            for each in changed(TODAY | {"autoscale": today}, autoscale=change).autoscalers
        ]

    assert scalers([mail], {"max": 20}) == scalers([mail], [{"pool": "mail", "max": 20}]) == [mail | {"max": 20}]
    assert scalers([mail, video], {"pool": "video", "target": 2}) == [mail, video | {"target": 2}]
    assert scalers(mail, video) == [mail, video]
    assert scalers([mail], {"like": "hpa", "max": 4}) == [{"pool": "mail", "like": "hpa", "max": 4}]
    assert scalers([mail], "none") == []
    with pytest.raises(engine.SpecError, match=r"autoscale\.pool: is required, since"):
        scalers([mail, video], {"max": 20})
