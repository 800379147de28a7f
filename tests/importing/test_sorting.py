import gzip
import json

import pytest

from engine import SpecError
from engine.importing.configs import documents
from engine.importing.figures import Figures
from engine.importing.model import read_sources
from engine.importing.sorting import read_findings, sort_sources
from engine.importing.source import Source
from engine.spec.trace import TraceMapping
from engine.traces import content
from tests.importing.config_files import deployment, manifests
from tests.importing.test_recorded_celery import text_of, worker

SIDEKIQ = "# Café\n:concurrency: 7\n:queues:\n  - mail\n"
METRICS = {"status": "success", "data": {"resultType": "matrix", "result": []}}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="upload"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(name, path)

    return save


def test_sources_are_told_apart_by_their_content(saved):
    trace, config = saved("arrival,duration\n0,1\n", "sidekiq.yml"), saved(SIDEKIQ, "jobs.csv")
    metrics = saved(json.dumps(METRICS), "trace.json")
    recording = saved('{"type": "queuelab-recording", "version": 1, "system": "celery", "timestamp": 0}\n', "r")
    found = sort_sources([trace, config, metrics, recording])
    assert found.traces == [trace, recording]
    assert (found.configs, found.monitoring) == ({config: "sidekiq"}, [metrics])


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"class": "Apply", "enqueued_at": 1, "args": [deployment("w", "celery worker")]}),
        json.dumps([{"FunctionName": "ship", "start": 1, "Duration": 2, "Attributes": {"QueueArn": "q"}}]),
        "queues,concurrency,apiVersion\n1,2,3\n",
        "2024-01-01T00:00:00Z pid=1 tid=a class=Mail jid=1 INFO: start\n",
    ],
)
def test_jobs_that_mention_configuration_are_a_trace(saved, text):
    source = saved(text)
    assert sort_sources([source]).traces == [source]


@pytest.mark.parametrize(
    "content",
    [
        SIDEKIQ.encode("utf-8-sig"),
        SIDEKIQ.encode("utf-16"),
        SIDEKIQ.encode("cp1252"),
        SIDEKIQ.replace("\n", "\r\n").encode(),
        gzip.compress(SIDEKIQ.encode()),
    ],
)
def test_configuration_however_it_was_saved(saved, content):
    (found,) = read_findings(sort_sources([saved(content)]))
    values = {fact.path[-1]: fact.value for fact in found.facts}
    assert values == {"concurrency": 7, "queues": ["mail"], "grace": 25, "preset": "sidekiq"}


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('resource "aws_sqs_queue" "q" {\n}\n', "terraform show -json"),
        ("replicaCount: 2\n", "helm template"),
        ("services:\n  worker:\n    command: celery worker\n", "Compose file"),
        ("web: puma\nworker: sidekiq\n", "Procfile"),
        ("", "empty"),
        ('```json\n{"Attributes": {}}\n```', "not valid .* at line 1"),
        (SIDEKIQ + ALIASES, "aliases included"),
        (SIDEKIQ + "a: &a [*a]\n", "its own anchor"),
        (SIDEKIQ + "a: " + "[" * 100_000, "nest"),
        (SIDEKIQ + "a: !!python/object/apply:len [[]]\n", "not valid YAML"),
        ('{"terraform_version": "1", "values": ' + "[" * 100_000, "not valid JSON"),
        ('{"Attributes": {"QueueArn": "q",}}', "not valid JSON.* at line 1"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_refusal_names_the_file(saved, text, message):
    with pytest.raises(SpecError, match=f"^mine.txt: .*{message}"):
        read_findings(sort_sources([saved(text, "mine.txt")]))


def test_a_huge_file_is_refused_unparsed(saved, monkeypatch):
    monkeypatch.setattr(documents, "MAX_YAML_MB", 1)
    with pytest.raises(SpecError, match="is 1 MB"):
        read_findings(sort_sources([saved(manifests(deployment("w", "celery worker")) + "[\n" * 10**6)]))


JOBS = "".join(
    json.dumps({"type": f"task-{event}", "uuid": f"j{n}", "name": "job", "timestamp": n + step}) + "\n"
    for n in range(200)
    for step, event in enumerate(("sent", "started", "succeeded"))
)
SETTINGS = "".join(text_of({}, worker(concurrency=7)).splitlines(keepends=True)[:-1])


def recorded(saved, text):
    found = read_sources([saved(text, "shop.jsonl")], TraceMapping(), Figures()).findings[0]
    return {"/".join(fact.path): fact.value for fact in found.facts}


@pytest.mark.parametrize(
    "text", [SETTINGS + JOBS, JOBS + SETTINGS + JOBS, SETTINGS + JOBS + '{"type": "queuelab-settings", "timest']
)
def test_a_recordings_settings_are_found_wherever_they_stand(saved, monkeypatch, text):
    monkeypatch.setattr(content, "BLOCK_BYTES", 5000)
    assert recorded(saved, text)["pools/celery/concurrency"] == 7


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (JOBS + SETTINGS.replace("7}}", "7") + JOBS, "shop.jsonl: the recording is damaged"),
        (SETTINGS.replace('"version": 1', '"version": 2') + '{"type": "job"}\n', "newer QueueLab"),
    ],
)
def test_a_recordings_own_fault_is_named_before_that_of_its_jobs(saved, monkeypatch, text, words):
    monkeypatch.setattr(content, "BLOCK_BYTES", 5000)
    with pytest.raises(SpecError, match=words):
        recorded(saved, text)


def test_a_long_log_whose_clock_starts_at_zero_keeps_its_first_jobs(saved, monkeypatch):
    monkeypatch.setattr(content, "BLOCK_BYTES", 5000)
    unsent = "".join(line for line in JOBS.splitlines(keepends=True) if "task-sent" not in line)
    assert read_sources([saved(SETTINGS + unsent, "shop.jsonl")], TraceMapping(), Figures()).report.jobs == 200
