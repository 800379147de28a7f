import pytest

import engine
from engine.files import read_data
from experiments.models import SavedScenario
from tests.builder.forms import Form, errors_in
from tests.helpers import SMALL

FILE = """
name = "Webhooks"
[scenario]
duration = "1h"
job_types = [{ name = "hook", rate = 2, fail_rate = "2%" }]
pools = [{ workers = 4 }]
[[policies]]
name = "today"
timeout = "90s"
[[policies]]
name = "next"
"""
PAGES = ["/compare/", "/scenarios/new/", "/policies/new/"]


def test_a_scenario_and_a_policy_export_in_the_keys_that_the_command_line_reads(signed_in, tmp_path):
    scenario, policy = (Form.at(signed_in, url).importing(FILE).press("export") for url in PAGES[1:])
    assert scenario["Content-Disposition"] == 'attachment; filename="webhooks.toml"'
    (path := tmp_path / "scenario.toml").write_bytes(scenario.content)
    experiment, original = engine.load(path), engine.parse(engine.Experiment, read_data(FILE.encode()))
    assert engine.plan(experiment).experiment.scenario == original.scenario
    assert read_data(policy.content) == {"policies": [{"name": "today", "timeout": 90}]}


def test_an_exported_policy_imports_again(signed_in):
    exported = Form.at(signed_in, "/policies/new/?copy=guarded").press("export").content
    assert Form.at(signed_in, "/policies/new/").importing(exported).press("export").content == exported


@pytest.mark.parametrize(
    ("url", "note"), [(PAGES[1], "Only its scenario is used"), (PAGES[2], "first of its 2 policies")]
)
def test_an_import_says_what_it_left_out(signed_in, url, note):
    assert note in Form.at(signed_in, url).importing(FILE).response.text


@pytest.mark.parametrize("url", PAGES)
@pytest.mark.parametrize(
    ("content", "error"),
    [
        (FILE.replace("fail_rate", "failrate"), "scenario.job_types.0.failrate: unknown key"),
        ("name = ", "not valid TOML"),
        (b"\xff\xfe\x00", "not UTF-8"),
        ("", "The file was not imported"),
    ],
)
def test_a_bad_file_is_refused_and_the_form_is_kept(signed_in, url, content, error):
    form = Form.at(signed_in, url)
    name = "experiment.name" if url == "/compare/" else "about.name"
    form[name] = "Typed"
    after = form.importing(content)
    assert error in after.response.text
    assert after[name] == "Typed"


def test_a_file_whose_keys_do_not_fit_together_opens_with_the_error_in_place(signed_in):
    form = Form.at(signed_in, "/compare/").importing(FILE.replace('duration = "1h"', ""))
    assert list(errors_in(form.response)) == ["experiment.scenario.duration"]
    assert "Content-Disposition" not in form.press("export")


def test_a_file_too_large_to_post_back_is_refused_at_once(signed_in, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 50_000
    after = Form.at(signed_in, "/compare/").importing({"scenario": {"trace": [{"at": 0, "duration": 1}] * 3000}})
    assert "Run it with `queuelab run`" in after.response.text
    assert "experiment.scenario.trace:plain:text" not in after.posted


@pytest.mark.parametrize("is_chosen", [False, True])
def test_a_policy_exported_with_a_scenario_runs_on_its_own(signed_in, tmp_path, is_chosen):
    form = Form.at(signed_in, "/policies/new/?copy=celery")
    if is_chosen:
        form["against"] = str(SavedScenario.objects.create(name="Small", spec=SMALL["scenario"]).pk)
    (path := tmp_path / "policy.toml").write_bytes(form.press("export-runnable").content)
    experiment = engine.plan(engine.load(path)).experiment
    assert [policy.preset for policy in experiment.policies] == ["celery"]
    assert experiment.scenario.jobs == (300 if is_chosen else None)


def test_a_policy_that_does_not_fit_the_scenario_is_not_exported_with_it(signed_in):
    form = Form.at(signed_in, "/policies/new/").importing({"policies": [{"routes": {"invoice": "slow"}}]})
    assert "does not fit that scenario" in form.press("export-runnable").text
