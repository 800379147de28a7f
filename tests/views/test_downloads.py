import csv
import json
import os
import subprocess
import sys

import engine
from experiments.common.assets import ASSET_ROOT
from experiments.results.report import report_html
from tests.views.specs import MATRIX, ONE_RETRY, figures, stop_after, words


def test_the_downloaded_file_gives_the_downloaded_results_on_the_command_line(signed_in, finished, tmp_path):
    url = finished(MATRIX | {"name": 'Café "matrix"'}).get_absolute_url()
    spec = signed_in.get(url + "spec")
    assert spec.headers["Content-Disposition"] == 'attachment; filename="cafe-matrix.toml"'
    (tmp_path / "spec.toml").write_bytes(spec.content)
    for kind in ("json", "csv"):
        command = [sys.executable, ASSET_ROOT / "manage.py", "run", tmp_path / "spec.toml", f"--{kind}"]
        assert subprocess.check_output(command) == signed_in.get(f"{url}result.{kind}").content


def test_an_unfinished_experiment_gives_its_cells_but_no_result(signed_in, finished):
    experiment = finished(ONE_RETRY)
    stop_after(experiment, 2, "cancelled")
    url = experiment.get_absolute_url()
    table = csv.DictReader(signed_in.get(url + "result.csv").text.splitlines())
    assert [(row["cell"], float(row["latency_p95"])) for row in table] == [("patient", 10), ("eager", 4)]
    assert signed_in.get(url + "result.json").status_code == signed_in.get(url + "report.html").status_code == 404


def test_the_report_has_the_verdict_table_charts_and_spec(signed_in, finished):
    experiment = finished(ONE_RETRY)
    report = signed_in.get(experiment.get_absolute_url() + "report.html").text
    assert report == report_html(engine.run(experiment.definition), experiment.definition)
    text = words(report)
    assert "eager wins with p95 latency 4 s" in text
    assert "4 s −60%" in text
    assert "max_attempts = 1" in text
    assert len(figures(report)) >= 4


def test_the_report_has_the_results_by_job_type(signed_in, finished):
    trace = [{"at": 0, "duration": 5, "type": "slow"}, {"at": 0, "duration": 1, "type": "quick"}]
    report = words(signed_in.get(finished({"scenario": {"trace": trace}}).get_absolute_url() + "report.html").text)
    assert "default 5 s 5 s 5 s" in report.split("Jobs of type slow")[1].split("Jobs of type quick")[0]


def test_the_report_says_which_job_types_it_leaves_out(signed_in, finished):
    def report(types):
        trace = [{"at": 0, "duration": 1, "type": f"t{number:02}"} for number in range(types)]
        return words(signed_in.get(finished({"scenario": {"trace": trace}}).get_absolute_url() + "report.html").text)

    assert "no table here" not in report(12)
    assert (cut := report(14)).count("Jobs of type") == 12
    assert "There is no table here for 2 more job types: t12 and t13." in cut


def test_a_report_needs_no_settings_and_writes_no_file(tmp_path):
    script = (
        "import json, sys, engine; from experiments.results.report import report_html\n"
        "experiment = engine.parse(engine.Experiment, json.loads(sys.argv[1]))\n"
        "print('eager wins' in report_html(engine.run(experiment), experiment), 'experiments.models' in sys.modules)"
    )
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "", "QUEUELAB_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-c", script, json.dumps(ONE_RETRY)]
    assert subprocess.check_output(command, env=environment, cwd=ASSET_ROOT).split() == [b"True", b"False"]
    assert not list(tmp_path.iterdir())
