"""Sidekiq's text log, from version 3 to 8."""

import re
from collections.abc import Sequence

import polars as pl

from engine.traces.formats import SIDEKIQ_TEXT
from engine.traces.tables import HEAD_BYTES, ROW, TraceTable, no_fault

_MARK = re.compile(rb" TID-\w+ | pid=\d+ tid=\w+")
_COLOUR = r"\x1b\[[0-9;]*m"
# Up to the first ": " is Sidekiq's own. What follows may be anything that a job logs.
_BOUNDARY = r"^(?<context>(?:[^:]|:[^ ])*): (?<event>start|done|fail)(?:: (?<seconds>[0-9.]+) sec)?\s*$"
_PATTERNS = {
    "time": r"(\d{4}-\d\d-\d\dT\S+) (?:pid=|\d+ TID-)",
    "jid": r" (?:JID-|jid=)(\S+)",
    "class": r"(?: TID-\S+ | class=)(\S+)",
    "elapsed": r" elapsed=(\S+)",
    "enqueued_at": r" enqueued_at=(\S+)",
}


def is_sidekiq_log(content: bytes) -> bool:
    return bool(_MARK.search(content, 0, HEAD_BYTES))


class SidekiqLog(TraceTable):
    title = SIDEKIQ_TEXT.title
    format = SIDEKIQ_TEXT

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.names = [*_PATTERNS, "event"]

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        line, context = pl.col("line"), pl.col("context")
        fields = {name: context.str.extract(pattern) for name, pattern in _PATTERNS.items()}
        return (
            pl.scan_lines(self.content, row_index_name=ROW)
            .filter(line.str.contains_any([": start", ": done", ": fail"]))
            .select(ROW, line.str.replace_all(_COLOUR, "").str.extract_groups(_BOUNDARY).struct.unnest())
            .with_columns(**fields | {"elapsed": pl.coalesce("seconds", fields["elapsed"])})
            .filter(pl.col("jid").is_not_null())
            .select(*names, ROW, no_fault())
            .collect()
        )
