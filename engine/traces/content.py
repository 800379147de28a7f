"""A source file's text, however it was packed and encoded, and the limits on its size."""

import codecs
import io
import logging
import os
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import IO, TypeVar

from engine.spec.errors import SpecError, spec_error
from engine.spec.limits import SizeLimits, variable_of
from engine.traces.bundle import ZIP_START

File = Traversable | bytes
Item = TypeVar("Item")

BLOCK_BYTES = 24 << 20
MAX_MB_IN_MEMORY = 500
_PARQUET_START = b"PAR1"
_WORKBOOK_STARTS = (ZIP_START, b"\xd0\xcf\x11\xe0")


def max_bytes() -> int:
    """Of what is held in memory whole: an upload, a workbook or one JSON document. A stream may be far longer."""
    limit = SizeLimits.from_environment().trace_mb
    return (limit if os.environ.get(variable_of("trace_mb"), "").strip() else MAX_MB_IN_MEMORY) * 10**6


def check_size(size: int, streamed: bool = False) -> None:
    limits = SizeLimits.from_environment() if streamed else SizeLimits(trace_mb=max_bytes() // 10**6)
    limits.check("trace_mb", -(-size // 10**6), ())


def check_unpacked(size: int, streamed: bool = False) -> None:
    try:
        check_size(size, streamed)
    except SpecError as error:
        raise spec_error((), f"the file is too large once unpacked: {error.problems[0].message}") from None


def read_text(file: File, most: int | None = None) -> str:
    """Any source file's text, or its first `most` characters. A workbook or a Parquet file gives CSV.

    Raises SpecError.
    """
    content = Content(file)
    if most is None:
        return content.whole().decode()
    return next(content.blocks(4 * most))[: 4 * most].decode(errors="ignore")[:most]


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Another thread reads the next while the last is worked on."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


class Content:
    """It gives UTF-8 with no byte-order mark, in lines that end in a line feed, as bytes that Polars reads in place."""

    def __init__(self, file: File, sheet: str | None = None, is_cut: bool = False) -> None:
        """`is_cut` says that this is only the beginning of the file."""
        self._file, self._sheet, self.is_cut = file, sheet, is_cut
        if not isinstance(file, bytes) and not (isinstance(file, Path) and file.is_file()):
            # A pipe can be read only once.
            with self.open() as stream:
                self._file = stream.read(max_bytes() + 1)
        self.name, self.is_streamed = "" if isinstance(file, bytes) else file.name, isinstance(self._file, Path)
        if isinstance(self._file, Path):
            check_size(self._file.stat().st_size, streamed=True)
        elif isinstance(self._file, bytes):
            check_size(len(self._file))
        with self.open() as stream:
            start = stream.read(4)
        self.is_parquet, self.is_workbook = start == _PARQUET_START, start in _WORKBOOK_STARTS
        if is_cut and (self.is_parquet or self.is_workbook):
            raise spec_error((), "a workbook or a Parquet file of this size has no preview, but can be saved")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file as it was saved."""
        try:
            with io.BytesIO(self._file) if isinstance(self._file, bytes) else self._file.open("rb") as stream:
                yield stream
        except OSError as error:
            raise spec_error((), f"cannot read {self._file!s}: {error.strerror or 'there is no such file'}") from None

    @cached_property
    def head(self) -> bytes:
        """The first block, which is all of most files."""
        return next(self.blocks())

    def whole(self) -> bytes:
        text = io.BytesIO()
        for block in self.blocks():
            if text.tell() + len(block) > max_bytes():
                raise spec_error(
                    (),
                    f"the limit is {max_bytes() // 10**6:,} MB for a file that is read whole, as one JSON document is "
                    f"({variable_of('trace_mb')} sets it); CSV, JSON Lines and Parquet may be longer",
                )
            text.write(block)
        return text.getvalue()

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Whole lines of about that many bytes. There is at least one block."""
        size = size or BLOCK_BYTES
        rest, is_empty, ends_in_returns = b"", True, None
        for chunk, is_last in self._decoded(size):
            if ends_in_returns is None:
                ends_in_returns = b"\n" not in chunk and b"\r" in chunk[:-1]
            if ends_in_returns:
                chunk = chunk.replace(b"\r", b"\n")
            end = chunk.rfind(b"\n") + 1
            if is_last and not (self.is_cut and end):
                end = len(chunk)
            elif not end and len(rest) < BLOCK_BYTES:
                rest += chunk
                continue
            # A JSON document may be one line of any length.
            end = end or len(chunk)
            block, rest = b"".join((rest, memoryview(chunk)[:end])), chunk[end:]
            if block and not (is_empty and is_last and block.isspace()):
                is_empty = False
                yield block
        if is_empty:
            raise spec_error((), "the file is empty")

    def _decoded(self, size: int) -> Iterator[tuple[bytes, bool]]:
        decoder, name, is_first = None, "", True
        for chunk, is_last in self._chunks(size):
            is_whole = is_last and not self.is_cut
            if not decoder and not chunk.isascii():
                name = _encoding_of(chunk, is_whole)
                decoder = codecs.getincrementaldecoder(name)()
            try:
                chunk = decoder.decode(chunk, is_whole).encode() if decoder else chunk
            except UnicodeError:
                raise spec_error((), f"the file is not {name.upper()} text throughout; save it as UTF-8") from None
            if is_first and chunk.count(0, 0, 200) > len(chunk[:200]) / 4:
                raise spec_error((), "the file is not text, or is UTF-16 with no byte-order mark; save it as UTF-8")
            yield chunk.removeprefix(codecs.BOM_UTF8) if is_first else chunk, is_last
            is_first = False

    def _chunks(self, size: int) -> Iterator[tuple[bytes, bool]]:
        """The unpacked bytes, and whether they are the last."""
        if self.is_parquet or self.is_workbook:
            yield self._as_csv(size), True
            return
        from xopen import xopen

        total = 0
        with self.open() as saved:
            try:
                # By its content and not its name: a browser may unpack a download and keep the name.
                with xopen(io.BufferedReader(_Nameless(saved)), "rb", threads=0) as stream:
                    chunk = _read_cut(stream) if self.is_cut else b""
                    while not self.is_cut and len(chunk := stream.read(size)) == size:
                        check_unpacked(total := total + size, self.is_streamed)
                        yield chunk, False
            except (SpecError, MemoryError):
                raise
            except Exception:  # Each kind of compression has errors of its own.
                raise spec_error((), "the file is compressed, but damaged or cut short") from None
        check_unpacked(total + len(chunk), self.is_streamed)
        yield chunk, True

    def _as_csv(self, size: int) -> bytes:
        from engine.traces.packed_tables import ParquetTable

        # A row has at least two bytes.
        return (
            ParquetTable(self).as_csv(size // 2 if size < BLOCK_BYTES else None)
            if self.is_parquet
            else self._sheet_as_csv
        )

    @cached_property
    def _sheet_as_csv(self) -> bytes:
        from engine.traces.packed_tables import sheet_as_csv

        with self.open() as stream:
            check_size(len(saved := stream.read(max_bytes() + 1)))
        if zipfile.is_zipfile(io.BytesIO(saved)):
            try:
                check_unpacked(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(saved)).infolist()))
            except zipfile.BadZipFile:
                raise spec_error((), "the file is a workbook or an archive, but damaged") from None
        return sheet_as_csv(saved, self._sheet)


def _read_cut(stream: IO[bytes]) -> bytes:
    """As much as can be unpacked of a file's beginning, up to a block."""
    text = io.BytesIO()
    with suppress(EOFError):
        while text.tell() < BLOCK_BYTES and text.write(stream.read(1 << 14)):
            pass
    return text.getvalue()


class _Nameless(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self.readinto = stream.readinto  # type: ignore[attr-defined, method-assign]

    def readable(self) -> bool:
        return True


def _encoding_of(chunk: bytes, is_whole: bool) -> str:
    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # The decoder then refuses what it warns of.
    end = len(chunk)
    while not is_whole and not chunk[end - 2 : end].isascii():  # It may end within a character.
        end -= 2
    return UnicodeDammit(chunk[:end], user_encodings=["utf-8", "windows-1252"]).original_encoding or "utf-8"
