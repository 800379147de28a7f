"""A checked experiment, and how its runs are cut into pieces. Nothing here simulates."""

from dataclasses import dataclass
from functools import cached_property

from engine.metrics import METRICS
from engine.planning.arrivals import enqueued_jobs, generated_jobs, listed_jobs, sure_to_be_in_flight
from engine.planning.cells import Cell, Checkpoint, carry_on, count_cells, expand, is_workers
from engine.planning.harms import Harms
from engine.planning.replications import BUDGET, STEPS, first_replications, possible_looks
from engine.planning.resolved_scenario import ResolvedScenario
from engine.planning.windows import usual_length, windowed_figures
from engine.spec.errors import KeyPath, spec_error, unknown
from engine.spec.experiment import Experiment, Range
from engine.spec.goals import Figure, Requirement, parse_figure, parse_requirement
from engine.spec.limits import SizeLimits

# Work is counted in jobs. A plain job takes about a tenth of a microsecond.
CHUNK_WORK = 5_000_000
WORK_PER_RUN = 1_000
CELLS_SHARING_A_WORKLOAD = 16
JOB_BYTES = 80  # The least that a job in flight takes.
MAX_CELLS_WITH_SERIES = 100
MAX_TYPES_COMPARED = 200  # Each adds two figures to every run.
# So many take about as long to check as one incident.
QUEUES_PER_ROW, LISTED_JOBS_PER_ROW = 50, 50

# The replications to run next, by cell.
Round = dict[int, range]


@dataclass(frozen=True)
class Chunk:
    """Some replications of some neighbouring cells."""

    cells: range
    replications: range
    work: float

    @property
    def runs(self) -> int:
        return len(self.cells) * len(self.replications)


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    cells: list[Cell]
    jobs_per_run: list[float]
    objective: Figure
    requirements: list[Requirement]
    usual_window: float | None  # The length of the windows for which figures are taken unasked.
    windowed_figures: dict[Figure, int]  # Each with the fewest jobs for which a window counts.
    replications: int  # Of each cell in the first round. If the experiment leaves them out, more rounds may follow.
    first: int = 0  # The number of the first replication.

    @property
    def is_adaptive(self) -> bool:
        return self.experiment.replications is None

    @cached_property
    def looks(self) -> int:
        """How often its results may be looked at to decide whether to go on."""
        return possible_looks(self.replications, min(self.jobs_per_run) + WORK_PER_RUN) if self.is_adaptive else 1

    @property
    def first_round(self) -> Round:
        return dict.fromkeys(range(len(self.cells)), range(self.first, self.first + self.replications))

    @property
    def runs(self) -> int:
        """Of the first round, like `jobs` and `work`."""
        return len(self.cells) * self.replications

    @property
    def jobs(self) -> float:
        return sum(self.jobs_per_run) * self.replications

    @property
    def work(self) -> float:
        return self.jobs + self.runs * WORK_PER_RUN

    @property
    def most_work(self) -> float:
        """If every later round is needed."""
        return self.work + min(BUDGET, self.work / self.replications * (STEPS[-1] - self.replications)) * (
            self.looks > 1
        )

    @property
    def has_series(self) -> bool:
        return len(self.cells) <= MAX_CELLS_WITH_SERIES

    @cached_property
    def scenarios(self) -> list[ResolvedScenario]:
        return list(dict.fromkeys(cell.setup.resolved for cell in self.cells))

    @cached_property
    def most_types(self) -> int:
        return max(len(resolved.job_types) for resolved in self.scenarios)

    @cached_property
    def harms(self) -> Harms:
        return Harms([cell.setup for cell in self.cells])

    @cached_property
    def compared_types(self) -> list[str]:
        """The job types for which the verdict compares the cells too."""
        if len(self.cells) < 2 or not 1 < self.most_types <= MAX_TYPES_COMPARED:
            return []
        return [name for name in self.scenarios[0].type_names if all(name in s.type_index for s in self.scenarios)]

    @cached_property
    def compared_figures(self) -> list[Figure]:
        return [Figure.named(metric, name) for name in self.compared_types for metric in ("latency_p95", "lost")]

    @cached_property
    def typed_figures(self) -> list[Figure]:
        """The figures of single job types that the verdict needs from every run."""
        figures = [self.objective, *(each.figure.whole_run for each in self.requirements)]
        figures += [
            part
            for each in self.requirements
            if each.of_jobs or each.is_absolute
            for part in each.figure.parts_of_total
        ]
        figures += self.harms.typed_figures
        figures += self.compared_figures
        return [figure for figure in dict.fromkeys(figures) if figure.job_type]

    @cached_property
    def columns(self) -> dict[Figure, int]:
        """Where a run's figures hold each. After them comes the start of each worst window."""
        figures = (*map(Figure, METRICS.values()), *self.typed_figures, *self.windowed_figures)
        return {figure: column for column, figure in enumerate(figures)}

    def chunks(self, work: float = CHUNK_WORK, runs: Round | None = None) -> list[Chunk]:
        """Every run of a round exactly once, early cells first, in pieces of about `work`. A run is never cut."""
        runs = runs or self.first_round
        chunks, last = [], 0
        for first, replications in sorted(runs.items()):
            if first < last:
                continue
            last, block_work, count = first, 0.0, len(replications)
            while runs.get(last) == replications:
                grown = block_work + self.jobs_per_run[last] + WORK_PER_RUN
                # A few cells go together even if their replications must part, to share each workload.
                if last > first and grown * (1 if last - first < CELLS_SHARING_A_WORKLOAD else count) > work:
                    break
                last, block_work = last + 1, grown
            step = max(1, int(work / block_work))
            for start in range(0, count, step):
                chosen = replications[start : start + step]
                chunks.append(Chunk(range(first, last), chosen, block_work * len(chosen)))
        return chunks


