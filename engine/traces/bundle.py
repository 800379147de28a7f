"""An experiment file and the uploaded traces that it names, as one zip file that runs anywhere."""

import io
import zipfile
import zlib
from collections.abc import Iterable

from engine.spec.errors import spec_error

ZIP_START = b"PK\x03\x04"
_SPECS = ("experiment.toml", "experiment.json")


def bundle(text: str, suffix: str, traces: Iterable[tuple[str, bytes]]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"experiment{suffix}", text)
        for name, stored in traces:
            archive.writestr(name, stored)
    return content.getvalue()


def spec_in(file: str | io.BytesIO, max_bytes: int) -> bytes:
    try:
        with zipfile.ZipFile(file) as archive:
            name = next(name for name in archive.namelist() if name in _SPECS)
            with archive.open(name) as member:
                return member.read(max_bytes)
    except (StopIteration, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise spec_error((), f"the file is a zip file, but holds no {' or '.join(_SPECS)} that can be read") from None
