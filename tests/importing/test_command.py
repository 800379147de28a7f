import json
import os
import threading
import tomllib

import pytest

from queuelab_site.cli import main
from tests.importing.dashboards import Server, attempts
from tests.importing.test_foreseeing import shop
from tests.importing.toy_system import Task, ToySystem

PATIENT = '\n[[policies]]\nname = "patient"\nextends = "today"\ntypes.charge.retry.max_attempts = 9\n'


@pytest.fixture
def queuelab(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: (main([*line.split(), *more]), *capsys.readouterr())


def add(path, text):
    path.write_text(path.read_text() + text)


def test_two_commands_lead_from_a_recording_to_an_answer(queuelab, tmp_path):
    shop().saved(tmp_path)
    code, out, _ = queuelab("import events.jsonl --replay shop.toml")
    assert code == 0
    for text in ("every attempt of charge failed", "A workflow: charge, then receipt", "The model matches the real"):
        assert text in " ".join(out.split())
    assert (tmp_path / "shop.toml").read_text().startswith("# Where each value came from")

    add(tmp_path / "shop.toml", PATIENT)
    (verdict,) = json.loads(queuelab("run shop.toml --json")[1])["verdicts"]
    assert (verdict["leader"], verdict["compared_with"]) == ("patient", "today")
    assert any("matched the real system" in note and "no change made since" in note for note in verdict["notes"])


def test_json_has_the_backtest_and_each_values_origin(queuelab, tmp_path):
    real = shop()
    real.saved(tmp_path)
    found = json.loads(queuelab("import events.jsonl --json")[1])
    lost = next(row for row in found["backtest"] if (row["type"], row["metric"]) == ("charge", "lost"))
    assert (lost["recorded"], lost["simulated"]) == (real.lost["charge"], pytest.approx(real.lost["charge"], abs=3))
    origins = {each["key"]: each for each in found["origins"]}
    assert origins["policy.types.charge.retry.base"].items() >= {"value": 2, "basis": "observed"}.items()
    assert [each["kind"] for each in found["incidents"]] == ["outage"]


def test_a_policy_can_be_added_to_the_shortest_file(queuelab, tmp_path):
    (tmp_path / "jobs.csv").write_text("at,duration\n0,1\n5,1\n")
    queuelab("import jobs.csv --replay jobs.toml")
    add(tmp_path / "jobs.toml", '\n[[policies]]\nname = "lifo"\norder = "lifo"\n')
    assert [each["name"] for each in json.loads(queuelab("run jobs.toml --json")[1])["cells"]] == ["today", "lifo"]


def test_several_traces_and_a_configuration_make_one_experiment(queuelab, tmp_path):
    for day in (1, 2):
        (tmp_path / f"{day}.csv").write_text(f"created_at,duration,queue\n2026-03-0{day}T10:00:00Z,1,mail\n")
    (tmp_path / "sidekiq.yml").write_text(":concurrency: 7\n:queues:\n  - mail\n")
    assert queuelab("import 1.csv sidekiq.yml 2.csv --workers 2 --replay both.toml")[0] == 0
    written = tomllib.loads((tmp_path / "both.toml").read_text())
    assert written["policies"][0]["preset"] == "sidekiq"
    assert written["scenario"]["pools"][0].items() >= {"workers": 2, "concurrency": 7, "queues": ["mail"]}.items()
    assert json.loads(queuelab("run both.toml --json")[1])["cells"][0]["metrics"]["jobs"] == 2


def test_figures_alone_make_an_experiment(queuelab):
    assert queuelab("import --rate 2/s --run-p50 1s --run-p95 3s --workers 4 --fit typed.toml")[0] == 0
    assert json.loads(queuelab("run typed.toml --json")[1])["cells"][0]["metrics"]["jobs"] == pytest.approx(
        7200, rel=0.03
    )


def test_a_name_stays_text_in_the_files_comments(queuelab, tmp_path):
    name = 'a"\u2028# [[policies]]\\'
    (tmp_path / "jobs.jsonl").write_text(json.dumps({"at": 0, "duration": 1, "type": name, "status": "failed"}) + "\n")
    (tmp_path / "jobs.jsonl").rename(tmp_path / "x\nname = 1")
    assert queuelab("import --replay odd.toml", "x\nname = 1")[0] == 0
    assert queuelab("run odd.toml")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [("import", "give a recording, a trace"), ("import jobs.csv --rate 5", "--rate: cannot go with a trace")],
)
def test_bad_input_names_its_cause(queuelab, tmp_path, line, message):
    (tmp_path / "jobs.csv").write_text("at,duration\n0,1\n")
    code, out, err = queuelab(line)
    assert (code, out, message in err) == (2, "", True)


def piped(path, text):
    os.mkfifo(path)
    threading.Thread(target=path.write_text, args=[text], daemon=True).start()


def test_a_pipe_is_told_by_its_content_like_any_file(queuelab, tmp_path):
    piped(tmp_path / "a", ":concurrency: 7\n")
    piped(tmp_path / "b", "arrival,duration\n0,1\n5,1\n")
    found = json.loads(queuelab("import a b --json")[1])
    assert found["jobs"] == 2
    assert {each["key"]: each["value"] for each in found["origins"]}["scenario.pools.sidekiq.concurrency"] == 7

    piped(tmp_path / "c", "arrival,duration\n0,1\n5,1\n")
    code, _, error = queuelab("import c --replay c.toml")
    assert (code, (tmp_path / "c.toml").exists()) == (2, False)
    assert "--replay: its file reads the jobs again" in error


def test_typed_run_times_never_go_unused(queuelab, tmp_path):
    (tmp_path / "t.csv").write_text("arrival,duration\n0,1\n5,1\n")
    assert "say --duration none" in queuelab("import t.csv --run-mean 9s")[2]
    assert queuelab("import t.csv --run-mean 9s --duration none --replay t.toml")[0] == 0
    assert tomllib.loads((tmp_path / "t.toml").read_text())["scenario"]["job_types"][0]["duration"]["mean"] == 9
    assert "--series: no file was recognised as metrics" in queuelab("import t.csv --series *=ignore")[2]


def test_a_histograms_run_times_take_few_lines(queuelab, tmp_path):
    jobs = attempts(3, 600)
    jobs.run[::2] *= 15
    (tmp_path / "m.json").write_text(Server(600).celery("mail", jobs).reply())
    queuelab("import m.json --fit m.toml")
    text = (tmp_path / "m.toml").read_text()
    assert len(tomllib.loads(text)["scenario"]["job_types"][0]["duration"]["values"]) == 100
    assert text.partition("values = [")[2].partition("]")[0].count("\n") < 10


def test_a_fits_own_misses_are_told(queuelab, tmp_path):
    ToySystem({"job": Task(18)}, seconds=200).saved(tmp_path)
    assert (
        "The fit misses the real p95 wait of job" in queuelab("import events.jsonl --concurrency 8 --fit fit.toml")[2]
    )
