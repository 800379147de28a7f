"""Runs a plan for the command line: advice, progress, output and the exit code."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from engine import Plan, Result
from engine.explain.advice import advise
from engine.results.markdown import markdown
from engine.results.spreadsheet import result_csv
from engine.spec.errors import spec_error
from queuelab_site.commands.table import result_table

EXIT_UNMET = 3
QUIET_SECONDS = 0.5


def execute(plan: Plan, options: Namespace) -> int:
    prepare(plan, options)
    from engine.simulation import run_plan

    with progress_bar(f"{plan.runs:,} runs" + ", and more if needed" * (plan.looks > 1)) as progress:
        result = run_plan(plan, options.threads, progress)
    print_result(plan, result, options)
    write_files(plan, result, options)
    return 0 if result.meets_requirements else EXIT_UNMET


def prepare(plan: Plan, options: Namespace) -> None:
    """Refuse a path that cannot be written now, not after the run, and say what the user should know first."""
    taken = {os.path.realpath(options.file)} if "file" in options else set()
    if loader := plan.experiment._trace_loader:
        taken.update(map(os.path.realpath, loader.files_read))
    for flag, path in (("--html", options.html), ("--jobs-csv", options.jobs_csv)):
        if path is None:
            continue
        target = os.path.realpath(path)
        if target in taken:
            raise spec_error((flag,), f"would overwrite {path}, which this command also uses")
        taken.add(target)
        if os.path.isdir(target) or not os.access(path if os.path.exists(path) else os.path.dirname(target), os.W_OK):
            raise spec_error((flag,), f"cannot write {path!r}: give a file in a folder that exists and is writable")
    for problem in advise(plan):
        print(f"Warning: {problem}", file=sys.stderr)
    say_if_compiling()


def say_if_compiling() -> None:
    from engine.simulation import is_compiled

    if not is_compiled():
        print("Compiling the simulator. This takes about half a minute, once for each version.", file=sys.stderr)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """On a terminal only, and only once a run has proved long."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True)
    task = bar.add_task(label, total=1)
    started: list[float] = []
    with ExitStack() as shown:

        def show(share: float) -> None:
            started[:] = started or [time.monotonic()]
            bar.update(task, completed=share)
            if not bar.live.is_started and time.monotonic() - started[0] > QUIET_SECONDS:
                shown.enter_context(bar)

        yield show


def print_result(plan: Plan, result: Result, options: Namespace) -> None:
    if options.json:
        print(result.model_dump_json())
    elif options.csv:
        print(result_csv(result.cells), end="")
    elif options.markdown:
        print(markdown(plan.experiment, result), end="")
    else:
        print(result_table(plan.experiment, result))


def write_files(plan: Plan, result: Result, options: Namespace) -> None:
    sys.stdout.flush()
    if options.html:
        from experiments.results.report import report_html

        Path(options.html).write_text(report_html(result, plan.experiment), encoding="utf-8")
    if options.jobs_csv:
        from engine.simulation import write_jobs_csv

        with Path(options.jobs_csv).open("w", encoding="utf-8", newline="") as file:
            write_jobs_csv(plan, file)
