"""A sandbox's beginning, its new beginnings, and the scenario that it leaves."""

from typing import Any
from uuid import UUID

from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.db.models import F
from django.shortcuts import get_object_or_404
from django.utils import timezone

import engine
from engine.planning.resolved_cell import ResolvedCell
from engine.spec.errors import spec_error
from engine.spec.experiment import with_presets_expanded
from engine.spec.parsing import to_data
from experiments.models import Sandbox, SavedPolicy, SavedScenario
from experiments.sandbox import limits, past
from experiments.sandbox.action_log import ActionLog
from experiments.sandbox.transactions import SandboxTransaction, durably, transact


def _lognormal(p50: float, p95: float) -> dict[str, Any]:
    return {"dist": "lognormal", "p50": p50, "p95": p95}


# Slow enough to follow by eye, and busy enough that a lost worker or an outage shows at once.
DEFAULT: dict[str, Any] = {
    "name": "Sandbox",
    "scenario": {
        "job_types": [
            {"name": "e-mail", "rate": 0.6, "duration": _lognormal(1.5, 3), "fail_rate": 0.05, "dependency": "mail"},
            {"name": "SMS", "rate": 0.4, "duration": _lognormal(0.8, 2), "fail_rate": 0.1},
            {"name": "report", "rate": 0.08, "duration": _lognormal(10, 18), "poison_rate": 0.1},
            {"name": "webhook", "rate": 0.5, "duration": _lognormal(1, 4), "fail_rate": 0.25, "dependency": "partner"},
        ],
        "pools": [{"workers": 6}],
        "dependencies": [{"name": "mail"}, {"name": "partner"}],
    },
    "policies": [
        {
            "name": "Sandbox policy",
            "retry": {"max_attempts": 3, "base": 2, "cap": 30, "jitter": "equal"},
            "delivery": {"lease": 30},
        }
    ],
}


def create(user: User, experiment: engine.Experiment) -> Sandbox:
    """Its clock starts at once. Raises SpecError."""
    if len(experiment.policies) > 1:
        raise spec_error(("policies",), f"a sandbox has one policy, not {len(experiment.policies):,}")
    if experiment.vary:
        raise spec_error(("vary",), "a sandbox has one scenario and one policy, so nothing can vary")
    incidents = len(experiment.scenario.incidents)
    limits.check(incidents, limits.MAX_OWN_INCIDENTS, "scripted incidents", ("scenario", "incidents"))
    resolved = ActionLog.of(experiment, limits.LONGEST_SECONDS * 10**6).base.resolved
    length_us = limits.length_us(experiment.scenario, resolved)
    action_log = ActionLog.of(experiment, length_us)
    limits.check_size(action_log.base)
    limits.check_slots(action_log.base)
    name = experiment.name if "name" in experiment.model_fields_set else DEFAULT["name"]
    spec = with_presets_expanded(experiment)
    _fix_partitions(spec, action_log.base)
    with durably():
        return Sandbox.objects.create(
            author=user,
            name=name,
            spec=spec,
            engine_version=engine.ENGINE_VERSION,
            length_us=length_us,
            clock_read_at=timezone.now(),
        )


def _fix_partitions(spec: dict[str, Any], setup: ResolvedCell) -> None:
    """Left out, their count follows the pool's largest size, so a resize would change what was already shown."""
    for queue, rules in enumerate(setup.rules):
        if rules.partitions and rules.partitions.count is None:
            own = spec["policies"][0].setdefault("queues", {}).setdefault(setup.queue_names[queue], {})
            own["partitions"] = to_data(rules.partitions) | {"count": setup.partition_count(queue)}


def reset(sandbox_id: UUID, user: User) -> None:
    """Back to time 0 with an empty log, under today's engine. The clock keeps its speed, and stays paused if it was."""
    with durably(), transaction.atomic():
        sandbox = get_object_or_404(Sandbox.objects.select_for_update(), pk=sandbox_id)
        sandbox.check_can_change(user)
        sandbox.actions.all().delete()
        Sandbox.objects.filter(pk=sandbox_id).update(
            clock_us=0,
            clock_read_at=timezone.now(),
            action_count=0,
            engine_version=engine.ENGINE_VERSION,
            resets=F("resets") + 1,
            version=F("version") + 1,
        )


def delete(sandbox_id: UUID, user: User | AnonymousUser) -> None:
    with transaction.atomic():
        sandbox = get_object_or_404(Sandbox.objects.select_for_update(), pk=sandbox_id)
        sandbox.check_can_delete(user)
        sandbox.delete()


def as_experiment(txn: SandboxTransaction, action_log: ActionLog | None = None) -> engine.Experiment:
    """What has happened so far. With the sandbox's own log, its first replication is that past, job for job."""
    policy = txn.action_log.base.policy
    scenario = past.scenario_so_far(action_log or txn.action_log, txn.now_us)
    # What was done to the workers names the policy's pools, if it has its own.
    scenario = scenario.model_copy(update={"pools": policy.pools}) if policy.pools else scenario
    data = to_data(scenario)
    # A receive names the queue that the policy sent the job to, which must then exist under any policy.
    if policy.routes and any(incident.kind == "receive" for incident in scenario.incidents):
        # But a queue that the policy has settings for must go on existing too.
        moved = (each for each in scenario.job_types if each.queue not in {*policy.queues, *policy.weights})
        queues = {each.name: policy.routes.get(each.name, each.queue) for each in moved}
        data["job_types"] = [
            to_data(each) | {"queue": queues.get(each.name, each.queue)} for each in scenario.job_types
        ]
    del data["warmup"], data["until"]
    return engine.parse(engine.Experiment, txn.sandbox.spec | {"name": txn.sandbox.name, "scenario": data})


def save_as_scenario(sandbox_id: UUID, user: User, name: str) -> tuple[SavedScenario, SavedPolicy]:
    """With its policy, which is what others will be compared with. Raises SpecError."""
    experiment = transact(sandbox_id, lambda txn: as_experiment(txn, past.without_sent_back(txn)))
    name = engine.parse(engine.Experiment, {"name": name, "scenario": {}}).name
    description = f"Saved from the sandbox “{experiment.name}”."
    policy = experiment.policies[0]
    scenario = SavedScenario(author=user, name=name, description=description, spec=to_data(experiment.scenario))
    own = experiment.scenario
    generates = any(each.rate or each.every or each.cron for each in own.job_types)
    if not (own.trace or generates or any(i.kind == "inject" for i in own.incidents)):
        raise spec_error((), "it has had no job yet, so there is nothing to compare policies on")
    scenario.check_spec()
    rules = to_data(policy)
    kept = next((each for each in SavedPolicy.objects.filter(name=policy.name) if each.spec == rules), None)
    with transaction.atomic():
        scenario.save()
        return scenario, kept or SavedPolicy.objects.create(
            author=user, name=policy.name, description=description, spec=rules
        )
