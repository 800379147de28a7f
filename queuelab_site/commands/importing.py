"""`import`: read a trace, say what is in it, and write an experiment that replays or resembles it."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from engine import Experiment, Problem, SpecError, parse
from engine.files import dumps
from engine.spec.errors import spec_error
from engine.spec.parsing import to_data
from engine.spec.trace import TraceMapping
from engine.traces.report import Report
from engine.units import counted, show_share, show_time

SKIPPED_ROWS_SHOWN = 10


def _flag(option: object) -> str:
    return f"--{option}".replace("_", "-")


def run(options: Namespace) -> int:
    targets = {flag: Path(path) for flag in ("replay", "fit") if (path := getattr(options, flag)) is not None}
    for flag, path in targets.items():
        if os.path.lexists(path) or list(targets.values()).count(path) > 1 or not os.access(path.parent, os.W_OK):
            raise spec_error(
                (_flag(flag),), f"cannot write {str(path)!r}: give a new file in a folder that is writable"
            )
    try:
        given = {key: value for key in TraceMapping.model_fields if (value := getattr(options, key)) is not None}
        mapping = parse(TraceMapping, given)
        from engine.traces.reading import read_trace

        trace, report = read_trace(Path(options.file), mapping)
    except SpecError as error:
        raise SpecError(Problem(tuple(map(_flag, each.path)), each.message) for each in error.problems) from None
    print(report.model_dump_json() if options.json else "\n".join(_summary(report)))
    for remark in _remarks(report):
        print(remark, file=sys.stderr)
    if targets:
        from engine.fitting.scenario_fit import fit, starting_point

        fitted = fit(trace)
        for flag, path in targets.items():
            source = {"file": Path(os.path.relpath(options.file, path.parent)).as_posix()} | to_data(mapping)
            _write(path, starting_point(fitted, source, replay=flag == "replay"))
        for note in fitted.notes if "fit" in targets else fitted.notes[:1]:
            print(f"Note: {note}", file=sys.stderr)
    return 0


def _write(path: Path, experiment: dict[str, Any]) -> None:
    path.write_text(dumps(parse(Experiment, experiment))[0], encoding="utf-8")
    print(f"Wrote {path}. Add your policies, and give it to `queuelab run`.", file=sys.stderr)


def _summary(report: Report) -> list[str]:
    durations = "none"
    if report.duration_mean is not None and report.duration_p95 is not None:
        durations = f"mean {show_time(report.duration_mean)}, p95 {show_time(report.duration_p95)}"
    rows = {
        "Format": report.format,
        "Columns": ", ".join(f"{role} = {' or '.join(names)}" for role, names in report.columns.items()),
        "Jobs": f"{report.jobs:,} of {counted(report.job_types, 'type')}, over {show_time(report.span)}",
        "Durations": durations,
        "Failed": f"{report.failed:,} ({show_share(report.failed / report.jobs)}); "
        f"{counted(report.failed_attempts, 'failed attempt')}",
        "Skipped": counted(report.skipped, "row"),
    }
    return [f"{label:<10} {text}" for label, text in rows.items()]


def _remarks(report: Report) -> list[str]:
    shown = report.skipped_rows[:SKIPPED_ROWS_SHOWN]
    remarks = [f"Skipped: {report.line_word} {row.line:,} {row.reason}" for row in shown]
    if hidden := report.skipped - len(shown):
        remarks.append(f"Skipped: {counted(hidden, 'more row')}")
    return remarks + [f"Note: {note.message}{note.option and f' ({_flag(note.option)})'}" for note in report.notes]
