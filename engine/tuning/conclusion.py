"""The verdict among the finalists, in the words of a search."""

import math
from collections.abc import Iterator

from engine.results.contest import Contest
from engine.results.headline import Headline
from engine.results.result import CellResult, Verdict
from engine.results.showing import show_figure
from engine.results.verdict import verdict_of
from engine.spec.errors import SpecError
from engine.spec.goals import strain_of
from engine.tuning.search import SearchState
from engine.tuning.space import Space
from engine.units import counted, listed


def conclude(space: Space, state: SearchState, contest: Contest, any_looked_met: bool) -> Verdict:
    """The usual rules, except that all the finalists compete, whatever their `scenario.*` values."""
    best = contest.ranked[0] if contest.ranked else None
    verdict = verdict_of(contest, _found(contest, best) if best else _not_found(contest, any_looked_met))
    unexplained = [
        f"{cell.name} {verdict.ruled_out[cell.name]}."
        for cell in contest.cells
        if best and cell.name in verdict.ruled_out and cell.meets_requirements
        if not any(verdict.ruled_out[cell.name] in note for note in verdict.notes)
    ]
    notes = [*verdict.notes, *unexplained, *_notes(space, state, best)]
    return verdict.model_copy(update={"values": {}, "notes": notes})


def _found(contest: Contest, best: CellResult) -> str:
    objective = contest.objective
    text = f"The best cell found is {best.name}, with {objective.label} {show_figure(best, objective)}."
    if best.checks:
        whole = " over the whole run" * best.hides_bad_stretch
        text += f" It met the requirements{whole} on {counted(best.replications, 'fresh replication')}."
    if contest.unbeaten:
        text += f" It is not clearly over 1% ahead of {listed([cell.name for cell in contest.unbeaten])}."
    for cell in [*filter(contest.looks_ahead, contest.may_be_better)][:1]:
        text += f" {cell.name} looks better, with {show_figure(cell, objective)}, but {Headline(contest).reason(cell)}."
    return " ".join([text, *Headline(contest).against_present(best)])


def _not_found(contest: Contest, any_looked_met: bool) -> str:
    def distance(cell: CellResult) -> float:
        pairs = zip(contest.plan.requirements, cell.checks, strict=True)
        strains = (math.inf if c.mean is None else strain_of(each, c.mean) for each, c in pairs if not c.met)
        return math.inf if cell.stopped else max(strains, default=0)

    closest = min(contest.cells, key=distance)
    reason = Headline(contest).reason(closest)
    if closest.stopped or closest.meets_requirements:
        return f"No cell tried can be chosen: {closest.name} {reason}."
    if closest.is_undecided:
        none = "No cell tried is shown to meet the requirements"
    elif any_looked_met:
        none = "No finalist met the requirements on fresh replications"
    else:
        none = "No cell tried meets the requirements"
    return f"{none}. The closest is {closest.name}, which {reason}."


def _notes(space: Space, state: SearchState, best: CellResult | None) -> Iterator[str]:
    if best and (missed := [space.cell(index).name for index in state.failed if index not in state.undecided]):
        yield f"Dropped for missing the requirements on fresh replications: {listed(missed)}."
    if undecided := [space.cell(index).name for index in state.undecided]:
        yield f"Too close to the limits to tell, so they may do as well: {listed(undecided)}."
    if state.is_cut_short:
        yield "The budget of runs ended while the search was still gaining. A larger one may find a better cell."
    if state.refused:
        try:
            space.cell(state.refused[0])
        except SpecError as error:
            yield f"Passed over {counted(len(state.refused), 'cell')} that cannot run, such as: {error.problems[0]}."
    if best and (ends := list(_at_ends(space, best))):
        yield f"At an end of the values given: {listed(ends)}. A wider range may hold a better cell."


def _at_ends(space: Space, best: CellResult) -> Iterator[str]:
    for dimension in space.grid.dimensions:
        if dimension.numbers and len(dimension) > 2:
            place = space.grid.axes[dimension.key].index(best.values[dimension.key])
            number = dimension.numbers[place]
            if number == max(dimension.numbers) or number == min(dimension.numbers) not in (0, 1):
                yield f"{dimension.label} {dimension.names[place]}"
