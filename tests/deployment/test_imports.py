"""Imports on a real site, whose workers have data folders of their own if there is a database server."""

import pytest

from queuelab_site.commands.api_client import Server
from queuelab_site.commands.recording import _upload
from tests.deployment.services import team_broker, wait_for
from tests.deployment.site import COMPILE_SECONDS
from tests.recording.celery_shop import Shop
from tests.traces.files import CLEAN

SECRET = "hush-hush"
LARGE = "at,duration,args\n" + "".join(f"{job},1,{SECRET * 1000}\n" for job in range(2500))
# Its importer's process says that it is there, and then waits until the worker's pipe closes.
HANGS = """
import subprocess, sys
popen = subprocess.Popen
script = "import pathlib, sys, time; from experiments.traces import importing as i; f = pathlib.Path(sys.argv[1]); "
script += "(f / i.STAGE).write_text('inferring'); "
script += "i.when_parent_ends(lambda: i._abandon(f)); time.sleep(600)"
def hanging(command, **options):
    is_large = "experiments.traces.importing" in command and "large" in open(command[-1] + "/request.json").read()
    return popen([sys.executable, "-c", script, command[-1]] if is_large else command, **options)
import django
django.setup()
from experiments.traces import attempts
attempts.subprocess = type("", (), vars(subprocess) | {"Popen": hanging})
"""


@pytest.fixture
def worker_home(site, tmp_path):
    return tmp_path if site.broker else site.home


@pytest.fixture
def worker(site, worker_home):
    return lambda after="": site.worker(after=after, QUEUELAB_HOME=str(worker_home))


def send(site, text, name):
    reply = site.request("POST", f"/api/traces?name={name}", text, {"Content-Type": "text/csv"})
    return reply.status, f"/api/traces/{reply.json['id']}"


def ended(site, address):
    return wait_for(lambda: reply if (reply := site.request("GET", address)).status != 202 else None, COMPILE_SECONDS)


def hung(site, worker):
    process = worker(HANGS)
    status, address = send(site, LARGE, "large")
    assert status == 202
    wait_for(lambda: site.request("GET", address).json["progress"] == 0.5)
    return process, address


def assert_no_raw_file(site, worker_home):
    wait_for(lambda: not list(worker_home.glob("imports/*")))
    assert site.sql("SELECT id FROM experiments_filepart") == []


def test_a_killed_workers_import_goes_to_another_and_a_small_one_never_waits_for_it(site, worker, worker_home):
    doomed, address = hung(site, worker)
    assert ended(site, send(site, CLEAN, "small")[1]).json["jobs"] == 3
    site.kill(doomed)
    assert list(worker_home.glob("imports/*/0/large"))

    worker()

    assert ended(site, address).json["jobs"] == 2500
    assert SECRET not in str(site.sql("SELECT * FROM experiments_trace"))
    assert_no_raw_file(site, worker_home)


def test_a_worker_that_is_stopped_hands_its_import_back_and_one_that_dies_takes_the_files(site, worker, worker_home):
    stopped, address = hung(site, worker)
    stopped.terminate()
    stopped.wait(60)
    assert site.sql("SELECT status, attempts FROM experiments_traceimport") == [("queued", 0)]

    doomed = worker(HANGS)
    wait_for(lambda: site.request("GET", address).json["progress"] == 0.5)
    doomed.kill()  # It alone, and not its importer.
    assert site.request("DELETE", address).status == 204
    assert_no_raw_file(site, worker_home)


def test_record_waits_for_a_large_upload_and_tells_why_it_failed(site, worker, worker_home, tmp_path):
    worker()
    (tmp_path / "large.csv").write_text(LARGE.replace("at,", "when,", 1))
    with pytest.raises(OSError, match="name the column"):
        _upload(Server(site.url, site.token), tmp_path / "large.csv")
    assert_no_raw_file(site, worker_home)
    site.sql("DELETE FROM experiments_traceimport")


def test_a_running_celery_is_recorded_uploaded_and_replayed(site, worker, tmp_path, monkeypatch):
    monkeypatch.delenv("CELERY_BROKER_URL", raising=False)
    worker()
    shop = Shop(team_broker(), tmp_path)
    try:
        shop.worker("a@host", "-E -Q celery,mail -c 3")
        recording = shop.record("--upload", site.url, QUEUELAB_TOKEN=site.token)
        tasks = shop.app().tasks
        for _ in range(5):
            tasks["mail.send"].delay()
        wait_for(lambda: len(recording.lines("task-succeeded")) == 5 and recording.workers())
        assert recording.end() == 0, recording.said
    finally:
        shop.close()
        shop.broker.stop()

    (listed,) = site.request("GET", f"/api/traces?name={recording.path.stem}").json["items"]
    found = site.request("GET", f"/api/traces/{listed['id']}").json
    assert f"Uploaded: {found['url']}\n{found['backtest_conclusion']}" in recording.said
    slots = next(each for each in found["origins"] if each["key"].endswith(".concurrency"))
    assert (found["jobs"], slots["value"], slots["basis"]) == (5, 3, "reported")
    assert site.ended(site.submit({"scenario": {"trace": {"id": found["id"]}}}))["status"] == "done"
