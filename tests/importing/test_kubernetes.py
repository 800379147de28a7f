import json

import pytest

import engine
from engine.importing.assembling import assemble
from engine.importing.figures import Figures, findings_of
from tests.importing.config_files import Imported, deployment, manifests, scaler

WORKER = deployment("mail", "celery -A shop worker -Q mail -c 4", replicas=3, grace=120)
WEB = deployment("web", "gunicorn shop.wsgi --workers 4", ports=[{"containerPort": 80}])
HPA, KEDA = "HorizontalPodAutoscaler", "ScaledObject"


def imported(*objects, **options):
    return Imported({"k8s.yaml": manifests(*objects)}, **options)


def trigger(kind="redis", **metadata):
    return {"type": kind, "metadata": metadata or {"listName": "mail", "listLength": "20"}}


def external(name="celery_queue_length", **target):
    return {"type": "External", "external": {"metric": {"name": name}, "target": target or {"averageValue": "30"}}}


@pytest.mark.parametrize(
    "command",
    [
        "celery -A shop worker -Q a,b -c 6",
        "/venv/bin/celery --app=worker worker --queues=a,b --concurrency=6 -Ofair -E",
        "newrelic-admin run-program python -m celery -A worker worker -Qa,b,c -X c -c6",
        "celery worker -A shop -Q $(QUEUES) --autoscale=6,2",
        ["sh", "-c", "./migrate && exec celery -A shop worker -Q $QUEUES -c ${THREADS:-6} 2>&1 | tee log"],
        ["bash", "-ec", "# Don't start celery worker early.\nsleep 3\ncelery -A shop worker \\\n  $OPTIONS\n"],
    ],
)
def test_a_celery_command_however_it_is_wrapped(command):
    found = imported(deployment("w", command, env={"QUEUES": "a,b", "OPTIONS": "-Q a,b -c 6"}), WEB)
    assert found.sizes == {"w": (2, 6, ["a", "b"])}
    assert found.policy["preset"] == "celery"


def test_workers_that_differ_give_settings_to_their_own_queues():
    found = imported(
        deployment("a", "celery worker -Q a -c 2 --prefetch-multiplier 1 --soft-time-limit 50 --time-limit 60"),
        deployment("b", "celery worker -Q b -c 2 --time-limit 60 --max-tasks-per-child 100"),
        deployment("c", "celery worker -Q c -c 2 --time-limit 60 -P threads"),
        deployment("d", "celery worker -Q d -c 2 -P solo"),
        deployment("celery-beat", "celery -A shop beat"),
        deployment("celery-flower", "celery -A shop flower"),
    )
    rules = [found.rules(queue) for queue in "abc"]
    assert [(each.delivery.prefetch, each.timeout, each.has_hard_timeout) for each in rules] == [
        (1, 50, False),
        (4, 60, True),
        (4, None, False),
    ]
    assert {name: size[1] for name, size in found.sizes.items()} == {"a": 2, "b": 2, "c": 2, "d": 1}
    assert found.pools["b"]["recycle_after"] == 100


def test_rq_takes_its_queues_as_arguments():
    found = imported(
        deployment("a", "rq worker --url $(URL) --with-scheduler high low"),
        deployment("b", "rq worker-pool -n 3 bulk"),
        deployment("c", "python manage.py rqworker"),
    )
    assert found.sizes == {"a": (2, 1, ["high", "low"]), "b": (6, 1, ["bulk"]), "c": (2, 1, ["default"])}


def test_a_config_map_gives_variables():
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"N": "9", "Q": "x"}}
    env = {"QUEUE": {"configMapKeyRef": {"name": "m", "key": "Q"}}}
    worker = deployment("w", "celery worker -c $(N) -Q $(QUEUE)", env=env, envFrom=[{"configMapRef": {"name": "m"}}])
    assert imported(worker, settings).sizes == {"w": (2, 9, ["x"])}
    assert 'The concurrency of "w"' in imported(worker).unknowns


def test_no_secret_is_kept():
    env = {"URL": "redis://:hunter2@redis/0", "PASSWORD": "hunter2"}
    found = imported(
        deployment("a", "celery -b $(URL) worker -Q $(URL) -c $(PASSWORD) -P $(PASSWORD)", env=env),
        deployment("b", "rq worker --url $(URL) --secret $(PASSWORD) q", env=env),
        deployment("c", "sidekiq -c $(PASSWORD) -q $(URL) -t $(PASSWORD)", env=env),
        scaler(KEDA, "a", triggers=[trigger("rabbitmq", host="amqp://u:hunter2@rabbit", queueName="q")]),
    )
    assert "hunter2" not in repr((found.found, found.assembled))
    with pytest.raises(engine.SpecError) as error:
        Imported({"k8s.yaml": "apiVersion: v1\nvalue: 'hunter2\n"})
    assert "hunter2" not in str(error.value)


