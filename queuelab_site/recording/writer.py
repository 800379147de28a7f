"""The file of a recording: JSON Lines that hold nothing but the fields listed here."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.spec.errors import spec_error

VERSION = 1
MAX_TEXT = 500
_TEXT, _NUMBER = (str,), (int, float)
# Arguments, results and the texts of errors are not here, so no recorder can store them by mistake.
EVENT_FIELDS: dict[str, tuple[type, ...]] = {
    "type": _TEXT,
    "uuid": _TEXT,
    "timestamp": _NUMBER,
    "local_received": _NUMBER,
    "name": _TEXT,
    "queue": _TEXT,
    "hostname": _TEXT,
    "retries": _NUMBER,
    "eta": _TEXT + _NUMBER,
    "expires": _TEXT + _NUMBER,
    "runtime": _NUMBER,
    "root_id": _TEXT,
    "parent_id": _TEXT,
    "group": _TEXT,
    "key": _TEXT,
    "timed_out": (bool,),
    "expired": (bool,),
    "estimated": (bool,),  # The time was inferred, not seen.
}


class WriteError(Exception):
    """Not an OSError, which a recorder would take for a lost connection."""


def _is_allowed(key: str, value: Any) -> bool:
    kind = type(value)
    if kind not in EVENT_FIELDS.get(key, ()):
        return False
    return len(value) <= MAX_TEXT if kind is str else kind is not float or math.isfinite(value)


class Writer:
    """Each line goes to the operating system as it is written, so even SIGKILL loses none."""

    def __init__(self, path: Path, system: str) -> None:
        self.path, self._system = path, system
        self.counts: Counter[str] = Counter()  # Lines of each type.
        self._settings: str | None = None
        try:
            self._file = path.open("x", encoding="utf-8", newline="\n", buffering=1)
        except FileExistsError:
            raise spec_error(("--out",), f"{path} exists, and a recording never replaces a file") from None

    def begin(self, timestamp: float) -> None:
        """Write the first line, unless it has been."""
        if not self.counts:
            self.line("queuelab-recording", version=VERSION, system=self._system, timestamp=timestamp)

    def event(self, event: Mapping[str, Any]) -> None:
        """A job's or a worker's. A field that is None, or is not in `EVENT_FIELDS`, is left out."""
        self._write({"type": event["type"]} | {key: value for key, value in event.items() if _is_allowed(key, value)})

    def settings(self, timestamp: float, settings: Mapping[str, Any]) -> None:
        """Written only if they have changed. The recorder has chosen what is safe to keep."""
        if (text := json.dumps(settings, sort_keys=True)) != self._settings:
            self._settings = text
            self.line("queuelab-settings", timestamp=timestamp, system=self._system, settings=settings)

    def gap(self, since: float, until: float) -> None:
        """Events between these times may be missing."""
        self.line("queuelab-gap", timestamp=since, until=until)

    def line(self, kind: str, /, **fields: Any) -> None:
        """One of our own lines, whose fields are not filtered."""
        self._write({"type": kind, **fields})

    def _write(self, line: dict[str, Any]) -> None:
        try:
            self._file.write(json.dumps(line) + "\n")
        except OSError as error:
            raise WriteError(f"{self.path}: {error.strerror}; what was recorded until then is kept") from None
        self.counts[line["type"]] += 1

    def close(self) -> None:
        """A file with no line is removed, so that the same command can be tried again."""
        with suppress(OSError):  # Only the rest of a line that could not be written is still buffered.
            self._file.close()
        if not self.counts:
            self.path.unlink()
