"""A contest's outcome, as it is stored and shown."""

from engine.planning.plan import Plan
from engine.results.caveats import caveats, notes
from engine.results.contest import Contest, contests
from engine.results.headline import Headline
from engine.results.result import CellResult, TradeOff, Verdict


def verdicts(plan: Plan, cells: list[CellResult]) -> list[Verdict]:
    return [verdict_of(contest) for contest in contests(plan, cells)]


def verdict_of(contest: Contest, text: str = "") -> Verdict:
    """`text` takes the place of the usual headline."""
    headline, winner = Headline(contest), contest.winner
    leader = contest.ranked[0] if contest.ranked else None
    rival = None if contest.fault_doubt else contest.trade_off and contest.trade_off.rival
    tied = [*contest.ranked[:1], *contest.unbeaten, *([contest.fault_doubt.rival] if contest.fault_doubt else ())]
    return Verdict(
        values=contest.plan.cells[contest.indexes[0]].case_values,
        leader=leader.name if leader else None,
        winner=winner.name if winner else None,
        tied=[] if winner else list(dict.fromkeys(cell.name for cell in tied)),
        ruled_out={cell.name: contest.ruled_out[cell.name] for cell in contest.cells if cell.name in contest.ruled_out},
        undecided=contest.undecided,
        trade_off=TradeOff(rival=rival.name, settled_by=headline.settled_by) if rival else None,
        objective=contest.objective.name,
        comparisons=contest.tests,
        compared_with=headline.other.name if headline.other else None,
        job_type=headline.job_type,
        text=" ".join([text or headline.text, *caveats(contest, headline)]),
        notes=list(notes(contest, headline)),
    )
