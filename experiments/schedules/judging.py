"""What a finished run keeps, and whether it breaks a requirement or is clearly worse than before."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from engine import CellResult
from engine.spec.goals import Figure, parse_figure, parse_requirement
from engine.statistics import paired_difference
from engine.units import show_metric, show_share
from experiments.models import ScheduledRun

LEAST_REGRESSION = 0.05
# Latency is measured over done jobs, so a change can improve it by giving up on the hard ones.
GUARDS = ("lost", "duplicates")

Samples = list[float | None]


def figures_of(cell: CellResult) -> dict[str, Any]:
    """Each metric's mean and interval, and those of the job types' figures that the goals name."""
    kept = {name: [mean, *(cell.intervals[name] or (None, None))] for name, mean in cell.metrics.items()}
    for name, samples in cell.samples.items():
        if name not in kept and (spread := paired_difference(samples, [0] * len(samples))):
            low, high = spread.interval or (None, None)
            kept[name] = [spread.mean, low and max(low, 0), high]
    return {"name": cell.name, "metrics": kept}


def samples_of(cell: CellResult, objective: str) -> dict[str, Any]:
    """The guards are shares of the jobs, so that more traffic alone is no regression."""
    jobs = cell.samples["jobs"]
    shares = {
        name: [(count or 0) / total if total else None for count, total in zip(cell.samples[name], jobs, strict=True)]
        for name in GUARDS
    }
    watched = {objective: cell.samples[objective]} | shares
    return {"name": cell.name, "overloaded": cell.overloaded, "stopped": bool(cell.stopped), "metrics": watched}


def breaches(cells: dict[str, CellResult]) -> dict[str, str]:
    found = {}
    for reference, cell in cells.items():
        for check in cell.checks:
            if check.met:
                continue
            requirement = parse_requirement(check.requirement)
            if cell.stopped:
                seen = "it was stopped at the budget of events"
            elif check.bound is None:
                seen = "a replication had nothing to measure"
            else:
                metric = requirement.figure.metric
                bound = show_share(check.bound) if requirement.of_jobs else show_metric(metric, check.bound)
                seen = f"its 95% bound is {bound}"
            found[f"{reference} misses {check.requirement}"] = f"{cell.name} misses {check.requirement}: {seen}."
    return found


def regressions(run: ScheduledRun) -> dict[str, str]:
    """Against the last run that had none, and against the baseline, which catches a slow slide."""
    done = run.earlier.done().defer("figures")
    if (previous := done.first()) is None:
        return {}
    if not run.changes:
        # Only luck can differ, and a test repeated on every fresh seed would sooner or later raise a false alarm.
        return previous.open_regressions
    last_sound = (done.filter(regressions={}) | done.filter(accepted=True)).first()
    baseline = done.filter(accepted=True).first() or done.last()
    references = [each for each in dict.fromkeys([baseline, last_sound]) if each]
    comparisons = len(references) * sum(len(policy["metrics"]) for policy in run.samples.values())
    return {
        f"{reference} {about}": f"{now['name']}: between runs {earlier.number} and {run.number}, {text}."
        for earlier in references
        for reference, now in run.samples.items()
        if reference in earlier.samples
        for about, text in _worse(now, earlier.samples[reference], comparisons)
    }


def _worse(now: dict[str, Any], then: dict[str, Any], comparisons: int) -> Iterator[tuple[str, str]]:
    for state, text in (("overloaded", "it became overloaded"), ("stopped", "it began to hit the budget of events")):
        if now[state] and not then[state]:
            yield state, text
    for name, samples in now["metrics"].items():
        earlier = then["metrics"].get(name)
        if earlier and (text := _worse_figure(parse_figure(name), samples, earlier, comparisons)):
            yield name, text


def _worse_figure(figure: Figure, now: Samples, then: Samples, comparisons: int) -> str:
    def shown(value: float) -> str:
        return show_share(value) if figure.name in GUARDS else show_metric(figure.metric, value)

    known_now, known_then = ([value for value in samples if value is not None] for samples in (now, then))
    if not known_then:
        return ""
    before = fmean(known_then)
    if not known_now:
        return "" if None in then else f"{figure.label} went from {shown(before)} to nothing that can be measured"
    # Pairs are sound under different seeds too: they only gain nothing then.
    pairs = min(len(now), len(then))
    difference = paired_difference(now[:pairs], then[:pairs], comparisons)
    if difference is None or not difference.is_clear:
        return ""
    sign, verb = (1, "rose") if figure.metric.better == "lower" else (-1, "fell")
    after = fmean(known_now)
    if min(sign * difference.mean, sign * (after - before)) <= LEAST_REGRESSION * before:
        return ""
    return f"{figure.label} {verb} from {shown(before)} to {shown(after)}{' of jobs' * (figure.name in GUARDS)}"
