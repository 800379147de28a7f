import json

import pytest

from queuelab_site.cli import main
from tests.traces.files import CLEAN


@pytest.fixture
def queuelab(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_text(CLEAN + "4,mail,never,1,success\n")
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_json_gives_the_figures_and_the_skipped_rows_go_to_standard_error(queuelab):
    code, out, err = queuelab("import jobs.csv --json --duration-unit ms")
    figures = {key: json.loads(out)[key] for key in ("jobs", "span", "duration_mean", "failed", "skipped")}
    assert (code, figures) == (0, {"jobs": 3, "span": 90, "duration_mean": 0.410833333, "failed": 1, "skipped": 1})
    assert err == 'Skipped: line 5 has no readable time in "created_at"\n'


def test_the_summary_shows_the_mapping(queuelab):
    out = queuelab("import jobs.csv")[1]
    assert "arrival = created_at" in out
    assert "3 of 2 types, over 90 s" in out


def test_the_files_that_it_writes_run_from_anywhere(queuelab, tmp_path):
    (tmp_path / "out").mkdir()
    assert queuelab("import jobs.csv --type none --replay out/replay.toml --fit out/fit.toml")[0] == 0
    replayed = json.loads(queuelab("run out/replay.toml --json")[1])["cells"][0]
    assert (replayed["metrics"]["jobs"], list(replayed["by_type"])) == (3, ["job"])
    assert queuelab("run out/fit.toml")[0] == 0


def test_a_run_does_not_write_over_its_trace(queuelab, tmp_path):
    queuelab("import jobs.csv --replay replay.toml")
    code, _, err = queuelab("run replay.toml --jobs-csv jobs.csv")
    assert (code, "would overwrite" in err) == (2, True)
    assert (tmp_path / "jobs.csv").read_text().startswith(CLEAN)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import gone.csv", "cannot read gone.csv"),
        ("import .", "cannot read ."),
        ("import jobs.csv --time-unit weeks", "--time-unit: must be"),
        ("import jobs.csv --arrival nope", '--arrival: unknown column "nope"'),
        ("import jobs.csv --fit jobs.csv", "--fit: cannot write"),
    ],
)
def test_bad_input_names_its_cause(queuelab, line, message):
    code, out, err = queuelab(line)
    assert (code, out) == (2, "")
    assert message in err


def test_a_file_over_the_limit_is_refused_unread(queuelab, tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(10**10 + 1)
    code, _, err = queuelab("import large.csv")
    assert code == 2
    assert "the limit is 10,000 MB of trace file" in err
