"""Reading and writing experiment files."""

import io
import json
import re
import textwrap
import tomllib
import zipfile
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from engine import presets
from engine.spec.errors import SpecError, spec_error
from engine.spec.experiment import Experiment
from engine.spec.parsing import parse, to_data
from engine.spec.values import Spec
from engine.traces.bundle import ZIP_START, spec_in
from engine.traces.loader import TraceLoader

MAX_FILE_BYTES = 100_000_000
_NUMBERS = re.compile(r"= \[\n((?: {4}[-+.e0-9]+,\n)+)\]$", re.MULTILINE)


def load(path: str | PathLike[str]) -> Experiment:
    """Read an experiment file: TOML, JSON, or a zip file from the site. Its traces are looked for beside it."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise spec_error((), f"cannot read {path}: {error.strerror}") from None
    is_zip = content.startswith(ZIP_START)
    experiment = parse(Experiment, read_data(spec_in(str(path), MAX_FILE_BYTES + 1) if is_zip else content))
    if not isinstance(experiment.scenario.trace, tuple) or any(k.startswith("scenario.trace") for k in experiment.vary):
        experiment._trace_loader = TraceLoader(zipfile.Path(path) if is_zip else Path(path).absolute().parent)
    return experiment


def read_data(content: bytes) -> Any:
    """The plain data in a file's content. It is JSON if it starts with a brace, which TOML cannot."""
    if content.startswith(ZIP_START) and len(content) <= MAX_FILE_BYTES:
        content = spec_in(io.BytesIO(content), MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise spec_error((), f"the file is over the limit of {MAX_FILE_BYTES // 10**6} MB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise spec_error((), "the file is not UTF-8 text; save it as UTF-8") from None
    is_json = text.lstrip().startswith("{")
    try:
        return json.loads(text, object_pairs_hook=_no_repeats) if is_json else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        kind = "JSON" if is_json else "TOML (JSON must start with a brace)"
        raise spec_error((), f"the file is not valid {kind}: {error}{_quoted_line(text, str(error))}") from None


def _quoted_line(text: str, message: str) -> str:
    """The line that a parser's message names, with what cannot be seen spelled out."""
    named = re.search(r"\bline (\d+),? column \d+\b[^\"]*$", message)
    if named is None:
        return ""
    line = text.split("\n")[int(named[1]) - 1]
    return f"; that line is {line.rstrip()[:80]!r}"


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f'the key "{key}" is given twice')
        table[key] = value
    return table


def dumps(spec: Spec) -> tuple[str, str]:
    """A spec as a file's text, and the file's suffix: TOML, or JSON where it needs a null that "none" cannot say."""
    data = to_data(spec)
    needed = _without_idle_nulls(data)
    spelled = _with_none_for_null(needed)
    with suppress(SpecError):
        if spelled == needed or parse(type(spec), spelled) == parse(type(spec), needed):
            return _as_toml(spelled), ".toml"
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n", ".json"


def _with_none_for_null(data: Any) -> Any:
    if isinstance(data, list):
        return [_with_none_for_null(item) for item in data]
    if isinstance(data, dict):
        return {key: _with_none_for_null(value) for key, value in data.items()}
    return "none" if data is None else data


def _as_toml(data: dict[str, Any]) -> str:
    """Each policy is a `[[policies]]` table at the end, since TOML lets nobody add one to a list that is inline."""
    parts = [tomli_w.dumps({key: value for key, value in data.items() if key not in ("vary", "policies")})]
    if "vary" in data:
        # The order of its keys is that of the cells, and tomli_w would put every range after every list.
        parts.append("".join(["[vary]\n", *(f"{pair}\n" for pair in _pairs(data["vary"]))]))
    for policy in data.get("policies", ()):
        body = tomli_w.dumps({"policies": policy})
        parts.append("[[policies]]\n" + body.removeprefix("[policies]\n"))
    return _NUMBERS.sub(_packed, "\n".join(filter(None, parts)))


def _pairs(table: dict[str, Any]) -> list[str]:
    return [tomli_w.dumps({key: 0}).removesuffix("0\n") + _inline(value) for key, value in table.items()]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").removesuffix("\n")


def _packed(numbers: re.Match[str]) -> str:
    """tomli_w gives each item a line, and a distribution or a profile has hundreds."""
    lines = textwrap.wrap(" ".join(numbers[1].split()), 100, initial_indent="    ", subsequent_indent="    ")
    return f"= [{lines[0].strip(' ,')}]" if len(lines) == 1 else "\n".join(["= [", *lines, "]"])


def _without_idle_nulls(data: Any) -> Any:
    """A null says the same as a missing key, except in `vary`, in overrides, and over a preset's or scaler's value."""
    if isinstance(data, list):
        return [_without_idle_nulls(item) for item in data]
    if not isinstance(data, dict):
        return data
    if data.get("preset") in presets.NAMES:
        return data
    vary = data.get("vary")
    kept = ["vary", "queues", "types"]
    kept += ["policies"] * (isinstance(vary, dict) and "policy.preset" in vary)
    return {
        key: value if key in kept else _without_idle_nulls(value)
        for key, value in data.items()
        if value is not None or key in ("like", "step_up", "step_down")
    }
