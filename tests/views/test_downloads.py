import csv
import json
import os
import subprocess
import sys

import pytest
from django.utils.html import escape

import engine
from engine.results.markdown import markdown
from engine.tuning import Space, tune_space
from experiments.common.assets import ASSET_ROOT
from experiments.results.report import report_html
from tests.views.specs import FEWEST_WORKERS, MARKED_UP, MATRIX, ONE_RETRY, figures, stop_after, words


def test_the_downloaded_file_gives_the_downloaded_results_on_the_command_line(signed_in, finished, tmp_path):
    url = finished(MATRIX | {"name": 'Café "matrix"'}).get_absolute_url()
    spec = signed_in.get(url + "spec")
    assert spec.headers["Content-Disposition"] == 'attachment; filename="cafe-matrix.toml"'
    (tmp_path / "spec.toml").write_bytes(spec.content)
    for kind, ending in (("json", "json"), ("csv", "csv"), ("markdown", "md")):
        command = [sys.executable, ASSET_ROOT / "manage.py", "run", tmp_path / "spec.toml", f"--{kind}"]
        assert subprocess.check_output(command) == signed_in.get(f"{url}result.{ending}").content


def test_an_unfinished_experiment_gives_its_cells_but_no_result(signed_in, finished):
    experiment = finished(ONE_RETRY)
    stop_after(experiment, 2, "cancelled")
    url = experiment.get_absolute_url()
    table = csv.DictReader(signed_in.get(url + "result.csv").text.splitlines())
    assert [(row["cell"], float(row["latency_p95"])) for row in table] == [("patient", 10), ("eager", 4)]
    assert {signed_in.get(url + part).status_code for part in ("result.json", "result.md", "report.html")} == {404}
    assert "data-copy-text" not in signed_in.get(url).text


def test_the_report_has_the_verdict_table_charts_and_spec(signed_in, finished):
    experiment = finished(ONE_RETRY)
    report = signed_in.get(experiment.get_absolute_url() + "report.html").text
    assert report == report_html(engine.run(experiment.definition), experiment.definition)
    text = words(report)
    assert "Use eager: compared with patient, it cuts p95 latency from 10 s to 4 s" in text
    assert "4 s −60%" in text
    assert "max_attempts = 1" in text
    assert len(figures(report)) >= 4


def test_the_report_has_the_results_by_job_type(signed_in, finished):
    trace = [{"at": 0, "duration": 5, "type": "slow"}, {"at": 0, "duration": 1, "type": "quick"}]
    report = words(signed_in.get(finished({"scenario": {"trace": trace}}).get_absolute_url() + "report.html").text)
    assert "slow 1 5 s 5 s 5 s 0 s 0 quick 1 6 s 6 s 6 s 5 s 0" in report.split("By job type")[1]


def test_the_report_says_which_job_types_it_leaves_out(signed_in, finished):
    def report(types):
        trace = [{"at": 0, "duration": 1, "type": f"t{number:02}"} for number in range(types)]
        return words(signed_in.get(finished({"scenario": {"trace": trace}}).get_absolute_url() + "report.html").text)

    assert "no table here" not in report(36)
    assert (cut := report(40)).count("Jobs of type") == 4
    assert "no table here" not in cut
    assert "There is no table here for 2 more job types: t48 and t49." in report(50)


@pytest.mark.parametrize(("spec", "tune"), [(FEWEST_WORKERS, False), (FEWEST_WORKERS, True), (MARKED_UP, False)])
def test_the_page_and_the_report_copy_what_the_command_line_prints(signed_in, finished, spec, tune):
    experiment = finished(spec, tune=tune)
    url, definition = experiment.get_absolute_url(), experiment.definition
    expected = markdown(definition, tune_space(Space(definition)) if tune else engine.run(definition))
    assert f'data-copy-text="{url}result.md"' in signed_in.get(url).text
    assert signed_in.get(url + "result.md").text == expected
    assert f"readonly hidden>{escape(expected)}</textarea>" in signed_in.get(url + "report.html").text


def test_a_report_needs_no_settings_and_writes_no_file(tmp_path):
    script = (
        "import json, sys, engine; from experiments.results.report import report_html\n"
        "experiment = engine.parse(engine.Experiment, json.loads(sys.argv[1]))\n"
        "print('Use eager' in report_html(engine.run(experiment), experiment), 'experiments.models' in sys.modules)"
    )
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "", "QUEUELAB_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-c", script, json.dumps(ONE_RETRY)]
    assert subprocess.check_output(command, env=environment, cwd=ASSET_ROOT).split() == [b"True", b"False"]
    assert not list(tmp_path.iterdir())
