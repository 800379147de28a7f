"""What choosing one cell in place of another gains and costs, in words."""

import math
from dataclasses import dataclass
from itertools import groupby

from engine.planning.harms import HARMS
from engine.results.comparing import MIN_LEAD, MUCH_WORSE, MUCH_WORSE_SHARE
from engine.results.contest import ABOUT_AS_WELL, COSTS, INDIFFERENCE, LOST, Contest, drops_on_purpose
from engine.results.result import CellResult
from engine.results.showing import is_flattered, show_figure, show_harm, show_part, survivors
from engine.spec.goals import Figure
from engine.units import listed, show_metric, show_number, show_roughly, show_time

HOURS_A_MONTH = 730
MAX_CHANGES = 3  # Gains, and as many prices.
_EVENTS = [Figure.named(name) for name in ("recovery", "crashes", "scalings", "out_of_order")]
_TAILS = [Figure.named(name) for name in ("workflow_latency_p95", "latency_p99")]


@dataclass(frozen=True)
class Changes:
    """Of `cell` against `other`, the weightiest first."""

    contest: Contest
    cell: CellResult
    other: CellResult
    gains: list[Figure]
    prices: list[Figure]

    def in_words(self, figures: list[Figure]) -> list[str]:
        """Phrases that can follow "it". Neighbours that move the same way share their verb."""
        phrases = groupby(map(self._phrase, figures), key=lambda phrase: phrase[0])
        return [f"{verb} {listed([rest for _, rest in group])}" for verb, group in phrases]

    @property
    def unharmed(self) -> list[str]:
        """Where the gain is one job type's: the others, if it leaves each of them about as it was."""
        gainer = self.gains[0].job_type if self.gains and self.gains[0].is_time_of_jobs else None
        others = [name for name in self.contest.plan.compared_types if gainer not in (None, name)]
        gaps = (self.contest.gap(Figure.named("latency_p95", name), self.cell, self.other) for name in others)
        return others if all(gap.is_within(ABOUT_AS_WELL) for gap in gaps) else []

    def _phrase(self, figure: Figure) -> tuple[str, str]:
        cell, other = self.cell, self.other
        before, after = other.mean(figure), cell.mean(figure)
        if before is None or after is None:
            shown = show_figure(cell if before is None else other, figure)
            if before is None:
                return "recovers", f"in {shown} instead of not before the run ends"
            return "does not", "recover before the run ends"
        if figure.name in COSTS:
            return self._of_cost(figure, before, after)
        if figure == LOST and drops_on_purpose(cell, other):
            part = show_part(after, cell.metrics["jobs"] or 0)
            return "drops", f"{show_roughly(after)} jobs ({part}) on purpose" if after >= 2 else f"{part} on purpose"
        ends = [self.shown(each, figure) for each in (other, cell)]
        if ends[0] == ends[1] and not figure.metric.is_whole:
            ends = [show_metric(figure.metric, each.mean(figure)) for each in (other, cell)]
        label = self.contest.plan.harms.label(figure.name) if figure.name in HARMS else figure.label
        if is_flattered(other, cell, figure) and before < after and (share := survivors(other, figure)):
            ends[0] += f" (for only the {show_part(share, 1)} that get done)"
        return "cuts" if after < before else "raises", f"{label} from {ends[0]} to {ends[1]}"

    def shown(self, cell: CellResult, figure: Figure) -> str:
        if figure.name in HARMS:
            return show_harm(*self.contest.harm(figure.name, cell))
        if figure.metric.name == "lost":
            return show_part(cell.mean(figure) or 0, cell.mean(Figure.named("jobs", figure.job_type)) or 0)
        return show_figure(cell, figure)

    def _of_cost(self, figure: Figure, before: float, after: float) -> tuple[str, str]:
        is_money, more = figure.name == "cost", "more " * (after > before)
        if figure.name == "workers_mean" and not self.contest.is_steady:
            return "cuts" if after < before else "raises", f"workers from {show_number(before)} to {show_number(after)}"
        if self.contest.is_steady:
            before, after = (a_month(each, figure) for each in (self.other, self.cell))
            amount = f"{show_roughly(abs(after - before))} {more}{'worker-hours ' * (not is_money)}a month"
        elif is_money:
            amount = f"{show_roughly(abs(after - before))} {more}a run"
        else:
            amount = f"{show_time(abs(after - before))} {more or 'of '}worker time"
        if after < before:
            return "saves", amount + " in cost" * is_money
        if is_money:
            return "costs", amount
        if before and after >= MUCH_WORSE * before:
            return "takes", f"{show_roughly(after / before)} times the worker time ({amount})"
        return "takes", amount


