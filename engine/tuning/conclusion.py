"""The verdict among the finalists, in the words of a search."""

from collections.abc import Iterator

from engine.planning.plan import Plan
from engine.results.result import CellResult, Check, Verdict
from engine.results.verdict import verdict_among
from engine.results.verdict_text import CAVEATS
from engine.spec.errors import SpecError
from engine.spec.goals import Requirement
from engine.tuning.search import SearchState
from engine.tuning.space import Space
from engine.tuning.standings import strain_of
from engine.units import counted, listed, show_metric


def conclude(space: Space, state: SearchState, plan: Plan, cells: list[CellResult], any_looked_met: bool) -> Verdict:
    """The usual rules, except that all the finalists compete, whatever their `scenario.*` values."""
    verdict = verdict_among(plan, list(range(len(cells))), cells)
    best = next((cell for cell in cells if cell.name == verdict.leader), None)
    text = _found(plan, best, verdict) if best else _not_found(plan, cells, verdict, any_looked_met)
    text += "".join(verdict.text.partition(CAVEATS)[1:])
    unexplained = [
        f"{cell.name} {verdict.ruled_out[cell.name]}."
        for cell in cells
        if best and cell.name in verdict.ruled_out and all(check.met for check in cell.checks)
        if not any(verdict.ruled_out[cell.name] in note for note in verdict.notes)
    ]
    notes = [*verdict.notes, *unexplained, *_notes(space, state, best)]
    return verdict.model_copy(update={"values": {}, "text": text, "notes": notes})


def _found(plan: Plan, best: CellResult, verdict: Verdict) -> str:
    objective = plan.objective
    figures = best.by_type[objective.job_type] if objective.job_type else best.metrics
    text = f"The best cell found is {best.name}, with {objective.label} "
    text += f"{show_metric(objective.metric, figures[objective.metric.name])}."
    if plan.requirements:
        text += f" It met the requirements on {counted(plan.replications, 'fresh replication')}."
    if others := verdict.tied[1:]:
        text += f" It is not clearly over 1% ahead of {listed(others)}."
    return text


def _not_found(plan: Plan, cells: list[CellResult], verdict: Verdict, any_looked_met: bool) -> str:
    def missed(cell: CellResult) -> list[tuple[Requirement, Check]]:
        return [pair for pair in zip(plan.requirements, cell.checks, strict=True) if not pair[1].met]

    def distance(cell: CellResult) -> float:
        strains = (
            float("inf") if check.bound is None else strain_of(each, check.bound) for each, check in missed(cell)
        )
        return float("inf") if cell.stopped else max(strains, default=0)

    closest = min(cells, key=distance)
    if closest.stopped or not missed(closest):
        return f"No cell tried can be chosen: {closest.name} {verdict.ruled_out[closest.name]}."
    misses = listed([f"{each.text} ({_reached(each, check)})" for each, check in missed(closest)])
    none = (
        "No finalist met the requirements on fresh replications"
        if any_looked_met
        else "No cell tried meets the requirements"
    )
    return f"{none}. The closest is {closest.name}, which misses {misses}."


def _reached(requirement: Requirement, check: Check) -> str:
    if check.bound is None:
        return "a run had nothing to measure"
    return f"its 95% bound is {requirement.show(check.bound)}"


def _notes(space: Space, state: SearchState, best: CellResult | None) -> Iterator[str]:
    if best and state.failed:
        names = listed([space.cell(index).name for index in state.failed])
        yield f"Dropped for missing the requirements on fresh replications: {names}."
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