def test_keda_is_read_and_the_hpa_that_it_made_is_not():
    keda = scaler(KEDA, "mail", triggers=[trigger()], maxReplicaCount=12, pollingInterval=10)
    its_hpa = scaler(HPA, "mail", minReplicas=1, maxReplicas=12, metrics=[external("s0-redis-mail")])
    listing = {"apiVersion": "v1", "items": [its_hpa, WEB, WORKER, keda], "kind": "List"}
    found = Imported({"cluster.json": listing})
    assert found.sizes == {"mail": (3, 4, ["mail"])}
    assert found.policy["autoscale"] == [
        {"pool": "mail", "like": "keda", "min": 0, "max": 12, "poll": 10, "signal": "ready", "target": 20}
    ]
    assert found.sources["policy.autoscale.mail.max"] == "cluster.json, ScaledObject scaler-4.spec.maxReplicaCount"


@pytest.mark.parametrize(
    ("given", "signal", "target"),
    [
        (trigger("aws-sqs-queue", queueURL="https://sqs/1/mail"), "ready_and_running", 5),
        (trigger("aws-sqs-queue", queueURL="mail", scaleOnInFlight="false"), "ready", 5),
        (trigger("rabbitmq", queueName="mail", mode="QueueLength", value="7.5", protocol="amqp"), "ready", 7.5),
        (trigger("rabbitmq", queueName="mail", protocol="http"), "ready_and_running", 20),
        (trigger("prometheus", query="sum(celery_queue_length)", threshold="40"), "ready", 40),
        (trigger("prometheus", query="sidekiq_queue_latency", threshold="9") | {"metricType": "Value"}, "age", 9),
        (trigger("prometheus", query="queue_latency_ms", threshold="9000") | {"metricType": "Value"}, "age", 9),
        (trigger("prometheus", query='queue_length{vhost="/1", q=~"a *"}', threshold="4"), "ready", 4),
    ],
)
def test_what_a_trigger_counts(given, signal, target):
    (scale,) = imported(WORKER, scaler(KEDA, "mail", triggers=[given])).policy["autoscale"]
    assert (scale["signal"], scale["target"]) == (signal, target)


def test_of_several_triggers_the_lowest_target_stands_and_the_rest_is_said():
    triggers = [trigger(), trigger(listName="mail", listLength="8"), trigger("cron", desiredReplicas="5")]
    found = imported(WORKER, scaler(KEDA, "mail", triggers=triggers))
    assert found.policy["autoscale"][0]["target"] == 8
    assert "largest demand of its 2 metrics" in found.unknowns
    assert "the cron trigger, which is left out" in found.unknowns


def test_a_scaler_goes_by_its_target_and_not_by_its_name():
    keda = scaler(KEDA, "other", triggers=[trigger(listName="bull:video:wait")])
    keda["metadata"]["name"] = "mail"
    found = imported(WORKER, deployment("other", "node dist/main.js"), keda)
    assert [each["pool"] for each in found.policy["autoscale"]] == ["other"]
    assert found.pools["other"]["queues"] == ["video"]


def test_a_scaler_with_no_target_is_a_pool_only_where_no_deployment_is_given():
    keda = scaler(KEDA, "mial", triggers=[trigger()])
    assert imported(keda).policy["autoscale"][0]["pool"] == "mial"
    found = imported(WORKER, keda)
    assert list(found.pools) == ["mail"]
    assert 'its target "mial" is in none of the files' in found.unknowns


