"""`record --celery` on real workers. With QUEUELAB_TEST_TEAM=rabbitmq the broker is RabbitMQ."""

import json
import pickle
import signal
import time
from pathlib import Path

import pytest
import redis

from tests.deployment.services import Redis, team_broker, wait_for
from tests.importing.settings import settings_of
from tests.recording.celery_app import SECRET
from tests.recording.celery_shop import Recording, Shop

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.delenv("CELERY_BROKER_URL", raising=False)
    shop = Shop(team_broker(), tmp_path)
    yield shop
    shop.close()
    shop.broker.stop()


@pytest.fixture
def store(shop):
    if not isinstance(shop.broker, Redis):
        pytest.skip("concerns only Redis")
    with redis.Redis.from_url(shop.broker.url) as client:
        yield client


def facts_of(recording):
    return {"/".join(fact.path): fact.value for fact in settings_of(recording.path).facts}


def control(app, command, name):
    return app.control.broadcast(command, destination=[name], reply=True, timeout=60)[0][name]["ok"]


def test_jobs_and_resolved_settings_are_recorded_and_no_secret(shop):
    settings = {"CELERY_BROKER_TRANSPORT_OPTIONS": {"visibility_timeout": 90, "client_name": SECRET}}
    shop.worker("a@host", "-E -Q celery,mail -c 2 --prefetch-multiplier 1 --max-tasks-per-child 50", **settings)
    shop.worker("b@host", "-E -Q payments --autoscale 3,1 --time-limit 40", **settings)
    tasks = shop.app().tasks
    # These raise a's prefetch count to 8, which is just what the default multiplier would give.
    for _ in range(6):
        tasks["by_hand"].apply_async(countdown=1000)
    wait_for(lambda: (shop.folder / "a@host.worker").read_text().count("received") == 6)
    recording = shop.record()

    ids = {name: tasks[name].delay().id for name in ("decline", "hang", "stuck", "mail.send")}
    ids["charge"] = tasks["charge"].delay(SECRET).id
    wait_for(lambda: (len(recording.lines("task-failed")), len(recording.lines("task-succeeded"))) == (3, 2))
    wait_for(lambda: sum(len(each.get("ran", ())) for each in recording.workers().values()) == len(ids))

    assert recording.end() == 0
    assert SECRET not in recording.path.read_text() + recording.said
    lines = recording.lines()
    assert (lines[0]["type"], lines[-1]["type"]) == ("queuelab-recording", "queuelab-end")
    assert not recording.lines("queuelab-gap")
    ends = [row for row in lines if row["type"] in ("task-retried", "task-failed", "task-succeeded")]
    assert {
        name: sorted((row["type"][5:], row.get("timed_out", False)) for row in ends if row["uuid"] == uuid)
        for name, uuid in ids.items()
    } == {
        "charge": [("succeeded", False)],
        "mail.send": [("succeeded", False)],
        "decline": [("failed", False), ("retried", False)],
        "hang": [("failed", True), ("retried", True)],
        "stuck": [("failed", True)],
    }
    assert [row["queue"] for row in recording.lines("task-sent") if row["name"] == "charge"] == ["payments"]
    expected = {
        "pools/celery+mail/concurrency": 2,
        "pools/celery+mail/recycle_after": 50,
        "pools/payments/concurrency": 3,
        "policy/delivery/lease": 90 if isinstance(shop.broker, Redis) else 1800,
        "policy/delivery/prefetch": 1,
        "policy/queues/payments/delivery/prefetch": 3,
        "policy/types/charge/retry/max_attempts": 5,
        "policy/types/charge/retry/base": 2,
        "policy/types/charge/delivery/ack": "late",
        "policy/types/charge/timeout": 40,
        "policy/types/decline/retry/max_attempts": 2,
        "policy/types/decline/retry/base": 0,
        "policy/types/hang/delivery/on/timeout": "retry",
        "policy/types/stuck/delivery/on/timeout": "dead",
        "policy/types/mail.send/retry/max_attempts": 1,
        "policy/types/mail.send/limits/rate": 0.5,
        "policy/types/mail.send/limits/ttl": 600,
        "policy/types/by_hand/retry/max_attempts": "unlimited",
        "policy/types/by_hand/retry/base": 7,
        "job_types/mail.send/queue": "mail",
    }
    facts = facts_of(recording)
    assert {key: facts.get(key) for key in expected} == expected


