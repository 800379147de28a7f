"""How one cell's figure differs from a baseline's. A mark claims no more than a verdict would."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from engine import CellResult
from engine.results.comparing import MIN_LEAD
from engine.results.showing import is_flattered, metric_shown, show_estimate, show_margin
from engine.results.statistics import Difference, paired_difference
from engine.spec.goals import Figure
from engine.units import counted, show_number

# More of these is neither good nor bad in itself.
_NEUTRAL = ("jobs", "utilization", "batches", "batch_size_mean", "merged", "workflows", "workers_max", "scalings")
_AS_AMOUNTS = ("lost", "dead", "dropped", "unfinished", "duplicates", "crashes", "workflows_lost", "out_of_order")
NEGLIGIBLE = 0.0005  # It would show as 0.0%.
NOT_COMPARABLE = "not comparable"


@dataclass(frozen=True)
class Change:
    text: str
    tone: str  # "better", "worse", "clear" or "unclear".
    detail: str = ""
    basis: str = ""  # The two means that it is the difference of, where those are not the cells' own.


_NOT_COMPARED = Change("not compared", "unclear", "One of the two configurations was stopped early.")


@dataclass(frozen=True)
class Baseline:
    cell: CellResult
    comparisons: int = 1  # How many a verdict among these cells makes at each look.
    is_paired: bool = True


def change_of(cell: CellResult, baseline: Baseline, figure: Figure) -> Change | None:
    other = baseline.cell
    value, base = cell.mean(figure), other.mean(figure)
    if value is None or base is None:
        return None
    if cell.stopped or other.stopped:
        return _NOT_COMPARED
    own, theirs = cell.samples.get(figure.name, ()), other.samples.get(figure.name, ())
    shared = list(zip(own, theirs, strict=False))
    pairs = [(a, b) for a, b in shared if a is not None and b is not None]
    if not (baseline.is_paired and pairs and _stand_for(pairs, shared)):
        gap = _Gap(figure, Difference(value - base, None), base, other)
        plain = Change(gap.text, "unclear", "The difference of the means. It has no interval, so it may be chance.")
        return _of_survivors(cell, other, gap) or plain
    change = _paired(cell, baseline, figure, pairs)
    if len(pairs) == len(own) == len(theirs):
        return change
    after, before = map(fmean, zip(*pairs, strict=True))
    if _is_near(after, value) and _is_near(before, base):
        return change
    jobs = other.mean(Figure.named("jobs", figure.job_type))
    ends = dict.fromkeys(show_estimate(metric_shown(figure), each, None, jobs) for each in (before, after))
    return replace(change, basis=f"{counted(len(pairs), 'shared run')}: {' → '.join(ends)}")


def _stand_for(pairs: list[tuple[float, float]], runs: Sequence[tuple[float | None, float | None]]) -> bool:
    """False if the runs in which only one cell has the figure, as when only one recovers, matter to its mean."""
    if len(pairs) == len(runs):
        return True
    sides = zip(zip(*pairs, strict=True), zip(*runs, strict=True), strict=True)
    return all(_is_near(fmean(paired), fmean(each for each in every if each is not None)) for paired, every in sides)


def _is_near(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=MIN_LEAD)


def _paired(cell: CellResult, baseline: Baseline, figure: Figure, pairs: list[tuple[float, float]]) -> Change:
    other = baseline.cell
    own, theirs = cell.samples[figure.name], other.samples[figure.name]
    if all(a == b for a, b in pairs):
        return Change("same", "unclear", f"Equal to {other.name} in every run.")
    is_event = figure.metric.counts_events and _has_chance(cell, other)
    # A verdict gives these tests only half of its risk.
    comparisons = 2 * baseline.comparisons * max(cell.looks, other.looks)
    difference = paired_difference(own, theirs, comparisons, is_event and not figure.of_jobs)
    assert difference is not None
    gap = _Gap(figure, difference, fmean(b for _, b in pairs), other)
    shared = f" on the {counted(len(pairs), 'run')} that both had" * (len(own) != len(theirs))
    return _of_survivors(cell, other, gap) or _marked(gap, f"{gap.amount} against {other.name}{shared}")


def _has_chance(*cells: CellResult) -> bool:
    return any(ends and ends[0] < ends[1] for cell in cells for ends in cell.intervals.values())


def _of_survivors(cell: CellResult, other: CellResult, gap: "_Gap") -> Change | None:
    """A cell that is slower although it loses more jobs is still slower."""
    faster, slower = (cell, other) if gap.mean < 0 else (other, cell)
    if not is_flattered(faster, slower, gap.figure):
        return None
    why = f"{faster.name} loses more jobs, and its figure leaves them out"
    return Change(NOT_COMPARABLE, "unclear", f"{gap.amount} against {other.name}, but {why}.")


def _marked(gap: "_Gap", against: str) -> Change:
    metric = gap.figure.metric
    if gap.difference.interval is None:
        return Change(gap.text, "unclear", "One run gives no interval.")
    detail = f"{against}. With every comparison allowed for, it lies within {gap.interval}."
    if not gap.difference.is_clear:
        return Change(f"≈ {gap.text.removeprefix('≈ ')}", "unclear", f"No clear difference: {detail}")
    if abs(gap.mean) <= MIN_LEAD * (1 - gap.size + abs(gap.mean) if metric.name == "on_time" else gap.size):
        return Change(f"≈ {gap.text.removeprefix('≈ ')}", "unclear", f"Within 1%, too little to count: {detail}")
    if metric.name in _NEUTRAL:
        return Change(gap.text, "clear", detail)
    tone = "better" if (gap.mean < 0) == (metric.better == "lower") else "worse"
    return Change(gap.text, tone, f"Clearly {tone}: {detail}")


class _Gap:
    """A difference in words. `base` is the baseline's mean on the same replications."""

    def __init__(self, figure: Figure, difference: Difference, base: float, baseline: CellResult) -> None:
        self.figure, self.difference, self.mean, self._base = figure, difference, difference.mean, base
        self.size = max(abs(base), abs(base + self.mean))
        self._metric = metric_shown(figure)
        self._margin = difference.interval[1] - self.mean if difference.interval else 0
        self._baseline, self._jobs = baseline, baseline.mean(Figure.named("jobs", figure.job_type))

    @cached_property
    def amount(self) -> str:
        return self._signed(self.mean)

    @property
    def interval(self) -> str:
        return " to ".join(dict.fromkeys(map(self._signed, self.difference.interval or ())))

    @property
    def text(self) -> str:
        """As a share of the baseline's figure, unless the amount itself says more."""
        gap, base, metric = self.mean, self._base, self._metric
        if not gap:
            return "same"
        if self._margin > self.size:
            # Few replications among many rivals give a margin of any size, which is left to the tooltip.
            return _Gap(self.figure, Difference(gap, None), base, self._baseline).text
        if abs(gap) + self._margin < NEGLIGIBLE * self.size:
            return "≈ same"
        # A difference of shares is in points: "+2%" beside "80%" would read as relative.
        if metric.unit == "share":
            return _in_hundredths(gap, self._margin, " pt")
        is_rare = metric.is_whole and base < 1
        if base and not is_rare and metric.name not in _AS_AMOUNTS and -0.9 * base < gap < 10 * base:
            return _in_hundredths(gap / base, self._margin / base, "%")
        return f"{self.amount} {show_margin(metric, abs(gap), self._around(gap))}".strip()

    def _around(self, gap: float) -> tuple[float, float] | None:
        return (abs(gap) - self._margin, abs(gap) + self._margin) if self._margin else None

    def _signed(self, gap: float) -> str:
        if self._metric.unit == "share":
            return _in_hundredths(gap, self._margin, " pt").partition(" ±")[0]
        if abs(gap) < 1e-6 * self.size and not self._metric.is_whole:
            return "next to 0"
        shown = show_estimate(self._metric, abs(gap), self._around(gap), self._jobs)
        return _sign(gap) + shown.removeprefix("about ")


def _sign(gap: float) -> str:
    return "−" if gap < 0 else "+" if gap else ""


def _in_hundredths(gap: float, margin: float, unit: str) -> str:
    """Such as "+24% ±2": to the margin's first digit, and to no more than two digits or two decimals."""
    amount, margin = abs(gap) * 100, margin * 100
    if max(amount, margin) < 0.005:
        return f"{_sign(gap)}<0.01{unit}" if gap else f"0{unit}"
    places = min(1 - math.floor(math.log10(amount)) if amount else 2, 2)
    # A clear "+1.4% ±1" must not read as "+1% ±1".
    if margin and not margin < amount < 3 * margin:
        places = min(places, -math.floor(math.log10(margin)))
    amount = round(amount, max(places, 0))
    margin = round(float(f"{margin:.1g}"), max(places, 0))
    return f"{_sign(gap) * bool(amount)}{show_number(amount)}{unit}" + f" ±{show_number(margin)}" * bool(margin)
