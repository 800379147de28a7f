"""Workers' answers in forms that the tests' own application does not give."""

import pytest

from queuelab_site.recording.celery import answers


def test_retry_kwargs_are_read_beside_objects_and_text():
    kwargs = "{'exc': <Error object at 0x1>, 'kwargs': {'queue': 'no'}, 'queue': 'slow', 'max_retries': 7, 'x': f(1)}"

    (task,) = answers.tasks([f"a [b] [max_retries=3 retry_backoff=True retry_kwargs={kwargs}]"], {}).values()

    assert (task.retry_queue, task.retry_max_retries, task.retry_backoff, task.queue) == ("slow", 7, 1, None)


@pytest.mark.parametrize(
    "key", ["worker_prefetch_multiplier", "CELERYD_PREFETCH_MULTIPLIER", "SHOP_WORKER_PREFETCH_MULTIPLIER"]
)
def test_a_setting_is_found_under_each_of_its_names(key):
    assert answers.app_settings({key: 0, "REPORT_PREFETCH_MULTIPLIER": 9})["prefetch_multiplier"] == 0


def test_a_route_that_the_worker_has_starred_out_is_no_queue():
    routes = {"refresh_token": "********", "a": "fast", "b": {"exchange": "x"}}

    assert answers.app_settings({"task_routes": routes})["routes"] == {"a": "fast"}


def test_queues_of_one_worker_do_not_set_it_apart():
    queues = [{"name": "mail"}, {"name": "a@host.dq2"}, {"name": "bcast.1f3e", "alias": "everyone"}]

    assert answers.queue_settings(queues)["queues"] == ["mail", "everyone"]
