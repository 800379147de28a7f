"""A change is put on a task that has options of its own, and Celery's code then says what it does."""

import pytest
from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded

from engine.export.celery import POISON_LOOP
from tests.export.exporting import change, changed, export
from tests.export.test_celery import countdowns
from tests.export.test_changes import SHOP, of_charge


def task_with(exported, error=ValueError, **own):
    def fails():
        raise error

    names = {}
    exec(exported.text, names)
    app = Celery(broker="memory://", set_as_current=False)
    app.conf.task_default_rate_limit = "9/s"
    return app.task(fails, **names["with_changes"]("Charge", name="Charge", shared=False, lazy=False, **own))


ONCE, THRICE = {"retry": {"max_attempts": 1}}, {"retry": {"max_attempts": 3, "base": 5}}
LATE = {"delivery": {"ack": "late"}}


@pytest.mark.parametrize(
    "own",
    [
        {"autoretry_for": (ValueError,), "retry_backoff": 2},
        {"autoretry_for": (ValueError,), "retry_kwargs": {"max_retries": 9, "countdown": 1}},
        {},
    ],
)
def test_the_new_waits_win_however_the_old_ones_were_given(own):
    assert countdowns(task_with(of_charge("celery", ONCE, THRICE), **own)) == [5, 5]


def test_a_tasks_list_of_errors_is_never_widened_and_a_new_one_is_announced():
    exported = of_charge("celery", ONCE, THRICE)
    base = type("Base", (Celery(set_as_current=False).Task,), {"autoretry_for": (OSError,)})
    for own in ({"autoretry_for": (OSError,)}, {"base": base}):
        assert countdowns(task_with(exported, **own)) == []
    assert [row["setting"] for row in exported.to_data()["changes"] if row.get("if_unset")] == ["autoretry_for"]
    assert '"Charge"' in exported.cautions[0]
    assert "such as a payment" in exported.cautions[0]
    assert "autoretry_for=" not in of_charge("celery", {}, THRICE).code


SOFT = {"timeout": 30, "delivery": {"on": {"timeout": "retry"}}}
FINAL_SOFT = {"timeout": 30, "platform": {"timeout_restart": 0}}


def of_celery(old, new):
    """Unlike `of_charge`, it can set the keys that belong to a whole policy."""
    return change({"preset": "celery"} | old, {"preset": "celery"} | new, "celery", SHOP)


@pytest.mark.parametrize("old", [ONCE, THRICE, THRICE | {"timeout": 30}, THRICE | FINAL_SOFT])
@pytest.mark.parametrize("own", [{}, {"dont_autoretry_for": (SoftTimeLimitExceeded,)}])
def test_a_timeout_that_the_policy_retries_is_retried_whatever_errors_the_task_lists(old, own):
    exported = of_celery(old, THRICE | SOFT)
    own = own | {"autoretry_for": (OSError,), "max_retries": 2, "retry_backoff": False, "default_retry_delay": 5}
    for error, retries in ((SoftTimeLimitExceeded, 2), (OSError, 2), (ValueError, 0)):
        assert len(countdowns(task_with(exported, error, **own))) == retries


def test_a_soft_limit_that_the_policy_makes_final_is_not_retried():
    exported = of_celery(THRICE | SOFT, THRICE | FINAL_SOFT)
    for error, retries in ((SoftTimeLimitExceeded, 0), (OSError, 2)):
        assert len(countdowns(task_with(exported, error, autoretry_for=(Exception,), max_retries=2))) == retries


@pytest.mark.parametrize("new", [{}, SOFT | {"timeout": 60}])
def test_a_task_whose_timeouts_were_retried_keeps_its_lists_of_errors(new):
    assert not [each for each in of_celery(THRICE | SOFT, THRICE | new).changes if "autoretry_for" in each.key]


@pytest.mark.parametrize(("timeout", "hard"), [(30, 40), (60, 70)])
def test_a_soft_limit_that_comes_to_be_retried_keeps_the_hard_limit_behind_it(timeout, hard):
    """Where another task has a hard limit, the model cannot tell a final soft limit from one."""
    exported = of_celery(THRICE | {"timeout": 30}, THRICE | SOFT | {"timeout": timeout})
    task = task_with(exported, autoretry_for=(OSError,), soft_time_limit=30, time_limit=40)
    assert (task.soft_time_limit, task.time_limit) == (timeout, hard)
    task = task_with(exported, autoretry_for=(OSError,), time_limit=30)
    assert (task.soft_time_limit, task.time_limit) == (timeout, None)


