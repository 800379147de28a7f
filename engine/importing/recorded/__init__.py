"""The settings that `queuelab record` saved. Each system's module has `findings(recorded: Recorded) -> Findings`."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from engine.importing.facts import Findings
from engine.spec.errors import spec_error, unknown
from engine.traces.content import Content, read_ahead

SYSTEMS = ("celery", "sidekiq", "bullmq", "rq")
VERSION = 1
_SCANNED_BYTES = 1 << 22  # At once, so that they stay in the processor's cache.
_OWN_LINE = re.compile(rb'"queuelab-(?:recording|settings)"')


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


def _lines(path: Path) -> Iterator[_Line]:
    """The header, the settings and the last lines. No other line is parsed."""
    last_blocks = deque[bytes](maxlen=2)
    for block in read_ahead(Content(path).blocks(_SCANNED_BYTES)):
        last_blocks.append(block)
        position = 0
        while found := _OWN_LINE.search(block, position):
            position = block.find(b"\n", found.end()) + 1 or len(block)
            text = block[block.rfind(b"\n", 0, found.start()) + 1 : position]
            try:
                yield _Line.model_validate(json.loads(text))
            except (json.JSONDecodeError, RecursionError):
                # A full disk cuts the last line short.
                if position < len(block) or not text.startswith(b"{"):
                    raise spec_error((), "the recording is damaged: each line must be one JSON object") from None
    for text in b"".join(last_blocks).rstrip().rsplit(b"\n", 2)[-2:]:
        with suppress(ValidationError):
            yield _Line(type="", timestamp=_Line.model_validate_json(text).timestamp)


def _by_system(path: Path) -> dict[str, Recorded]:
    systems: dict[str, Recorded] = {}
    end = 0.0
    for line in _lines(path):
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


def read_settings(path: Path) -> Findings:
    """Empty for a file without settings, such as a plain dump of Celery's events."""
    try:
        systems = _by_system(path)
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
