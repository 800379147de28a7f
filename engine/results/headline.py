"""A verdict as a colleague would give it: what to do, the gain, the price and the cause."""

from functools import cached_property

from engine.planning.harms import HARMS
from engine.results.causes import explain_alone, explain_gain
from engine.results.changes import Changes, changes
from engine.results.contest import ABOUT_AS_WELL, COSTS, LOST, Contest
from engine.results.naming import Names
from engine.results.result import CellResult
from engine.results.settling import allowing, separating
from engine.results.showing import describe_checks, show_figure
from engine.spec.goals import parse_requirement
from engine.units import counted, listed

MAX_REASONS = 3


def _capitalised(clause: str) -> str:
    """As a sentence. A name keeps its case."""
    return f"{clause.replace('compared', 'Compared', clause.startswith('compared with'))}."


class Headline:
    def __init__(self, contest: Contest) -> None:
        self._contest, self.names = contest, Names(contest)
        self.leader = contest.ranked[0] if contest.ranked else None

    @cached_property
    def other(self) -> CellResult | None:
        """The cell to set the leader against: the present one, or else the one that a reader might choose instead."""
        contest, leader, present = self._contest, self.leader, self.names.present
        if leader is None or len(contest.cells) < 2:
            return None
        if contest.trade_off:
            return contest.trade_off.rival
        if present and present is not leader:
            return present
        tied = {cell.name for cell in contest.unbeaten}
        beaten = [cell for cell in contest.ranked[1:] if cell.name not in tied]
        excluded = contest.excluded_ahead[-1:]
        choices = [*excluded, *beaten] if contest.objective.name in COSTS else [*beaten, *excluded]
        broken = [each.rival for each in contest.tie_breaks if each.figure.name not in COSTS]
        return next((cell for cell in (*broken, *choices, *contest.cells) if cell is not leader), None)

    @cached_property
    def changes(self) -> Changes | None:
        """Told from the side of the cell that would be a change."""
        contest, cell, other = self._contest, self.leader, self.other
        if cell is None or other is None:
            return None
        reasons = [contest.trade_off] if contest.trade_off else contest.tie_breaks
        first = next((each.figure for each in reasons if each.rival is other), None)
        if contest.trade_off and cell is self.names.present and other.meets_requirements:
            cell, other = other, cell
        return changes(contest, cell, other, first)

    @property
    def job_type(self) -> str | None:
        gains = self.changes.gains if self.changes else []
        return gains[0].job_type if gains else self._contest.objective.job_type

    @cached_property
    def settled_by(self) -> dict[str, list[str]]:
        """For each side, requirements that choose it over the other, where their intervals leave room for some."""
        contest, trade_off, leader = self._contest, self._contest.trade_off, self.leader
        if not (trade_off and leader):
            return {}
        figure, rival = trade_off.figure, trade_off.rival
        if figure.name not in HARMS:
            found = {leader.name: [separating(contest.objective, leader, rival)]}
            found[rival.name] = [separating(figure, rival, leader)]
        else:
            harmless, harmful = sorted((leader, rival), key=lambda cell: cell.mean(figure) or 0)
            found = {harmless.name: [separating(figure, harmless, harmful)], harmful.name: [allowing(figure, harmful)]}
            # Allowing one harm would only bring up another, or the job type that bears it.
            if harmless is leader and (contest.plan.compared_types or sum(bool(harmful.metrics[n]) for n in HARMS) > 1):
                found[harmful.name] = [allowing(LOST, harmful)] * bool(harmful.metrics["lost"])
                found[harmful.name].append(separating(contest.objective, harmful, harmless))
        return {name: texts for name, texts in found.items() if all(texts) and name not in contest.ruled_out}

    def _how_to_settle(self, found: Changes) -> str:
        """A third cell could still win, so with more than two only the effect on the other side is promised."""
        offers = []
        for cell, other in ((found.cell, found.other), (found.other, found.cell)):
            if texts := self.settled_by.get(cell.name):
                aim = f"choose {self.names.of(cell)}" + f" over {self.names.of(other)}" * (len(self._contest.cells) > 2)
                offers.append(f"to {aim}, require {listed(texts)}")
        text = "; ".join(offers) or "to settle it, set objective to the figure that matters most"
        return f"{text[0].upper()}{text[1:]}."

    @property
    def is_tie_close(self) -> bool:
        contest = self._contest
        is_close = contest.gaps(contest.objective, contest.ranked[0]).is_within(ABOUT_AS_WELL)
        return all(is_close[contest.row_of(cell)] for cell in contest.unbeaten)

    @property
    def _ties_beat_present(self) -> bool:
        contest, present = self._contest, self.names.present
        if contest.may_be_better or not contest.unbeaten or present is None:
            return False
        return not any(cell is present for cell in (contest.ranked[0], *contest.unbeaten))

    @property
    def text(self) -> str:
        contest = self._contest
        if len(contest.cells) == 1:
            return " ".join(self._of_one(contest.cells[0]))
        if self.leader is None or self.changes is None:
            return self._of_none()
        if contest.fault_doubt:
            lead = f"{self.names.of(self.leader)} leads with {self._figure(self.leader)}"
            return " ".join(
                [
                    f"No clear winner: {lead}, but only if waiting longer saves no job.",
                    *self.against_present(self.leader),
                ]
            )
        found = self.changes
        sentences = [self._of_trade_off(found) if contest.trade_off else self._of_leader(self.leader, found)]
        if found.gains and not contest.is_unproven and (contest.trade_off or contest.winner or self._ties_beat_present):
            has_one_pool = len(contest.setups[found.other.name].pools) == 1
            sentences += explain_gain(self.names.of(found.other), found.other, found.cell, found.gains[0], has_one_pool)
        if contest.trade_off:
            sentences += [*self.against_present(found.cell, found.other), self._how_to_settle(found)]
        return " ".join(sentences)

    def against_present(self, cell: CellResult, *told: CellResult) -> list[str]:
        """A sentence, unless the present set-up is one of these cells."""
        present = self.names.present
        if present is None or any(each is present for each in (cell, *told)):
            return []
        return [_capitalised(self._compared(changes(self._contest, cell, present), self.names.of(cell)))]

    def _figure(self, cell: CellResult) -> str:
        return f"{self._contest.objective.label} {show_figure(cell, self._contest.objective)}"

    def reason(self, cell: CellResult) -> str:
        """Why it cannot win, or is not known to, with the figures."""
        if not cell.stopped and (missed := [check for check in cell.checks if check.missed]):
            return f"misses {describe_checks(missed)}"
        if cell.name in self._contest.undecided and cell.is_undecided:
            open_ = [check for check in cell.checks if check.undecided]
            return f"is undecided on {describe_checks(open_)} after {counted(cell.replications, 'run')}"
        return self._contest.ruled_out.get(cell.name) or self._contest.undecided[cell.name]

    def _of_one(self, cell: CellResult) -> list[str]:
        if cell.stopped:
            return [f"{cell.name} {self.reason(cell)} because {cell.why_stopped}."]
        unmet = [parse_requirement(check.requirement).figure for check in cell.checks if not check.met]
        cause = explain_alone(
            cell, (*unmet, self._contest.objective)[0], len(self._contest.setups[cell.name].pools) == 1
        )
        if self.leader is None:
            return [f"{cell.name} {self.reason(cell)}.", *cause]
        once = " in one run" * self._contest.is_unproven
        return [f"{cell.name} gives {self._figure(cell)}{once}{f', and {meets(cell)}' * bool(cell.checks)}.", *cause]

    def _of_none(self) -> str:
        contest = self._contest
        cells = sorted(contest.cells, key=lambda cell: cell.name not in contest.undecided)
        reasons = "; ".join(f"{self.names.of(cell)} {self.reason(cell)}" for cell in cells[:MAX_REASONS])
        more = f"; and {len(cells) - MAX_REASONS:,} more cannot be chosen" * (len(cells) > MAX_REASONS)
        return f"{'Nothing is shown to qualify' if contest.undecided else 'Nothing qualifies'}: {reasons}{more}."

    def _compared(self, found: Changes, subject: str) -> str:
        """ "compared with today, it cuts this but raises that"."""
        other, contest = found.other, self._contest
        gains, prices = found.in_words(found.gains), found.in_words(found.prices)
        is_out = other.name in contest.ruled_out or other.name in contest.undecided
        if is_out and (not other.meets_requirements or other.stopped or not gains):
            own = meets(found.cell) if found.cell.checks else f"gives {self._figure(found.cell)}"
            text = f"{subject} {own}, where {self.names.of(other)} {self.reason(other)}"
            text += f", and it {listed(gains)}" * bool(gains)
        elif gains:
            text = f"compared with {self.names.of(other)}, {subject} {listed(gains)}"
        else:
            text = f"{subject} gives {self._figure(found.cell)}, about as {self.names.of(other)} does"
        prices = [f"it {listed(prices)}"] if prices else []
        for each in contest.drawbacks[:1] if not contest.trade_off else ():
            if each.figure not in (*found.gains, *found.prices) and each.figure.name not in COSTS:
                own, theirs = found.shown(found.cell, each.figure), found.shown(each.rival, each.figure)
                verb = "are" if each.figure.metric.is_whole else "is"
                prices.append(f"its {each.figure.label} {verb} {own}, against {theirs} for {self.names.of(each.rival)}")
        if not prices and gains and (unharmed := found.unharmed):
            text += f", at next to no cost to {listed(unharmed)}"
        return text + f", but {', and '.join(prices)}" * bool(prices)

    def _of_trade_off(self, found: Changes) -> str:
        return f"It is a trade-off: {self._compared(found, self.names.of(found.cell))}."

    def _of_leader(self, leader: CellResult, found: Changes) -> str:
        contest, name, present = self._contest, self.names.of(leader), self.names.present
        verb = "Keep" if leader is present else "Use"
        if contest.is_unproven:
            doubt = "one run cannot show that this is more than luck"
            return f"{name} leads with {self._figure(leader)}, but {doubt}."
        if contest.may_be_better:
            better = contest.may_be_better[0]
            hope = "may do better" if contest.looks_ahead(better) else "is not clearly worse"
            hope += f", with {self._figure(better)}"
            hope = "may be enough" if contest.objective.name in COSTS and contest.looks_ahead(better) else hope
            own = meets(leader) if leader.checks else f"gives {self._figure(leader)}"
            return f"{verb} {name} to be safe: it {own}. But {self.names.of(better)} {hope}: it {self.reason(better)}."
        if not contest.unbeaten:
            return f"{verb} {name}: {self._compared(found, 'it')}."
        tied = [leader, *contest.unbeaten]
        if not self.is_tie_close:
            others = self.names.of_all(contest.unbeaten)
            text = f"No clear winner: {name} leads with {self._figure(leader)}, but is not clearly ahead of {others}."
        elif present and any(cell is present for cell in tied):
            return f"Keep {self.names.of(present)}: it gives {self._figure(present)}, and nothing is clearly better."
        else:
            text = f"Use {self.names.of_all(tied, 'or')}: they do about as well, with {self._figure(leader)}."
        return " ".join([text, *(self.against_present(leader) if self._ties_beat_present else ())])


def meets(cell: CellResult) -> str:
    return "meets the requirements" + " over the whole run" * cell.hides_bad_stretch
