import pytest
import yaml

import engine
from engine.export import export
from engine.export.candidates import Candidate
from tests.export.exporting import HOSTILE, change

ONE = {"jobs": 200, "job_types": [{"rate": 5, "queue": "mail"}], "pools": [{"name": "mail-worker"}]}
TWO = ONE | {"job_types": [{"name": name, "rate": 1, "queue": name} for name in "ab"]}
KEDA = {"like": "keda", "max": 10}


def scaled(old, new, system="keda", scenario=ONE, preset="sidekiq"):
    today = None if old is None else {"preset": preset, "autoscale": old or None}
    return change(today, {"preset": preset, "autoscale": new or None}, system, scenario)


def documents(exported):
    return list(yaml.safe_load_all(exported.text))


@pytest.mark.parametrize("today", [None, {}])
def test_a_new_scaler_is_a_manifest_that_leaves_kedas_defaults_unset(today):
    exported = scaled(today, KEDA | {"cooldown": 60})
    metadata = {"address": "replace-me.invalid:6379", "listName": "queue:mail", "listLength": "5"}
    assert documents(exported)[0]["spec"] == {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "mail-worker"},
        "minReplicaCount": 0,
        "maxReplicaCount": 10,
        "cooldownPeriod": 60,
        "triggers": [{"type": "redis", "metricType": "AverageValue", "metadata": metadata}],
    }
    assert exported.gaps == []


def test_several_queues_are_added_up_as_in_the_simulation():
    spec = documents(scaled(None, KEDA, scenario=TWO))[0]["spec"]
    assert spec["advanced"]["scalingModifiers"]["formula"] == " + ".join(each["name"] for each in spec["triggers"])
    assert [each["metadata"]["listName"] for each in spec["triggers"]] == ["queue:a", "queue:b"]


@pytest.mark.parametrize(
    ("preset", "signal", "kind", "metric_type"),
    [
        ("sidekiq", "ready_and_running", "prometheus", "AverageValue"),
        ("sidekiq", "age", "prometheus", "Value"),
        ("sqs", "ready", "aws-sqs-queue", "AverageValue"),
        ("river", "ready", "prometheus", "AverageValue"),
    ],
)
def test_a_signal_that_the_broker_lacks_comes_from_prometheus(preset, signal, kind, metric_type):
    [manifest] = documents(scaled(None, KEDA | {"signal": signal, "target": 30}, preset=preset))
    [trigger] = manifest["spec"]["triggers"]
    assert (trigger["type"], trigger["metricType"]) == (kind, metric_type)


def test_what_an_hpa_cannot_do_is_listed_and_can_be_simulated():
    exported = scaled(None, KEDA | {"interval": 5, "step_up": 2, "stabilize": "2h"}, "hpa")
    gaps = {gap.key.rpartition(".")[2]: gap.exported for gap in exported.gaps}
    assert gaps == {"like": '"hpa"', "min": "1", "interval": "15", "step_up": "6", "stabilize": "3600"}
    spec = documents(exported)[0]["spec"]
    assert spec["behavior"]["scaleUp"] == {"policies": [{"type": "Pods", "value": 6, "periodSeconds": 15}]}
    nearest = engine.plan(exported.trial(engine.parse(engine.Experiment, {"scenario": ONE}))).cells[1]
    again = export(Candidate.of(nearest), "hpa")
    assert (again.gaps, again.code) == ([], exported.code)


def test_an_existing_scaler_gets_a_patch_that_unsets_what_returns_to_its_default():
    [patch] = documents(scaled(KEDA | {"cooldown": 60, "poll": 5}, KEDA | {"max": 20, "poll": 5}))
    assert patch["spec"] == {"maxReplicaCount": 20, "cooldownPeriod": None}


def test_a_new_target_leaves_the_triggers_address_alone_and_checks_the_old_one():
    path = "/spec/triggers/0/metadata/listLength"
    assert documents(scaled(KEDA | {"target": 8}, KEDA | {"target": 2})) == [
        [
            {"op": "test", "path": "/spec/triggers/0/type", "value": "redis"},
            {"op": "test", "path": path, "value": "8"},
            {"op": "add", "path": path, "value": "2"},
        ]
    ]


@pytest.mark.parametrize(
    ("old", "new", "caution"),
    [
        (KEDA, {}, "Delete the autoscaler"),
        ({"like": "hpa", "max": 5}, KEDA, "the two will fight"),
        (KEDA, KEDA | {"signal": "age", "target": 9}, "No patch sets that"),
        (KEDA, KEDA | {"grace": 90}, "terminationGracePeriodSeconds"),
    ],
)
def test_what_no_patch_can_do_is_told(old, new, caution):
    assert caution in scaled(old, new).cautions[0]


def test_the_same_scaler_is_no_change():
    assert scaled(KEDA | {"interval": 5}, KEDA | {"interval": 5}).changes_nothing


@pytest.mark.parametrize("system", ["keda", "hpa"])
def test_a_name_that_is_no_deployments_gets_a_placeholder(system):
    pools = [{"name": name, "queues": [name]} for name in HOSTILE]
    policy = {"preset": "rq", "pools": pools, "autoscale": [KEDA | {"pool": name} for name in HOSTILE]}
    manifests = documents(change(None, policy, system))
    assert {each["spec"]["scaleTargetRef"]["name"] for each in manifests} == {"replace-me"}
    assert len({each["metadata"]["name"] for each in manifests}) == len(HOSTILE)


def test_a_policy_with_no_scenario_has_manifests_too():
    assert documents(scaled(None, KEDA | {"pool": "mail"}, scenario=None))[0]["metadata"]["name"] == "mail"
