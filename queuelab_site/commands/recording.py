"""`queuelab record`."""

import argparse
import os
import time
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from urllib.parse import quote, urlencode

from pydantic import TypeAdapter, ValidationError

from engine.spec.errors import SpecError, spec_error
from engine.spec.values import PositiveSeconds
from engine.units import counted, listed
from queuelab_site.commands.api_client import Server, open_server
from queuelab_site.commands.flags.recording import RECORDERS, URL_VARIABLE
from queuelab_site.commands.next_step import next_step
from queuelab_site.commands.watch_screens import printable
from queuelab_site.recording.addresses import redacted
from queuelab_site.recording.session import Recorder, Session
from queuelab_site.recording.writer import WriteError, Writer

_ONLY_FOR = {"--prefix": ("celery", "sidekiq", "bullmq"), "--select": ("prometheus",), "--enable-events": ("celery",)}
POLL_SECONDS = 1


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


def _check_flags(system: str, options: argparse.Namespace) -> None:
    for flag, systems in _ONLY_FOR.items():
        if getattr(options, flag.removeprefix("--").replace("-", "_")) and system not in systems:
            raise spec_error((flag,), f"is only for {listed([f'--{each}' for each in systems])}")


def _summary(writer: Writer) -> str:
    events = sum(count for kind, count in writer.counts.items() if kind.startswith("task-"))
    saved = "the metrics" if writer.counts["queuelab-metrics"] else counted(events, "event")
    gaps = writer.counts["queuelab-gap"]
    return f"Saved {saved} in {writer.path}" + (f", with {counted(gaps, 'gap')}." if gaps else ".")


def _upload(server: Server, path: Path) -> None:
    """Waits for the site's worker, since the import can still fail."""
    try:
        state = server.upload(f"traces?{urlencode({'name': path.stem[:120]}, errors='replace')}", path)
        print(f"Uploaded: {printable(str(state.get('url')))}", flush=True)
        while "progress" in state and state.get("workers") != "absent":
            time.sleep(POLL_SECONDS)
            state = server.get(f"traces/{quote(str(state.get('id')))}", missing="it was cancelled on the site")
    except (OSError, SpecError) as error:
        raise OSError(f"the upload failed: {error}\n{path} is kept, and the site's Traces page takes it") from None
    waiting = "The site has no worker running, and imports it when one starts."
    print(printable(str(state.get("backtest_conclusion", waiting))))


def run(options: argparse.Namespace) -> int:
    system = next(name for name in RECORDERS if getattr(options, name) is not None)
    url = (getattr(options, system) or os.environ.get(URL_VARIABLE, "")).strip()
    if not url:
        raise spec_error((f"--{system}",), f"give its address after the flag, or in {URL_VARIABLE}")
    _check_flags(system, options)
    seconds, recorder = _seconds(options.duration), _recorder(system, url, options)
    with (
        nullcontext()
        if options.upload is None
        else open_server(options.upload, "--upload", "queuelab record") as server
    ):
        if server:  # Better to learn of a wrong token now than after an hour.
            server.get("traces?limit=1", missing=f"{server.url} is not a QueueLab site")
        writer = Writer(Path(options.out), system)
        try:
            Session(url, writer, seconds).run(recorder)
        except WriteError as error:
            raise OSError(str(error)) from None
        except OSError as error:
            kept = f"\nWhat was recorded until then is kept in {writer.path}" if writer.counts else ""
            raise OSError(redacted(str(error), url) + kept) from None
        if not writer.counts:
            raise OSError("nothing was recorded")
        print(_summary(writer), flush=True)
        if server:
            _upload(server, writer.path)
        else:
            print(next_step("import", options.out, "--replay", f"{options.out.removesuffix('.jsonl')}.toml"))
    return 0
