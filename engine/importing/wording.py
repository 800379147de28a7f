"""An import's findings in words, for the command line and the site."""

import json
import textwrap
from collections.abc import Sequence
from typing import Any

from engine.explain.describe import describe_stages
from engine.files import dumps
from engine.importing.assembling import Origin
from engine.importing.backtest import Row
from engine.results.trust import show_value
from engine.spec.experiment import Experiment
from engine.spec.parsing import parse
from engine.spec.scenario import JobType
from engine.units import listed, show_number, show_share, show_time

MAX_KEYS = 8
MAX_COMMENTS = 40
LONGEST_VALUE = 40


def events_of(experiment: dict[str, Any]) -> list[str]:
    """Its outages, slowdowns, workflows and lasting faults."""
    scenario, found = experiment["scenario"], []
    types = [parse(JobType, each) for each in scenario.get("job_types", ())]
    for each in sorted(scenario.get("incidents", ()), key=lambda each: each["at"]):
        if each["kind"] in ("outage", "slowdown"):
            hit = listed([kind.name for kind in types if kind.dependency == each.get("dependency")]) or "every type"
            when = f"from {show_time(each['at'])} for {show_time(each['duration'])}"
            share = "every attempt" if each.get("share", 1) == 1 else f"{show_share(each['share'])} of the attempts"
            fate = "hung" if each.get("effect") == "hang" else "failed"
            outage = f"An outage {when}: {share} of {hit} {fate}."
            found.append(
                f"A slowdown {when}: {hit} took {show_number(each['factor'])} times as long."
                if "factor" in each
                else outage
            )
    found += [f"A workflow: {each.name}, {describe_stages(each)}." for each in types if each.then]
    for each in types:
        if (median := getattr(each.fault_duration, "p50", None)) is not None:
            found.append(f"Faults of {each.name} last: half of them for over {show_time(median)}.")
    return found


def show_origin_value(value: Any) -> str:
    text = (
        value
        if isinstance(value, str)
        else f"{value:g}"
        if isinstance(value, float)
        else json.dumps(value, ensure_ascii=False)
    )
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 1]}…"


def origins_by_source(origins: Sequence[Origin], with_values: bool = True) -> list[tuple[str, str]]:
    """Each source, with the keys that it gave. One that was overruled is told beside the key."""
    groups: dict[str, list[str]] = {}
    for each in origins:
        if each.key.startswith("scenario.incidents."):
            groups[each.source] = [
                *dict.fromkeys(
                    [
                        *groups.get(each.source, ()),
                        "the " + each.key.removeprefix("scenario.incidents.").rpartition(".")[0],
                    ]
                )
            ]
        elif each.key != "scenario.trace":
            text = each.key.removeprefix("scenario.").removeprefix("policy.")
            if with_values:
                text += f" = {show_origin_value(each.value)}"
                beaten = [claim for claim in each.overruled if claim.basis not in ("assumed", "inferred")]
                text += "".join(
                    f" (not {show_origin_value(claim.value)}, as {claim.source} has it)" for claim in beaten[:1]
                )
            groups.setdefault(each.source + " (a stand-in)" * (each.basis == "assumed"), []).append(text)
    return [(source, listed(keys, MAX_KEYS)) for source, keys in groups.items()]


def show_range(row: Row) -> str:
    if row.low is None or row.high is None or row.low == row.high:
        return ""
    return f"{show_value(row.metric, row.low)} to {show_value(row.metric, row.high)}"


def written(experiment: Experiment, origins: Sequence[Origin]) -> tuple[str, str]:
    """An imported experiment's file, and its suffix."""
    text, suffix = dumps(experiment)
    return (_as_comments(origins) if suffix == ".toml" else "") + text, suffix


def _as_comments(origins: Sequence[Origin]) -> str:
    lines = ["Where each value came from:"]
    for source, keys in origins_by_source(origins, with_values=False)[:MAX_COMMENTS]:
        # As JSON, so that no character of a name can end the comment.
        text = json.dumps(f"{source}: {keys}", ensure_ascii=False)[1:-1].replace("\x7f", " ").replace('\\"', '"')
        lines += textwrap.wrap(text, 116, initial_indent="- ", subsequent_indent="  ")
    return "".join(f"# {line}\n" for line in lines) + "\n"