def test_events_that_are_off_are_reported_and_left_off(shop):
    shop.worker("a@host", "-Q payments -P threads -c 2")
    app, recording = shop.app(CELERY_TASK_SEND_SENT_EVENT=False), shop.record()
    wait_for(recording.workers)

    app.tasks["charge"].delay(1)
    wait_for(lambda: recording.workers()["a@host"].get("events_off"))
    recording.end()

    assert "Task events are off on a@host" in recording.said
    assert "Task events were off on a@host" in settings_of(recording.path).unknowns[-1].what
    assert control(app, "disable_events", "a@host") == "task events already disabled"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_events_are_turned_on_when_asked_and_off_again_only_where_they_were_off(shop, number):
    app = shop.app(CELERY_TASK_SEND_SENT_EVENT=False)
    shop.worker("watched@host", "-Q mail -P solo")
    assert control(app, "enable_events", "watched@host") == "task events enabled"  # As Flower does.
    recording = shop.record("--enable-events")
    shop.worker("late@host", "-Q payments -P threads -c 2")
    wait_for(lambda: "Turned on task events on late@host" in recording.said)

    app.tasks["charge"].delay(1)
    wait_for(lambda: recording.lines("task-succeeded"))

    assert recording.end(number) == 0
    assert control(app, "disable_events", "late@host") == "task events already disabled"
    assert control(app, "disable_events", "watched@host") == "task events disabled"
    assert "No task-sent events are coming" in recording.said


def test_jobs_that_a_new_worker_ran_before_its_events_were_on_are_a_gap(shop):
    shop.app().tasks["charge"].delay(1)
    recording = shop.record("--enable-events")
    recording.process.send_signal(signal.SIGSTOP)
    shop.worker("late@host", "-Q payments -P threads -c 2")
    wait_for(lambda: "succeeded" in (shop.folder / "late@host.worker").read_text())
    done = time.time()
    recording.process.send_signal(signal.SIGCONT)

    gap = wait_for(lambda: recording.lines("queuelab-gap"))[0]

    assert gap["timestamp"] < done < gap["until"]


def test_a_worker_that_restarts_with_its_old_pid_has_its_events_turned_on_again(shop):
    def start(successes):
        worker = shop.worker("a@host", "-Q payments -P threads -c 2", PID=7)
        wait_for(lambda: "enabled by remote" in (shop.folder / "a@host.worker").read_text())
        shop.app().tasks["charge"].delay(1)
        wait_for(lambda: len(recording.lines("task-succeeded")) == successes)
        return worker

    recording = shop.record("--enable-events")
    first = start(1)
    first.kill()
    first.wait()
    start(2)

    assert recording.end() == 0
    assert control(shop.app(), "disable_events", "a@host") == "task events already disabled"


@pytest.mark.usefixtures("store")  # RabbitMQ refuses the second.
def test_workers_that_share_a_name_are_reported_and_their_events_restored(shop):
    for queue in ("payments", "mail"):
        shop.worker("a@host", f"-Q {queue} -P threads -c 2")
    recording = shop.record("--enable-events")
    wait_for(lambda: recording.workers().get("a@host", {}).get("is_name_shared"))
    wait_for(lambda: (shop.folder / "a@host.worker").read_text().count("enabled by remote") == 2)
    wait_for(lambda: "Several workers are named a@host" in recording.said)

    assert recording.end() == 0
    assert any("shared the name a@host" in each.what for each in settings_of(recording.path).unknowns)
    wait_for(lambda: (shop.folder / "a@host.worker").read_text().count("disabled by remote") == 2)


def test_events_are_turned_off_again_once_the_broker_is_back_and_no_key_is_left(shop, store):
    shop.worker("a@host", "-Q payments -P threads -c 2")
    store.execute_command("ACL", "SETUSER", "recorder", "on", ">word", "~*", "&*", "+@all")
    recording = shop.record("--enable-events", url=shop.broker.url.replace("//", "//recorder:word@"))
    wait_for(lambda: "Turned on task events" in recording.said)
    store.execute_command("ACL", "SETUSER", "recorder", "off")
    store.client_kill_filter(user="recorder")
    wait_for(lambda: "connection is lost" in recording.said)

    recording.process.send_signal(signal.SIGTERM)
    wait_for(lambda: "Trying for" in recording.said)
    store.execute_command("ACL", "SETUSER", "recorder", "on")

    assert recording.process.wait(60) == 0
    assert not [each for key in store.scan_iter(_type="set") for each in store.smembers(key) if b"queuelab" in each]
    assert control(shop.app(), "disable_events", "a@host") == "task events already disabled"


def test_workers_that_come_change_and_go_are_recorded(shop):
    app, recording = shop.app(), shop.record()
    worker = shop.worker("a@host", "-E -Q mail -c 1")
    wait_for(recording.workers)

    control(app, "pool_grow", "a@host")
    wait_for(lambda: recording.workers()["a@host"]["concurrency"] == 2)
    worker.terminate()

    wait_for(lambda: recording.lines("queuelab-settings")[-1]["settings"] == {"offline": "a@host"})


