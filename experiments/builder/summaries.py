"""Parts of a form in one line, for while they are folded."""

from collections.abc import Iterable

import engine
from engine.explain.describe import describe_arrivals, describe_stages
from engine.planning.distributions import duration_quantile
from engine.presets import preset
from engine.spec.policy import Policy
from engine.spec.scenario import JobType
from engine.units import counted, show_share, show_time
from experiments.builder.bound_controls import BoundControl


def of_job_types(entries: Iterable[BoundControl]) -> dict[str, str]:
    """By the name of the row."""
    return {row.name: _summary(row) for rows in entries if rows.control.key == "job_types" for row in rows.children}


def describe_shared(policy: Policy) -> str:
    """What the policies of a matrix have in common."""
    most = policy.retry.max_attempts
    facts = [
        policy.preset and preset(policy.preset).title,
        "unlimited attempts" if most == "unlimited" else counted(most, "attempt"),
        f"first retry after {show_time(policy.retry.base)}",
        f"timeout {show_time(policy.timeout)}" if policy.timeout else "no timeout",
    ]
    return "; ".join(filter(None, facts)) + "."


def _summary(row: BoundControl) -> str:
    try:
        job_type = engine.parse(JobType, row.value)
    except engine.SpecError:
        return ""
    arrivals = describe_arrivals(job_type)
    is_timed = arrivals or "duration" in job_type.model_fields_set
    facts = [
        arrivals,
        is_timed and f"median {show_time(duration_quantile(job_type.duration, 0.5))}",
        job_type.fail_rate and f"{show_share(job_type.fail_rate)} fail",
        "queue" in job_type.model_fields_set and f"on the queue {job_type.queue}",
        job_type.keys and counted(job_type.keys.count, "key"),
        f"calls {job_type.dependency or 'no dependency'}",
        describe_stages(job_type),
    ]
    return "; ".join(map(str, filter(None, facts))) + "."
