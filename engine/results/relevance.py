"""Which metrics are worth showing: some say nothing unless the experiment uses their mechanism."""

from collections.abc import Iterable, Iterator, Sequence

from engine.metrics import JOB_METRICS, METRICS, Metric
from engine.results.result import CellResult
from engine.spec.experiment import Experiment
from engine.spec.goals import Figure, parse_figure, parse_requirement

# By the key that turns a mechanism on. The first metric is 0 or null without it.
_METRICS_OF = {
    "unique": ("merged",),
    "keys": ("out_of_order",),
    "then": tuple(name for name in METRICS if name.startswith("workflow")),
    "price": ("cost",),
    "autoscale": ("scalings", "workers_max"),
}
MAX_COLUMNS = 9
MAX_GOALS = 4
DIFFERS = 0.02
# In the order in which they claim a column, if any cell has some.
_IF_ANY = (
    *("workflow_latency_p95", "workflows_lost", "on_time", "crashes", "duplicates", "recovery", "cost"),
    *("batch_size_mean", "merged", "out_of_order", "timeouts", "scalings"),
)
_OF_TYPES = ("jobs", "latency_p50", "latency_p95", "latency_p99", "wait_p95", "lost")


def _differs(cells: Sequence[CellResult], name: str) -> bool:
    means = [mean for cell in cells if (mean := cell.metrics[name]) is not None]
    return bool(means) and max(means) - min(means) > DIFFERS * max(means)


def _has_any(cells: Sequence[CellResult], name: str) -> bool:
    # No job on time, and a recovery at once, are figures too.
    return any(cell.metrics[name] or (name in ("on_time", "recovery") and cell.metrics[name] == 0) for cell in cells)


def main_figures(experiment: Experiment, cells: Sequence[CellResult]) -> list[Figure]:
    """The few columns that tell these cells apart, or that the verdict goes by.

    Lost jobs are always among them, since giving up on the hard jobs looks fast.
    """
    goals = [parse_figure(experiment.objective), *(parse_requirement(text).figure for text in experiment.require)]
    worst = [each.of for cell in cells[:1] for each in cell.worst_windows[:1]]
    first = [*goals[:MAX_GOALS], Figure.named("latency_p95"), *worst, Figure.named("lost")]
    unused = unused_metrics(experiment, cells)
    names = [name for name in _IF_ANY if _has_any(cells, name) and name not in unused]
    names += ["workers_mean"] * (_differs(cells, "workers_mean") and Figure.named("worker_seconds") not in first)
    names += ["workers_max"] * ("workers_max" not in unused)
    names += ["utilization", "latency_p99", *["retries"] * _has_any(cells, "retries"), "latency_p50"]
    names += ["throughput"] * (len(cells) == 1 or _differs(cells, "throughput"))
    chosen = list(dict.fromkeys([*first, *map(Figure.named, names)]))[:MAX_COLUMNS]
    order = {name: place for place, name in enumerate(sorted(METRICS, key=lambda name: "latency" not in name))}
    return sorted(
        chosen, key=lambda each: (each not in goals[:1] or each.name.startswith("latency"), order[each.metric.name])
    )


def type_figures(experiment: Experiment, cells: Sequence[CellResult]) -> list[Metric]:
    """The columns of a table of job types."""
    unused = unused_metrics(experiment, cells)
    used = [name for name in _IF_ANY if METRICS[name] in JOB_METRICS and _has_any(cells, name) and name not in unused]
    return [METRICS[name] for name in (*_OF_TYPES, *used)][:MAX_COLUMNS]


def unused_metrics(experiment: Experiment, cells: Sequence[CellResult]) -> set[str]:
    """The cells, which may be only some, reveal what a trace or a varied table brings in."""
    keys = {*_keys_set(experiment), *(part for key in experiment.vary for part in key.split("."))}
    goals = [parse_figure(experiment.objective), *(parse_requirement(text).figure for text in experiment.require)]
    named = {goal.metric.name for goal in goals}
    unused = (
        names
        for key, names in _METRICS_OF.items()
        if key not in keys and not any(cell.metrics[names[0]] for cell in cells)
    )
    return {name for names in unused for name in names} - named


def _keys_set(experiment: Experiment) -> Iterator[str]:
    scenario, policies = experiment.scenario, experiment.policies
    yield from _set_in(scenario.job_types, "keys", "then")
    yield from _set_in((each for p in policies for each in (p, *p.queues.values(), *p.types.values())), "unique")
    yield from _set_in((pool for each in policies for pool in each.pools or scenario.pools), "price")
    if any(each.in_order or each.partitions for p in policies for each in (p, *p.queues.values())):
        yield "keys"
    if any(each.autoscale or each.platform.scaler for each in policies):
        yield "autoscale"


def _set_in(tables: Iterable[object], *keys: str) -> set[str]:
    return {key for table in tables for key in keys if getattr(table, key) not in (None, ())}
