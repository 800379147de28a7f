"""The settings that `queuelab record` saved. Each system's module has `findings(recorded: Recorded) -> Findings`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from engine.importing.facts import Findings
from engine.spec.errors import spec_error, unknown
from engine.traces.recorder_lines import RecorderLines

SYSTEMS = ("celery", "sidekiq", "bullmq", "rq")
VERSION = 1


class Report(NamedTuple):
    """A system's settings in its own terms, as they stood from `timestamp` on."""

    timestamp: float
    settings: dict[str, Any]


@dataclass
class Recorded:
    reports: list[Report] = field(default_factory=list)  # At least one, in order of time.
    end: float = 0  # The time of the recording's last line.


class _Line(BaseModel):
    type: str
    timestamp: Annotated[float, Field(ge=0, le=1e11)]
    version: int = VERSION
    system: str = ""
    settings: dict[str, Any] = {}


def _parsed(lines: RecorderLines) -> Iterator[_Line]:
    for text in lines.own:
        try:
            yield _Line.model_validate(json.loads(text))
        except (json.JSONDecodeError, RecursionError):
            # A full disk cuts the last line short.
            if text.strip() != lines.last[-1].strip() or not text.startswith(b"{"):
                raise spec_error((), "the recording is damaged: each line must be one JSON object") from None
    for text in lines.last:
        with suppress(ValidationError):
            yield _Line(type="", timestamp=_Line.model_validate_json(text).timestamp)


def _by_system(lines: RecorderLines) -> dict[str, Recorded]:
    systems: dict[str, Recorded] = {}
    end = 0.0
    for line in _parsed(lines):
        end = max(end, line.timestamp)
        if line.type == "queuelab-recording" and line.version != VERSION:
            raise spec_error((), "the recording is from a newer QueueLab; upgrade this one to read it")
        if line.type == "queuelab-settings":
            if line.system not in SYSTEMS:
                raise spec_error((), f"the recording has settings of an {unknown('system', line.system, SYSTEMS)}")
            systems.setdefault(line.system, Recorded()).reports.append(Report(line.timestamp, line.settings))
    for recorded in systems.values():
        recorded.reports.sort(key=lambda report: report.timestamp)
        recorded.end = end
    return systems


def read_settings(lines: RecorderLines) -> Findings:
    """Empty for a file without settings, such as a plain dump of Celery's events."""
    try:
        systems = _by_system(lines)
        if len(systems) > 1:
            raise spec_error(
                (), f"the file holds recordings of {' and '.join(systems)}; give each as a file of its own"
            )
        findings = Findings()
        for system, recorded in systems.items():
            findings = import_module(f"{__name__}.{system}").findings(recorded)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:200]
        problem = f"at {where}: {first['msg']}" if where else "as each line must be one JSON object"
        raise spec_error((), f"the recording is damaged {problem}") from None
    return findings