def test_an_hpas_behavior_in_either_version():
    behavior = {
        "scaleUp": {"stabilizationWindowSeconds": 30, "policies": [{"type": "Pods", "value": 8, "periodSeconds": 60}]},
        "scaleDown": {"stabilizationWindowSeconds": 600},
    }
    sizes = {"minReplicas": 4, "maxReplicas": 9}
    new = scaler(HPA, "mail", metrics=[external(averageValue="2500m")], behavior=behavior, **sizes)
    metrics = [{"type": "External", "external": {"metricName": "queue_length", "targetAverageValue": "2500m"}}]
    notes = {"metrics": json.dumps(metrics), "behavior": json.dumps(behavior).replace('"s', '"S').replace('"p', '"P')}
    old = scaler(HPA, "mail", {f"autoscaling.alpha.kubernetes.io/{key}": each for key, each in notes.items()}, **sizes)
    expected = {"pool": "mail", "like": "hpa", "min": 4, "max": 9, "signal": "ready", "target": 2.5}
    for each in (new, old):
        found = imported(WORKER, each)
        assert found.policy["autoscale"] == [expected | {"stabilize_up": 30, "step_up": 2, "stabilize": 600}]
        assert found.pools["mail"]["workers"] == 4


def test_a_scaler_that_may_not_shrink_never_does():
    hpa = scaler(HPA, "mail", maxReplicas=9, metrics=[external()], behavior={"scaleDown": {"selectPolicy": "Disabled"}})
    data = imported(WORKER, hpa).assembled.experiment
    data["scenario"]["duration"] = "1h"
    (cell,) = engine.run(engine.parse(engine.Experiment, data | {"replications": 1}), threads=1).cells
    assert cell.metrics["workers_mean"] == pytest.approx(3)


@pytest.mark.parametrize(
    "given",
    [
        scaler(HPA, "mail", maxReplicas=9, targetCPUUtilizationPercentage=70),
        scaler(HPA, "mail", maxReplicas=9, metrics=[{"type": "Resource", "resource": {"name": "cpu"}}]),
        scaler(KEDA, "mail", triggers=[trigger("cpu", value="70")]),
        scaler(KEDA, "mail", triggers=[trigger("rabbitmq", queueName="mail", mode="MessageRate", value="5")]),
        scaler(KEDA, "mail", {"autoscaling.keda.sh/paused": "true"}, triggers=[trigger()]),
    ],
)
def test_a_scaler_that_follows_no_backlog_is_not_made_into_one(given):
    found = imported(WORKER, given)
    assert "autoscale" not in found.policy
    assert found.pools["mail"]["workers"] == 3
    assert "The pool keeps one size" in found.unknowns


def test_one_name_in_two_namespaces_is_two_pools_and_one_object_twice_is_one():
    first, second = (deployment("w", f"celery worker -c 1 -Q {name}", namespace=name) for name in "ab")
    assert list(imported(first, second, first).pools) == ["a/w", "b/w"]


@pytest.mark.parametrize("queues", ["", "-Q mail"])
def test_production_and_staging_are_not_added_up(queues):
    with pytest.raises(engine.SpecError, match='the namespaces "prod", "staging"; give one'):
        imported(*(deployment("w", f"celery worker {queues}", namespace=name) for name in ("prod", "staging")))


