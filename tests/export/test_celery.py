"""The output is loaded into Celery, whose own code then says what it does."""

from datetime import UTC, datetime

import pytest
from celery import _state
from celery.exceptions import Retry, SoftTimeLimitExceeded

import engine
from engine.export import TARGETS, Export
from engine.planning.retry_waits import retry_schedule
from tests.engine.simulating import experiment, result
from tests.export.exporting import HOSTILE, export, hostile_export


@pytest.fixture
def load():
    """Runs an export's text, on a broker in memory, and gives its names."""
    current = _state.get_current_app()

    def run(exported):
        names = {}
        exec(compile(exported.text.encode(), "queue_policy.py", "exec"), names)
        names["app"].conf.update(broker_url="memory://", broker_read_url="memory://", broker_write_url="memory://")
        return names

    yield run
    current.set_current()


def failing_task(names, base="DefaultTask"):
    def fails():
        raise ValueError

    return names["app"].task(fails, base=names[base], name=base, shared=False, lazy=False)


def countdowns(task, most=30):
    """What Celery asks for after each failure, until it gives up."""
    found = []
    for retries in range(most):
        task.push_request(id="job", retries=retries, called_directly=False, args=(), kwargs={}, delivery_info={})
        try:
            task.run()
        except Retry as retry:
            found.append(retry.when)
        except (ValueError, OSError, SoftTimeLimitExceeded):
            break
        finally:
            task.pop_request()
    return found


@pytest.mark.parametrize(
    ("retry", "expected"),
    [
        ({"max_attempts": 4, "curve": "fixed", "base": "3m"}, [180] * 3),
        ({"max_attempts": 3, "curve": "fixed", "base": 0.25}, [0.25] * 2),
        ({"max_attempts": 3, "curve": "fixed", "base": 0}, [0] * 2),
        ({"max_attempts": 6, "base": 3, "cap": 20}, [3, 6, 12, 20, 20]),
        ({"max_attempts": 13}, [2**n for n in range(12)]),
        ({"max_attempts": "unlimited", "cap": 2}, [1] + [2] * 29),
        ({"max_attempts": 1}, []),
    ],
)
def test_celery_waits_as_the_policy_does(load, retry, expected):
    exported = export({"retry": retry}, "celery")
    assert countdowns(failing_task(load(exported))) == expected
    assert "retry" not in [gap.key for gap in exported.gaps]


@pytest.mark.parametrize("retry", [{"jitter": "equal"}, {"curve": "linear", "base": 2.5}, {"jitter": "decorrelated"}])
def test_where_it_cannot_it_says_so_and_waits_as_the_nearest_policy_does(load, monkeypatch, retry):
    monkeypatch.setattr("random.randrange", lambda stop: stop - 1)
    exported = export({"retry": retry}, "celery")
    assert "\n# - retry: " in exported.text
    assert countdowns(failing_task(load(exported))) == [wait.high for wait in retry_schedule(exported.nearest.retry)]


@pytest.mark.parametrize(
    ("delivery", "late", "multiplier", "disabled"),
    [({}, True, 1, False), ({"prefetch": 3}, True, 4, False), ({"ack": "early"}, False, 1, True)],
)
def test_acknowledgement_and_prefetch(load, delivery, late, multiplier, disabled):
    names = load(export({"delivery": delivery}, "celery"))
    settings = names["app"].conf
    assert (settings.worker_prefetch_multiplier, settings.worker_disable_prefetch) == (multiplier, disabled)
    assert failing_task(names).acks_late is late


def test_the_preset_gives_celerys_own_defaults(load):
    names = load(export({"preset": "celery"}, "celery"))
    task, plain = failing_task(names), type(names["app"])(set_as_current=False)
    assert (task.max_retries, task.default_retry_delay) == (plain.Task.max_retries, plain.Task.default_retry_delay)
    assert task.acks_late == plain.conf.task_acks_late
    assert names["app"].conf.worker_prefetch_multiplier == plain.conf.worker_prefetch_multiplier


def test_the_visibility_timeout_outlasts_the_longest_wait(load):
    policy = {"delivery": {"lease": 60}, "queues": {"slow": {"retry": {"curve": "fixed", "base": "2h"}}}}
    assert load(export(policy, "celery"))["app"].conf.broker_transport_options["visibility_timeout"] == 14_400