def plan(experiment: Experiment, limits: SizeLimits | None = None, checkpoint: Checkpoint = carry_on) -> Plan:
    """Check all that the keys alone do not show, limits included. Raises SpecError.

    `checkpoint` is called for each cell, since the largest experiments take seconds. Whatever it raises stops planning.
    """
    limits = limits or SizeLimits.from_environment()
    count = count_cells(experiment)
    limits.check("cells", count, ("vary",) if experiment.vary else ("policies",))
    limits.check("runs", count * (experiment.replications or 1), ("replications",))
    limits.check("job_types", len(experiment.scenario.job_types), ("scenario", "job_types"))
    limits.check("cell_types", count * len(experiment.scenario.job_types), ("scenario", "job_types"))
    limits.check("cell_rows", _rows_read(experiment, count), ("vary",) if experiment.vary else ("policies",))
    planned = plan_cells(experiment, expand(experiment, checkpoint), limits, checkpoint)
    limits.check("runs", planned.runs, ("replications",))
    return planned


def _rows_read(experiment: Experiment, cells: int) -> float:
    """About how many rows building the cells goes through. Each list has its own limit, but they multiply."""
    scenario, policies = experiment.scenario, experiment.policies
    scenarios, rows = 1, float(len(scenario.incidents) + len(scenario.dependencies))
    rows += sum(len(each.then) for each in scenario.job_types)
    for key, values in experiment.vary.items():
        if key.startswith("scenario."):
            scenarios *= values.steps if isinstance(values, Range) else len(values)
        if isinstance(values, list):
            rows += sum(len(value) for value in values if isinstance(value, list)) / len(values)
    per_pool = 1 + len(scenario.job_types) // QUEUES_PER_ROW
    for policy in policies:
        own = len(policy.retry.delays or ()) + len(policy.routes) + len(policy.queues) + len(policy.weights)
        own += len(policy.types) + len(policy.autoscalers)
        rows += (own + len(policy.pools or scenario.pools) * per_pool) / len(policies)
    listed = len(scenario.trace) if isinstance(scenario.trace, tuple) else 0
    return cells * rows + scenarios * listed / LISTED_JOBS_PER_ROW


def asks_for_fewest_workers(experiment: Experiment) -> bool:
    """More workers are always faster. So with requirements and no objective, the question is how few will do."""
    varies = any(
        is_workers(key) and (isinstance(each, Range) or len(each) > 1) for key, each in experiment.vary.items()
    )
    return varies and bool(experiment.require) and "objective" not in experiment.model_fields_set


