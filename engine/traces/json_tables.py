"""JSON Lines, and one JSON document that lists jobs. A field inside another is named like "ctx.jid"."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
from pydantic_core import from_json, to_json

from engine.spec.errors import spec_error
from engine.traces.content import Content, read_ahead
from engine.traces.formats import RECORDING
from engine.traces.mapping import recognise
from engine.traces.recorder_lines import PREFIX
from engine.traces.tables import FAULT, HEAD_BYTES, PAYLOADS, ROW, ROWS_SAMPLED, TraceTable, Types, head_lines, no_fault

RECORDS_EXAMINED = 500
MAX_FIELDS = 500
MAX_DEPTH = 3
_ARRAY = re.compile(rb"\s*\[\s*([\[{\]]|null)")
_IN_A_LOG = r'(\{\s*".*\})'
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
        elif len(above) < MAX_DEPTH - 1 and key not in PAYLOADS:
            yield from _paths(value, (*above, key))


def _schema(paths: Iterable[_Path]) -> dict[str, Any]:
    inner: dict[str, list[_Path]] = {}
    for key, *rest in paths:
        inner.setdefault(key, []).append(tuple(rest))
    return {key: pl.Struct(_schema(filter(None, rests))) if any(rests) else pl.String for key, rests in inner.items()}


class _JsonTable(TraceTable):
    is_complete = False

    def __init__(self, sample: list[Any]) -> None:
        self._first = sample[: 10 * ROWS_SAMPLED]
        found = dict.fromkeys(path for record in sample if isinstance(record, dict) for path in _paths(record))
        self._paths = {".".join(path): path for path in list(found)[:MAX_FIELDS] if "\0" not in "".join(path)}
        self.names = list(self._paths)

    def _wanted(self, names: Sequence[str]) -> dict[str, _Path]:
        return {name: self._paths.get(name) or tuple(name.split(".")[:MAX_DEPTH]) for name in names}

    def sample(self) -> pl.DataFrame:
        return self._read_records(self._first, self.names).drop(FAULT) if self.names else pl.DataFrame()

    def _read_records(self, records: list[Any], names: Sequence[str]) -> pl.DataFrame:
        keys = {path[0] for path in self._wanted(names).values()}
        slim = ({key: each.get(key) for key in keys} if isinstance(each, dict) else {} for each in records)
        return self._read_lines(b"\n".join(to_json(record, inf_nan_mode="null") for record in slim), names)

    def _read_lines(self, content: bytes, names: Sequence[str]) -> pl.DataFrame:
        schema = _schema(self._wanted(names).values())
        if not content or content.isspace():
            return self._flat(pl.DataFrame(schema=schema), names)
        return self._flat(pl.read_ndjson(content, schema=schema, ignore_errors=True), names)

    def _flat(self, frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        columns = {}
        for name, (key, *rest) in self._wanted(names).items():
            column = frame[key]
            for inner in rest:
                column = column.struct.unnest()[inner]
            columns[name] = (
                column if not column.dtype.is_nested() else pl.repeat(None, len(column), dtype=pl.String, eager=True)
            )
        return pl.DataFrame(columns).with_columns(no_fault())

    def _keep_recorder_lines(self, text: bytes, frame: pl.DataFrame) -> None:
        if self.recorder_lines and frame.schema.get("type") == pl.String:
            # A damaged line has no type.
            self.recorder_lines.add(text, frame["type"].str.starts_with(PREFIX).fill_null(True).any())


class JsonLines(_JsonTable):
    title = "JSON Lines"

    def __init__(self, content: Content, sample: list[Any], is_in_log: bool = False) -> None:
        """`is_in_log` says that a logger put its own words before each record, and other lines between them."""
        super().__init__(sample)
        self._content, self._is_in_log = content, is_in_log
        if isinstance(sample[0], dict) and sample[0].get("type") == "queuelab-recording":
            self.format = RECORDING

    def batches(self, names: Sequence[str], types: Types) -> Iterator[pl.DataFrame]:
        first = 0
        numbers = {name: kind for name, kind in types.items() if kind.is_numeric() and self._has_numbers(name)}
        for block in read_ahead(self._content.blocks()):
            if self._is_in_log:
                block = self._filled_lines(block)["line"].str.join("\n").item().encode()
            frame = self._read(block, names, numbers, first)
            self._keep_recorder_lines(block, frame)
            first += frame.height
            yield frame

    def _has_numbers(self, name: str) -> bool:
        kinds = {type(record.get(name)) for record in self._first if isinstance(record, dict)} - {type(None)}
        return bool(kinds) and kinds <= {int, float}

    def _read(self, block: bytes, names: Sequence[str], numbers: Types, first: int) -> pl.DataFrame:
        if numbers:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_ndjson(block, schema=_schema(self._wanted(names).values()) | dict(numbers))
                return self._flat(frame, names).with_row_index(ROW, first)
        with suppress(pl.exceptions.PolarsError):
            return self._read_lines(block, names).with_row_index(ROW, first)
        lines = self._filled_lines(block).with_row_index(ROW, first)
        texts = lines["line"]
        places = (~texts.str.json_path_match("$").str.starts_with("{").fill_null(False)).arg_true()
        # Python writes NaN, which is no JSON, and Polars takes none of the line.
        mended = pl.Series([_as_strict_json(line) for line in texts.gather(places)], dtype=pl.String)
        lines = lines.with_columns(texts.scatter(places, mended)).with_columns(whole=pl.col("line").is_not_null())
        whole = lines.filter("whole")
        frame = self._read_lines(whole["line"].str.join("\n").item().encode(), names).with_columns(whole[ROW])
        broken = lines.filter(~pl.col("whole")).select(ROW, pl.lit("is not a JSON object").alias(FAULT))
        return pl.concat([frame, broken], how="diagonal").sort(ROW)

    def _filled_lines(self, block: bytes) -> pl.DataFrame:
        lines = pl.read_lines(block or b"\n", row_index_name="number", row_index_offset=1)
        if self._is_in_log:
            return lines.with_columns(pl.col("line").str.extract(_IN_A_LOG)).drop_nulls()
        return lines.filter(pl.col("line").str.contains(r"[^ \t\r]"))

    def lines(self, rows: Sequence[int]) -> list[int]:
        found, first, above = list[int](), 0, 0
        for block in self._content.blocks() if rows else ():
            numbers = self._filled_lines(block)["number"]
            found += [above + numbers[row - first] for row in rows if first <= row < first + len(numbers)]
            first, above = first + len(numbers), above + block.count(b"\n")
            if first > rows[-1]:
                break
        return found


class JsonDocument(_JsonTable):
    title = "JSON"
    line_word = "record"

    def __init__(self, source: Content) -> None:
        content, is_cut = source.whole(), source.is_cut
        self._text = content
        self._records: list[Any] | None = None
        sample = _parsed(content[:HEAD_BYTES], partial=True) if _ARRAY.match(content) and not is_cut else None
        if not sample:
            sample = self._records = self._parse(content, is_cut)
        super().__init__(sample[: RECORDS_EXAMINED * 10])

    @staticmethod
    def _parse(content: bytes, is_cut: bool = False) -> list[Any]:
        try:
            document = from_json(content, allow_partial=is_cut)
        except ValueError as error:
            raise spec_error((), f"the file is not valid JSON: {error}") from None
        if not (records := _records_in(document)):
            raise spec_error((), "the file holds no list of jobs")
        return records[: -1 if is_cut else None]

    def batches(self, names: Sequence[str], types: Types) -> Iterator[pl.DataFrame]:
        self._keep_recorder_lines(self._text, frame := self._read(names))
        yield frame.with_row_index(ROW)

    def _read(self, names: Sequence[str]) -> pl.DataFrame:
        if self._records is None:
            # Polars takes a plain array whose fields keep their shape.
            with suppress(pl.exceptions.PolarsError):
                return self._flat(pl.read_json(self._text, schema=_schema(self._wanted(names).values())), names)
            self._records = self._parse(self._text)
        return self._read_records(self._records, names)


def json_table(content: Content) -> TraceTable | None:
    """None if the file is not JSON."""
    head = content.head
    if _ARRAY.match(head):
        return JsonDocument(content)
    if b"{" not in head[:HEAD_BYTES]:
        return None
    lines = [line.strip() for line in head_lines(head, RECORDS_EXAMINED * 4) if line.strip()]
    begins_as_json = bool(lines) and lines[0].startswith("{")
    if begins_as_json and len(lines) == 1 and not _NEXT_OBJECT.search(head):
        record = _parsed(head) if len(head) < HEAD_BYTES else None
        return JsonLines(content, [record]) if record and not _records_in(record) else JsonDocument(content)
    records = [each for line in lines if line.startswith("{") and (each := _parsed(line))]
    # In a document that has a record on each line, commas follow all but the last.
    if records and (len(records) > 1 or _parsed(lines[0])) and lines[0] != "{":
        tail = head[-HEAD_BYTES:].split(b"\n")[-RECORDS_EXAMINED:]
        return JsonLines(content, [*records, *map(_parsed, tail)])
    # What stands above a document makes it invalid JSON, and that is the thing to say.
    if begins_as_json or {"[", "{"} & set(lines[:5]):
        return JsonDocument(content)
    records = [each for line in lines if (found := re.search(_IN_A_LOG, line)) and (each := _parsed(found[0]))]
    # A table can have a column of JSON, so only the logs of known formats are taken for such.
    format = recognise(list({key for record in records for key in record}))
    return JsonLines(content, records, is_in_log=True) if format and format.events else None