def a_month(cell: CellResult, cost: Figure) -> float:
    """Money or worker-hours, if the run's traffic went on."""
    hours = (cell.metrics["workers_mean"] or 0) * HOURS_A_MONTH
    return (
        hours * (cell.metrics["cost"] or 0) / (cell.metrics["worker_seconds"] or 1) * 3600
        if cost.name == "cost"
        else hours
    )


def _may_differ(figure: Figure, cell: CellResult, other: CellResult, share: float) -> bool:
    """It saves a test. Means of different replications say too little."""
    one, another = cell.mean(figure), other.mean(figure)
    if one is None or another is None or one == another:
        return False
    is_plain = cell.replications == other.replications and figure.name not in HARMS
    return not is_plain or abs(one - another) > share * max(one, another) / 2


def _is_like_whole(typed: Figure, *cells: CellResult) -> bool:
    whole = Figure(typed.metric)
    return all(math.isclose(cell.mean(typed) or 0, cell.mean(whole) or 0, rel_tol=MIN_LEAD) for cell in cells)


def changes(contest: Contest, cell: CellResult, other: CellResult, first: Figure | None = None) -> Changes:
    """`first` is a figure that must be among them."""
    found: dict[bool, list[Figure]] = {True: [], False: []}

    def add(figures: list[Figure], share: float, is_sure: bool = False) -> None:
        """Of those that differ by so much, the greatest gain and the greatest price."""
        sizes: dict[bool, dict[Figure, float]] = {True: {}, False: {}}
        for figure in (each for each in figures if _may_differ(each, cell, other, share)):
            gap = contest.gap(figure, cell, other)
            for is_gain, side in ((False, gap), (True, gap.reversed())):
                if side.looks_worse(share) if is_sure or contest.is_unproven else side.is_worse(share):
                    sizes[is_gain][figure] = float(side.mean / side.size)
        for is_gain, of_side in sizes.items():
            if of_side and (figure := max(of_side, key=of_side.__getitem__)) not in found[is_gain]:
                found[is_gain].append(figure)

    if not other.stopped:
        add([first] if first else [], 0, is_sure=True)
        for name in HARMS:
            add([Figure.named(name)], MIN_LEAD)
        add([contest.objective], 0 if contest.objective.name == "workers_mean" else MIN_LEAD)
        is_same_fleet = all(cell.metrics[name] == other.metrics[name] for name in ("workers_mean", "cost"))
        if contest.objective.name not in COSTS and not is_same_fleet:
            add([contest.cost], INDIFFERENCE)
        recoveries = [each.metrics["recovery"] for each in (cell, other)]
        if recoveries.count(None) == 1 and (recovery := _EVENTS[0]) not in (*found[True], *found[False]):
            found[recoveries[1] is None].append(recovery)
        typed = [each for each in contest.plan.typed_figures if each.metric.name == "latency_p95"]
        add([each for each in typed if not _is_like_whole(each, cell, other)], MUCH_WORSE_SHARE)
        for figure in _EVENTS:
            add([figure], MUCH_WORSE_SHARE)
        add([Figure.named("retries")] * (len(found[True]) < 2), 0.9)
        # Whoever saves money should hear of any slowing down.
        add([Figure.named("latency_p95")] * (contest.objective.name in COSTS), 2 * ABOUT_AS_WELL)
        # These often only say again what the objective does.
        known = {is_gain: list(figures) for is_gain, figures in found.items()}
        add([*list(contest.plan.windowed_figures)[:1], *_TAILS, Figure.named("latency_p95")], MUCH_WORSE_SHARE)
        found = {side: known[side] if any(f.is_time_of_jobs for f in known[side]) else found[side] for side in found}
    gains, prices = (sorted(found[side][:MAX_CHANGES], key=lambda f: f.name in COSTS) for side in (True, False))
    return Changes(contest, cell, other, gains, prices)
