import re
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener
from uuid import uuid4

from tests.deployment.services import wait_for
from tests.deployment.work import (
    ONE_PIECE,
    assert_done_exactly_once,
    before_each_piece,
    sweep,
    until_exists,
    wait_for_event,
)

REPEAT_ONE_MESSAGE = """
from queuelab_site.celery import app
for _ in range(20):
    app.send_task("experiments.run_pieces", task_id="the-same-message")
"""
# It freezes with the output in hand, past the last point at which it could be told to stop.
FREEZE_ONCE = """
import os, signal, engine.simulation as running
real, frozen = running.run_chunk, []
def planted(*arguments):
    output = real(*arguments)
    if not frozen:
        frozen.append(os.kill(os.getpid(), signal.SIGSTOP))
    return output
running.run_chunk = planted
"""


def test_racing_workers_share_the_pieces_and_record_each_once(site, command_line):
    for _ in range(2):
        site.worker(threads=3, after=before_each_piece("time.sleep(0.1)"))
    experiments = [site.submit(sweep()) for _ in range(10)]

    for experiment in experiments:
        assert_done_exactly_once(site, experiment, command_line(sweep()))
    starts = [event for experiment in experiments for event in site.events(experiment, "piece_started")]
    assert len(starts) == site.sql("SELECT count(*) FROM experiments_piece")[0][0]
    assert len({event["worker"] for event in starts}) == 2
    assert site.log().count("Traceback") == 0


def test_a_message_delivered_many_times_runs_nothing_twice(site, command_line):
    experiment = site.submit(sweep())
    assert site.start(sys.executable, "-c", REPEAT_ONE_MESSAGE).wait() == 0
    site.worker(threads=4, QUEUELAB_LOG_LEVEL="INFO")
    assert site.start(sys.executable, "-c", REPEAT_ONE_MESSAGE).wait() == 0

    wait_for(lambda: site.log().count("[the-same-message] succeeded") == 40)
    assert_done_exactly_once(site, experiment, command_line(sweep()))
    assert len(site.events(experiment, "piece_started")) == len(site.events(experiment, "piece_done"))


def test_a_worker_that_wakes_after_its_lease_was_taken_records_nothing(site, tmp_path):
    sleeper = site.worker(after=FREEZE_ONCE)
    experiment = site.submit(ONE_PIECE)
    wait_for(lambda: sleeper.status() == "stopped")
    successor = site.worker(after=until_exists(tmp_path / "go"))
    wait_for(lambda: len(site.events(experiment, "piece_started")) == 2)

    sleeper.resume()
    assert_done_exactly_once(site, site.submit(ONE_PIECE))
    sleeper.terminate()
    assert sleeper.wait(30) == 0  # It exits only once its pieces have ended.
    assert site.state(experiment)["status"] == "running"
    (tmp_path / "go").touch()

    assert_done_exactly_once(site, experiment)
    assert wait_for_event(site, experiment, "lease_expired")["worker"].endswith(f":{sleeper.pid}")
    assert wait_for_event(site, experiment, "piece_done")["worker"].endswith(f":{successor.pid}")


def test_racing_submissions_with_one_key_make_one_experiment(site):
    def submit(key):
        return site.request("POST", "/api/experiments", ONE_PIECE, {"Idempotency-Key": key})

    keys = [str(uuid4()) for _ in range(5)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(submit, [key for key in keys for _ in range(8)]))

    assert {reply.status for reply in replies} == {202}
    assert len({reply.json["id"] for reply in replies}) == site.request("GET", "/api/experiments").json["count"] == 5
    assert site.request("POST", "/api/experiments", sweep(), {"Idempotency-Key": keys[0]}).status == 409


def test_a_form_sent_many_times_at_once_makes_one_experiment(site):
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    form = f"{site.url}/experiments/{site.submit(ONE_PIECE)}/rerun/"
    browser.open(site.url + urlsplit(site.run("link").stdout.strip()).path)
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', browser.open(form).read().decode()))
    before = site.request("GET", "/api/experiments").json["count"]

    with ThreadPoolExecutor(6) as pool:
        pages = set(pool.map(lambda _: browser.open(form, urlencode(hidden).encode()).url, range(6)))

    assert len(pages) == 1
    assert site.request("GET", "/api/experiments").json["count"] == before + 1


def test_a_bad_spec_names_each_field_and_leaves_no_work(site):
    spec = {"replications": 0, "scenario": {"jobs": 10, "job_types": [{"rate": -1}]}, "policies": [{"ordr": "fifo"}]}

    reply = site.request("POST", "/api/experiments", spec)

    assert reply.status == 422
    fields = {problem["field"] for problem in reply.json["detail"]}
    assert fields == {"replications", "scenario.job_types.0.rate", "policies.0.ordr"}
    assert site.sql("SELECT id FROM experiments_piece") == site.sql("SELECT id FROM experiments_experiment") == []
