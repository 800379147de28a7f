"""`audit` and `capacity`: what breaks one set-up, and what it needs."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from uuid import UUID

from engine import Experiment, Problem, SpecError
from engine.auditing import AuditResult, Report, Subject, audit_subject
from engine.auditing.tables import audit_markdown, findings_table
from engine.files import dumps
from engine.gallery import file_or_example
from engine.results.markdown import as_text
from engine.spec.audit import Audit, audited_with, stated_sizes
from engine.spec.errors import KeyPath, spec_error
from engine.spec.trace import TraceFile, UploadedTrace
from engine.traces.loader import stored_name
from engine.units import listed
from queuelab_site.commands.execution import EXIT_UNMET, prepare, progress_bar
from queuelab_site.commands.next_step import next_step
from queuelab_site.commands.table import wrapped

MARKS = {True: "ok", False: "!!"}


def audit(options: Namespace) -> int:
    survive = stated_sizes(options.survive, ("--survive",))
    faults = [each.strip() for each in options.faults.split(",")] if options.faults else None
    subject, result = _run(options, survive, faults, "--survive")
    if options.json:
        print(result.model_dump_json())
    elif options.markdown:
        print(audit_markdown(subject.experiment.name, result), end="")
    else:
        print(*_lines(subject, result), sep="\n")
    _write(subject, result, options)
    if not result.passed and options.json:
        print(result.verdicts[0].text, file=sys.stderr)
    return 0 if result.passed else EXIT_UNMET


def capacity(options: Namespace) -> int:
    subject, result = _run(options, {"load": options.load}, [], "--load")
    assert result.capacity is not None
    text, notes = " ".join([result.capacity.text, *result.warnings]), result.notes
    if options.json:
        print(result.capacity.model_dump_json())
    elif options.markdown:
        print(as_text(text), "", *(f"- {as_text(note)}" for note in notes), sep="\n")
    else:
        print(*wrapped(text), *(line for note in notes for line in wrapped(note, "- ")), sep="\n")
    _write(subject, result, options)
    return 0 if result.capacity.holds else EXIT_UNMET


def _flag_of(path: KeyPath, of_survive: str) -> str:
    if path[0] != "survive":
        return f"--{path[0]}"
    return f"--survive {path[1]}" if of_survive == "--survive" else of_survive


def _run(
    options: Namespace, survive: Mapping[str, str], faults: list[str] | None, flag: str
) -> tuple[Subject, AuditResult]:
    experiment = file_or_example(options.file)
    written = experiment.audit
    if written and flag == "--load":
        written = Audit(policy=written.policy)  # What else it must survive is not asked.
    try:
        settings = audited_with(written, options.policy, survive, faults)
    except SpecError as error:
        raise SpecError(Problem((_flag_of(p.path, flag),), p.message) for p in error.problems) from None
    try:
        subject = Subject(experiment.model_copy(update={"audit": settings}))
    except SpecError as error:
        is_flag = ("audit", "policy") if options.policy else None
        raise SpecError(Problem(("--policy",), p.message) if p.path == is_flag else p for p in error.problems) from None
    prepare(subject.plan, options)
    if options.save:
        Path(options.save).mkdir(parents=True, exist_ok=True)
    told: set[str] = set()
    with progress_bar("Auditing") as show:

        def progress(share: float, report: Report) -> None:
            if show:
                show(share)
                for finding in (each for each in report.findings if each.text not in told and not each.is_safe):
                    told.add(finding.text)
                    print(f"Found: {finding.text}", file=sys.stderr)

        return subject, audit_subject(subject, options.threads, progress)


def _lines(subject: Subject, result: AuditResult) -> Iterator[str]:
    yield f"{subject.experiment.name}: audit of {result.policy}, in {result.runs:,} runs"
    yield from ["", *wrapped(result.verdicts[0].text), ""]
    if calm := result.no_fault:
        yield from wrapped(" ".join([calm.text, calm.remedy.text if calm.remedy else ""]), f"{MARKS[calm.holds]}  ")
    for number, (finding, row) in enumerate(zip(result.findings, findings_table(result), strict=True)):
        yield from [""] * (number == 0 or finding.breaks_at is not None or bool(result.findings[number - 1].breaks_at))
        recovery = f" Recovery: {row.recovery}." * bool(finding.recovers and finding.recovery)
        yield from wrapped(f"{finding.text}{recovery}", f"{MARKS[finding.is_safe]}  ")
        yield from wrapped(row.remedy, "    ")
    yield from ["", *wrapped(result.capacity.text)] if result.capacity else []
    yield from ["", *(line for note in result.notes for line in wrapped(note, "- "))] if result.notes else []


def _write(subject: Subject, result: AuditResult, options: Namespace) -> None:
    sys.stdout.flush()
    if options.html:
        from experiments.results.report import report_html

        Path(options.html).write_text(report_html(result, subject.written), encoding="utf-8")
    if not options.save:
        return
    files = {"remedies": subject.with_remedies(list(result.remedies.items()))}
    for number, finding in enumerate((each for each in result.findings if each.breaks_at), 1):
        files[f"{number}-{finding.fault.replace('+', '-and-')}"] = subject.example(finding, finding.remedy)
    written = {}
    for name, experiment in files.items():
        text, suffix = dumps(_finding_its_trace(experiment, Path(options.file).parent, Path(options.save)))
        written[name] = target = Path(options.save, name + suffix)
        if target.exists() and os.path.exists(options.file) and target.samefile(options.file):
            raise spec_error(("--save",), f"would overwrite {options.file}, which this command also uses")
        target.write_text(text, encoding="utf-8")
    print(f"Wrote {len(files)} files to {options.save}. Each can be run, or exported with --policy.", file=sys.stderr)
    numbered = (each for each in sorted(Path(options.save).glob("[1-9]*-*")) if each.suffix in (".toml", ".json"))
    if stale := [each.name for each in numbered if each not in written.values()]:
        print(f"Not from this audit, and left there: {listed(stale, 8)}.", file=sys.stderr)
    if result.recommended and (system := result.recommended.system):
        print(next_step("export", written["remedies"], "--policy", "recommended", "--to", system), file=sys.stderr)
    elif not result.recommended:
        print('No change is recommended, so no policy is named "recommended".', file=sys.stderr)


def _finding_its_trace(experiment: Experiment, source: Path, folder: Path) -> Experiment:
    """A trace's path counts from the experiment file, and an uploaded one must lie beside it."""
    trace = experiment.scenario.trace
    if isinstance(trace, UploadedTrace) and not (copy := folder / stored_name(UUID(trace.id))).exists():
        shutil.copyfile(source / copy.name, copy)
    if not isinstance(trace, TraceFile):
        return experiment
    paths = tuple(Path(os.path.relpath(source / path, folder)).as_posix() for path in trace.paths)
    moved = trace.model_copy(update={"file": paths if len(paths) > 1 else paths[0]})
    return experiment.model_copy(update={"scenario": experiment.scenario.model_copy(update={"trace": moved})})
