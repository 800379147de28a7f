"""The table of cells."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from engine import CellResult, Experiment
from engine.metrics import JOB_METRICS, METRICS
from engine.results.relevance import main_figures, type_figures
from engine.spec.goals import Figure
from experiments.results.changes import Baseline
from experiments.results.checks import Outcome, check_views
from experiments.results.entries import TableEntry, check_entry, entry, warnings
from experiments.results.findings import Tag

_FIGURES = ("mean", "p50", "p95", "p99", "max")
# Lost jobs stand beside latency and wait: giving up on the hard jobs always looks fast.
COLUMN_SETS: dict[str, tuple[str, ...]] = {
    "main": (),  # Chosen for each experiment.
    "latency": (*(f"latency_{figure}" for figure in _FIGURES), "on_time", "lost"),
    "wait": (*(f"wait_{figure}" for figure in _FIGURES), "backlog_max", "lost"),
    "workflows": ("workflows", "workflows_lost", *(f"workflow_latency_{figure}" for figure in _FIGURES)),
    "outcomes": ("jobs", "done", "merged", "lost", "dead", "dropped", "unfinished", "out_of_order", "throughput"),
    "attempts": ("attempts", "retries", "timeouts", "duplicates", "crashes", "wasted_seconds"),
    "system": (
        *("worker_seconds", "cost", "workers_mean", "workers_max", "scalings", "utilization", "makespan", "recovery"),
        *("batches", "batch_size_mean", "empty_polls"),
    ),
}


@dataclass(frozen=True)
class Column:
    label: str
    meaning: str
    is_objective: bool = False
    url: str = ""
    order: str = ""  # "ascending" or "descending" if the table is sorted by it.


@dataclass(frozen=True)
class Row:
    index: int
    name: str
    colour: str
    tags: list[Tag]
    entries: list[TableEntry]
    is_baseline: bool
    baseline_url: str
    case: str  # Set on the first row of each case.
    runs: str  # Set where the rows had different numbers of replications.


def figures_of(
    name: str, experiment: Experiment, job_type: str, cells: Sequence[CellResult], unused: Collection[str] = ()
) -> list[Figure]:
    """The columns of one set. The main one also has all that the verdict goes by."""
    if name == "main" and job_type:
        return [Figure(metric, job_type) for metric in type_figures(experiment, cells)]
    if name == "main":
        return main_figures(experiment, cells)
    metrics = [METRICS[each] for each in COLUMN_SETS.get(name, ()) if each not in unused]
    return [Figure(metric, job_type or None) for metric in metrics if metric in JOB_METRICS or not job_type]


def entries_of(cell: CellResult, figures: Sequence[Figure], baseline: Baseline | None) -> list[TableEntry]:
    """With no figures, the cell's checks of the requirements."""
    return [entry(cell, figure, baseline) for figure in figures] or [*map(check_entry, check_views(cell))]


def tags_of(cell: CellResult, standing: Tag | None) -> list[Tag]:
    """Its standing is left out where a warning already says why it cannot win."""
    tags = warnings(cell)
    says_why = any(tag.text in (Outcome.MISSED.of_cell, Outcome.UNDECIDED.of_cell) for tag in tags)
    return [standing, *tags] if standing and not says_why else tags


def pairing(cells: Mapping[int, CellResult], baselines: Mapping[int, int]) -> str:
    """Says whether the rows met the same jobs as their baselines."""
    pairs = [(cells[index], cells[base]) for index, base in baselines.items() if base in cells and base != index]
    if not pairs:
        return ""
    if any(cell.workload != base.workload for cell, base in pairs):
        return "The jobs differ with the scenario; rows are paired run by run."
    return "Every row met the same arrivals, durations and random draws as its baseline."
