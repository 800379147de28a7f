"""A sweep's answer in words: how far along a setting the requirements hold."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, takewhile
from typing import NamedTuple

from engine.planning.cells import CellMaker, is_workers
from engine.planning.estimates import late_incident
from engine.planning.grid import Dimension, Grid, offsets
from engine.results import trust
from engine.results.result import Answer, CellResult, Verdict
from engine.results.showing import done_share, show_part
from engine.spec.errors import SpecError
from engine.spec.goals import Requirement, parse_requirement
from engine.units import counted, listed, show_time

MAX_ANSWERS = 6
LOAD = "scenario.load"
_RELATIONS = {"<": "under", "<=": "at or under", ">": "over", ">=": "at or over"}


class SweepPoint(NamedTuple):
    name: str
    met: bool
    overloaded: bool = False
    lost: float | None = None  # As a share.
    stopped: bool = False
    undecided: bool = False
    looks_missed: bool = False  # Going by the means.
    bad_stretch: float = 0  # The length of the worst window, if it seems to miss what the whole run does not.
    misses_there: bool = False  # It clearly does.

    @classmethod
    def of(cls, cell: CellResult) -> "SweepPoint":
        hidden = [check.worst_window for check in cell.checks if check.hides_bad_stretch and check.worst_window]
        return cls(
            cell.name,
            cell.meets_requirements,
            cell.overloaded,
            1 - done_share(cell),
            bool(cell.stopped),
            cell.is_undecided,
            any(check.looks_missed for check in cell.checks),
            parse_requirement(hidden[0].requirement).figure.window if hidden else 0,
            any(each.missed for each in hidden),
        )

    @property
    def in_every_window(self) -> "SweepPoint":
        is_open = (self.met or self.undecided) and not self.misses_there
        return self._replace(met=False, undecided=is_open, looks_missed=True) if self.bad_stretch else self


def answers(grid: Grid, outcomes: Mapping[int, SweepPoint], verdicts: Sequence[Verdict]) -> list[Answer]:
    """One sentence or two for each line of the sweep. None unless a number varies and something is required."""
    found = _answers(grid, outcomes, verdicts)
    # They may be shown in place of the verdicts.
    warnings = list(trust.warnings(grid.experiment.scenario.evidence))
    return [Answer(text=" ".join([each.text, *warnings]), cell=each.cell) for each in found[:1]] + found[1:]


def _answers(grid: Grid, outcomes: Mapping[int, SweepPoint], verdicts: Sequence[Verdict]) -> list[Answer]:
    numeric = [dimension for dimension in grid.dimensions if dimension.numbers]
    if not (numeric and grid.experiment.require):
        return []
    swept = max(numeric, key=lambda each: (is_workers(each.key), each.key == LOAD, len(each)))
    others = [dimension for dimension in grid.dimensions if dimension is not swept]
    starts = sorted(offsets(others), key=lambda start: [_rank(other, start) for other in others])
    found = []
    if len(starts) > MAX_ANSWERS:
        found.append(Answer(text=_tally(grid, list(outcomes.values()))))
        if len(others) > 1 or not others[0].numbers or not any(outcome.met for outcome in outcomes.values()):
            return found
        starts = [starts[step * (len(starts) - 1) // (MAX_ANSWERS - 1)] for step in range(MAX_ANSWERS)]
    requirements = [parse_requirement(text) for text in grid.experiment.require]
    for start in starts:
        points = [(swept.names[place], outcomes[swept.moved(start, place)]) for place in swept.ascending()]
        verdict = None if swept.makes_cases else verdicts[grid.case_of(start)]
        idle = _of_own_pools(grid, swept, start)
        text, cell = (idle, None) if idle else _Line(swept, points, requirements, verdict).answer()
        text += _of_autoscaler(grid, swept, start) + _of_missed_incidents(grid, swept, start)
        series = ", ".join(other.describe(start) for other in others)
        found.append(Answer(text=f"With {series}, {text}" if series else text[0].upper() + text[1:], cell=cell))
    return found


def _tally(grid: Grid, outcomes: list[SweepPoint]) -> str:
    met = sum(outcome.met for outcome in outcomes)
    text = f"{met:,} of the {grid.size:,} configurations meet{'s' * (met == 1)} the requirements."
    if hidden := sum(outcome.met and outcome.bad_stretch > 0 for outcome in outcomes):
        text += f" In {hidden:,} of those, the worst window misses them."
    if undecided := sum(outcome.undecided for outcome in outcomes):
        text += f" {counted(undecided, 'configuration')} had too few runs to tell."
    if stopped := sum(outcome.stopped for outcome in outcomes):
        text += f" {counted(stopped, 'configuration')} stopped early, and could not be judged."
    return text


def _of_own_pools(grid: Grid, swept: Dimension, start: int) -> str:
    has_own = grid.policy_of(start).pools or grid.values_of(start).get("policy.pools")
    is_idle = has_own and swept.key.startswith("scenario.pools.")
    return f"varying {swept.label} does nothing, since the policy has pools of its own." if is_idle else ""


def _of_autoscaler(grid: Grid, swept: Dimension, start: int) -> str:
    policy = grid.policy_of(start)
    if not (is_workers(swept.key) and policy.autoscale):
        return ""
    pools, row = policy.pools or grid.experiment.scenario.pools, swept.key.split(".")[-2]
    is_scaled = any(
        scale.pool in (None, pool.name) and row in (pool.name, str(n))
        for scale in policy.autoscalers
        for n, pool in enumerate(pools)
    )
    return " An autoscaled pool has that many workers only at the start." if is_scaled else ""


def _of_missed_incidents(grid: Grid, swept: Dimension, start: int) -> str:
    """More load can use up the jobs before an incident begins, and so look safer."""
    if not (swept.key.startswith("scenario.") and grid.experiment.scenario.incidents):
        return ""
    maker, places = CellMaker(grid.experiment), swept.ascending()
    # A stored experiment is shown even if today's engine would refuse it.
    with suppress(SpecError):
        for place in (places[-1], places[0]):
            resolved = maker.cell(grid.policy_number(start), grid.values_of(swept.moved(start, place))).setup.resolved
            if (late := late_incident(resolved)) is not None:
                kind, name = resolved.scenario.incidents[late].kind, swept.names[place]
                return f" But values near {name} are not tested by the {kind}: their jobs stop before it begins."
    return ""


def _rank(dimension: Dimension, index: int) -> float:
    return dimension.numbers[dimension.place(index)] if dimension.numbers else dimension.place(index)


def _kept(requirement: Requirement) -> str:
    figure, limit = requirement.figure, requirement.limit
    relation = "at" if requirement.operator == "<=" and limit == 0 else _RELATIONS[requirement.operator]
    every = f" in every {show_time(figure.window)}" if figure.window else ""
    return f"{figure.whole_run.label} {relation} {requirement.show(limit)}{every}"


class _Line:
    """The points along the swept setting, lowest first, with all else held.

    `verdict` is the one that chooses among them, if they are a choice. The answer never names a rival to its leader.
    """

    def __init__(
        self,
        swept: Dimension,
        points: list[tuple[str, SweepPoint]],
        requirements: list[Requirement],
        verdict: Verdict | None,
    ) -> None:
        self._swept, self._points, self._requirements, self._verdict = swept, points, requirements, verdict
        self._names, self._outcomes = [name for name, _ in points], [outcome for _, outcome in points]
        self._spans = self._spans_where(lambda each: each.met)
        self._kept = listed([*map(_kept, requirements)]) if len(requirements) <= 3 else "within the requirements"

    def _spans_where(self, holds: Callable[[SweepPoint], bool]) -> list[list[int]]:
        stretches = groupby(range(len(self._outcomes)), key=lambda place: holds(self._outcomes[place]))
        return [list(places) for held, places in stretches if held]

    def answer(self) -> tuple[str, str | None]:
        """The text, and the cell that it names."""
        stopped = self._spans_where(lambda each: each.stopped)
        if not stopped:
            return self._with_bad_stretches()
        # A stopped run says nothing of the requirements, so the answer is of the other values alone.
        unknown = f"with {self._swept.label} at {self._ranges(stopped)} runs were stopped early and cannot be judged."
        if not (ended := [point for point in self._points if not point[1].stopped]):
            return unknown, None
        text, cell = _Line(self._swept, ended, self._requirements, self._verdict).answer()
        return f"{unknown} Of the other values, {text}", cell

    def _with_bad_stretches(self) -> tuple[str, str | None]:
        window = max(each.bad_stretch * (each.met or each.undecided) for each in self._outcomes)
        if not window:
            return self._judged()
        length, holding = show_time(window), self._spans_where(lambda each: each.met and not each.bad_stretch)
        if holding and self._verdict is None:
            # How much it survives must not depend on how long a calm follows.
            points = [(name, each.in_every_window) for name, each in self._points]
            strict = _Line(self._swept, points, self._requirements, None)
            strict._kept += f" in every {length}"
            text, cell = strict._judged()
            hidden = self._ranges(self._spans_where(lambda each: each.met and each.bad_stretch > 0))
            more = f" Over the whole run, whose calm hides the bad stretch, the requirements also hold at {hidden}."
            return text + more * bool(hidden), cell
        text, cell = self._judged()
        if holding == self._spans:
            return text, cell
        where = f"only at {self._ranges(holding)}" if holding else "at no value tried"
        return f"{text} That is over the whole run: in the worst {length}, the requirements hold {where}.", cell

    def _judged(self) -> tuple[str, str | None]:
        spans, last = self._spans, len(self._names) - 1
        everything = f"from {self._names[0]} to {self._named(last)}"
        if not spans:
            is_open = any(each.undecided for each in self._outcomes)
            return (
                f"nothing {everything} {'is shown to keep' if is_open else 'keeps'} {self._kept}.{self._open()}",
                None,
            )
        if len(spans[0]) == last + 1:
            lossiest = max(spans[0], key=lambda place: self._outcomes[place].lost or 0)
            return f"every value tried, {everything}, keeps {self._kept}.{self._caveats(lossiest)}", None
        if spans[-1][-1] == last and spans[0][0] > 0 and self._may_name(edge := spans[-1][0]):
            return self._lowest(edge) + self._strays(spans[:-1]) + self._caveats(edge), self._outcomes[edge].name
        if spans[0][0] == 0 and spans[-1][-1] < last and self._may_name(edge := spans[0][-1]):
            return self._highest(edge) + self._strays(spans[1:]) + self._caveats(edge), self._outcomes[edge].name
        text = f"it keeps {self._kept} only with {self._swept.label} at {self._ranges(spans)}.{self._open()}"
        return text + self._caveats(spans[0][0]), None

    def _may_name(self, place: int) -> bool:
        verdict, name = self._verdict, self._outcomes[place].name
        if verdict is None or name == verdict.leader or name in verdict.tied:
            return True
        is_elsewhere = all(each.name != verdict.leader for each in self._outcomes)
        return is_elsewhere and name not in verdict.ruled_out and name not in verdict.undecided

    def _open(self) -> str:
        undecided = self._spans_where(lambda each: each.undecided)
        return f" At {self._ranges(undecided)} it is undecided." if undecided else ""

    def _named(self, place: int) -> str:
        name, label = self._names[place], self._swept.label
        if self._swept.key == LOAD:
            return "today's load" if name == "1" else f"{name} times today's load"
        if is_workers(self._swept.key):
            return f"{name} worker{'s' * (name != '1')}" + ("" if label == "workers" else f" ({label})")
        return f"{name} for {label}"

    def _keeps(self, neighbour: int) -> str:
        if self._outcomes[neighbour].undecided:
            return f"is shown to keep {self._kept}"
        return f"{'reliably ' * (len(self._spans) > 1)}keeps {self._kept}"

    def _beyond(self, edge: int, step: int, fails: str) -> str:
        """What is known of the values past the edge: which are undecided, and the first that fails."""
        places = range(edge + step, len(self._names) if step > 0 else -1, step)
        undecided = list(takewhile(lambda place: self._outcomes[place].undecided, places))
        doubt = "is undecided" + " but seems to fail" * all(self._outcomes[place].looks_missed for place in undecided)
        parts = [f"{self._ranges([sorted(undecided)])} {doubt}"] if undecided else []
        parts += [
            f"{self._names[place]} {fails}" for place in places[len(undecided) :][:1] if not self._outcomes[place].met
        ]
        return ", and ".join(parts)

    def _lowest(self, place: int) -> str:
        named, keeps = self._named(place), self._keeps(place - 1)
        if not is_workers(self._swept.key):
            return f"{named} is the lowest value tried that {keeps}; {self._beyond(place, -1, 'does not')}."
        is_next = float(self._names[place]) - float(self._names[place - 1]) == 1
        if is_next and not self._outcomes[place - 1].undecided:
            return f"{named} is the fewest that {keeps}."
        return f"{named} is the fewest {'tried ' * (not is_next)}that {keeps}; {self._beyond(place, -1, 'is too few')}."

    def _highest(self, place: int) -> str:
        named, beyond = self._named(place), self._beyond(place, 1, "does not")
        if self._swept.key != LOAD:
            return f"{named} is the highest value tried that {self._keeps(place + 1)}; {beyond}."
        rest = f"; {beyond}" if self._outcomes[place + 1].undecided else f", but not at {self._names[place + 1]}"
        return f"this set-up holds up to {named}: it keeps {self._kept} there{rest}."

    def _ranges(self, spans: list[list[int]]) -> str:
        names = self._names
        return listed([names[span[0]] + f" to {names[span[-1]]}" * (len(span) > 1) for span in spans])

    def _strays(self, spans: list[list[int]]) -> str:
        return f" The requirements are also met at {self._ranges(spans)}." if spans else ""

    def _caveats(self, place: int) -> str:
        outcome, text = self._outcomes[place], ""
        if overloaded := self._spans_where(lambda each: each.met and each.overloaded):
            text += f" At {self._ranges(overloaded)} it is overloaded, so a longer run would do worse."
        bounded = {each.figure.whole_run.name for each in self._requirements}
        if outcome.lost and not bounded & {"lost", "done", "workflows_lost"}:
            lost = show_part(outcome.lost, 1)
            text += f" At {self._names[place]} it loses {lost} of its jobs, which no requirement bounds."
        return text
