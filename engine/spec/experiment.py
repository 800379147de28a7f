"""The whole experiment file."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from engine import presets
from engine.spec.audit import Audit
from engine.spec.errors import distinct_names
from engine.spec.extending import extended
from engine.spec.goals import parse_figure, parse_requirement
from engine.spec.parsing import to_data
from engine.spec.policy import Policy
from engine.spec.scenario import Scenario
from engine.spec.unions import plain_or_table, shape
from engine.spec.values import Name, PositiveCount, Share, Spec, Text


class Range(Spec, frozen=True, serialize_by_alias=True):
    """Evenly spaced values, including both ends. For a whole-number key they are rounded, without duplicates."""

    start: float | str = Field(alias="from", title="From", description="The first value.")
    to: float | str = Field(title="To", description="The last value.")
    steps: Annotated[PositiveCount, Field(ge=2)] = Field(title="Steps", description="How many values.")


Values = Annotated[
    Annotated[list[JsonValue], Field(min_length=1), shape("plain")] | Annotated[Range, shape("table")], plain_or_table()
]


def _dotted(vary: Any) -> Any:
    """TOML reads an unquoted policy.order as a table in a table."""
    if not isinstance(vary, dict):
        return vary
    flat: dict[str, Any] = {}
    for key, value in vary.items():
        if isinstance(value, dict) and value and all(isinstance(inner, dict | list) for inner in value.values()):
            flat |= {f"{key}.{inner}": values for inner, values in _dotted(value).items()}
        else:
            flat[key] = value
    return flat


Goal = Annotated[Text, Field(max_length=200)]
Objective = Annotated[Goal, AfterValidator(lambda text: parse_figure(text).name)]
Require = Annotated[Goal, AfterValidator(lambda text: parse_requirement(text).text)]
Policies = Annotated[
    tuple[Policy, ...],
    Field(min_length=1, max_length=100_000),
    BeforeValidator(extended),
    AfterValidator(distinct_names),
]


class Experiment(Spec, frozen=True):
    """One scenario under several policies."""

    name: Name = Field(default="Untitled experiment", title="Name", description="The experiment's title.")
    description: Text = Field(default="", title="Description", description="The question that the experiment asks.")
    replications: PositiveCount | None = Field(
        default=None,
        title="Replications",
        description="Runs of each configuration, each with different random draws. More runs give narrower intervals. "
        "If left out, as many as the answer needs: usually 10 to 1,000.",
    )
    objective: Objective = Field(
        default="latency_p95",
        title="Objective",
        description='The metric that decides the winner, for all jobs or for one type: "webhook.wait_p95". If left '
        "out, a configuration that is much worse on another metric is reported as a trade-off.",
    )
    require: tuple[Require, ...] = Field(
        default=(),
        max_length=100,
        title="Requirements",
        description='Limits that the winner must meet, such as "lost < 0.1%" or "wait_p95 < 60s in every 5m".',
    )
    margin: Share = Field(
        default=0,
        title="Margin",
        description='For tuning: the extra load that the best configuration must also handle, such as "30%".',
    )
    scenario: Scenario = Field(
        title="Scenario", description="The system under test: jobs, workers, dependencies and incidents."
    )
    policies: Policies = Field(
        default_factory=lambda: (Policy(),),
        title="Policies",
        description='The sets of settings to compare. In a file, one with extends = "today" lists only how it '
        "differs from today.",
    )
    vary: Annotated[dict[Goal, Values], Field(max_length=32), BeforeValidator(_dotted)] = Field(
        default_factory=dict,
        title="Vary",
        description='Values to try for keys such as "scenario.pools.0.workers". Each combination, under each policy, '
        "is one configuration.",
    )
    audit: Audit | None = Field(
        default=None, title="Audit", description="Which faults an audit tries, and which the system must survive."
    )
    # An `engine.traces.loader.TraceLoader`, if it was loaded from a file: nothing that is parsed can set it.
    _trace_loader: Any = None


class PolicyFile(Spec, frozen=True):
    """The part of an experiment file that holds the policies."""

    policies: Annotated[tuple[Policy, ...], Field(min_length=1), BeforeValidator(extended)]


def with_presets_expanded(experiment: Experiment) -> dict[str, Any]:
    """Its data with a copy of every preset that a cell uses, so that it means the same if a preset is later mended."""
    data = to_data(experiment)
    values = experiment.vary.get("policy.preset")
    varied = values if isinstance(values, list) else []
    for index, policy in enumerate(experiment.policies):
        if used := [name for name in presets.NAMES if name == policy.preset or name in varied]:
            copies = {name: policy.rules_of_preset(name).model_dump(mode="json") for name in used}
            data.setdefault("policies", [{}])[index]["preset_copies"] = copies
    return data
