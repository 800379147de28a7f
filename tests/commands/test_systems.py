import json

import pytest

import engine
from engine import presets
from engine.files import read_data
from engine.spec.experiment import PolicyFile
from engine.spec.policy import Policy
from queuelab_site.cli import main

EXPERIMENT = {
    "scenario": {"jobs": 50, "job_types": [{"rate": 1, "fail_rate": 0.2}], "pools": [{"workers": 2}]},
    "policies": [{"name": "today", "preset": "celery"}, {"name": "better", "order": "sjf"}],
}


@pytest.fixture
def file(tmp_path):
    def write(data=EXPERIMENT):
        (path := tmp_path / "experiment.json").write_text(json.dumps(data))
        return str(path)

    return write


def test_presets_lists_them_all(capsys):
    assert main(["presets"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[::2]] == list(presets.NAMES)


@pytest.mark.parametrize("name", presets.NAMES)
def test_one_preset_is_printed_as_a_policy_that_means_the_same(capsys, name):
    assert main(["presets", name]) == 0
    printed = capsys.readouterr().out
    [policy] = engine.parse(PolicyFile, read_data(printed.encode())).policies
    assert policy.model_dump(exclude={"preset"}) == Policy(name=name, preset=name).model_dump(exclude={"preset"})
    assert presets.preset(name).approximations[0] in printed
    assert presets.preset(name).evidence in printed


def exported(capsys, path, *flags):
    assert main(["export", path, "--to", "celery", "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def with_policies(*policies):
    return EXPERIMENT | {"policies": [{"preset": "celery"} | policy for policy in policies]}


def test_an_exact_change_warns_of_nothing(capsys, file):
    path = file(with_policies({"name": "Today"}, {"name": "more", "retry": {"max_attempts": 9}}))
    assert main(["export", path, "--policy", "more", "--to", "celery"]) == 0
    printed = capsys.readouterr()
    assert "max_retries=8,  # was 3" in printed.out
    assert printed.err == ""


@pytest.mark.parametrize("name", ["today", "same"])
def test_a_policy_that_does_not_differ_says_so_and_can_be_had_whole(capsys, file, name):
    path = file(with_policies({"name": "today"}, {"name": "same", "retry": {"max_attempts": 4}}))
    assert main(["export", path, "--policy", name, "--to", "celery"]) == 0
    assert all("Nothing to change" in text for text in capsys.readouterr())
    assert "max_retries = 3" in exported(capsys, path, "--policy", name, "--whole")["text"]


@pytest.mark.parametrize("keys", [("scenario", "policies"), ("policies",)])
def test_any_policy_can_be_the_baseline(capsys, file, keys):
    data = with_policies({"name": "today"}, {"name": "a", "timeout": 5}, {"name": "b", "timeout": 7})
    [change] = exported(capsys, file({key: data[key] for key in keys}), "--policy=b", "--baseline=a")["changes"]
    assert (change["on"], change["setting"], change["old"], change["new"]) == ("task", "time_limit", 5, 7)


def test_a_circumstance_is_no_change_and_a_cell_can_be_the_baseline(capsys, file):
    vary = {"scenario.pools.0.speed": [2], "scenario.pools.0.workers": [3, 5]}
    flags = file(with_policies({"name": "today"}) | {"vary": vary}), "--policy=today (speed=2, workers=5)"
    for more, old in (([], 2), (["--baseline=today (speed=2, workers=3)"], 3)):
        answer = exported(capsys, *flags, *more)
        assert answer["changes"] == [{"on": "pool", "name": "workers", "setting": "workers", "old": old, "new": 5}]
        assert answer["cautions"] == []


def test_a_move_to_another_system_is_a_new_configuration(capsys, file):
    assert main(["export", file(), "--policy", "better", "--to", "sidekiq"]) == 0
    printed = capsys.readouterr()
    assert "retry: 4" in printed.out
    assert "does not run on Sidekiq" in printed.err


def test_a_difference_is_told_on_both_streams_and_can_be_simulated(capsys, file, tmp_path):
    nearest = str(tmp_path / "nearest.toml")
    assert main(["export", file(), "--policy", "better", "--to", "sqs", "--nearest", nearest]) == 0
    assert all('order: "sjf" becomes "fifo"' in text for text in capsys.readouterr())
    assert main(["run", nearest, "--json"]) == 0
    assert [cell["name"] for cell in json.loads(capsys.readouterr().out)["cells"]] == ["better", "better on Amazon SQS"]


def test_a_cell_is_exported_with_its_values_and_a_policy_says_that_it_has_none(capsys, file):
    path = file(EXPERIMENT | {"vary": {"policy.retry.max_attempts": [8, 9], "scenario.pools.0.workers": [7]}})
    assert main(["export", path, "--policy", "today (max_attempts=9, workers=7)", "--to", "celery"]) == 0
    printed = capsys.readouterr().out
    assert "max_retries=8,  # was 3" in printed
    assert "as 7 workers  # was 2 workers" in printed
    assert main(["export", path, "--policy", "today", "--to", "celery"]) == 0
    assert 'such as --policy "today (max_attempts=8, workers=7)"' in capsys.readouterr().err


def test_a_file_of_one_policy_needs_no_scenario_and_no_name(capsys, file):
    assert main(["export", file({"policies": [{"retry": {"max_attempts": 26}}]}), "--to", "sidekiq"]) == 0
    assert "retry: 25" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        (EXPERIMENT, "--to celery", "--policy: is required, since there are several: today and better"),
        (EXPERIMENT, "--to celery --policy beter", 'did you mean "better"?'),
        (EXPERIMENT, "--to celery --policy better --baseline tody", '--baseline: unknown policy "tody"'),
        (EXPERIMENT, "--to keda --policy better", '"better" has no autoscaler'),
        (EXPERIMENT, "--to kafka --policy today", "--to: must be one of celery, sidekiq, bullmq, sqs, temporal"),
        (EXPERIMENT, "--to sqs --policy today --nearest FILE", "--nearest: would overwrite"),
        ({"policies": [{}]}, "--to sqs --nearest other.toml", "--nearest: needs a file with a scenario"),
        ({"policies": [{"retry": {"curve": "list"}}]}, "--to sqs", "policies.0.retry.delays: "),
    ],
)
def test_bad_usage_names_its_cause(capsys, file, data, flags, message):
    path = file(data)
    assert main(["export", path, *(path if flag == "FILE" else flag for flag in flags.split())]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert printed.out == ""
