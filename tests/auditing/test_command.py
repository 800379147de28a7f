import json

import pytest

from engine import gallery
from engine.auditing import Subject
from engine.files import dumps
from queuelab_site.cli import main
from queuelab_site.commands.next_step import next_step
from tests.auditing.systems import system


@pytest.fixture
def queuelab(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "api.toml").write_text(dumps(system({"preset": "celery"}, faults=["outage"]))[0])

    def run(*arguments):
        code = main(list(arguments))
        printed = capsys.readouterr()
        return code, printed.out, printed.err

    return run


def test_json_has_the_findings(queuelab):
    code, out, _ = queuelab("audit", "api.toml", "--json")
    (found,) = json.loads(out)["findings"]
    assert (code, found["fault"], found["target"], found["recovers"]) == (0, "outage", "api", True)
    assert found["holds_at"] <= 540 < found["breaks_at"]
    assert found["remedy"]["system"] == "celery"


@pytest.mark.parametrize(("outage", "code"), [("8m", 0), ("10m", 3)])
def test_it_exits_with_3_if_a_stated_size_is_not_survived(queuelab, outage, code):
    assert queuelab("audit", "api.toml", "--survive", f"outage={outage}", "load=1.5")[0] == code


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--survive", "outage"], "--survive: must be a fault and its size, such as outage=10m"),
        (["--survive", "outge=1m"], '--survive outge: unknown key "outge"'),
        (["--survive", "load=0.5"], "--survive load: must be greater than or equal to 1"),
        (["--faults", "meteor"], "--faults: must be"),
        (["--policy", "tomorrow"], '--policy: unknown policy "tomorrow"'),
    ],
)
def test_a_bad_flag_is_named(queuelab, flags, message):
    code, _, error = queuelab("audit", "api.toml", *flags)
    assert code == 2
    assert message in error


def test_the_saved_files_run_and_export(queuelab):
    _, out, _ = queuelab("audit", "api.toml", "--save", "found")
    assert "With max_retries = " in out
    assert "max_retries=" in queuelab("export", "found/remedies.toml", "--policy", "recommended", "--to", "celery")[1]
    assert "Use remedy" in queuelab("run", "found/1-outage.toml")[1]


def test_a_saved_file_finds_its_trace(queuelab, tmp_path):
    (tmp_path / "jobs.csv").write_text("arrival,duration\n" + "".join(f"{at},0.5\n" for at in range(600)))
    (tmp_path / "traced.toml").write_text('[scenario]\ntrace = { file = "jobs.csv" }\n')
    assert queuelab("audit", "traced.toml", "--faults", "outage", "--save", "found")[0] == 0
    assert "Use remedy" in queuelab("run", "found/1-outage.toml")[1]


def test_the_saved_files_have_no_key_that_does_nothing(queuelab, tmp_path):
    rows = "".join(f"{at},0.5,{'ab'[at % 2]}\n" for at in range(600))
    (tmp_path / "jobs.csv").write_text(f"arrival,duration,type\n{rows}")
    policy = {"name": "today", "preset": "celery", "delivery": {"prefetch": 2}, "retry": {"base": 4}}
    policy["types"] = {"b": {"retry": {"max_attempts": 1}}}
    (tmp_path / "traced.json").write_text(
        json.dumps({"scenario": {"trace": {"file": "jobs.csv"}}, "policies": [policy]})
    )
    audited = json.loads(queuelab("audit", "traced.json", "--faults", "crash,outage", "--save", "found", "--json")[1])

    saved = sorted((tmp_path / "found").iterdir())
    assert len(saved) == 4
    for path in saved:
        assert "does nothing" not in queuelab("run", str(path))[2]
    exported = queuelab("export", "found/remedies.toml", "--policy", "recommended", "--to", "celery")[1]
    assert exported.partition("TASK_OPTIONS")[2] == audited["recommended"]["export"].partition("TASK_OPTIONS")[2]


@pytest.mark.parametrize(
    ("script", "prefix", "program"),
    [
        ("queuelab", "env", "queuelab"),
        ("manage.py", ".venv", "python3 start.py"),
        ("manage.py", "env", "python manage.py"),
    ],
)
def test_the_next_command_is_written_as_this_one_was_started(monkeypatch, tmp_path, script, prefix, program):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("sys.argv", [str(tmp_path / script)])
        patch.setattr("sys.prefix", str(tmp_path / prefix))
        assert next_step("audit", "my shop.toml") == f"Next: {program} audit 'my shop.toml'"


def test_saving_names_the_files_of_an_earlier_audit_and_the_export(queuelab):
    assert "Not from this audit" not in queuelab("audit", "api.toml", "--save", "found")[2]
    assert queuelab("audit", "api.toml", "--faults", "crash", "--save", "found")[2].splitlines()[-2:] == [
        "Not from this audit, and left there: 1-outage.toml.",
        "Next: queuelab export found/remedies.toml --policy recommended --to celery",
    ]


def test_with_nothing_to_recommend_it_says_so_and_each_other_policy_is_offered_once(queuelab):
    assert "No change is recommended" in queuelab("audit", "api.toml", "--faults", "load", "--save", "found")[2]
    for command in (["export", "--to", "celery"], ["audit"]):
        error = queuelab(*command, "found/remedies.toml", "--policy", "recommended")[2]
        assert sorted(error.strip().partition("the nearest are ")[2].split(", ")) == ["against more load", "today"]


def test_markdown_keeps_names_as_text(queuelab, tmp_path):
    (tmp_path / "odd.toml").write_text(dumps(system(faults=["load"], name="a|b <i>"))[0])
    out = queuelab("audit", "odd.toml", "--markdown")[1]
    assert out.startswith("### a\\|b \\<i>: audit of today")
    assert "| More load | yes |" in out


def test_html_is_a_report_whose_file_has_the_flags(queuelab, tmp_path):
    queuelab("audit", "api.toml", "--survive", "outage=20m", "--html", "audit.html")
    report = (tmp_path / "audit.html").read_text()
    assert "must survive 20 min" in report
    assert "outage = 1200" in report


def test_capacity(queuelab):
    code, out, _ = queuelab("capacity", "api.toml", "--load", "3.2")
    assert code == 0
    assert out.startswith("For 3.2 times the load, run 7 workers at the peak, against 4 today")


@pytest.mark.parametrize("name", gallery.names())
def test_every_fault_of_every_example_can_be_built(name):
    subject = Subject(gallery.example(name))
    for fault in subject.faults:
        for size in fault.sizes(subject.peak, subject.prober.today, subject.aim(fault)):
            assert subject.prober.cell(*subject.prober.scenario(subject.prober.today, fault, size))