def test_a_task_that_retried_already_is_told_how_its_own_call_can_back_off():
    backoff = {"retry": {"curve": "exponential", "base": 2, "cap": 600, "max_attempts": 3}}
    exported = of_celery(THRICE, backoff)
    assert ["countdown=min(self.retry_backoff * " in each for each in exported.cautions] == [True]
    assert not any("countdown" in each for each in of_celery(ONCE, backoff).cautions)
    with pytest.warns(UserWarning, match="must pass the new waits"):
        task_with(exported, autoretry_for=(SoftTimeLimitExceeded,))


def test_a_backoff_that_cannot_reach_a_task_that_retries_itself_is_not_silent():
    with pytest.warns(UserWarning, match="Charge has no autoretry_for"):
        task_with(of_charge("celery", {}, {"retry": {"curve": "exponential", "base": 2}}))


def test_late_acknowledgement_also_covers_a_killed_pool_process_and_warns_of_the_loop():
    exported = of_charge("celery", {}, LATE)
    assert task_with(exported).reject_on_worker_lost is True
    assert POISON_LOOP in exported.cautions
    assert POISON_LOOP in export({"preset": "celery"} | LATE, "celery").cautions


def test_a_tasks_own_choice_about_a_killed_process_stays_and_is_not_silent():
    base = type("Base", (Celery(set_as_current=False).Task,), {"reject_on_worker_lost": False})
    for own in ({"reject_on_worker_lost": False}, {"base": base}):
        with pytest.warns(UserWarning, match="Charge keeps reject_on_worker_lost=False"):
            task = task_with(of_charge("celery", {}, LATE), **own)
        assert (task.acks_late, task.reject_on_worker_lost) == (True, False)


@pytest.mark.parametrize("new", [{}, LATE | THRICE])
def test_a_task_that_was_already_late_keeps_what_it_does_about_a_killed_process(new):
    assert "reject_on_worker_lost" not in of_charge("celery", LATE, new).text


def test_its_other_options_stay():
    own = {"acks_late": True, "rate_limit": "1/m", "time_limit": 8, "retry_kwargs": {"queue": "again"}}
    task = task_with(of_charge("celery", {}, THRICE), **own)
    assert {option: getattr(task, option) for option in own} == own


def test_a_lifted_rate_limit_does_not_become_the_apps():
    assert not task_with(of_charge("celery", {"limits": {"rate": 1}}, {}), rate_limit="1/s").rate_limit


@pytest.mark.parametrize(
    ("own", "timeout", "expected"),
    [
        ({"time_limit": 10}, 20, (None, 20)),
        ({"soft_time_limit": 10}, 20, (20, None)),
        ({"soft_time_limit": 10, "time_limit": 15}, 12, (12, 15)),
        ({"soft_time_limit": 10, "time_limit": 15}, 20, (20, 25)),
        ({"soft_time_limit": 10, "time_limit": 15}, None, (None, None)),
    ],
)
def test_a_timeout_changes_the_limit_that_comes_first(own, timeout, expected):
    task = task_with(of_charge("celery", {"timeout": 10}, {"timeout": timeout}), **own)
    assert (task.soft_time_limit, task.time_limit) == expected


def test_a_final_timeout_that_kills_no_process_is_a_soft_limit():
    old, new = ({"preset": "celery", "platform": {"timeout_restart": 0}, "timeout": each} for each in (5, 9))
    assert changed(change(old, new, "celery", SHOP))["Charge", "soft_time_limit"] == (5, 9)


def test_the_transport_keeps_its_own_options_under_djangos_namespace():
    names = {}
    exec(change({"preset": "celery"}, {"preset": "celery", "delivery": {"lease": 900}}, "celery", SHOP).text, names)
    app = Celery(set_as_current=False)
    app.config_from_object({"CELERY_BROKER_TRANSPORT_OPTIONS": {"global_keyprefix": "shop"}}, namespace="CELERY")
    app.conf.broker_transport_options.update(names["TRANSPORT_OPTIONS"])
    assert app.conf.broker_transport_options == {"global_keyprefix": "shop", "visibility_timeout": 900}
