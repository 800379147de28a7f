"""From a schedule to the experiment that it stands for at this moment."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from typing import Any, TypedDict

from pydantic_core import to_json

import engine
from engine.spec.audit import Survive, stated_sizes
from engine.spec.errors import Problem, spec_error
from engine.spec.experiment import with_presets_expanded
from engine.spec.parsing import to_data
from engine.units import counted
from experiments.builder.catalogue import ListedPolicy, find_policy
from experiments.models import Schedule, Trace

POLICY = "policy:"


class Input(TypedDict):
    """Results can differ only if an `identity` or the seed does. The rest is for people."""

    name: str
    version: str
    identity: str


@dataclass(frozen=True)
class Current:
    experiment: engine.Experiment  # With the scenario as it is saved, whatever the upload.
    inputs: dict[str, Input]
    upload: Trace | None


def policy_references(inputs: dict[str, Input]) -> list[str]:
    """In the order of the experiment's cells."""
    return [key.removeprefix(POLICY) for key in inputs if key.startswith(POLICY)]


def current(schedule: Schedule) -> Current:
    """Raises SpecError, with problems whose paths begin with a field of the schedule."""
    if (scenario := schedule.scenario) is None:
        raise spec_error(("scenario",), "it has been deleted; choose another")
    policies = [_policy(reference, name) for reference, name in schedule.policies.items()]
    data: dict[str, Any] = {
        "name": schedule.name,
        **({"replications": schedule.replications} if schedule.replications else {}),
        **({"objective": schedule.objective} if schedule.objective else {}),
        "require": schedule.requirements,
        "scenario": dict(scenario.spec),
        "policies": [to_data(each.policy) for each in policies],
    }
    if schedule.is_audit:
        if len(policies) > 1:
            raise spec_error(("policies",), "an audit is of one policy; make a schedule for each")
        data["audit"] = {"survive": to_data(_survive(schedule))}
    elif schedule.survive:
        raise spec_error(("survive",), "only an audit uses this; tick “Audit it”, or leave this empty")
    trace = _newest(schedule) if schedule.trace_name else None
    if schedule.fresh_seed:
        data["scenario"]["seed"] = secrets.randbits(31)
    experiment = engine.parse(engine.Experiment, data)

    inputs = {"scenario": _input(f"Scenario “{scenario.name}”", f"version {scenario.version}", scenario.spec)}
    if trace:
        inputs["trace"] = _input(f"Trace “{trace.name}”", f"upload of {trace.created_at:%Y-%m-%d %H:%M} UTC", trace.pk)
    for each, rules in zip(policies, with_presets_expanded(experiment)["policies"], strict=True):
        version = f"version {each.saved.version}" if each.saved else "built in"
        inputs[POLICY + each.reference] = _input(f"Policy “{each.policy.name}”", version, rules | {"name": ""})
    inputs["objective"] = _input("Objective", experiment.objective)
    inputs["require"] = _input("Requirements", ", ".join(experiment.require) or "none")
    if schedule.is_audit:
        del inputs["objective"]
        inputs["audit"] = _input("Audit", f"must survive {schedule.survive}" if schedule.survive else "at usual sizes")
    seed = "a fresh seed" if schedule.fresh_seed else "the scenario's seed"
    stated = experiment.replications
    replications = counted(stated, "replication") if stated else "as many replications as the answer needs,"
    inputs["chance"] = _input("Chance", f"{replications} with {seed}")
    inputs["engine"] = _input("Engine", f"version {engine.ENGINE_VERSION}")
    return Current(experiment, inputs, trace)


def _survive(schedule: Schedule) -> Survive:
    pairs = re.sub(r"\s*=\s*", "=", schedule.survive).replace(",", " ").split()
    sizes = stated_sizes(pairs, ("survive",))
    try:
        return engine.parse(Survive, sizes)
    except engine.SpecError as error:
        raise engine.SpecError(Problem(("survive",), str(problem)) for problem in error.problems) from None


def _policy(reference: str, last_name: str) -> ListedPolicy:
    try:
        found = find_policy(reference)
    except engine.SpecError as error:
        raise spec_error(("policies",), f"“{last_name}” is no longer valid: {error}") from None
    if found is None:
        raise spec_error(("policies",), f"“{last_name}” has been deleted; edit the schedule to go on without it")
    return found


def _newest(schedule: Schedule) -> Trace:
    if (trace := schedule.uploads.first()) is None:
        whose = f" by {schedule.trace_author}" if schedule.trace_author else ""
        raise spec_error(("trace_name",), f"there is no upload named “{schedule.trace_name}”{whose} that has jobs")
    return trace


def _input(name: str, version: str, content: object = None) -> Input:
    identity = hashlib.sha256(to_json(version if content is None else content)).hexdigest()[:16]
    return Input(name=name, version=version, identity=identity)


def changes(before: dict[str, Input], after: dict[str, Input]) -> list[str]:
    found = [f"{old['name']} is no longer used" for key, old in before.items() if key not in after]
    for key, new in after.items():
        if (old := before.get(key)) is None:
            found.append(f"{new['name']} was added")
        elif old["identity"] != new["identity"]:
            found.append(f"{new['name']}: {_step(old, new)}")
    return found


def _step(old: Input, new: Input) -> str:
    if old["name"] != new["name"]:
        return f"{new['version']}, in place of {old['name']}, {old['version']}"
    return "changed" if old["version"] == new["version"] else f"{old['version']} → {new['version']}"


def explained(problem: Problem, schedule: Schedule) -> str:
    """With the policy's name where the path has its place, since a schedule has no file to count in."""
    match problem.path:
        case ("policies", int(index), *rest) if index < len(schedule.policies):
            return f"Policy “{list(schedule.policies.values())[index]}”: {Problem(tuple(rest), problem.message)}"
        case ("scenario" | "policies" | "trace_name" as field,):
            return f"{field.removesuffix('_name').capitalize()}: {problem.message}"
    return str(problem)


def why_not(error: engine.SpecError, schedule: Schedule) -> str:
    return "It cannot run. " + "; ".join(explained(problem, schedule) for problem in error.problems[:3]) + "."