@pytest.mark.parametrize("query", ["sum(celery_queue_length) / 16", "celery_queue_length*2", "queue_length / workers"])
def test_a_query_that_scales_its_count_is_no_count_of_jobs(query):
    found = imported(WORKER, scaler(KEDA, "mail", triggers=[trigger("prometheus", query=query, threshold="1")]))
    assert "autoscale" not in found.policy
    assert "a formula in the prometheus trigger" in found.unknowns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (manifests(WEB), "no worker and no SQS queue"),
        (manifests(deployment("w", "celery worker", replicas=0)), "has no replicas"),
        (manifests(deployment("w", "celery worker", replicas="few")), r"Deployment w.spec.replicas: must be a number"),
        ("apiVersion: apps/v1\nspec:\n  replicas: {{ .Values.replicas }}\n", "helm template"),
        ("{{- if .Values.on }}\napiVersion: apps/v1\n{{- end }}\n", "helm template"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(engine.SpecError, match=message):
        Imported({"k8s.yaml": text})


def test_a_celery_worker_that_names_no_queue_leaves_others_theirs():
    found = imported(deployment("rest", "celery worker -c 2"), WORKER, queues=["celery", "mail", "sms"])
    assert found.sizes == {"rest": (2, 2, ["celery", "sms"]), "mail": (3, 4, ["mail"])}
    assert 'It is taken to serve all but "mail"' in found.unknowns
    found = imported(deployment("rest", "celery worker -c 2 -X sms"), WORKER, queues=["celery", "mail", "sms"])
    assert found.pools["rest"]["queues"] == ["celery", "mail"]
    assert found.pools["unknown workers"]["queues"] == ["sms"]


@pytest.mark.parametrize("queues", ["", "-Q celery"])
def test_jobs_of_no_known_queue_join_celerys_default_and_that_is_said(queues):
    configs = imported(WORKER, deployment("rest", f"celery worker -c 2 {queues}")).found
    found = assemble([configs, findings_of(Figures(rate=1, run_mean=1))])
    assert found.experiment["scenario"]["job_types"][0]["queue"] == "celery"
    assert [pool["name"] for pool in found.experiment["scenario"]["pools"]] == ["rest"]
    assert any('"celery" stands in' in each.what for each in found.unknowns)


def test_celerys_own_small_q_keeps_the_queues():
    assert imported(deployment("w", "celery worker -Q big -q -c 16")).sizes == {"w": (2, 16, ["big"])}


def test_airflow_names_its_queues_with_a_small_q():
    assert imported(deployment("w", "airflow celery worker -q big -c 16")).sizes == {"w": (2, 16, ["big"])}


def test_workers_that_a_script_starts_side_by_side_are_all_pools():
    first, second = "celery worker -Q a -c 4", "celery worker -Q b -c 8"
    found = imported(deployment("w", ["sh", "-c", f"{first} & {second} 2>&1 & wait"]))
    assert list(found.sizes.values()) == [(2, 4, ["a"]), (2, 8, ["b"])]
    found = imported(deployment("w", ["sh", "-c", f'if [ "$A" ]; then {first}; else {second}; fi']))
    assert found.sizes == {"w": (2, 4, ["a"])}
    assert "Which of the 2 worker commands" in found.unknowns


def test_settings_that_the_model_cannot_give_to_one_pool_are_listed():
    found = imported(WORKER, deployment("b", "celery worker -Q mail -c 1 --time-limit 9"))
    assert 'timeout = 9 (k8s.yaml, Deployment b, --time-limit), which "mail" does not have' in found.unknowns
    found = imported(WORKER, deployment("b", "celery worker -c 1 --time-limit 9"), queues=["celery", "mail"])
    assert "Which jobs have timeout = 9" in found.unknowns
    pools = [deployment(name, f"sidekiq -q x,{x} -q y,{y}") for name, x, y in (("a", 5, 1), ("b", 10, 2), ("c", 1, 5))]
    found = imported(*pools)
    assert found.policy["weights"] == {"x": 5, "y": 1}
    assert [name for name in "abc" if f'The weights of "{name}"' in found.unknowns] == ["c"]


def test_a_grace_period_counts_with_no_autoscaler_too():
    assert imported(WORKER).pools["mail"]["grace"] == 120
    assert imported(deployment("w", "celery worker -Q a")).pools["w"]["grace"] == 30
    for grace, then in ((20, "crash"), (30, "requeue")):
        assert imported(deployment("w", "sidekiq -q a -t 25", grace=grace)).rules("a").delivery.on.deploy == then


def test_typed_workers_are_those_of_every_capsule():
    file = ":concurrency: 9\n:capsules:\n  :one:\n    :concurrency: 1\n    :queues: [x]\n"
    found = assemble([Imported({"sidekiq.yml": file}).found, findings_of(Figures(workers=4))])
    assert [(pool["workers"], pool["concurrency"]) for pool in found.experiment["scenario"]["pools"]] == [
        (4, 9),
        (4, 1),
    ]


def test_an_autoscalers_key_can_be_varied_as_its_origin_names_it():
    found = imported(WORKER, scaler(KEDA, "mail", triggers=[trigger()]))
    key = "policy.autoscale.mail.max"
    assert key in found.sources
    plan = engine.plan(engine.parse(engine.Experiment, found.assembled.experiment | {"vary": {key: [5, 7]}}))
    assert [cell.setup.policy.autoscalers[0].max for cell in plan.cells] == [5, 7]


@pytest.mark.parametrize(("workers", "note"), [(13, "above its autoscaler's max of 12"), (1, "below"), (12, None)])
def test_typed_workers_outside_the_autoscalers_range_are_noted(workers, note):
    keda = scaler(KEDA, "mail", triggers=[trigger()], minReplicaCount=2, maxReplicaCount=12)
    found = assemble([imported(WORKER, keda).found, findings_of(Figures(workers=workers))])
    notes = [each.what for each in found.unknowns if "The autoscaler sets its size" in each.what]
    assert [note in each for each in notes] == [True] * bool(note)
