from datetime import timedelta

from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from engine import ENGINE_VERSION
from experiments import execution
from experiments.execution import leases
from experiments.models import Experiment, Worker
from experiments.tasks import tidy
from tests.helpers import SMALL


def figures(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def add_worker(name="box:1", **values):
    return Worker.objects.create(**{"name": name, "engine_version": ENGINE_VERSION, "threads": 2} | values)


def test_metrics_give_depth_outcomes_durations_and_workers(signed_in, submitted, user):
    submitted(), submitted(), submitted()
    leases.claim("box:1")
    cancelled = submitted()
    Experiment.objects.filter(pk=cancelled.pk).update(created_at=timezone.now() - timedelta(seconds=100))
    execution.cancel(cancelled, user)
    cancelled.delete()
    add_worker()
    add_worker("gone:1", seen_at=timezone.now() - timedelta(minutes=1))

    found = figures(signed_in)

    assert (found["queuelab_experiments", "queued"], found["queuelab_experiments", "running"]) == (2, 1)
    assert (found["queuelab_pieces", "waiting"], found["queuelab_pieces", "running"]) == (2, 1)
    assert (found["queuelab_workers",], found["queuelab_worker_threads",]) == (1, 2)
    assert found["queuelab_experiments_ended_total", "cancelled"] == 1
    buckets = [found["queuelab_experiment_duration_seconds_bucket", le, "cancelled"] for le in ("60.0", "300.0")]
    assert buckets == [0, 1]
    assert 100 <= found["queuelab_experiment_duration_seconds_sum", "cancelled"] < 300


def test_health_follows_the_workers(client, db):
    assert client.get("/healthz").json() == {"status": "ok", "workers": "absent"}
    add_worker(compiling=True)
    assert client.get("/healthz").json()["workers"] == "compiling"
    add_worker("box:2")
    assert client.get("/healthz").json()["workers"] == "ready"


def test_the_status_page_shows_workers_and_what_is_waiting(signed_in, submitted, django_assert_max_num_queries):
    assert "No worker of engine" in signed_in.get("/status/").text
    add_worker()
    for _ in range(12):
        submitted(SMALL | {"name": "<b>Mine</b>"})
    leases.claim("box:1")

    with django_assert_max_num_queries(8):
        page = signed_in.get("/status/").text

    assert "No worker of engine" not in page
    assert "1 of 2" in page
    assert "1 running and 11 queued" in page
    assert page.count("&lt;b&gt;Mine") == 12


def test_tidying_forgets_workers_that_are_long_gone(db):
    add_worker("gone:1", seen_at=timezone.now() - timedelta(days=2))
    alive = add_worker()

    tidy()

    assert list(Worker.objects.all()) == [alive]
