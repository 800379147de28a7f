"""`import`: read a system's traces, settings and metrics, and write an experiment that is checked against them."""

import json
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any, TypeVar

from engine import Experiment, Problem, SpecError, parse
from engine.importing.figures import Figures
from engine.importing.model import Inputs, Model, read_sources
from engine.importing.sorting import rereadable
from engine.importing.source import Source
from engine.importing.wording import written
from engine.spec.errors import spec_error
from engine.spec.parsing import to_data
from engine.spec.trace import TraceMapping
from engine.spec.values import Spec
from engine.units import listed
from queuelab_site.commands import import_report
from queuelab_site.commands.execution import say_if_compiling
from queuelab_site.commands.next_step import next_step

Options = TypeVar("Options", bound=Spec)

_OPTIONS = {*TraceMapping.model_fields, *Figures.model_fields}


def _given(kind: type[Options], options: Namespace) -> Options:
    return parse(kind, {key: value for key in kind.model_fields if (value := getattr(options, key)) is not None})


def _with_flag(problem: Problem) -> Problem:
    is_option = bool(problem.path) and problem.path[0] in _OPTIONS
    return Problem((import_report.flag(problem.path[0]),), problem.message) if is_option else problem


def run(options: Namespace) -> int:
    given = [Source(Path(each).name, Path(each)) for each in dict.fromkeys(options.sources)]
    with rereadable(given) as sources:
        return _run(options, sources, piped=set(sources) - set(given))


def _run(options: Namespace, sources: list[Source], piped: set[Source]) -> int:
    targets = {flag: Path(path) for flag in ("replay", "fit") if (path := getattr(options, flag)) is not None}
    for flag, path in targets.items():
        if os.path.lexists(path) or list(targets.values()).count(path) > 1 or not os.access(path.parent, os.W_OK):
            message = f"cannot write {str(path)!r}: give a new file in a folder that is writable"
            raise spec_error((import_report.flag(flag),), message)
    try:
        mapping, figures = _given(TraceMapping, options), _given(Figures, options)
        if not (options.sources or figures.rate):
            raise spec_error((), "give a recording, a trace or a dashboard's download, or else --rate and a run time")
        inputs = read_sources(sources, mapping, figures)
        model = Model(inputs, scans_all=bool(targets))
        if model.is_simulated:
            say_if_compiling()
        files = {path: getattr(model, flag)(_source(inputs, mapping, path)) for flag, path in targets.items()}
        for flag, path in targets.items():
            if "trace" in files[path]["scenario"] and not piped.isdisjoint(inputs.traces):
                raise spec_error(
                    (f"--{flag}",), "its file reads the jobs again, which a pipe cannot give; save them first"
                )
        shown = (
            json.dumps(import_report.as_data(inputs, model)) if options.json else import_report.as_text(inputs, model)
        )
    except SpecError as error:
        raise SpecError(map(_with_flag, error.problems)) from None
    for path, experiment in files.items():
        _write(path, experiment, model)
    print(shown, flush=True)
    for remark in import_report.remarks(inputs, model, files[targets["fit"]] if "fit" in targets else None):
        print(remark, file=sys.stderr)
    if files:
        hint = next_step("audit", next(iter(files)), "--save", "fixes")
        print(f"Wrote {listed([str(path) for path in files])}.", hint, sep="\n", file=sys.stderr)
    return 0


def _source(inputs: Inputs, mapping: TraceMapping, target: Path) -> dict[str, Any]:
    paths = [Path(os.path.relpath(each.path, target.parent)).as_posix() for each in inputs.traces]
    return {"file": paths[0] if len(paths) == 1 else paths} | to_data(mapping)


def _write(path: Path, experiment: dict[str, Any], model: Model) -> None:
    named = parse(Experiment, {"name": path.stem.strip()[:120] or "Imported"} | experiment)
    path.write_text(written(named, model.assembled.origins)[0], encoding="utf-8")
