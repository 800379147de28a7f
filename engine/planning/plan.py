"""A checked experiment, and how its runs are cut into pieces. Nothing here simulates."""

from dataclasses import dataclass
from functools import cached_property

from engine.metrics import COLUMN
from engine.planning.arrivals import enqueued_jobs, generated_jobs, listed_jobs, sure_to_be_in_flight
from engine.planning.cells import Cell, Checkpoint, carry_on, count_cells, expand
from engine.planning.harms import Harms
from engine.planning.replications import replications_for
from engine.planning.resolved_scenario import ResolvedScenario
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
# So many take about as long to check as one incident.
QUEUES_PER_ROW, LISTED_JOBS_PER_ROW = 50, 50


@dataclass(frozen=True)
class Chunk:
    """Some replications of some neighbouring cells."""

    cells: range
    replications: range
    work: float


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    cells: list[Cell]
    jobs_per_run: list[float]
    objective: Figure
    requirements: list[Requirement]
    replications: int  # The experiment's or, if it leaves them out, as chosen for the size of its runs.

    @property
    def settled(self) -> Experiment:
        """The experiment with its replications stated."""
        return self.experiment.model_copy(update={"replications": self.replications})

    @property
    def runs(self) -> int:
        return len(self.cells) * self.replications

    @property
    def jobs(self) -> float:
        """About how many jobs all the runs hold."""
        return sum(self.jobs_per_run) * self.replications

    @property
    def work(self) -> float:
        return self.jobs + self.runs * WORK_PER_RUN

    @property
    def has_series(self) -> bool:
        return len(self.cells) <= MAX_CELLS_WITH_SERIES

    @cached_property
    def harms(self) -> Harms:
        return Harms([cell.setup for cell in self.cells])

    @cached_property
    def typed_figures(self) -> list[Figure]:
        """The figures of single job types that the verdict needs from every run."""
        figures = [self.objective, *(each.figure for each in self.requirements)]
        figures += [part for each in self.requirements if each.of_jobs for part in each.figure.parts_of_total]
        figures += self.harms.typed_figures
        return [figure for figure in dict.fromkeys(figures) if figure.job_type]

    def column_of(self, figure: Figure) -> int:
        """Where a run's figures hold this one."""
        return len(COLUMN) + self.typed_figures.index(figure) if figure.job_type else COLUMN[figure.metric.name]

    def chunks(self, work: float = CHUNK_WORK) -> list[Chunk]:
        """Every run exactly once, early cells first, in pieces of about `work`. A run is never cut."""
        replications = self.replications
        chunks = []
        first = 0
        while first < len(self.cells):
            last, block_work = first, 0.0
            while last < len(self.cells):
                grown = block_work + self.jobs_per_run[last] + WORK_PER_RUN
                # A few cells go together even if their replications must part, to share each workload.
                if last > first and grown * (1 if last - first < CELLS_SHARING_A_WORKLOAD else replications) > work:
                    break
                last, block_work = last + 1, grown
            step = max(1, int(work / block_work))
            for start in range(0, replications, step):
                chosen = range(start, min(start + step, replications))
                chunks.append(Chunk(range(first, last), chosen, block_work * len(chosen)))
            first = last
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


def plan_cells(
    experiment: Experiment, cells: list[Cell], limits: SizeLimits, checkpoint: Checkpoint = carry_on
) -> Plan:
    """The plan of these cells, which need not be all of the experiment's."""
    objective = parse_figure(experiment.objective)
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
    replications = replications_for(experiment, max(jobs_per_run))
    planned = Plan(experiment, cells, jobs_per_run, objective, requirements, replications)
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