def objective_of(experiment: Experiment) -> Figure:
    if not asks_for_fewest_workers(experiment):
        return parse_figure(experiment.objective)
    pools = [pool for policy in experiment.policies for pool in policy.pools or experiment.scenario.pools]
    # With one price, the fewest workers are the cheapest, also for a batch that would cost the same on more.
    return Figure.named("cost" if len({pool.price or 0 for pool in pools}) > 1 else "workers_mean")


def plan_cells(
    experiment: Experiment, cells: list[Cell], limits: SizeLimits, checkpoint: Checkpoint = carry_on
) -> Plan:
    """The plan of these cells, which need not be all of the experiment's."""
    objective = objective_of(experiment)
    requirements = [parse_requirement(text) for text in experiment.require]
    goals: dict[KeyPath, Figure] = {("require", index): each.figure for index, each in enumerate(requirements)}
    goals["objective",] = objective
    jobs: dict[ResolvedScenario, float] = {}
    for cell in cells:
        checkpoint()
        setup = cell.setup
        if setup.resolved not in jobs:
            jobs[setup.resolved] = _checked_jobs(setup.resolved, goals, limits)
        slots = sum(most * pool.concurrency for most, pool in zip(setup.most_workers, setup.pools, strict=True))
        limits.check("slots", slots, (*setup.pools_path, 0, "workers"))
    limits.check("cell_types", sum(len(cell.setup.resolved.job_types) for cell in cells), ("scenario", "job_types"))
    _check_measurable(goals, cells)
    jobs_per_run = [jobs[cell.setup.resolved] for cell in cells]
    replications = first_replications(experiment, max(jobs_per_run))
    usual = usual_length(jobs)
    windowed = windowed_figures(jobs, usual, objective, requirements)
    planned = Plan(experiment, cells, jobs_per_run, objective, requirements, usual, windowed, replications)
    limits.check("total_jobs", planned.jobs, ("replications",))
    return planned


def _check_measurable(goals: dict[KeyPath, Figure], cells: list[Cell]) -> None:
    """A goal that no cell can have a figure for would rule them all out, and only after the runs."""
    for path, figure in goals.items():
        name = figure.metric.name
        if name == "cost" and all(pool.price is None for cell in cells for pool in cell.setup.pools):
            raise spec_error(path, "cost needs a pool that has a price")
        if name.startswith("workflow") and not any(
            each.then and figure.job_type in (None, each.name)
            for resolved in {cell.setup.resolved for cell in cells}
            for each in resolved.job_types
        ):
            of_type = f'the job type "{figure.job_type}" to have' if figure.job_type else "a job type that has"
            raise spec_error(path, f"{name} needs {of_type} `then`: a workflow counts under the type of its first job")


def _checked_jobs(resolved: ResolvedScenario, goals: dict[KeyPath, Figure], limits: SizeLimits) -> float:
    limits.check("job_types", len(resolved.job_types), ("scenario", "job_types"))
    for path, figure in goals.items():
        if figure.job_type and figure.job_type not in resolved.type_index:
            raise spec_error(path, unknown("job type", figure.job_type, resolved.type_names))
    (generated, thinned), listed = generated_jobs(resolved), listed_jobs(resolved)
    most_listed = "trace" if 2 * len(resolved.trace or ()) > listed else "incidents"
    key = most_listed if listed > generated else "jobs" if resolved.scenario.jobs else "duration"
    limits.check("jobs", generated + listed, ("scenario", key))
    if enqueued := enqueued_jobs(resolved):
        limits.check("jobs", generated + listed + enqueued, ("scenario", "job_types", _widest(resolved), "then"))
    if thinned > limits.jobs:
        most = limits.jobs
        raise spec_error(("scenario", "incidents"), f"surges may thin out at most {most:,} jobs a run; shorten them")
    in_flight, path = sure_to_be_in_flight(resolved)
    limits.check("run_mb", in_flight * JOB_BYTES / 10**6, path)
    return generated + listed + enqueued


def _widest(resolved: ResolvedScenario) -> int:
    """The job type whose own stages have the most jobs."""
    stages = resolved.workflows.stages
    return max(stages, key=lambda index: sum(count for _, count in stages[index]))
