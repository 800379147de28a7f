"""Which cells get more replications, where the experiment does not say how many.

A round follows from the results so far and nothing else, so it is the same wherever and however they were run.
"""

from engine.planning.harms import HARMS
from engine.planning.plan import WORK_PER_RUN, Plan, Round
from engine.planning.replications import BUDGET, STEPS, next_counts
from engine.planning.resolved_cell import ResolvedCell
from engine.results.contest import Contest, contests
from engine.results.result import CellResult
from engine.runner.estimates import loses_in_bursts
from engine.runner.features import features
from engine.spec.goals import Figure

# An interval is narrow enough when it reaches no further than this share of its mean.
PRECISION = 0.25
NEGLIGIBLE_WAIT = 0.1  # Of the mean latency.
# "None lost" is left to rest on so many jobs and runs. A loss in one run of 20 then goes unseen 4 times in 100,000.
ENOUGH_JOBS, ENOUGH_RUNS = 2 * 10**6, 200
FRONT_RUNNERS = 3
CELLS_PER_RUN = 4
_WATCHED = [Figure.named(name) for name in ("latency_mean", "latency_p95", "wait_mean", "wait_p95", *HARMS)]


def next_round(plan: Plan, cells: list[CellResult]) -> Round:
    """Empty once all is settled, or the budget is spent.

    Cells on which an answer turns come first. Those whose intervals are only wide get up to half the budget.
    """
    if plan.looks == 1:
        return {}
    index_of = {cell.name: index for index, cell in enumerate(cells)}
    deciding: set[int] = set()
    imprecise: set[int] = set()
    with_rivals: set[int] = set()
    for contest in (each for each in contests(plan, cells) if each.has_chance):
        growing = {index_of[c.name] for c in contest.cells if not c.stopped and c.replications < STEPS[-1]}
        unsettled = growing & {index_of[cell.name] for cell in _unsettled(contest)}
        wide = {index for index in growing if _is_imprecise(plan, plan.cells[index].setup, cells[index])}
        deciding, imprecise = deciding | unsettled, imprecise | wide
        with_rivals |= growing if unsettled or wide else set()

    work = [work_of_run(plan, index, cell) for index, cell in enumerate(cells)]
    spent = sum((cell.replications - plan.replications) * each for cell, each in zip(cells, work, strict=True))

    def up_to(target: int, indexes: set[int], budget: float) -> Round:
        """Empty if the budget does not reach."""
        runs = {index: range(cells[index].replications, target) for index in sorted(indexes)}
        needed = sum(len(replications) * work[index] for index, replications in runs.items())
        return {index: each for index, each in runs.items() if each} if spent + needed <= budget else {}

    if not (first := deciding or imprecise):
        return {}
    # Each look judges every cell, so among thousands a few cells skip the small steps.
    skipped = min(len(cells) // (CELLS_PER_RUN * len(first)), STEPS[-2])
    targets = next_counts(max(min(cells[index].replications for index in first), skipped))
    # Rivals go on together while there is room, so that their means are of the same replications.
    options = [
        (target, indexes, BUDGET / 2) for target in targets[:1] for indexes in (with_rivals, deciding | imprecise)
    ]
    options += [(target, first, BUDGET if deciding else BUDGET / 2) for target in targets]
    return next(filter(None, (up_to(*option) for option in options)), {})


def work_of_run(plan: Plan, index: int, cell: CellResult) -> float:
    return max(plan.jobs_per_run[index], cell.metrics["attempts"] or 0) + WORK_PER_RUN


def _unsettled(contest: Contest) -> list[CellResult]:
    """Those of which more replications could change the verdict."""
    found = [cell for cell in contest.cells if cell.is_undecided] + contest.in_doubt
    found += [cell for cell in contest.ranked[:FRONT_RUNNERS] if rests_on_little(cell)]
    return [*found, *contest.ranked[:1]] if found else []


def _has_seen_enough(cell: CellResult) -> bool:
    return cell.replications >= ENOUGH_RUNS and cell.replications * (cell.metrics["jobs"] or 0) >= ENOUGH_JOBS


def rests_on_little(cell: CellResult) -> bool:
    """It meets a limit of zero that chance could still break."""
    is_open = any(c.jobs_seen is not None and c.interval and c.interval[0] < c.interval[1] for c in cell.checks)
    return cell.meets_requirements and is_open and not _has_seen_enough(cell)


def _is_imprecise(plan: Plan, setup: ResolvedCell, cell: CellResult) -> bool:
    if rests_on_little(cell) or any(check.worst_window and check.worst_window.undecided for check in cell.checks):
        return True
    is_little = cell.replications < ENOUGH_RUNS and cell.replications * (cell.metrics["jobs"] or 0) < ENOUGH_JOBS
    may_hide_loss = is_little and not cell.metrics["lost"] and setup.has_chance
    if may_hide_loss and loses_in_bursts(setup.resolved.scenario, features(setup)):
        return True
    for figure in (plan.objective, *_WATCHED):
        if (mean := cell.mean(figure)) and (interval := cell.interval(figure)):
            floor = NEGLIGIBLE_WAIT * (cell.metrics["latency_mean"] or 0) * figure.is_time_of_jobs
            if max(interval[1] - mean, mean - interval[0]) > PRECISION * max(mean, floor):
                return True
    return False
