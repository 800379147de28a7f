"""How the workers and settings that a newer upload was told, by a recording or a file, differ from a model's."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from engine.importing.assembling import Claim, Origin
from engine.importing.refreshing import ImportedModel
from engine.spec.experiment import Experiment
from engine.spec.policy import Policy, PresetRules, QueueRules
from engine.spec.scenario import JobType, Pool
from engine.units import counted, listed

_TOLD = ("configured", "reported", "typed")  # As against what was worked out, or stands in.


class _Told(NamedTuple):
    claim: Claim
    is_overruled: bool  # By what the jobs showed.


def tells_settings(model: ImportedModel) -> bool:
    return any(_is_told(model, key) for key in model.origins if key != "policy.preset")


def setting_differences(
    own: Experiment, types: Sequence[str], new: ImportedModel, old: ImportedModel | None
) -> list[str]:
    """In words. `own` has one policy."""
    return [*_other_queues(own, types, new), *_other_workers(own, types, new), *_other_rules(own, types, new, old)]


def _queues(experiment: Experiment, types: Sequence[str]) -> dict[str, str]:
    declared = {each.name: each.queue for each in experiment.scenario.job_types}
    return {name: experiment.policies[0].routes.get(name, declared[name]) for name in types}


def _their_queue(new: ImportedModel, name: str) -> str:
    queue: str = new.today.routes.get(name) or new.types.get(name, {}).get("queue", JobType().queue)
    return queue


def _other_queues(recorded: Experiment, types: Sequence[str], new: ImportedModel) -> Iterator[str]:
    own = _queues(recorded, types)
    # A model that was written by hand may have queues of its own naming.
    known = {_their_queue(new, name) for name in own} & set(own.values()) - {JobType().queue}
    for name, queue in own.items() if known else ():
        origin = new.origins.get(f"scenario.job_types.{name}.queue")
        if origin and origin.basis == "observed" and origin.value != queue:
            yield f"{name} joins the queue {origin.value} in production, and {queue} in the model"


def _other_workers(recorded: Experiment, types: Sequence[str], new: ImportedModel) -> Iterator[str]:
    policy, own_queues = recorded.policies[0], _queues(recorded, types)
    their_queues = {name: _their_queue(new, name) for name in types}
    own_pools = policy.pools or recorded.scenario.pools
    their_pools = [Pool.model_validate(each) for each in new.scenario.get("pools", ())]
    varied = {each.path[1] for each in new.unknowns if each.path[:1] == ("autoscale",) and len(each.path) > 1}
    differences: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for queue, own_queue in dict.fromkeys((their_queues[name], own_queues[name]) for name in types):
        theirs, own = _serving(their_pools, queue), _serving(own_pools, own_queue)
        keys = [
            key
            for key in ("workers", "concurrency")
            if theirs and all(_is_told(new, f"scenario.pools.{each.name}.{key}") for each in theirs)
        ]
        scalers = _scalers(new.today, theirs), _scalers(policy, own)
        if any(scalers) or any(each.name in varied for each in theirs):
            keys = [key for key in keys if key != "workers"]
        sizes = _size(theirs, keys), _size(own, keys)
        if keys and sizes[0] != sizes[1]:
            differences[sizes][queue] = None
        elif scalers[0] and scalers[0] != scalers[1]:
            differences[scalers[0], scalers[1] or "no autoscaler"][queue] = None
    for (real, modelled), queues in differences.items():
        subject = f"The queue {listed([*queues])} has" if len(queues) == 1 else f"The queues {listed([*queues])} have"
        yield f"{subject} {real} in production, and {modelled} in the model"


def _serving(pools: Sequence[Pool], queue: str) -> list[Pool]:
    return [each for each in pools if queue in (each.queues or [queue])]


def _scalers(policy: Policy, pools: Sequence[Pool]) -> str:
    names = {None, *(each.name for each in pools)}
    return listed(sorted(f"from {e.min} to {e.max} workers" for e in policy.autoscalers if e.pool in names))


def _size(pools: Sequence[Pool], keys: Sequence[str]) -> str:
    """As far as `keys` tell it."""
    workers: Counter[str] = Counter()
    for each in pools:
        workers[f" of {counted(each.concurrency, 'slot')}" * ("concurrency" in keys)] += each.workers
    counts = sorted(workers.items())
    return listed([(counted(count, "worker") if "workers" in keys else "workers") + slots for slots, count in counts])


def _other_rules(
    recorded: Experiment, types: Sequence[str], new: ImportedModel, old: ImportedModel | None
) -> Iterator[str]:
    policy, theirs = recorded.policies[0], new.today
    if _is_told(new, "policy.preset") and policy.preset not in (None, theirs.preset):
        yield f"Production runs {theirs.preset}, and the model {policy.preset}"
        return
    differences: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for name, own_queue in _queues(recorded, types).items():
        queue, own = _their_queue(new, name), _settings_of(policy.rules_for(own_queue, name))
        for key, value in _settings_of(theirs.rules_for(queue, name)).items():
            if value != own[key] and _is_evidence(new, old, queue, name, key):
                differences[key, _shown(value), _shown(own[key])].append(name)
    for queue in dict.fromkeys(_their_queue(new, name) for name in types):
        weights = [each.weights.get(queue, 1) for each in (theirs, policy)]
        if _is_told(new, f"policy.weights.{queue}") and weights[0] != weights[1]:
            differences["weights", _shown(weights[0]), _shown(weights[1])].append(queue)
    for (key, real, modelled), names in differences.items():
        whose = "" if len(names) == len(types) > 1 else f" of {listed(names)}"
        yield f"The setting {key}{whose} is {real} in production, and {modelled} in the model"


def _is_evidence(new: ImportedModel, old: ImportedModel | None, queue: str, name: str, key: str) -> bool:
    """Whether the new upload's value of a setting is production's own word, and not a guess or a stand-in."""
    now, then = _told(new, queue, name, key), old and _told(old, queue, name, key)
    if not now:
        was_dropped = bool(then and then.claim.basis == "reported" and not then.is_overruled)
        return was_dropped and _reports_rules(new) and not _origins(new, queue, name, key)
    # The jobs, or the user, may have known better than a source that has not changed.
    is_known = then and then.claim.value == now.claim.value and (then.is_overruled or then.claim.basis == "configured")
    return not (now.is_overruled or is_known)


def _shown(value: Any) -> str:
    if value is None:
        return "not set"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value).strip('"')


def _is_told(model: ImportedModel, key: str) -> bool:
    return key in model.origins and model.origins[key].basis in _TOLD


def _origins(model: ImportedModel, queue: str, job_type: str, key: str) -> list[Origin]:
    """All that bears on one setting of a job type. The first is in force."""
    places = f"policy.types.{job_type}", f"policy.queues.{queue}", "policy"
    return [model.origins[path] for place in places if (path := f"{place}.{key}") in model.origins]


def _told(model: ImportedModel, queue: str, job_type: str, key: str) -> _Told | None:
    claims = [claim for each in _origins(model, queue, job_type, key) for claim in (each, *each.overruled)]
    return next((_Told(each, each is not claims[0]) for each in claims if each.basis in _TOLD), None)


def _reports_rules(model: ImportedModel) -> bool:
    rules = (each for key, each in model.origins.items() if key.startswith("policy.") and key != "policy.preset")
    return any(each.basis == "reported" for each in rules)


def _settings_of(rules: QueueRules) -> dict[str, Any]:
    """By dotted key, such as "retry.base"."""
    return dict(_flat(rules.model_dump(mode="json", include=set(PresetRules.model_fields))))


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and key in ("retry", "delivery", "on", "limits", "platform"):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
