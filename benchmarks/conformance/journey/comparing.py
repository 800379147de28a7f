"""Each forecast beside the real runs that it was for, and whether the policies come in the right order."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.conformance.journey.model import Forecast
from benchmarks.conformance.journey.traffic import Outcomes

ALL = "All jobs"
LOST_TOLERANCE, FEW_JOBS, P95_TOLERANCE = 0.1, 3, 0.25


class Figure(NamedTuple):
    is_count: bool
    reals: list[float]  # One for each real run.
    foreseen: float
    low: float  # Among the replications.
    high: float

    @property
    def real(self) -> float:
        return median(self.reals)

    def tolerance(self, value: float) -> float:
        return max(LOST_TOLERANCE * value, FEW_JOBS) if self.is_count else P95_TOLERANCE * value

    @property
    def agrees(self) -> bool:
        is_close = abs(self.foreseen - self.real) <= self.tolerance(self.real)
        return is_close or (not self.is_count and self.low <= self.real <= self.high)

    @property
    def is_possible(self) -> bool:
        """Unlike `agrees`, it allows for luck with jitter, and for a busy machine moving jobs past an outage's ends."""
        return self.low - 2 * self.tolerance(self.low) <= self.real <= self.high + 2 * self.tolerance(self.high)

    def __str__(self) -> str:
        """One that is not close also gives the range of the real runs, and of the replications."""
        shape = ".0f" if self.is_count else ".2f" if self.real < 10 else ".1f"
        text = f"{self.real:{shape}} / {self.foreseen:{shape}}"
        if abs(self.foreseen - self.real) <= self.tolerance(self.real):
            return text
        spans = f"{min(self.reals):{shape}}–{max(self.reals):{shape}} / {self.low:{shape}}–{self.high:{shape}}"
        return f"{text if self.agrees else f'**{text}**'} [{spans}]"


class Row(NamedTuple):
    """One policy's figures, by job type and for all jobs."""

    lost: dict[str, Figure]
    p95: dict[str, Figure]


def _with_all(outcomes: Mapping[str, Outcomes]) -> dict[str, Outcomes]:
    latencies = [latency for each in outcomes.values() for latency in each.latencies]
    return {ALL: Outcomes(sum(each.lost for each in outcomes.values()), latencies), **outcomes}


def _p95(outcomes: Outcomes) -> float:
    return float(np.percentile(outcomes.latencies or [0], 95))


def compare(real: Sequence[Mapping[str, Outcomes]], forecast: Forecast) -> Row:
    means = {ALL: forecast.cell["metrics"], **forecast.cell["by_type"]}
    reals, runs = ([_with_all(each) for each in side] for side in (real, forecast.replications))
    row = Row({}, {})
    for name in reals[0]:
        lost, p95 = [run[name].lost for run in runs], [_p95(run[name]) for run in runs]
        row.lost[name] = Figure(True, [run[name].lost for run in reals], means[name]["lost"], min(lost), max(lost))
        row.p95[name] = Figure(
            False, [_p95(run[name]) for run in reals], means[name]["latency_p95"] or 0, min(p95), max(p95)
        )
    return row


def orders(figures: Mapping[str, Figure]) -> Iterator[tuple[str, str, bool]]:
    """Each two policies that really differ by more than the tolerance, the lower first, and if that was foreseen."""
    for (lower, first), (higher, second) in combinations(sorted(figures.items(), key=lambda item: item[1].real), 2):
        if second.real - first.real > second.tolerance(second.real):
            yield lower, higher, first.foreseen < second.foreseen


def misses(rows: Mapping[str, Row]) -> Iterator[str]:
    for policy, row in rows.items():
        for metric, figures in row._asdict().items():
            yield from (f"{policy}: {metric} of {name}, {each}" for name, each in figures.items() if not each.agrees)
    for metric in Row._fields:
        for lower, higher, is_foreseen in orders({policy: getattr(row, metric)[ALL] for policy, row in rows.items()}):
            if not is_foreseen:
                yield f"The order by {metric}: {lower} is below {higher}"


def wrong_counts(rows: Mapping[str, Row]) -> Iterator[str]:
    """What holds on a loaded machine too: losses near those of some replication, and so in the foreseen order."""
    for policy, row in rows.items():
        yield from (f"{policy}: lost of {name}, {each}" for name, each in row.lost.items() if not each.is_possible)
    by_forecast = sorted((row.lost[ALL] for row in rows.values()), key=lambda each: each.foreseen)
    if by_forecast[-1].real - by_forecast[0].real <= FEW_JOBS:
        yield "The policy that was to lose the most jobs lost no more than the one that was to lose the fewest"


def report(rows: Mapping[str, Row]) -> str:
    """Markdown, with every miss in bold."""
    names = list(next(iter(rows.values())).p95)
    lines = [f"| Policy | Lost | p95, s: {' | '.join(names)} |", "|---" * (len(names) + 2) + "|"]
    lines += [
        f"| {policy} | {row.lost[ALL]} | {' | '.join(map(str, row.p95.values()))} |" for policy, row in rows.items()
    ]
    lines.append("")
    for metric in Row._fields:
        pairs = [
            is_foreseen for *_, is_foreseen in orders({key: getattr(row, metric)[ALL] for key, row in rows.items()})
        ]
        lines.append(f"By {metric}, {sum(pairs)} of the {len(pairs)} pairs that differ are in the right order.")
    return "\n".join([*lines, *(f"MISS: {each}" for each in misses(rows))])
