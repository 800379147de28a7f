"""The settings that `queuelab record` saved. Each system's module has `findings(recorded: Recorded) -> Findings`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from engine.importing.facts import Findings
from engine.spec.errors import spec_error
from engine.traces.content import Content

SYSTEMS = ("celery", "sidekiq", "bullmq", "rq")
VERSION = 1
_OWN_LINE = re.compile(rb'"queuelab-(?:recording|settings)"')


class Report(NamedTuple):
    """A system's settings in its own terms, as they stood from `timestamp` on."""

    timestamp: float
    settings: dict[str, Any]


@dataclass
class Recorded:
    reports: list[Report] = field(default_factory=list)  # At least one, in order of time.
    end: float = 0  # The time of the recording's last line.


def _parsed(line: bytes) -> dict[str, Any]:
    """Empty for a line that was cut short, as a full disk leaves the last."""
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return row if isinstance(row, dict) and isinstance(row.get("timestamp"), int | float) else {}


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """The header, the settings and the last lines. No other line is parsed."""
    block = b""
    for block in Content(path).blocks():
        position = 0
        while found := _OWN_LINE.search(block, position):
            position = block.find(b"\n", found.end()) + 1 or len(block)
            yield _parsed(block[block.rfind(b"\n", 0, found.start()) + 1 : position])
    yield from ({"timestamp": row["timestamp"]} for row in map(_parsed, block.rstrip().rsplit(b"\n", 2)[-2:]) if row)


def _by_system(path: Path) -> dict[str, Recorded]:
    systems: dict[str, Recorded] = {}
    end = 0.0
    for row in filter(None, _rows(path)):
        end = max(end, row["timestamp"])
        if row.get("type") == "queuelab-recording" and row.get("version") != VERSION:
            raise spec_error((), "the recording is from a newer QueueLab; upgrade this one to read it")
        if row.get("type") == "queuelab-settings" and row.get("system") in SYSTEMS:
            if not isinstance(settings := row.get("settings"), dict):
                raise spec_error((), "the recording's settings are damaged: `settings` must be an object")
            systems.setdefault(row["system"], Recorded()).reports.append(Report(row["timestamp"], settings))
    for recorded in systems.values():
        recorded.reports.sort(key=lambda report: report.timestamp)
        recorded.end = end
    return systems


def read_settings(path: Path) -> Findings:
    """Empty for a file without settings, such as a plain dump of Celery's events."""
    systems = _by_system(path)
    if not systems:
        return Findings()
    if len(systems) > 1:
        raise spec_error((), f"the file holds recordings of {' and '.join(systems)}; give each as a file of its own")
    ((system, recorded),) = systems.items()
    try:
        findings: Findings = import_module(f"{__name__}.{system}").findings(recorded)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:200]
        raise spec_error((), f"the recording's settings are damaged at {where}: {first['msg']}") from None
    return findings
