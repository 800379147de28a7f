"""For the views of one run, whose times are microseconds: `{% load replay %}`."""

from typing import Any

from django import template

from engine.units import NOTHING, show_time
from experiments.models import Experiment
from experiments.replay.links import rival_of, see_why_url
from experiments.results.reading import Reading

register = template.Library()
_UNFINISHED = {"ready": "in its queue", "waiting": "retry or delay", "taken": "with a worker"}
_TONES = {"done": " tag-good", **dict.fromkeys(("dead", "dropped", "lost"), " tag-bad")}


@register.filter
def clock(time_us: int) -> str:
    """Such as 4:07.250, or 2 d 3:04:07.250."""
    seconds, minutes, hours, days = (time_us // (unit * 1_000_000) for unit in (1, 60, 3600, 86_400))
    start = f"{f'{days:,} d ' if days else ''}{hours % 24}:{minutes % 60:02}" if hours else minutes
    return f"{start}:{seconds % 60:02}.{time_us // 1000 % 1000:03}"


@register.filter
def span(span_us: int | None) -> str:
    return NOTHING if span_us is None else show_time(span_us / 1e6)


@register.filter
def state_in_words(state: str) -> str:
    return _UNFINISHED.get(state, state)


@register.filter
def tag_class(outcome: str) -> str:
    return f"tag{_TONES.get(outcome, '')}"


@register.filter
def length_of(step: dict[str, int]) -> int:
    return step["to_us"] - step["from_us"]


@register.simple_tag
def see_why(experiment: Experiment, reading: Reading, case: int) -> str:
    """The address at which a case's leader parts from the cell that its verdict sets it against."""
    findings = reading.findings
    leader, rival = findings.leader(case) or 0, findings.compared_with(case)
    if rival is None:
        rival = rival_of(reading.grid, leader, reading.baseline)
    job_type = findings.of_case(case).verdict.job_type or reading.objective.job_type
    return see_why_url(experiment, leader, rival, job_type or "")


@register.simple_tag
def step_place(step: dict[str, Any], story: dict[str, Any], scale_us: int | None) -> str:
    """Where the bar of a step or a stage lies. Stories side by side share a scale."""
    start_us, whole_us = step["from_us"] - story["arrived_us"], scale_us or story["span_us"]
    end_us = story["span_us"] if step["to_us"] is None else step["to_us"] - story["arrived_us"]
    return f"left: {start_us / whole_us:.2%}; width: {(end_us - start_us) / whole_us:.2%}"
