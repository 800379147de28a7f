"""The library's contents by the references that URLs and forms carry: a saved item's number, or a built-in's name."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, TypeVar

from django.contrib.auth.models import User

from engine import parse
from engine.explain.describe import describe_policy, describe_workers
from engine.planning.retry_waits import retry_schedule
from engine.presets import NAMES, Preset, preset
from engine.spec.policy import Policy
from engine.spec.scenario import Scenario
from engine.units import counted, listed, show_range, show_rate, show_time
from experiments.builder.starters import BUILT_IN
from experiments.models import SavedPolicy, SavedScenario

Saved = TypeVar("Saved", SavedScenario, SavedPolicy)
FIRST_WAITS = 5


@dataclass(frozen=True)
class ListedPolicy:
    reference: str
    policy: Policy
    description: str
    saved: SavedPolicy | None = None

    @property
    def preset(self) -> Preset | None:
        """The preset that it is, as opposed to one that it starts from."""
        return preset(self.policy.preset) if self.policy.preset and not self.saved else None

    @property
    def sentence(self) -> str:
        return describe_policy(self.policy)

    @property
    def first_waits(self) -> list[str]:
        if self.policy.delivery.on.error != "retry":
            return []
        waits = retry_schedule(self.policy.retry, most=FIRST_WAITS + 1)
        shown = [show_range(wait.low, wait.high) for wait in waits[:FIRST_WAITS]]
        return shown + ["…"] * (len(waits) > FIRST_WAITS)


def find_saved(model: type[Saved], reference: str) -> Saved | None:
    is_number = reference.isascii() and reference.isdecimal() and len(reference) < 19
    return model.objects.filter(pk=reference).first() if is_number else None


def unused_name(wanted: str, taken: Container[str]) -> str:
    name, number = wanted, 1
    while name in taken:
        name = f"{wanted[:110]} ({(number := number + 1)})"
    return name


def holds(saved: Saved, fields: dict[str, Any]) -> bool:
    return all(getattr(saved, name) == value for name, value in fields.items())


def saved_once(model: type[Saved], user: User, **fields: Any) -> Saved:
    """A second click finds what the first one saved."""
    own = model.objects.filter(author=user, name=fields["name"])
    return next((each for each in own if holds(each, fields)), None) or model.objects.create(author=user, **fields)


def built_in_policies() -> list[ListedPolicy]:
    return [ListedPolicy(name, parse(Policy, data), description) for name, (data, description) in BUILT_IN.items()]


def preset_policies() -> list[ListedPolicy]:
    return [ListedPolicy(name, Policy(name=preset(name).title, preset=name), preset(name).summary) for name in NAMES]


def listed_policy(saved: SavedPolicy) -> ListedPolicy:
    return ListedPolicy(str(saved.pk), saved.definition, saved.description, saved)


def all_policies() -> list[ListedPolicy]:
    return [*map(listed_policy, SavedPolicy.objects.all()), *built_in_policies(), *preset_policies()]


def find_policy(reference: str) -> ListedPolicy | None:
    if saved := find_saved(SavedPolicy, reference):
        return listed_policy(saved)
    return next((each for each in (*built_in_policies(), *preset_policies()) if each.reference == reference), None)


def saved_facts(saved: SavedScenario) -> list[str]:
    # Checking a long trace takes far longer than counting it.
    return scenario_facts(parse(Scenario, saved.spec | {"trace": []}), saved.spec.get("trace"))


def scenario_facts(scenario: Scenario, trace: object) -> list[str]:
    """A few short phrases that tell one scenario from another."""
    rate = scenario.load * sum(job_type.rate or 0 for job_type in scenario.job_types)
    periodic = any(job_type.every or job_type.cron for job_type in scenario.job_types)
    ends = [scenario.duration and show_time(scenario.duration), scenario.jobs and counted(scenario.jobs, "job")]
    arrivals = listed([show_rate(rate, "job")] * bool(rate) + ["periodic jobs"] * periodic)
    facts = [
        arrivals and f"{arrivals} for {' or '.join(end for end in ends if end)}",
        trace and (counted(len(trace), "listed job") if isinstance(trace, list | tuple) else "replays a trace"),
        len(scenario.job_types) > 1 and counted(len(scenario.job_types), "job type"),
        any(job_type.then for job_type in scenario.job_types) and "workflows",
        describe_workers(scenario.pools),
        scenario.dependencies and f"calls {listed([each.name for each in scenario.dependencies], 3)}",
        listed(list(dict.fromkeys(incident.kind for incident in scenario.incidents))),
    ]
    return [str(fact) for fact in facts if fact]


def policy_groups() -> dict[str, dict[str, str]]:
    saved = SavedPolicy.objects.values_list("pk", "name", "description")
    uses = Counter(name for _, name, _ in saved)  # Every system's is called "today".
    groups = {
        "Saved": {
            str(pk): f"{name} ({about[:60].rstrip('.')})" if about and uses[name] > 1 else name
            for pk, name, about in saved
        },
        "Built in": {each.reference: each.policy.name for each in built_in_policies()},
        "Presets": {each.reference: each.policy.name for each in preset_policies()},
    }
    return {label: names for label, names in groups.items() if names}
