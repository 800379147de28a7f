"""The backoff that explains a type's recorded waits. Settings cannot show one that the task's own code chooses."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.importing.inference.rounding import as_set
from engine.planning.retry_waits import retry_schedule
from engine.spec.retry import Retry
from engine.traces.history import UNKNOWN
from engine.traces.own_attempts import OwnAttempts, Places

Data = dict[str, Any]
Floats = NDArray[np.float64]

MAX_WAITS = 1000
MAX_RETRIES = 30
MIN_FAILURES = 3
COVERED = 0.9
LAG, SPREAD = 0.1, 0.02  # A wait is recorded to within these seconds, and this share of it.
COST_OF_A_KEY = 2.5  # In log likelihood.
_CURVES: tuple[Data, ...] = (
    {"curve": "fixed"},
    {"curve": "exponential"},
    {"curve": "linear"},
    {"curve": "exponential", "factor": 3},
    {"curve": "polynomial"},
)
_JITTERS: tuple[Data, ...] = (
    {"jitter": "none"},
    {"jitter": "full"},
    {"jitter": "equal"},
    {"jitter": {"low": 0, "add": 1}, "round": 1},  # Celery's
    {"jitter": {"add_per_retry": 10}, "round": 1},  # Sidekiq's
    {"jitter": {"high": 1.15}},  # Active Job's
)


@dataclass(frozen=True)
class Waits:
    retry: Places  # From 1.
    seconds: Floats
    slack: float  # How much longer than its backoff a wait may be, where it includes the time in the queue.

    def __len__(self) -> int:
        return len(self.retry)


def waits_of(attempts: OwnAttempts, places: Places, usual_wait: float) -> Waits:
    """Among one type's attempts. `usual_wait` is how long a job of it may well have waited for a worker."""
    retries = places[(attempts.retry[places] > 0) & (attempts.retry[places] <= MAX_RETRIES)]
    retries = retries[(attempts.start_us[retries] != UNKNOWN) | (attempts.due_us[retries] != UNKNOWN)]
    retries = retries[:: -(-len(retries) // MAX_WAITS) or 1]
    timed = retries[(attempts.start_us[retries - 1] != UNKNOWN) & (attempts.duration_us[retries - 1] != UNKNOWN)]
    if len(timed) < len(retries) / 2 and attempts.trace.history.has_arrivals:
        return _waits_from_totals(attempts, retries[attempts.start_us[retries] != UNKNOWN], usual_wait)
    is_due = np.count_nonzero(attempts.due_us[timed] != UNKNOWN) > len(timed) / 2
    until_us = attempts.due_us if is_due else attempts.start_us
    timed = timed[until_us[timed] != UNKNOWN]
    seconds = (until_us[timed] - attempts.start_us[timed - 1] - attempts.duration_us[timed - 1]) / 1e6
    return Waits(attempts.retry[timed], np.maximum(seconds, 0), 0 if is_due else usual_wait)


def _waits_from_totals(attempts: OwnAttempts, lasts: Places, usual_wait: float) -> Waits:
    """Where only a job's last attempt is timed, its last wait is what it took beyond jobs with one retry fewer."""
    retry, ran_us = attempts.retry[lasts], np.maximum(attempts.duration_us[lasts], 0)
    # An attempt that fails may take another time than one that succeeds. The jobs that were given up show it.
    failed_us = ran_us[attempts.failed[lasts]]
    earlier_us = retry * (np.median(failed_us) if len(failed_us) >= MIN_FAILURES else ran_us)
    totals = (attempts.start_us[lasts] - attempts.trace.at_us[attempts.job[lasts]] - earlier_us) / 1e6
    before, seconds = 0.0, np.full(len(lasts), np.nan)
    for number in range(1, MAX_RETRIES + 1):
        if not (own := retry == number).any():
            break
        seconds[own], before = totals[own] - before, float(np.median(totals[own]))
    is_known = ~np.isnan(seconds)
    # The earlier attempts may have taken another time than the last.
    slack = 2 * usual_wait + (float(np.median(ran_us)) / 1e6 if len(lasts) else 0)
    return Waits(retry[is_known], np.maximum(seconds[is_known], 0), slack)


def _ranges(retry: Retry, waits: Waits) -> tuple[Floats, Floats]:
    schedule = retry_schedule(retry.model_copy(update={"max_attempts": "unlimited"}), int(waits.retry.max()))
    low, high = (np.array([getattr(each, end) for each in schedule])[waits.retry - 1] for end in ("low", "high"))
    return low * (1 - SPREAD) - LAG, high * (1 + SPREAD) + LAG + (retry.tick or 0) + waits.slack


def likelihood(retry: Retry, waits: Waits) -> float:
    """Of waits that are uniform over the backoff's range, but for a few strays.

    Some sources give the time at which a retry fell due, and others that at which a poller found it, a `tick` later.
    """
    return max(_likelihood(each, waits) for each in {retry, retry.model_copy(update={"tick": None})})


def _likelihood(retry: Retry, waits: Waits) -> float:
    low, high = _ranges(retry, waits)
    inside = (low <= waits.seconds) & (waits.seconds <= high)
    strays = (1 - COVERED) / 10 / (waits.seconds.max() + 1)
    return float(np.log(inside / (high - low) + strays).sum())


def explains(retry: Retry, waits: Waits) -> bool:
    low, high = _ranges(retry, waits)
    return bool(((low <= waits.seconds) & (waits.seconds <= high)).mean() >= COVERED)


def best_backoff(waits: Waits, today: Retry) -> Data | None:
    """None if today's is about as good. Where the system has a `tick`, it stays."""
    scored = [
        (likelihood(Retry(**keys, tick=today.tick), waits) - COST_OF_A_KEY * _size(keys, today), -place, keys)
        for place, keys in enumerate(_candidates(waits))
    ]
    score, _, keys = max(scored)
    margin = max(len(waits) / 4, COST_OF_A_KEY) if explains(today, waits) else 0
    return (
        keys if score + (not margin) * COST_OF_A_KEY * _size(keys, today) > likelihood(today, waits) + margin else None
    )


def _size(keys: Data, today: Retry) -> int:
    """Today's jitter is free: Sidekiq adds its own to any wait that a job chooses."""
    is_new_jitter = Retry(jitter=keys["jitter"]).jitter != today.jitter
    return len(keys.keys() & {"cap", "factor"}) + is_new_jitter + len(keys.get("delays", ()))


def _candidates(waits: Waits) -> Iterator[Data]:
    counts = np.bincount(waits.retry)
    of_retry = [waits.seconds[waits.retry == n] for n in range(1, len(counts))]
    longest = float(waits.seconds.max())
    for curve in _CURVES:
        unit = np.array(
            [each.low for each in retry_schedule(Retry(**curve, max_attempts="unlimited"), len(counts) - 1)]
        )
        ratios = waits.seconds / unit[waits.retry - 1]
        early = ratios[waits.retry <= max(np.median(waits.retry), 1)]
        bases = {
            _setting(each)
            for each in (*np.quantile(early, [0.02, 0.25, 0.5, 1]), 2 * early.mean(), np.floor(early.min() + LAG / 2))
        }
        for base, jitter in product(sorted(bases), _JITTERS):
            yield curve | {"base": base} | jitter
            if 0 < longest < 0.8 * base * unit[-1]:
                yield curve | {"base": base, "cap": _setting(longest)} | jitter
    delays: list[float] = []
    for each in of_retry:
        delays.append(_setting(np.quantile(each, 0.25 if waits.slack else 0.5)) if len(each) else (delays or [0.0])[-1])
    yield {"curve": "list", "delays": delays, "jitter": "none"}
    if (expected := np.array(delays)[waits.retry - 1]).all():
        low, high = (round(float(each), 2) for each in np.quantile(waits.seconds / expected, [0.01, 0.99]))
        yield {"curve": "list", "delays": delays, "jitter": {"low": min(low, 1e6), "high": min(high, 1e6)}}


def _setting(seconds: float) -> float:
    """Waits are recorded a little short or long."""
    if abs(seconds - round(seconds)) < LAG / 2:
        return round(seconds)
    return as_set(round(float(seconds), 3), SPREAD)
