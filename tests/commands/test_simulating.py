"""`simulate`, `compare`, `run` and `examples`, as real processes."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import engine
import engine.native.builds

MANAGE = Path(__file__).parents[2] / "manage.py"
FILE = """
require = ["latency_max < %s"]
replications = 2
[scenario]
trace = [{ at = 0, duration = 2, type = "@mail" }, { at = 1, duration = 1, failures = 9, type = "@mail" }]
[[policies]]
name = "=1+1, [red]"
retry = { max_attempts = 2 }
"""


@pytest.fixture
def queuelab(tmp_path):
    def run(*arguments, python=(), **options):
        environment = os.environ | {"QUEUELAB_HOME": str(tmp_path / "home")}
        command = [sys.executable, *python, MANAGE, *arguments]
        options = options or {"capture_output": True}
        return subprocess.run(command, cwd=tmp_path, env=environment, encoding="utf-8", **options)

    engine.native.builds.kernel()
    return run


@pytest.fixture
def file(tmp_path):
    (tmp_path / "x.toml").write_text(FILE % "1m")
    return tmp_path / "x.toml"


def test_compare_with_no_flags_is_sensible_and_leaves_nothing_behind(queuelab, tmp_path):
    ran = queuelab("compare", "--json")
    cells = json.loads(ran.stdout)["cells"]
    assert [cell["name"] for cell in cells] == [
        f"{o}/{b}" for o in ("fifo", "lifo", "sjf") for b in ("fixed", "exp", "eqj")
    ]
    assert all(0.5 < cell["metrics"]["utilization"] < 0.9 and not cell["overloaded"] for cell in cells)
    assert (ran.returncode, ran.stderr, list(tmp_path.iterdir())) == (0, "", [])


def test_threads_change_no_byte(queuelab):
    assert (
        queuelab("compare", "--json", "--threads", "1").stdout == queuelab("compare", "--json", "--threads", "3").stdout
    )


def test_flags_reach_the_model(queuelab):
    flags = "--jobs 4 --dur-min 2 --dur-max 2 --fail-rate 100% --max-attempts 3 --timeout 1500ms --backoff fixed --json"
    cell = json.loads(queuelab("simulate", *flags.split()).stdout)["cells"][0]
    assert (cell["name"], cell["metrics"]["timeouts"], cell["metrics"]["wasted_seconds"]) == ("fifo/fixed", 12, 18)
    assert cell["intervals"]["dead"] is None


def test_the_table_ends_with_the_verdict(queuelab):
    lines = queuelab("compare", "--order", "fifo", "--backoff", "fixed,exp").stdout.splitlines()
    assert lines[4].startswith("fifo/fixed")
    assert lines[5].endswith("winner")
    assert "Use fifo/exp: compared with fifo/fixed, it cuts jobs lost from 2.5% to none" in " ".join(lines[-4:])


def test_json_is_what_python_gives(queuelab, file):
    assert queuelab("run", file, "--json").stdout == engine.run(engine.load(file)).model_dump_json() + "\n"


def test_names_stay_text_in_both_kinds_of_csv(queuelab, file, tmp_path):
    (row,) = csv.DictReader(io.StringIO(queuelab("run", file, "--csv", "--jobs-csv", "jobs.csv").stdout))
    assert (row["cell"], row["done"], row["on_time"]) == ("'=1+1, [red]", "1.0", "")
    assert list(csv.reader((tmp_path / "jobs.csv").read_text().splitlines())) == [
        ["cell", "job", "type", "arrival", "start", "end", "attempts", "outcome", "key", "parent", "workflow"],
        ["'=1+1, [red]", "0", "'@mail", "0.0", "0.0", "2.0", "1", "done", "", "", ""],
        ["'=1+1, [red]", "1", "'@mail", "1.0", "2.0", "5.0", "2", "dead", "", "", ""],
    ]


def test_exit_3_when_no_cell_meets_the_requirements(queuelab, file):
    file.write_text(FILE % "1s")
    ran = queuelab("run", file)
    assert ran.returncode == 3
    assert "misses latency_max < 1s" in ran.stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("simulate --fail-rate 2", "--fail-rate: must be from 0 to 1"),
        ("simulate --dur-min 5 --dur-max 1", "--dur-max: must be at least"),
        ("simulate --timeout soon", "--timeout: must be a number of seconds"),
        ("simulate --workers 0", "--workers"),
        ("simulate --jobs 1999999999", "--jobs: the limit is 1,000,000,000"),
        ("compare --backoffs exp,quick", "--backoffs: must be from fixed, exp"),
        ("compare --threads 0", "--threads"),
        ("run missing.toml", "cannot read missing.toml"),
        ("run jiter", 'did you mean "jitter"?'),
        ("run x.toml --jobs-csv x.toml", "would overwrite"),
        ("run x.toml --jobs-csv nowhere/jobs.csv", "cannot write"),
    ],
)
def test_bad_input_is_named_with_exit_2(queuelab, file, arguments, expected):
    ran = queuelab(*arguments.split())
    assert (ran.returncode, ran.stdout) == (2, "")
    assert expected in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize("arguments", ["--help", "simulate --jobs 0", "simulate --jobs 9"])
def test_neither_numba_nor_django_is_imported(queuelab, arguments):
    imported = {
        line.split("|")[-1].strip()
        for line in queuelab(*arguments.split(), python=["-Ximporttime"]).stderr.splitlines()
    }
    assert "argparse" in imported
    assert not imported & {"numba", "django", "celery"}


def test_an_example_runs_by_name_with_its_advice_and_prints_as_a_file(queuelab, tmp_path):
    assert "run-twice" in queuelab("examples").stdout
    (tmp_path / "mine.toml").write_text(queuelab("examples", "run-twice").stdout)
    by_name = queuelab("run", "run-twice")
    assert "shorter than the longest jobs" in by_name.stderr
    assert by_name.stdout == queuelab("run", "mine.toml").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_long_run_shows_progress_on_a_terminal(tmp_path):
    import pty

    reader, terminal = pty.openpty()
    command = [sys.executable, MANAGE, "simulate", "--jobs", "1000000", "--replications", "5000"]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        shown = b""
        os.close(terminal)
        while b"5,000 runs" not in shown:
            shown += os.read(reader, 4096)
        process.send_signal(2)
        assert process.wait(30) == 130
    os.close(reader)
