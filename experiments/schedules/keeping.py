"""What a finished run keeps: figures for the charts, and samples for later runs to be compared with."""

from typing import Any

from engine import CellResult
from engine.planning.harms import HARMS
from engine.planning.replications import USUAL_REPLICATIONS
from engine.spec.goals import Figure, parse_figure
from experiments.models import ScheduledRun
from experiments.schedules.judging import UNTESTABLE, Samples


def figures_of(cell: CellResult) -> dict[str, Any]:
    """The mean and interval of each metric, of the job types' figures that the goals name, and of the worst windows."""
    figures = [*map(parse_figure, cell.intervals), *(each.of for each in cell.worst_windows)]
    kept = {each.name: [cell.mean(each), *(cell.interval(each) or (None, None))] for each in figures}
    return {"name": cell.name, "replications": cell.replications, "metrics": kept}


def samples_of(run: ScheduledRun, cells: dict[str, CellResult], objective: str) -> dict[str, Any]:
    """With the runs to compare each policy with: the first that watched each figure, and the last that was sound."""
    previous, kept = run.earlier.done().defer("figures").first(), {}
    for reference, cell in cells.items():
        then = previous.samples.get(reference) if previous else None
        since, sound, flagged = {}, run.number, []
        # A difference between two engines says nothing of a policy, so a new engine starts new baselines.
        if previous and then and not run.has_new_engine:
            keys = (key.partition(" ") for key, text in previous.open_regressions.items() if UNTESTABLE not in text)
            flagged = [about for policy, _, about in keys if policy == reference]
            since, sound = then["since"], then["sound"] if flagged else previous.number
        # A flagged figure is still watched when it is the objective no longer.
        own = samples_of_cell(cell, [objective, *(name for name in flagged if name in cell.samples)])
        kept[reference] = own | {
            "upload": run.drift.get("upload"),
            "daily_chance": run.drift.get("daily_chance", {}).get(reference, {}),
            "since": {name: since.get(name, run.number) for name in own["metrics"]},
            "sound": sound,
        }
    return kept


def samples_of_cell(cell: CellResult, names: list[str]) -> dict[str, Any]:
    watched = watched_samples(cell, names)
    return {
        "name": cell.name,
        "overloaded": cell.overloaded,
        "backlog": cell.samples["backlog_max"],
        "stopped": cell.why_stopped if cell.stopped else "",
        "metrics": watched,
        "events": {name: _event(cell, parse_figure(name)) for name in (*watched, "backlog_max")},
        "looks": cell.looks,
    }


def watched_samples(cell: CellResult, names: list[str]) -> dict[str, Samples]:
    """Harms too, since giving up on hard jobs improves latency. As shares, so that more traffic is no regression."""
    harms = [name for name in HARMS if name != "workflows_lost" or cell.metrics["workflows"]]
    shares = {name: [_share(cell, Figure.named(name), run) for run in range(cell.replications)] for name in harms}
    return {name: cell.samples[name] for name in names} | shares


def _share(cell: CellResult, figure: Figure, replication: int) -> float | None:
    count = cell.samples[figure.name][replication]
    total = figure.total(lambda part: cell.samples[part.name][replication] or 0.0)
    return count / total if total and count is not None else None


def _event(cell: CellResult, figure: Figure) -> float:
    """What one job adds to a sample of a count. 0 if chance plays no part in it, as its interval then has no width."""
    low, high = cell.interval(figure) or (0, 0)
    if low == high or not figure.metric.is_whole or figure.metric.name == "workers_max":
        return 0
    return 1 / max(figure.total(lambda part: cell.mean(part) or 0.0), 1) if figure.name in HARMS else 1


def thin_superseded(run: ScheduledRun) -> None:
    """Cut the samples of the runs with which no later one will be compared. A few stay, in case one is accepted."""
    if (previous := run.earlier.done().defer("figures").first()) is None:
        return
    superseded = run.earlier.filter(number__in=_compared_with(previous) - _compared_with(run), accepted=False)
    for pk, samples in superseded.values_list("pk", "samples"):
        if any(len(each["backlog"]) > USUAL_REPLICATIONS for each in samples.values()):
            for each in samples.values():
                for values in (each["backlog"], *each["metrics"].values()):
                    del values[USUAL_REPLICATIONS:]
            ScheduledRun.objects.filter(pk=pk).update(samples=samples)


def _compared_with(run: ScheduledRun) -> set[int]:
    """The numbers of the runs that the one after it may be compared with."""
    return {run.number}.union(*((*each["since"].values(), each["sound"]) for each in run.samples.values()))
