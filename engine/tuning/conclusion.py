"""The verdict among the finalists, in the words of a search."""

from collections.abc import Iterator

from engine.planning.attainable import why_unmeetable
from engine.results.changes import a_month
from engine.results.headline import Headline
from engine.results.result import CellResult, Verdict
from engine.results.showing import show_figure
from engine.results.usage import Usage, describe_usage
from engine.results.verdict import verdict_of
from engine.spec.errors import SpecError
from engine.spec.goals import Figure
from engine.tuning.margin import FinalContest
from engine.tuning.misses import attempt_of, misses, score_of
from engine.tuning.result import times_the_load
from engine.tuning.search import SearchState, Unmet
from engine.tuning.space import Space
from engine.units import counted, listed


def conclude(space: Space, state: SearchState, contest: FinalContest, any_looked_met: bool) -> Verdict:
    """The usual rules, except that all the finalists compete, whatever their `scenario.*` values."""
    best = contest.ranked[0] if contest.ranked else None
    text = _found(space, contest, best) if best else _not_found(space, state, contest, any_looked_met)
    verdict = verdict_of(contest, text)
    unexplained = [
        f"{cell.name} {verdict.ruled_out[cell.name]}."
        for cell in contest.cells
        if best and cell.name in verdict.ruled_out and cell.meets_requirements
        if not any(verdict.ruled_out[cell.name] in note for note in verdict.notes)
    ]
    notes = [*verdict.notes, *unexplained, *_notes(space, state, best)]
    return verdict.model_copy(update={"values": {}, "notes": notes})


def usage_of(space: Space, best: CellResult) -> Usage | None:
    """Where the workers are tuned, and the traffic goes on."""
    parts = {part for each in space.grid.dimensions for part in each.key.split(".")}
    has_own_fleet = any(each.pools or each.autoscale for each in space.experiment.policies)
    if not (space.is_steady and (has_own_fleet or parts & {"pools", "autoscale"})):
        return None
    return Usage(
        workers=round(best.metrics["workers_max"] or 0),
        worker_hours=round(a_month(best, Figure.named("worker_seconds")), 6),
        cost=None if best.metrics["cost"] is None else round(a_month(best, Figure.named("cost")), 6),
    )


def _found(space: Space, contest: FinalContest, best: CellResult) -> str:
    objective = contest.objective
    figure, is_kept = f"{objective.label} {show_figure(best, objective)}", best is contest.today
    text = f"The best configuration found is {best.name}, with {figure}."
    if is_kept:
        text = f"Keep {best.name}: it gives {figure}, and nothing tried that qualifies is clearly better."
    if usage := usage_of(space, best):
        text += f" That is {counted(usage.workers, 'worker')} at the peak: {describe_usage(usage)}."
    if best.checks:
        whole = " over the whole run" * best.hides_bad_stretch
        also = f", also at {times_the_load(space.load)}" * (space.load > 1)
        text += f" It met the requirements{whole} on {counted(best.replications, 'fresh run')}{also}."
    if contest.unbeaten and not is_kept:
        price = ", but it costs less" * (len(contest.dearer_ties) == len(contest.unbeaten))
        text += f" It is not clearly over 1% ahead of {listed([cell.name for cell in contest.unbeaten])}{price}."
    if contest.is_today_too_full and not is_kept:
        text += " Today's workers have next to no idle time, so they may not keep up."
    for cell in [*filter(contest.looks_ahead, contest.may_be_better)][:1]:
        text += f" {cell.name} looks better, with {show_figure(cell, objective)}, but {Headline(contest).reason(cell)}."
    return " ".join([text, *Headline(contest).against_present(contest.passed_over or best)])


def unmet_of(contest: FinalContest, place: int) -> Unmet:
    """Its figures are those at the load of the search, so that they compare with any other cell's."""
    cell, loaded = contest.cells[place], contest.loaded[place]
    return Unmet(
        name=cell.name,
        attempt=attempt_of(cell if cell.stopped else loaded),
        score=score_of(contest.objective, cell),
        reason=Headline(contest).reason(cell),
        is_undecided=cell.name in contest.undecided,
        has_met=cell.meets_requirements and loaded.meets_requirements,
    )


def closest_of(space: Space, state: SearchState) -> Unmet:
    """Among all the cells that were ever finalists."""
    cells = list(state.unmet.values())
    found = misses(space.sample.requirements, [each.attempt for each in cells])
    return min(zip(found, cells, strict=True), key=lambda pair: (pair[0], pair[1].score))[1]


def _not_found(space: Space, state: SearchState, contest: FinalContest, any_looked_met: bool) -> str:
    closest = closest_of(space, state)
    if closest.attempt.stopped or closest.has_met:
        return f"No configuration tried can be chosen: {closest.name} {closest.reason}."
    if closest.is_undecided:
        none = "No configuration tried is shown to meet the requirements"
    elif any_looked_met:
        none = "No finalist met the requirements on fresh runs"
    else:
        none = "No configuration tried meets the requirements"
    margin = " with the margin" * (space.load > 1)
    return " ".join(
        [f"{none}{margin}.", *_unmeetable(space, contest), f"The closest is {closest.name}, which {closest.reason}."]
    )


def _unmeetable(space: Space, contest: FinalContest) -> Iterator[str]:
    """What the jobs rule out on paper, where the runs agree."""
    setups = [*contest.setups.values(), *(cell.setup for cell in space.sample.cells)]
    for place, requirement in enumerate(contest.plan.requirements):
        if all(cell.checks[place].missed for cell in contest.cells) and (why := why_unmeetable(requirement, setups)):
            yield why


def _notes(space: Space, state: SearchState, best: CellResult | None) -> Iterator[str]:
    if best and (missed := [space.cell(index).name for index in state.failed if index not in state.undecided]):
        yield f"Dropped for missing the requirements on fresh runs: {listed(missed)}."
    if undecided := [space.cell(index).name for index in state.undecided]:
        yield f"Too close to the limits to tell, so they may do as well: {listed(undecided)}."
    if state.is_cut_short:
        yield "The search used up its runs while still improving. A larger budget may find a better configuration."
    if state.refused:
        try:
            space.cell(state.refused[0])
        except SpecError as error:
            refused = counted(len(state.refused), "configuration")
            yield f"Passed over {refused} that cannot run, such as: {error.problems[0]}."
    if best and (ends := list(_at_ends(space, best))):
        yield f"At an end of the values given: {listed(ends)}. A wider range may hold a better configuration."


def _at_ends(space: Space, best: CellResult) -> Iterator[str]:
    for dimension in space.grid.dimensions:
        if dimension.numbers and len(dimension) > 2:
            place = space.grid.axes[dimension.key].index(best.values[dimension.key])
            number = dimension.numbers[place]
            if number == max(dimension.numbers) or number == min(dimension.numbers) not in (0, 1):
                yield f"{dimension.label} {dimension.names[place]}"
