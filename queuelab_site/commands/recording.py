"""`queuelab record`."""

import argparse
import os
import shlex
from importlib import import_module
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from engine.spec.errors import spec_error
from engine.spec.values import PositiveSeconds
from engine.units import counted
from queuelab_site.commands.flags.recording import RECORDERS, URL_VARIABLE
from queuelab_site.recording.addresses import redacted
from queuelab_site.recording.session import Recorder, Session
from queuelab_site.recording.writer import Writer


def _seconds(text: str | None) -> float | None:
    try:
        return None if text is None else TypeAdapter(PositiveSeconds).validate_python(text)
    except ValidationError:
        raise spec_error(("--for",), f'must be a time above 0, such as "90s" or "30m", not {text!r}') from None


def _recorder(system: str, url: str, options: argparse.Namespace) -> Recorder:
    module, _, name = RECORDERS[system][0].partition(":")
    kind: type[Recorder] = getattr(import_module(f"queuelab_site.recording.{module}"), name)
    try:
        return kind(url, options)
    except ValueError as error:
        raise spec_error((f"--{system}",), redacted(str(error), url)) from None


def _summary(writer: Writer) -> str:
    events = sum(count for kind, count in writer.counts.items() if kind.startswith("task-"))
    saved = "the metrics" if writer.counts["queuelab-metrics"] else counted(events, "event")
    gaps = writer.counts["queuelab-gap"]
    return f"Saved {saved} in {writer.path}" + (f", with {counted(gaps, 'gap')}." if gaps else ".")


def run(options: argparse.Namespace) -> int:
    system = next(name for name in RECORDERS if getattr(options, name) is not None)
    url = (getattr(options, system) or os.environ.get(URL_VARIABLE, "")).strip()
    if not url:
        raise spec_error((f"--{system}",), f"give its address after the flag, or in {URL_VARIABLE}")
    seconds, recorder = _seconds(options.duration), _recorder(system, url, options)
    writer = Writer(Path(options.out), system)
    Session(url, writer, seconds).run(recorder)
    if not writer.counts:
        raise OSError("nothing was recorded")
    print(_summary(writer))
    print(f"Next: queuelab import {shlex.quote(options.out)} --replay today.toml")
    return 0
