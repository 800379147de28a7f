"""JSON Lines, and one JSON document that lists jobs. A field inside another is named like "ctx.jid"."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
from pydantic_core import from_json, to_json

from engine.spec.errors import spec_error
from engine.traces.tables import FAULT, HEAD_BYTES, ROW, TraceTable, head_lines, no_fault

RECORDS_EXAMINED = 500
MAX_FIELDS = 500
MAX_DEPTH = 3
# What a job was called with or gave back, which must not be taken for its type or its times.
_PAYLOADS = {"args", "kwargs", "data", "payload", "params", "result", "returnvalue", "body"}
_ARRAY = re.compile(rb"\s*\[\s*([\[{\]]|null)")
_NEXT_OBJECT = re.compile(rb"\n\{")
_Path = tuple[str, ...]


def _parsed(text: str | bytes, partial: bool = False) -> Any:
    try:
        return from_json(text, allow_partial=partial)
    except ValueError:
        return None


def _as_strict_json(line: str) -> str | None:
    return to_json(record, inf_nan_mode="null").decode() if isinstance(record := _parsed(line), dict) else None


def _records_in(document: Any) -> list[Any] | None:
    """A list of jobs, one under a key such as "jobs", or an object of jobs by id, as Flower gives."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    values = list(document.values())
    lists = [each for each in values if isinstance(each, list) and each and isinstance(each[0], dict)]
    if lists:
        return max(lists, key=len)
    if values and all(isinstance(each, dict) for each in values):
        return (_records_in(values[0]) if len(values) == 1 and "uuid" not in values[0] else None) or values
    return None


def _paths(record: dict[str, Any], above: _Path = ()) -> Iterator[_Path]:
    for key, value in record.items():
        if not isinstance(value, dict):
            yield (*above, key)
        elif len(above) < MAX_DEPTH - 1 and key not in _PAYLOADS:
            yield from _paths(value, (*above, key))


def _schema(paths: Iterable[_Path]) -> dict[str, Any]:
    inner: dict[str, list[_Path]] = {}
    for key, *rest in paths:
        inner.setdefault(key, []).append(tuple(rest))
    return {key: pl.Struct(_schema(filter(None, rests))) if any(rests) else pl.String for key, rests in inner.items()}


class _JsonTable(TraceTable):
    is_complete = False

    def __init__(self, content: bytes, sample: Iterable[Any]) -> None:
        self.content = content
        found = dict.fromkeys(path for record in sample if isinstance(record, dict) for path in _paths(record))
        self._paths = {".".join(path): path for path in list(found)[:MAX_FIELDS] if "\0" not in "".join(path)}
        self.names = list(self._paths)

    def _wanted(self, names: Sequence[str]) -> dict[str, _Path]:
        return {name: self._paths.get(name) or tuple(name.split(".")[:MAX_DEPTH]) for name in names}

    def _read_lines(self, content: bytes, names: Sequence[str]) -> pl.DataFrame:
        schema = _schema(self._wanted(names).values())
        frame = pl.read_ndjson(content, schema=schema, ignore_errors=True) if content else pl.DataFrame(schema=schema)
        return self._flat(frame, names)

    def _flat(self, frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        columns = {}
        for name, (key, *rest) in self._wanted(names).items():
            column = frame[key]
            for inner in rest:
                column = column.struct.unnest()[inner]
            columns[name] = (
                column if column.dtype == pl.String else pl.repeat(None, len(column), dtype=pl.String, eager=True)
            )
        return pl.DataFrame(columns).with_columns(no_fault())


class JsonLines(_JsonTable):
    title = "JSON Lines"

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        with suppress(pl.exceptions.PolarsError):
            return self._read_lines(self.content, names).with_row_index(ROW)
        lines = self._filled_lines().with_row_index(ROW)
        texts = lines["line"]
        places = (~texts.str.json_path_match("$").str.starts_with("{").fill_null(False)).arg_true()
        # Python writes NaN, which is no JSON, and Polars takes none of the line.
        mended = pl.Series([_as_strict_json(line) for line in texts.gather(places)], dtype=pl.String)
        lines = lines.with_columns(texts.scatter(places, mended)).with_columns(whole=pl.col("line").is_not_null())
        whole = lines.filter("whole")
        frame = self._read_lines(whole["line"].str.join("\n").item().encode(), names).with_columns(whole[ROW])
        broken = lines.filter(~pl.col("whole")).select(ROW, pl.lit("is not a JSON object").alias(FAULT))
        return pl.concat([frame, broken], how="diagonal").sort(ROW)

    def _filled_lines(self) -> pl.DataFrame:
        lines = pl.read_lines(self.content, row_index_name="number", row_index_offset=1)
        return lines.filter(pl.col("line").str.contains(r"[^ \t\r]"))

    def lines(self, rows: Sequence[int]) -> list[int]:
        return self._filled_lines()["number"].gather(list(rows)).to_list() if rows else []


class JsonDocument(_JsonTable):
    title = "JSON"
    line_word = "record"

    def __init__(self, content: bytes, is_cut: bool) -> None:
        self._records: list[Any] | None = None
        sample = _parsed(content[:HEAD_BYTES], partial=True) if _ARRAY.match(content) and not is_cut else None
        if not sample:
            sample = self._records = self._parse(content, is_cut)
        super().__init__(content, sample[: RECORDS_EXAMINED * 10])

    @staticmethod
    def _parse(content: bytes, is_cut: bool = False) -> list[Any]:
        try:
            document = from_json(content, allow_partial=is_cut)
        except ValueError as error:
            raise spec_error((), f"the file is not valid JSON: {error}") from None
        if not (records := _records_in(document)):
            raise spec_error((), "the file holds no list of jobs")
        return records[: -1 if is_cut else None]

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        if self._records is None:
            # Polars takes a plain array whose fields keep their shape.
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_json(self.content, schema=_schema(self._wanted(names).values()))
                return self._flat(frame, names).with_row_index(ROW)
            self._records = self._parse(self.content)
        keys = {path[0] for path in self._wanted(names).values()}
        slim = ({key: each.get(key) for key in keys} if isinstance(each, dict) else {} for each in self._records)
        lines = b"\n".join(to_json(record, inf_nan_mode="null") for record in slim)
        return self._read_lines(lines, names).with_row_index(ROW)


def json_table(content: bytes, is_cut: bool) -> TraceTable | None:
    """None if the file is not JSON."""
    if _ARRAY.match(content):
        return JsonDocument(content, is_cut)
    if b"{" not in content[:HEAD_BYTES]:
        return None
    lines = [line.strip() for line in head_lines(content, RECORDS_EXAMINED * 4) if line.strip()]
    begins_as_json = bool(lines) and lines[0].startswith("{")
    if begins_as_json and len(lines) == 1 and not _NEXT_OBJECT.search(content):
        record = _parsed(content) if len(content) < HEAD_BYTES else None
        return JsonLines(content, [record]) if record and not _records_in(record) else JsonDocument(content, is_cut)
    records = [each for line in lines if line.startswith("{") and (each := _parsed(line))]
    # In a document that has a record on each line, commas follow all but the last.
    if records and (len(records) > 1 or _parsed(lines[0])) and lines[0] != "{":
        tail = content[-HEAD_BYTES:].split(b"\n")[-RECORDS_EXAMINED:]
        return JsonLines(content, [*records, *map(_parsed, tail)])
    # What stands above a document makes it invalid JSON, and that is the thing to say.
    return JsonDocument(content, is_cut) if begins_as_json or {"[", "{"} & set(lines[:5]) else None
