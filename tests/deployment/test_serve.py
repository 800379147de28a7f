import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from subprocess import PIPE
from urllib.parse import urlsplit

import psutil
import pytest

from tests.deployment.services import wait_for
from tests.deployment.site import ROOT
from tests.deployment.work import ONE_PIECE, assert_done_exactly_once


def assert_all_end(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(processes) == 2
    wait_for(lambda: all(map(ended, processes)), 30)


def test_serve_from_an_empty_folder_to_ctrl_c(new_site):
    site = new_site
    server = site.serve()
    link = urlsplit(site.printed_links()[0]).path
    assert site.request("GET", link).status == 302
    assert site.sql("SELECT username FROM auth_user WHERE last_login IS NOT NULL AND is_superuser") == [("owner",)]
    assert site.request("GET", "/static/plotly/plotly.min.js").status == 200
    assert site.ended(site.submit(ONE_PIECE))["status"] == "done"

    second = site.run("serve", "--port=0", "--no-browser")
    assert second.returncode == 1
    assert f"already running on {site.home}, at {site.url}" in second.stderr
    assert site.run("link").stdout.startswith(f"{site.url}/sign-in/")

    worker = next(child for child in server.children() if "worker" in child.cmdline())
    worker.kill()
    wait_for(lambda: "started another" in site.log())
    assert_done_exactly_once(site, site.submit(ONE_PIECE))
    periodic = site.sql("SELECT task FROM django_celery_beat_periodictask ORDER BY task")
    assert periodic == [("experiments.run_schedules",), ("experiments.tidy",)]

    children = server.children()
    server.send_signal(signal.SIGINT)
    assert server.wait(30) == 0
    assert_all_end(children)
    assert [word for word in ("celery", "traceback", "warning", "shutdown") if word in site.log().lower()] == []


def test_killing_serve_leaves_no_orphans(new_site):
    server = new_site.serve()
    children = server.children()
    server.kill()

    assert_all_end(children)


def test_idle_connections_keep_nobody_out_and_an_upload_in_progress_is_spared(new_site):
    new_site.serve()
    body = json.dumps({"name": "Sent slowly", "spec": {}}).encode()
    with ExitStack() as stack:
        slow = stack.enter_context(closing(HTTPConnection("127.0.0.1", new_site.port, timeout=30)))
        headers = {"Authorization": f"Bearer {new_site.token}", "Content-Length": len(body)}
        slow.request("POST", "/api/policies", body[:5], headers)
        for _ in range(300):
            stack.enter_context(socket.create_connection(("127.0.0.1", new_site.port)))

        assert new_site.request("GET", "/healthz").status == 200
        slow.send(body[5:])
        assert slow.getresponse().status == 201


def test_too_large_a_body_is_refused_in_json(new_site):
    new_site.serve()

    unread = new_site.request("POST", "/api/experiments", headers={"Content-Length": "600000000"})
    read = new_site.request("POST", "/api/experiments", " " * 21_000_000)

    for reply in unread, read:
        assert (reply.status, "limit of 20 MB" in reply.json["detail"]) == (413, True)


def test_a_child_watches_its_parent_without_blocking_standard_input():
    script = (
        "import os, sys, time; from experiments.common.parent import when_parent_ends\n"
        "when_parent_ends(lambda: os._exit(7)); print(repr(sys.stdin.read()), flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=PIPE, stdout=PIPE, text=True, cwd=ROOT) as child:
        assert (child.stdout.readline(), child.poll()) == ("''\n", None)
        child.stdin.close()
        assert child.wait(30) == 7


def test_a_busy_port_is_explained(new_site):
    with socket.create_server(("127.0.0.1", new_site.port)):
        finished = new_site.run("serve", "--port", str(new_site.port), "--no-browser")

    assert finished.returncode == 1
    assert f"Port {new_site.port} is in use" in finished.stderr
    assert "Traceback" not in finished.stderr


def test_the_deployment_checks_are_clean_behind_tls(new_site):
    new_site.environment["QUEUELAB_URL"] = "https://queuelab.example.com"

    finished = new_site.run("check", "--deploy", "--fail-level=WARNING")

    assert (finished.returncode, finished.stdout) == (0, "System check identified no issues (0 silenced).\n")


@pytest.mark.parametrize("name", ["QUEUELAB_LEASE_SECONDS", "DATABASE_URL"])
def test_a_bad_setting_is_named(new_site, name):
    site = new_site
    assert site.database
    site.environment[name] = "soon"

    finished = site.run("serve", "--no-browser")

    assert finished.returncode != 0
    assert name in finished.stderr
    assert "Traceback" not in finished.stderr
