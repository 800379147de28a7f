import json
import re
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from urllib.request import urlopen

import pytest

from engine.importing.sorting import read_findings, sort_sources
from engine.importing.source import Source
from queuelab_site.cli import main
from queuelab_site.recording import prometheus
from tests.deployment.services import free_port

SENT = {"__name__": "celery_task_sent_total", "name": "mail", "queue_name": "celery"}


class FakePrometheus(ThreadingHTTPServer):
    """Each of its counters rises by 1 a second, and is scraped every 15 s."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.series = [SENT | {"customer": "alice"}, SENT | {"customer": "bob"}, {"__name__": "node_load1"}]
        self.most_points, self.authorization, self.paths = 11_000, None, []

    def matching(self, selector):
        wanted = dict(re.findall(r'(\w+)="([^"]*)"', selector)).items()
        return [each for each in self.series if wanted <= each.items()]

    def answer(self, endpoint, asked):
        if endpoint == "values":
            return 200, {"data": [each["__name__"] for each in self.matching(asked.get("match[]", ""))]}
        if endpoint == "query":
            times = range(int(asked["time"]) - 600, int(asked["time"]), 15)
        else:
            times = range(int(asked["start"]), int(asked["end"]) + 1, int(asked["step"]))
            if len(times) > self.most_points:
                return 422, {"status": "error", "errorType": "execution", "error": "would load too many samples"}
        result = [{"metric": each, "values": [[t, str(t)] for t in times]} for each in self.matching(asked["query"])]
        return 200, {"data": {"resultType": "matrix", "result": result}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.paths.append(url.path)
        status, reply = self.server.answer(url.path.rpartition("/")[2], dict(parse_qsl(url.query)))
        self.send_response(status if self.headers["Authorization"] == self.server.authorization else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"status": "success"} | reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with FakePrometheus() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "metrics.jsonl"


@pytest.fixture
def record(out, capsys):
    def run(url, *more, seconds="1h"):
        code = main(["record", "--prometheus", url, "--for", seconds, "--out", str(out), *more])
        return code, "".join(capsys.readouterr())

    return run


def facts_in(path):
    (findings,) = read_findings(sort_sources([Source(path.name, path)]))
    return {fact.path: fact.value for fact in findings.facts}


def test_a_month_is_fetched_in_ranges_and_imported_whole(server, record, out):
    assert record(f"{server.url}/prom/", seconds="30d")[0] == 0
    facts = facts_in(out)
    assert (facts["job_types", "mail", "rate"], facts["scenario", "duration"]) == (2, 30 * 86_400)
    assert all(path.startswith("/prom/api/v1/") for path in server.paths)


def test_only_known_metrics_and_labels_are_stored(server, record, out):
    record(server.url)
    assert not re.search("customer|alice|node_load1", out.read_text())


def test_a_range_that_is_too_much_for_the_server_is_split(server, record, out):
    server.most_points = 50
    assert record(server.url)[0] == 0
    assert facts_in(out)["job_types", "mail", "rate"] == 2


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({prometheus.TOKEN_VARIABLE: "hunter2"}, "Bearer hunter2"),
        ({prometheus.USER_VARIABLE: "me", prometheus.PASSWORD_VARIABLE: "hunter2"}, "Basic bWU6aHVudGVyMg=="),
    ],
)
def test_credentials_come_from_the_environment_and_are_kept_nowhere(
    server, record, out, monkeypatch, variables, header
):
    server.authorization = header
    code, said = record(server.url.replace("//", "//me:wrong@"))
    assert (code != 0, "refused the credentials" in said, "wrong" in said, out.exists()) == (True, True, False, False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    code, said = record(server.url)
    assert code == 0
    assert "hunter2" not in said + out.read_text()


def test_two_deployments_need_a_choice(server, record, out):
    server.series = [SENT | {"namespace": "prod"}, SENT | {"namespace": "staging"}]
    assert "mix the namespaces 'prod' and 'staging'" in record(server.url)[1]
    assert record(server.url, "--select", 'namespace="prod"')[0] == 0
    assert facts_in(out)["job_types", "mail", "rate"] == 1


def test_what_cannot_be_recorded_says_why(server, record, out):
    assert "must cover two scrapes, which are 15 s apart" in record(server.url, seconds="20s")[1]
    assert "must be an address such as" in record("prometheus:9090")[1]
    server.series = [{"__name__": "node_load1"}]
    assert "has no metrics of celery-exporter, Flower" in record(server.url)[1]
    assert not out.exists()


def test_a_partial_answer_is_reported_and_a_later_failure_keeps_the_file(server, record, out, monkeypatch):
    def answer(endpoint, asked, whole=server.answer):
        if out.stat().st_size:
            return 503, {"status": "error", "errorType": "unavailable", "error": "shutting down"}
        status, reply = whole(endpoint, asked)
        return status, reply | {"warnings": ["store eu-1 is down"]}

    monkeypatch.setattr(server, "answer", answer)

    code, said = record(server.url, seconds="1d")

    assert code == 1
    assert "Some metrics may be missing. Prometheus warns: 'store eu-1 is down'" in said
    assert f"is kept in {out}" in said
    assert facts_in(out)["job_types", "mail", "rate"] == 2


def _history(end):
    """An hour of 2 jobs a second that take 0.3 s, from an exporter that restarts half-way."""
    labels = 'name="mail",queue_name="celery",hostname="w1"'
    rises = {"sent_total{": 30, "succeeded_total{": 30, "runtime_sum{": 9, "runtime_count{": 30}
    rises |= {f'runtime_bucket{{le="{bound}",': 30 * (bound != "0.25") for bound in ("0.25", "0.5", "+Inf")}
    for metric, rise in rises.items():
        for scrape in range(241):
            yield f"celery_task_{metric}{labels}}} {rise * (scrape % 130 + 1)} {end - 3600 + 15 * scrape}\n"
    yield "# EOF\n"


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs Prometheus")
def test_a_real_prometheus(tmp_path, record, out):
    (tmp_path / "history").write_text("".join(_history(int(time.time()))))
    (tmp_path / "prometheus.yml").write_text("")
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "history", "data"]
    subprocess.run(backfill, cwd=tmp_path, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *flags], cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not _is_ready(address):
                time.sleep(0.05)
            assert "parse error" in record(f"http://{address}", "--select", "name=")[1]
            assert record(f"http://{address}", "--select", 'name="mail"', seconds="2h")[0] == 0
        finally:
            process.terminate()
    facts = facts_in(out)
    # Prometheus repeats the last sample for as long as this test has taken.
    assert facts["job_types", "mail", "rate"] == pytest.approx(2, rel=0.1)
    assert facts["job_types", "mail", "duration"]["p50"] == pytest.approx(0.3, rel=0.05)


def _is_ready(address):
    try:
        urlopen(f"http://{address}/-/ready", timeout=30).close()
    except OSError:
        return False
    return True
