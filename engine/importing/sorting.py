"""Tells traces, configuration and monitoring data apart by their content, and reads all but the traces."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.importing import monitoring
from engine.importing.configs import Kind, kind_of, read_configs
from engine.importing.configs.documents import MAX_JSON_MB
from engine.importing.facts import Findings
from engine.importing.source import Source
from engine.spec.errors import Problem, SpecError, spec_error
from engine.traces.content import Content, read_text

HEAD = 65_536  # Characters.


@dataclass
class SortedSources:
    traces: list[Source] = field(default_factory=list)  # Recordings of jobs included.
    configs: dict[Source, Kind] = field(default_factory=dict)
    monitoring: list[Source] = field(default_factory=list)


@contextmanager
def naming(source: Source) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        raise SpecError(
            each if source.name in each.message else Problem(each.path, f"{source.name}: {each.message}")
            for each in error.problems
        ) from None


@contextmanager
def rereadable(sources: Sequence[Source]) -> Iterator[list[Source]]:
    """Each source is read twice, to tell its kind first. So what comes through a pipe is kept in a file meanwhile."""
    with ExitStack() as stack:
        kept = list(sources)
        for place, source in enumerate(sources):
            if source.path.exists() and not source.path.is_file():
                kept[place] = Source(source.name, Path(stack.enter_context(TemporaryDirectory()), source.path.name))
                with naming(source), Content(source.path).open() as stream, kept[place].path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
        yield kept


def _head(source: Source) -> str:
    """Empty for a table that has no start, which only a trace's reader opens."""
    content = Content(source.path)
    return "" if content.is_parquet or content.is_workbook else read_text(source.path, HEAD)


def sort_sources(sources: Sequence[Source]) -> SortedSources:
    """Whatever is nothing else is a trace. Raises SpecError."""
    found = SortedSources()
    for source in dict.fromkeys(sources):
        with naming(source):
            head = _head(source)
            if kind := kind_of(head):
                found.configs[source] = kind
            elif head and monitoring.is_monitoring(head):
                found.monitoring.append(source)
            else:
                found.traces.append(source)
    return found


def _config_text(source: Source) -> str:
    with naming(source):
        text = bytearray()
        for block in Content(source.path).blocks():
            text += block
            if len(text) > MAX_JSON_MB * 10**6:
                raise spec_error((), f"the limit for configuration is {MAX_JSON_MB} MB")
        return text.decode()


def read_findings(sources: SortedSources, series: str | None = None) -> list[Findings]:
    """`series` says what a dashboard's unnamed series mean. Raises SpecError."""
    if series and not sources.monitoring:
        message = "no file was recognised as metrics; a dashboard's CSV has a Time column, and figures in the others"
        raise spec_error(("series",), message)
    found = []
    if sources.configs:
        found.append(read_configs((s.name, kind, _config_text(s)) for s, kind in sources.configs.items()))
    if sources.monitoring:
        found.append(monitoring.read(sources.monitoring, series))
    return found
