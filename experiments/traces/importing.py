"""From an upload's files to what is stored of them. It needs no database, so a worker runs it as a process apart."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_core import to_json

from engine import SpecError, parse
from engine.importing.figures import Figures
from engine.importing.source import Source
from engine.spec.parsing import to_data
from engine.spec.trace import TraceMapping
from engine.spec.values import Name
from experiments.common.parent import when_parent_ends

REQUEST, STAGE, REPLY, JOBS = "request.json", "stage.txt", "reply.json", "jobs.npz"
MAX_NAME_BYTES = 200


class Upload(TraceMapping, Figures, frozen=True):
    name: Name | None = Field(
        default=None, title="Name", description="What the library calls it. If left out, the first file's name."
    )


@dataclass(frozen=True)
class Outcome:
    columns: dict[str, Any]  # Of its row in the library.
    npz: bytes | None


def file_name(given: str) -> str:
    """Messages name a source by its path's last part, so it must be one that any system can have."""
    name = "".join(each if each.isprintable() and each not in '/\\:*?"<>|' else "_" for each in given)
    return name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore").strip(" .") or "upload"


def source_in(folder: Path, number: int, name: str) -> Source:
    """Each has a folder of its own, since two may share a name."""
    (folder / str(number)).mkdir(exist_ok=True)
    return Source(file_name(name), folder / str(number) / file_name(name))


def import_sources(
    sources: Sequence[Source], upload: Upload, trace_id: object, begin: Callable[[str], object] = len
) -> Outcome:
    """Raises SpecError. A problem's path is the option that settles it, if any."""
    from engine.importing.imported import Imported
    from engine.importing.model import Model, read_sources

    begin("reading")
    mapping, figures = (
        parse(kind, upload.model_dump(include={*kind.model_fields}, exclude_none=True))
        for kind in (TraceMapping, Figures)
    )
    assert isinstance(mapping, TraceMapping)
    assert isinstance(figures, Figures)
    inputs = read_sources(sources, mapping, figures)
    begin("inferring")
    model = Model(inputs)
    imported = Imported.of(inputs, model, {"id": str(trace_id)}, begin)
    begin("saving")
    columns = {
        "has_jobs": inputs.trace is not None,
        "findings": inputs.report.model_dump() if inputs.report else {},
        "fit": model.fitted.model_dump() if imported.fit and model.fitted else {},
        "model": imported.model_dump(mode="json") | {"typed": to_data(upload)},
    }
    return Outcome(columns, None if inputs.trace is None else inputs.trace.to_bytes())


def stage_in(folder: Path) -> str:
    """How far the process in that folder has come. Empty while it is being written."""
    return (folder / STAGE).read_text() if (folder / STAGE).exists() else ""


def _abandon(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _main(folder: Path) -> None:
    when_parent_ends(lambda: _abandon(folder))
    with suppress(OSError):  # If memory runs out, Linux is to end this process and not the site or the worker.
        Path("/proc/self/oom_score_adj").write_text("1000")
    request = json.loads((folder / REQUEST).read_bytes())
    sources = [source_in(folder, number, name) for number, name in enumerate(request["files"])]
    reply: dict[str, Any]
    try:
        upload = parse(Upload, request["options"])
        outcome = import_sources(sources, upload, request["id"], (folder / STAGE).write_text)
        if outcome.npz:
            (folder / JOBS).write_bytes(outcome.npz)
        reply = {"columns": outcome.columns}
    except SpecError as error:
        reply = {"problems": [{"field": each.field, "message": each.message} for each in error.problems]}
    except MemoryError:
        reply = {"problems": [{"field": "", "message": "the worker ran out of memory; export a shorter time"}]}
    (folder / REPLY).write_bytes(to_json(reply))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
