"""The counts by which a cell can look fast unfairly: lost workflows, lost jobs and duplicate runs."""

from collections.abc import Callable, Sequence

from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.goals import Figure, Floats

HARMS = ("workflows_lost", "lost", "duplicates")
MAX_TYPES_APART = 50  # Each adds three figures to every run.


class Harms:
    """A workflow's lost jobs count as that workflow: one that fails early loses fewer jobs, but no less work."""

    def __init__(self, setups: Sequence[ResolvedCell]) -> None:
        scenarios = dict.fromkeys(setup.resolved for setup in setups)
        with_workflows = [each for each in scenarios if each.workflows]
        everywhere = set.intersection(*(set(each.type_names) for each in scenarios)) if with_workflows else set()

        def by_type(
            metric: str, types_in: Callable[[ResolvedScenario], list[str]]
        ) -> dict[ResolvedScenario, list[Figure]]:
            return {
                resolved: [Figure.named(metric, name) for name in names]
                for resolved in with_workflows
                if len(names := types_in(resolved)) <= MAX_TYPES_APART and everywhere.issuperset(names)
            }

        self._lost = by_type("lost", _outside_workflows)
        merges = with_workflows and any(rules.unique for setup in setups for rules in setup.distinct_rules)
        self._merged_first_jobs = by_type("merged", _first_in_workflows) if merges else {}

    @property
    def typed_figures(self) -> list[Figure]:
        lost = [each for figures in self._lost.values() for lost in figures for each in (lost, *lost.parts_of_total)]
        return [*lost, *(each for figures in self._merged_first_jobs.values() for each in figures)]

    def label(self, name: str) -> str:
        return Figure.named(name).label + " outside workflows" * (name == "lost" and bool(self._lost))

    def counted(self, name: str, resolved: ResolvedScenario, read: Callable[[Figure], Floats]) -> tuple[Floats, Floats]:
        """One cell's harm in each run, and the number of which that is a share."""
        figure, nothing = Figure.named(name), 0 * read(Figure.named("jobs"))
        if name == "workflows_lost":
            return read(figure), figure.total(read) - sum(map(read, self._merged_first_jobs.get(resolved, ())), nothing)
        figures = self._lost.get(resolved, [figure]) if name == "lost" else [figure]
        return sum(map(read, figures), nothing), sum((each.total(read) for each in figures), nothing)


def _first_in_workflows(resolved: ResolvedScenario) -> list[str]:
    return [
        resolved.type_names[index] for index in resolved.workflows.stages if index not in resolved.workflows.enqueued
    ]


def _outside_workflows(resolved: ResolvedScenario) -> list[str]:
    """The job types of which some jobs may belong to no workflow."""
    workflows, trace = resolved.workflows, resolved.trace
    arriving = {*resolved.type_of_incident.values()}
    return [
        each.name
        for index, each in enumerate(resolved.job_types)
        if not each.then
        if index not in workflows.enqueued
        or each.rate
        or index in arriving
        or (trace and trace.has_arrivals_of(each.name))
    ]