def test_each_queue_has_its_own_limits_and_messages_reach_it(load):
    own = {"timeout": 5, "delivery": {"on": {"timeout": "dead"}}, "limits": {"ttl": 100}}
    names = load(export({"timeout": 9, "queues": {"slow reports": own}}, "celery"))
    usual, slow = failing_task(names), failing_task(names, "SlowReportsTask")
    assert [(each.soft_time_limit, each.time_limit) for each in (usual, slow)] == [(9, None), (None, 5)]
    slow.delay()
    with names["app"].connection() as connection:
        message = connection.default_channel.basic_get("slow reports", no_ack=True)
    assert 0 < (datetime.fromisoformat(message.headers["expires"]) - datetime.now(UTC)).total_seconds() <= 100


def test_names_stay_text(load):
    names = load(hostile_export("celery"))
    tasks = [each for name, each in names.items() if name.endswith("Task") and name != "DefaultTask"]
    assert [each.queue for each in tasks] == HOSTILE * 2
    assert [each.retry_kwargs["queue"] for each in tasks[len(HOSTILE) :]] == HOSTILE


def test_the_visibility_timeout_outlasts_a_job_types_countdown():
    scenario = {"jobs": 60, "job_types": [{"rate": 0.1, "delay": "24h"}]}
    setup = engine.plan(experiment(scenario)).cells[0].setup
    exported = Export(setup.policy, TARGETS["celery"], setup)
    assert '"visibility_timeout": 172800,' in exported.code
    assert result(scenario, exported.nearest.model_dump()).cells[0].metrics["duplicates"] == 0


SHOP = {
    "duration": "10m",
    "job_types": [
        {"name": "charge", "queue": "payments", "rate": 1},
        {"name": "receipt", "queue": "mail", "rate": 1},
        {"name": "digest", "queue": "mail", "rate": 1},
    ],
    "pools": [
        {"name": "pay", "queues": ["payments"], "concurrency": 2, "recycle_after": 50},
        {"name": "mail", "queues": ["mail"], "workers": 5},
    ],
}


def test_each_task_has_its_own_acknowledgement_and_rate_and_every_queue_is_consumed(load):
    queues = {"payments": {"delivery": {"ack": "late", "prefetch": 3}}, "mail": {"limits": {"rate": 2}}}
    types = {"digest": {"limits": {"rate": "20/min"}}}
    exported = export({"preset": "celery", "queues": queues, "types": types}, "celery", SHOP)
    names = load(exported)
    tasks = [failing_task(names, base) for base in ("PaymentsTask", "MailTask", "DigestTypeTask")]
    assert [(each.acks_late, each.rate_limit) for each in tasks] == [(True, None), (False, "2/s"), (False, "20/m")]
    assert set(names["app"].amqp.queues.consume_from) == {"celery", "payments", "mail"}
    assert exported.worker_options["pay"] == ["--queues=payments", "--concurrency=2", "--max-tasks-per-child=50"]
    assert exported.gaps == []


def test_pools_that_differ_in_prefetch_each_have_it_on_their_command_line():
    policy = {"preset": "celery", "queues": {"payments": {"delivery": {"ack": "late", "prefetch": 0}}}}
    exported = export(policy, "celery", SHOP)
    assert [options[2] for options in exported.worker_options.values()] == [
        f"--prefetch-multiplier={n}" for n in (1, 4)
    ]
    assert exported.gaps == []
    together = export(policy, "celery", SHOP | {"pools": [{}]})
    assert [gap.key for gap in together.gaps] == ['queues."payments".delivery.prefetch']


def test_a_rate_for_the_whole_queue_is_divided_among_its_tasks_and_workers(load):
    exported = export(
        {"preset": "celery", "queues": {"mail": {"limits": {"rate": 30, "per": "fleet"}}}}, "celery", SHOP
    )
    assert failing_task(load(exported), "MailTask").rate_limit == "3/s"
    assert 'queues."mail".limits.per' in [gap.key for gap in exported.gaps]


def test_a_retry_goes_to_its_retry_queue(load):
    names = load(export({"retry": {"queue": "again"}}, "celery"))
    countdowns(failing_task(names), most=1)
    with names["app"].connection() as connection:
        assert connection.default_channel.basic_get("again", no_ack=True).headers["retries"] == 1


def test_a_task_with_one_attempt_is_not_told_to_retry_every_error():
    exported = export({"preset": "celery", "retry": {"max_attempts": 1}}, "celery")
    assert "autoretry_for" not in exported.text
    assert "such as a payment" in " ".join(export({"preset": "celery"}, "celery").cautions)
