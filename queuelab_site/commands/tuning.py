"""`tune`: search an experiment's `vary` for the best cell that meets `require`."""

import sys
from argparse import Namespace
from pathlib import Path

from engine import Problem, SpecError
from engine.gallery import file_or_example
from engine.metrics import METRICS
from engine.results.showing import show_part
from engine.spec.errors import spec_error
from engine.spec.goals import parse_figure
from engine.spec.values import parse_share
from engine.tuning import Space, TuningResult, tune_space
from engine.tuning.result import spending, times_the_load
from engine.units import NOTHING, show_metric
from queuelab_site.commands.execution import EXIT_UNMET, prepare, print_result, progress_bar
from queuelab_site.commands.table import aligned, wrapped

MAX_TRADE_OFFS = 8


def run(options: Namespace) -> int:
    space = _space(options)
    prepare(space.sample, options)
    with progress_bar(f"Searching in up to {space.budget:,} runs") as progress:
        result = tune_space(space, options.threads, progress)
    finalists = space.batch(result.search.finalists, range(1))
    print_result(space.sample, result, options)
    if not (options.json or options.csv or options.markdown):
        spent = spending(result.search, result.runs, space.replications, result.headroom)
        print("", *_trade_offs(result), *wrapped(spent), sep="\n")
    sys.stdout.flush()
    if result.best is None and (options.json or options.csv):
        print(result.verdicts[0].text, file=sys.stderr)
    if options.html:
        from experiments.results.report import report_html

        Path(options.html).write_text(report_html(result, space.experiment), encoding="utf-8")
    if options.jobs_csv:
        from engine.simulation import write_jobs_csv

        with Path(options.jobs_csv).open("w", encoding="utf-8", newline="") as file:
            write_jobs_csv(finalists, file, result.search.first_replication)
    return 0 if result.best else EXIT_UNMET


def _space(options: Namespace) -> Space:
    experiment = file_or_example(options.file)
    try:
        if options.margin is not None:
            experiment = experiment.model_copy(update={"margin": _margin(options.margin)})
        return Space(experiment, options.budget)
    except SpecError as error:
        problems = (Problem(("--budget",), p.message) if p.path == ("budget",) else p for p in error.problems)
        raise SpecError(problems) from None


def _margin(text: str) -> float:
    try:
        return float(parse_share(text))
    except ValueError as error:
        raise spec_error(("--margin",), str(error)) from None


def _trade_offs(result: TuningResult) -> list[str]:
    """An even sample of the Pareto front, among the cells that meet the requirements if any does."""
    front = sorted((each for each in result.search.tried if each.pareto), key=lambda each: each.cost or 0)
    front = [each for each in front if each.met] or front
    if len(front) < 2:
        return []
    places = dict.fromkeys(step * (len(front) - 1) // (MAX_TRADE_OFFS - 1) for step in range(MAX_TRADE_OFFS))
    cost, latency = METRICS[result.search.cost_metric], parse_figure(result.search.latency_metric)
    where = "among the configurations tried" if result.search.load == 1 else f"at {times_the_load(result.search.load)}"
    rows = [[f"trade-offs {where}", cost.label, latency.label, "jobs lost", "runs", ""]]
    for each in map(front.__getitem__, places):
        figures = [show_metric(cost, each.cost), show_metric(latency.metric, each.latency)]
        lost = NOTHING if each.lost is None else show_part(each.lost, 1)
        rows.append([each.name, *figures, lost, str(each.replications), "" if each.met else "misses requirements"])
    return [*aligned(rows), ""]
