"""A file of OpenTelemetry spans, as a log of its jobs' events."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl
from pydantic_core import from_json

from engine.spec.errors import spec_error
from engine.traces.content import Content
from engine.traces.formats import CELERY_EVENTS
from engine.traces.span_events import Event, JobEvents
from engine.traces.spans import Spans
from engine.traces.tables import ROW, TraceTable, Types, no_fault

_START = re.compile(rb'\s*(\[\s*)?\{\s*"(resourceSpans|batches)"\s*:\s*\[\s*\{\s*"(resource|scopeSpans|schemaUrl)"')
_BATCH_EVENTS = 200_000
_NUMBERS = {"timestamp": pl.Float64, "retries": pl.Int64, "eta": pl.Float64, "runtime": pl.Float64}
_SCHEMA = dict.fromkeys(Event._fields, pl.String) | _NUMBERS | {"timed_out": pl.Boolean}


def is_spans(head: bytes) -> bool:
    return bool(_START.match(head))


class SpanTable(TraceTable):
    title = "OpenTelemetry spans"
    line_word = "event"

    def __init__(self, content: Content) -> None:
        spans = Spans()
        for line, document in _documents(content):
            try:
                for each in document if isinstance(document, list) else [document]:
                    spans.add(each)
            except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
                if not content.is_cut:
                    reason = f"lacks {error}" if isinstance(error, KeyError) else f"is not OTLP ({str(error)[:80]})"
                    raise spec_error((), f"a span in the JSON that starts on line {line:,} {reason}") from None
        self._events = JobEvents(spans)
        self.names = list(Event._fields)
        self.format = replace(CELERY_EVENTS, title=self.title, caveat=self._events.caveat)

    def batches(self, names: Sequence[str], types: Types) -> Iterator[pl.DataFrame]:
        events, done = iter(self._events), 0
        while rows := list(islice(events, _BATCH_EVENTS)):
            frame = pl.DataFrame(rows, schema=_SCHEMA, orient="row").with_row_index(ROW, done)
            yield frame.select(pl.col(names).cast(pl.String), ROW, no_fault())
            done += len(rows)


def _documents(content: Content) -> Iterator[tuple[int, Any]]:
    """One on each line, as the Collector writes them, or one in all."""
    try:
        from_json(content.head.lstrip().partition(b"\n")[0])
    except ValueError:
        yield 1, _parsed(content.whole(), 1, content.is_cut)
        return
    number, rest = 0, b""
    for block in content.blocks():
        *lines, rest = (rest + block).split(b"\n")
        for line in lines:
            number += 1
            if line.strip():
                yield number, _parsed(line, number, is_cut=False)
    try:
        yield number + 1, from_json(rest)
    except ValueError:
        return  # The Collector was still writing that line.


def _parsed(text: bytes, line: int, is_cut: bool) -> Any:
    try:
        return from_json(text, allow_partial=is_cut)
    except ValueError as error:
        raise spec_error((), f"the JSON that starts on line {line:,} is not valid: {error}") from None
