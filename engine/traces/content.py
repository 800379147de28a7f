"""A trace file's bytes, and what is refused before any of them is parsed."""

import codecs
import os
from importlib.resources.abc import Traversable

from engine.spec.errors import spec_error
from engine.spec.limits import SizeLimits

_NOT_TEXT = {
    b"\x1f\x8b": "the file is compressed; unpack it first",
    b"PK\x03\x04": "the file is a spreadsheet or an archive; save the jobs as CSV",
}


def max_bytes() -> int:
    return SizeLimits.from_environment().trace_mb * 10**6


def check_size(size: int) -> None:
    SizeLimits.from_environment().check("trace_mb", -(-size // 10**6), ())


def read_content(path: Traversable) -> bytes:
    try:
        size = os.stat(path).st_size if isinstance(path, os.PathLike) else 0
        check_size(size)
        with path.open("rb") as file:
            # A pipe has no size until it has been read.
            content = file.read(size or max_bytes() + 1)
    except OSError as error:
        raise spec_error((), f"cannot read {path}: {error.strerror or 'there is no such file'}") from None
    return content


def as_text(content: bytes) -> bytes:
    """UTF-8 with no byte-order mark, in lines that end in a line feed. It stays bytes, which Polars reads in place."""
    check_size(len(content))
    if reason := next((reason for start, reason in _NOT_TEXT.items() if content.startswith(start)), None):
        raise spec_error((), reason)
    try:
        if not content.isascii():
            content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise spec_error((), f"line {line:,} is not UTF-8 text; save the file as UTF-8") from None
    content = content.removeprefix(codecs.BOM_UTF8)
    if not content or content.isspace():
        raise spec_error((), "the file is empty")
    return content if b"\n" in content else content.replace(b"\r", b"\n")
