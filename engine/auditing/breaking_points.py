"""The smallest size at which a fault breaks a set-up, and what happens beyond it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from engine.auditing.faults import Fault
from engine.auditing.probing import Criteria, Prober, Trial
from engine.auditing.setups import Setup
from engine.searching.edges import Answer, Edge, between_counts, between_sizes, between_times, find_edge
from engine.searching.steps import Steps

SIZES_BEYOND = 3
LIGHTER_LOADS = (0.1, 0.25, 0.5)
_BETWEEN = {"factor": between_sizes, "seconds": between_times}


@dataclass(frozen=True)
class BreakingPoint:
    fault: Fault
    aim: float  # The size that it should survive.
    holds: Trial | None  # None if the smallest size breaks it.
    breaks: Trial | None
    harms: Trial | None = None  # The first to lose or repeat jobs, where a smaller size only misses a requirement.
    stuck: Trial | None = None  # The first that was seen never to recover.
    holds_again: Trial | None = None

    @property
    def holds_at(self) -> float:
        return self.holds.size if self.holds else float(self.fault.family == "slowdown")

    @property
    def is_safe(self) -> bool:
        return self.breaks is None or self.breaks.size > self.aim

    @property
    def severity(self) -> tuple[float, ...]:
        """The worst sorts first. Within the aim, lost jobs come before other harm, and that before slowness."""
        within = [each for each in (self.breaks, self.harms, self.stuck) if each and each.size <= self.aim]
        loses, harms = any(each.has("lost") for each in within), any(each.does_harm for each in within)
        return self.is_safe, not loses, not harms, self.breaks is None, "+" in self.fault.kind, self.holds_at / self.aim


class Search:
    """Of one fault on one set-up."""

    def __init__(self, prober: Prober, setup: Setup, fault: Fault, criteria: Criteria) -> None:
        self._prober, self._setup, self._fault, self._criteria = prober, setup, fault, criteria
        self.trials: dict[float, Trial] = {}

    def trial(self, size: float, is_thorough: bool) -> Steps[Trial]:
        if size not in self.trials or (is_thorough and not self.trials[size].is_final):
            self.trials[size] = yield from self._prober.trial(
                self._setup, self._fault, size, self._criteria, is_thorough
            )
        return self.trials[size]

    def edge(self, sizes: Sequence[float], happens: Callable[[Trial], bool]) -> Steps[Edge]:
        def ask(size: float, is_thorough: bool) -> Steps[Answer]:
            trial = yield from self.trial(size, is_thorough)
            return Answer(happens(trial), trial.is_final)

        return find_edge(sizes, ask, _BETWEEN.get(self._fault.unit, between_counts))

    def _first(self, sizes: Sequence[float], happens: Callable[[Trial], bool]) -> Steps[Trial | None]:
        for size in sizes:
            for is_thorough in (False, True):
                if not happens((yield from self.trial(size, is_thorough))):
                    break
            else:
                return self.trials[size]
        return None

    def run(self, sizes: Sequence[float], aim: float, looks_beyond: bool = True) -> Steps[BreakingPoint]:
        fault = self._fault
        below, at = yield from self.edge(sizes, _breaks)
        if below is None and fault.kind == "load":
            below, at = yield from self.edge([*LIGHTER_LOADS, *sizes], _breaks)
        holds, breaks = (None if size is None else self.trials[size] for size in (below, at))
        if at is None or breaks is None or not (fault.passes and looks_beyond):
            is_stuck = fault.passes and breaks and breaks.has("backlog")
            return BreakingPoint(fault, aim, holds, breaks, stuck=breaks if is_stuck else None)
        larger = [size for size in sizes if size > at]
        beyond = sorted({*larger[:SIZES_BEYOND], *(size for size in larger if size == aim)})
        harms = None
        if not breaks.does_harm:
            within = [at, *(size for size in larger if size <= max(aim, *beyond[-1:]))]
            first = (yield from self.edge(within, lambda trial: trial.does_harm)).at
            harms = None if first is None else self.trials[first]
        stuck = yield from self._first(
            sorted({at, harms.size if harms else at, *beyond}), lambda trial: trial.has("backlog")
        )
        again = yield from self._first(beyond, lambda trial: not trial.breaches)
        return BreakingPoint(fault, aim, holds, breaks, harms, stuck, again)


def _breaks(trial: Trial) -> bool:
    return bool(trial.breaches)
