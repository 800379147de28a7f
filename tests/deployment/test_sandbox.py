"""A sandbox as real programs meet it: racing, waiting, and through `kill -9`."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.client import HTTPException

import pytest

from tests.deployment.services import wait_for
from tests.deployment.site import ROOT, Site
from tests.helpers import SMALL
from tests.sandbox.driving import spec
from tests.settings import POSTGRES

QUEUE = spec({"pools": [{"workers": 0}]}, delivery={"lease": "1h"})
LONG_POLLS = 9  # More than the threads that `serve` has for everything else.


@pytest.fixture(scope="module")
def served(tmp_path_factory, site_database):
    with Site(tmp_path_factory.mktemp("site"), site_database, QUEUELAB_LONG_POLLS=str(LONG_POLLS)) as site:
        site.serve()
        yield site
        assert "Traceback" not in site.log()


def new_queue(site, spec=QUEUE):
    return f"/api/sandboxes/{site.request('POST', '/api/sandboxes', spec).json['id']}"


def test_consumers_that_race_through_two_processes_never_hold_the_same_job(new_site):
    new_site.web()
    # On PostgreSQL that is two processes already. On SQLite a second server shares the data folder.
    with Site(new_site.home) as second:
        if not POSTGRES:
            second.web()
        sites, queue, jobs = [new_site, new_site if POSTGRES else second], new_queue(new_site), 60
        held, deleted = [], []

        def consume(site):
            while len(held) < jobs:
                for job in site.request("POST", f"{queue}/receive", {"max": 2, "wait": 0.2}).json["jobs"]:
                    held.append(job)
                    deleted.append(site.request("DELETE", f"{queue}/receipts/{job['receipt']}").status)

        def send(body):
            return sites[body % 2].request("POST", f"{queue}/jobs", {"body": body}).json["id"]

        with ThreadPoolExecutor(10) as threads:
            consumers = [threads.submit(consume, site) for site in sites * 3]
            try:
                ids = list(threads.map(send, range(jobs)))
                wait_for(lambda: len(deleted) >= jobs or any(each.done() and each.exception() for each in consumers))
            finally:
                expected, jobs = jobs, 0

    assert sorted(ids) == list(range(expected))
    assert sorted((job["body"], job["id"], job["attempt"]) for job in held) == [(*pair, 1) for pair in enumerate(ids)]
    assert Counter(deleted) == {204: expected}
    assert new_site.request("GET", queue).json["totals"]["done"] == expected


def test_every_answered_action_outlives_kill_9(new_site):
    server, queue, answered = new_site.web(), new_queue(new_site), {}
    new_site.request("POST", f"{queue}/jobs")
    [held] = new_site.request("POST", f"{queue}/receive").json["jobs"]

    def send_until_it_dies(producer):
        with pytest.raises((OSError, HTTPException)):  # noqa: PT012
            while True:
                body = f"{producer}: {len(answered)}"
                answered[new_site.request("POST", f"{queue}/jobs", {"body": body}).json["id"]] = body

    producers = [threading.Thread(target=send_until_it_dies, args=[number]) for number in range(3)]
    for producer in producers:
        producer.start()
    wait_for(lambda: len(answered) >= 20, pause=0.002)
    new_site.kill(server)
    for producer in producers:
        producer.join()
    new_site.web()

    found = {job["id"]: job["body"] for job in new_site.request("POST", f"{queue}/receive", {"max": 100}).json["jobs"]}
    assert answered.items() <= found.items()
    assert held["id"] not in found
    assert new_site.request("DELETE", f"{queue}/receipts/{held['receipt']}").status == 204


def test_long_polls_leave_threads_for_everyone_else_and_each_gets_its_job(served):
    queue, too_many = new_queue(served), 4
    with ThreadPoolExecutor(LONG_POLLS + too_many) as threads:
        polls = [
            threads.submit(served.request, "POST", f"{queue}/receive", {"wait": 20})
            for _ in range(LONG_POLLS + too_many)
        ]
        answers = as_completed(polls)
        turned_away = [next(answers).result().json for _ in range(too_many)]

        assert served.request("GET", "/healthz").status == 200
        assert sum(not poll.done() for poll in polls) == LONG_POLLS
        served.request("POST", f"{queue}/incidents", {"kind": "inject", "count": LONG_POLLS})
        received = [job["id"] for poll in answers for job in poll.result().json["jobs"]]

    assert turned_away == [{"jobs": []}] * too_many
    assert sorted(received) == list(range(LONG_POLLS))


def test_a_long_poll_gets_a_job_whose_lease_ends_meanwhile(served):
    queue = new_queue(served, spec({"pools": [{"workers": 0}]}, delivery={"lease": 0.5}))
    served.request("POST", f"{queue}/jobs")

    attempts = [served.request("POST", f"{queue}/receive", {"wait": 20}).json["jobs"][0]["attempt"] for _ in range(2)]

    assert attempts == [1, 2]


def test_a_consumer_that_has_gone_is_given_no_job(served):
    queue, body = new_queue(served), '{"wait": 20}'
    headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {served.token}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", served.port)) as consumer:
        consumer.sendall(f"POST {queue}/receive HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        time.sleep(0.5)
    time.sleep(0.3)

    served.request("POST", f"{queue}/jobs")
    time.sleep(0.3)

    assert served.request("GET", queue).json["totals"]["ready"] == 1


def test_the_example_ends_with_every_job_done_or_dead(served):
    command = [sys.executable, "-S", ROOT / "examples/sandbox_queue.py", served.url]
    environment = os.environ | {"QUEUELAB_TOKEN": served.token, "no_proxy": "127.0.0.1"}

    told = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=True).stdout

    done = {int(job) for job in re.findall(r"good: deleted job (\d+)", told)}
    attempts = [(int(job), int(attempt)) for job, attempt in re.findall(r"job (\d+), attempt (\d+)", told)]
    dead = sorted(set(range(8)) - done)
    assert told.endswith(f"{len(done)} done; dead letters: {dead}\n")
    assert 7 in dead
    assert all((job, 3) in attempts for job in dead)
    assert len(attempts) == len(set(attempts))
    assert "bad: kept" in told
    assert done


def test_watch_shows_a_sandbox_with_no_token_and_leaves_none(served):
    queue = new_queue(served, spec({"pools": [{"workers": 2}]}) | {"name": "[bold]Mine"})
    served.request("POST", f"{queue}/incidents", {"kind": "inject", "count": 5, "duration": "1h"})
    served.request("POST", f"{queue}/incidents", {"kind": "stall", "duration": "1h"})

    shown = served.run("watch", served.request("GET", queue).json["url"], "--once").stdout

    assert shown.startswith("[bold]Mine\n")
    assert re.search(r"queue +ready +waiting +taken.*\ndefault +3 +0 +2 ", shown)
    assert "workers: 2 of 2 slots busy" in shown
    assert "stall: " in shown
    assert served.sql("SELECT 1 FROM experiments_apitoken WHERE name = 'queuelab watch'") == []


def test_watch_follows_experiments_on_a_terminal_until_ctrl_c(served):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    environment = served.environment | {"QUEUELAB_TOKEN": served.token, "TERM": "xterm", "COLUMNS": "120"}
    command, seen = [*served.command, "watch", "--url", served.url], ""
    with subprocess.Popen(command, env=environment, stdout=terminal, stderr=terminal) as watch:
        os.close(terminal)
        try:
            while "No experiments yet" not in seen:
                seen += os.read(screen, 65536).decode(errors="replace")
            served.submit(SMALL | {"name": "Watched"})
            while not re.search(r"Watched +done +100%", seen):
                seen += os.read(screen, 65536).decode(errors="replace")
        finally:
            watch.send_signal(signal.SIGINT)
    os.close(screen)

    assert watch.returncode == 0
    assert "\x1b[1A" in seen  # It draws over itself.


def test_watch_waits_for_a_server_that_goes_away(new_site):
    server = new_site.web()
    new_site.start(*new_site.command, "watch", "--url", new_site.url, QUEUELAB_TOKEN=new_site.token)
    wait_for(lambda: "No experiments yet" in new_site.log())

    new_site.kill(server)
    wait_for(lambda: "Waiting for it" in new_site.log())
    new_site.web()

    assert wait_for(lambda: new_site.log().count("No experiments yet") == 2)


@pytest.mark.parametrize(
    ("arguments", "token", "words"),
    [
        (["nonsense"], "", "must be a sandbox's id"),
        (["--url", "{url}"], "wrong", "does not accept the token"),
        (["--url", "{url}", "00000000-0000-0000-0000-000000000000"], "{token}", "no such sandbox"),
        (["--url", "localhost"], "{token}", "must be an address"),
        (["--url", "http://localhost:{port}"], "", "QUEUELAB_TOKEN"),
    ],
)
def test_watch_says_what_is_wrong(served, monkeypatch, arguments, token, words):
    known = {"url": served.url, "port": served.port, "token": served.token}
    monkeypatch.setitem(served.environment, "QUEUELAB_TOKEN", token.format(**known))

    ended = served.run("watch", *(argument.format(**known) for argument in arguments))

    assert (ended.returncode, ended.stdout, len(ended.stderr.splitlines())) == (2, "", 1)
    assert words in ended.stderr
