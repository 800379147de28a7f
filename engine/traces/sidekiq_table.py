"""Sidekiq's text log, from version 3 to 8."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from engine.traces.content import Content
from engine.traces.formats import SIDEKIQ_TEXT
from engine.traces.tables import HEAD_BYTES, ROW, TraceTable, Types, no_fault

_MARK = re.compile(rb" TID-\w+ |\bpid=\d+ tid=\w+")
_COLOUR = r"\x1b\[[0-9;]*m"
_START = r"pid=\d+ tid=|\d+ TID-"
# From the process id to the next ": " is Sidekiq's own. What follows may be anything that a job logs.
_BOUNDARY = rf"^((?:[^:]|:[^ ])*): (start|done|fail|{SIDEKIQ_TEXT.halt}.*?)(?:: ([0-9.]+) sec)?\s*$"
_PATTERNS = {
    "jid": r" (?:JID-|jid=)(\S+)",
    "class": r"(?: TID-\S+ | class=)(\S+)",
    "elapsed": r" elapsed=(\S+)",
    "enqueued_at": r" enqueued_at=(\S+)",
    "queue": r" queue=(\S+)",
}
_TIME = r"\d{4}-\d\d-\d\dT[0-9:.]+(?:Z|[-+][0-9:]+)?"


def is_sidekiq_log(head: bytes) -> bool:
    return bool(_MARK.search(head, 0, HEAD_BYTES))


class SidekiqLog(TraceTable):
    title = SIDEKIQ_TEXT.title
    format = SIDEKIQ_TEXT

    def __init__(self, content: Content) -> None:
        self._content = content
        self.names = ["time", *_PATTERNS, "pid", "event"]

    def batches(self, names: Sequence[str], types: Types) -> Iterator[pl.DataFrame]:
        line, prefix, own, context = map(pl.col, ("line", "prefix", "own", "context"))
        fields = {name: context.str.extract(pattern) for name, pattern in _PATTERNS.items()}
        # Heroku, syslog and Docker put their own time and the name of the process before a line. Sidekiq's own time,
        # which it leaves out on Heroku, is the last.
        process = prefix.str.extract(r"(\S+)(?:: | +\| )") + " "
        fields |= {
            "time": prefix.str.extract_all(_TIME).list.last(),
            "pid": process.fill_null("") + context.str.extract(r"\d+", 0),
            "elapsed": pl.coalesce("seconds", fields["elapsed"]),
        }
        first = 0
        for block in self._content.blocks():
            yield (
                pl.scan_lines(block, row_index_name=ROW, row_index_offset=first)
                .filter(line.str.contains_any([": start", ": done", ": fail", ": Terminating"]))
                .with_columns(line.str.replace_all(_COLOUR, ""))
                .with_columns(own=line.str.extract(f"(?:{_START}).*", 0))
                .with_columns(prefix=line.str.strip_suffix(own))
                .with_columns(
                    own.str.extract_groups(_BOUNDARY)
                    .struct.rename_fields(["context", "event", "seconds"])
                    .struct.unnest()
                )
                .with_columns(**fields)
                .filter(pl.col("jid").is_not_null() | pl.col("event").str.starts_with("T"))
                .select(*names, ROW, no_fault())
                .collect()
            )
            first += block.count(b"\n")
