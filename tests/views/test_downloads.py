import csv
import json
import os
import re
import subprocess
import sys

import pytest
from django.utils.html import escape

import engine
from engine.results.markdown import markdown
from engine.tuning import Space, tune_space
from experiments.common.assets import ASSET_ROOT
from experiments.results.report import report_html
from experiments.traces import library
from tests.auditing.site_specs import SHOP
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


@pytest.mark.parametrize("audit", [False, True])
def test_a_new_name_reaches_every_page_and_file(signed_in, finished, user, audit):
    experiment = finished((SHOP if audit else ONE_RETRY) | {"name": "Old title"}, audit=audit)
    own, shared = experiment.get_absolute_url(), experiment.share_links.create(author=user).get_absolute_url()

    def texts():
        pages = [url + tail for url in (own, shared) for tail in ("setup/", "spec", "report.html", "result.md")]
        return [signed_in.get(page).text for page in (*pages, f"/api/experiments/{experiment.pk}/spec")]

    before = texts()
    signed_in.patch(f"/api/experiments/{experiment.pk}", {"name": "Renamed"}, "application/json")

    assert [text.count("Renamed") for text in texts()] == [text.count("Old title") for text in before]
    assert not any("Old title" in text for text in texts())


@pytest.mark.parametrize("how", [{}, {"tune": True}, {"audit": True}])
def test_the_report_of_a_replay_names_a_command_that_works(signed_in, finished, user, tmp_path, how):
    rows = "".join(f"{second},0.5\n" for second in range(300))
    trace = library.add(user, f"at,duration\n{rows}".encode(), "Mine", library.Upload())
    spec = {"name": "My replay", "scenario": {"trace": {"id": str(trace.pk)}}, "audit": {"faults": ["crash"]}}
    url = finished(spec | {"vary": {"policy.timeout": [5, 6]}}, **how).get_absolute_url()
    told = re.search(r'id="repeat">(.*?)<code>queuelab (.*?)</code>', signed_in.get(url + "report.html").text, re.S)
    download = signed_in.get(url + "spec")
    (tmp_path / "my-replay.zip").write_bytes(download.content)

    printed = subprocess.run(
        [sys.executable, ASSET_ROOT / "manage.py", *told[2].split(), "--json"], cwd=tmp_path, capture_output=True
    )

    assert "Experiment file gives my-replay.zip" in words(told[1])
    assert "my-replay.zip" in download["Content-Disposition"]
    assert printed.stdout == signed_in.get(url + "result.json").content, printed.stderr


def test_the_report_of_a_file_names_the_trace_that_it_needs(tmp_path):
    (tmp_path / "jobs.csv").write_text("at,duration\n0,1\n")
    (tmp_path / "mine.toml").write_text('scenario.trace.file = "jobs.csv"')
    experiment = engine.load(tmp_path / "mine.toml")

    assert "from where it finds jobs.csv." in words(report_html(engine.run(experiment), experiment))