def test_a_broker_that_restarts_leaves_a_marked_gap_and_a_kill_loses_nothing(shop):
    recording = shop.record()
    shop.app().tasks["charge"].delay(1)
    (before,) = wait_for(lambda: recording.lines("task-sent"))

    stopped = time.time()
    shop.broker.stop()
    wait_for(lambda: "connection is lost" in recording.said)
    restarted = time.time()
    shop.broker.start()
    (gap,) = wait_for(lambda: recording.lines("queuelab-gap"))
    with shop.app().connection_for_write() as connection:
        shop.apps[-1].send_task("charge", [2], connection=connection)
    wait_for(lambda: len(recording.lines("task-sent")) == 2)
    recording.end(signal.SIGKILL)

    assert before["timestamp"] <= gap["timestamp"] <= stopped < restarted <= gap["until"]
    assert recording.path.read_text().endswith("}\n")


def test_a_subscription_that_redis_drops_leaves_a_marked_gap(shop, store):
    recording = shop.record()

    assert store.client_kill_filter(_type="pubsub") == 1

    wait_for(lambda: recording.lines("queuelab-gap"))


def test_it_takes_no_job_redelivers_none_and_leaves_no_key(shop, store):
    shop.app().tasks["charge"].delay(1)
    # A job that a worker took two hours ago, under a visibility timeout that is longer than kombu's default.
    message = json.loads(store.lindex("payments", 0))
    store.hset("unacked", "tag", json.dumps([message, "", "payments"]))
    store.zadd("unacked_index", {"tag": time.time() - 7200})
    before = {key: store.dump(key) for key in store.scan_iter()}

    recording = shop.record("--for", "0.5")

    assert recording.process.wait(60) == 0
    assert {key: store.dump(key) for key in store.scan_iter()} == before
    assert "No worker answers" in recording.said


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_is_never_loaded_and_odd_events_do_no_harm(shop):
    recording, trap = shop.record(), shop.folder / "unpickled"
    app = shop.app()
    with app.events.default_dispatcher() as events:
        send = {"exchange": events.exchange, "routing_key": "task.sent", "declare": [events.exchange]}
        binary = {"content_type": "application/x-python-serialize", "content_encoding": "binary"}
        events.producer.publish(pickle.dumps(Trap(trap)), **binary, **send)
        events.producer.publish("{", content_type="application/json", content_encoding="utf-8", **send)
        for odd in (3, [None], {"type": []}, {"type": "worker-heartbeat", "timestamp": 1, "hostname": []}):
            events.producer.publish(odd, **send)
        events.send("task-sent", uuid=SECRET, root_id=SECRET, name={"card": SECRET})

    (event,) = wait_for(lambda: recording.lines("task-sent"))

    assert recording.end() == 0
    assert (event["uuid"], event.get("name")) == (event["root_id"], None)
    assert SECRET not in recording.path.read_text()
    assert not trap.exists()
    assert "only JSON is read" in recording.said


def test_starts_that_the_heartbeats_count_and_that_never_came_are_a_gap(shop):
    recording = shop.record()
    with shop.app().events.default_dispatcher(hostname="a@host") as events:
        for at, processed in enumerate([1, 2, 7, 8]):
            events.send("task-started", uuid=str(at))
            events.send("worker-heartbeat", processed=processed, timestamp=100 + at)

    (gap,) = wait_for(lambda: recording.lines("queuelab-gap"))

    assert (gap["timestamp"], gap["until"]) == (101, 102)


def test_a_password_and_a_prefix_are_used_and_the_password_is_never_shown(shop, store):
    options = {"CELERY_BROKER_TRANSPORT_OPTIONS": {"global_keyprefix": "shop:"}}
    store.config_set("requirepass", SECRET)
    address = shop.broker.url.replace("//", "//:{}@")
    shop.broker.url = address.format(SECRET)
    shop.worker("a@host", "-E -P solo", **options)

    wrong = Recording(shop.folder / "wrong.jsonl", "--celery", address.format(f"{SECRET}x"))
    right = Recording(shop.folder / "right.jsonl", "--celery", "--prefix", "shop:", QUEUELAB_RECORD_URL=shop.broker.url)
    shop.processes += [wrong.process, right.process]
    wait_for(right.workers)

    assert (wrong.process.wait(60), right.end()) == (1, 0)
    assert "invalid username-password" in wrong.said
    assert not wrong.path.exists()
    assert SECRET not in wrong.said + right.said + right.path.read_text()
