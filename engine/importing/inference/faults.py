"""How long a job's own faults last, by what its retries met. The likeliest of three models is taken.

Each attempt is a fresh toss; or that, and some jobs can never succeed; or a fault lasts for a lognormal time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.importing.inference.rounding import significant
from engine.spec.evidence import KnownFaults
from engine.traces.history import UNKNOWN, Outcome
from engine.traces.own_attempts import Mask, OwnAttempts, Places

Floats = NDArray[np.float64]

MIN_RETRIES = 5
MAX_FAULTS = 2000
MIN_SHARE = 0.001  # Of the jobs. Fewer could not decide between backoffs.
BETTER, FAR_BETTER = 4.0, 6.5  # In log likelihood, for a model with one more parameter, and with up to three.
_POISON_SHARES = np.array([0, 0.02, 0.05, *np.arange(0.1, 1, 0.05), 0.99])
_SIGMAS = (0.1, 0.3, 0.6, 1.0, 1.5, 2.2)
_Z95 = 1.645


@dataclass(frozen=True)
class FaultModel:
    drawn_keys: dict[str, Any] = field(default_factory=dict)  # Of a job type whose jobs are drawn.
    replayed_keys: dict[str, Any] = field(default_factory=dict)  # Where replaying the errors one by one would mislead.
    retries: int = 0
    known: KnownFaults | None = None


@dataclass(frozen=True)
class _Faults:
    """The jobs whose first attempt failed, each as far as its attempts are evidence."""

    failures: Places
    has_ended: Mask
    lasted: Floats  # From the first start to the last that failed,
    over_by: Floats  # and to the one that succeeded.
    first_wait: Floats  # Without the attempts' own time. Like the others, NaN if it is not known.
    waited: Floats


def fault_model(attempts: OwnAttempts, jobs: Places, name: str, waits: Sequence[float] | None) -> FaultModel:
    """`jobs` are those of one type, and `waits` the backoffs that its settings give, if those are known."""
    jobs = jobs[attempts.counts[jobs] > 0]
    firsts = attempts.firsts[jobs]
    outcome, is_fatal = attempts.outcome[firsts], attempts.is_fatal[firsts]
    tried = max(int(np.count_nonzero(outcome != Outcome.UNSEEN)), 1)
    faulty = jobs[(outcome == Outcome.ERROR) & ~is_fatal]
    shares = {
        "poison_rate": int(is_fatal.sum()) / tried,
        "hang_rate": int((outcome == Outcome.TIMEOUT).sum()) / tried,
    }
    if not len(faulty):
        return FaultModel(_keys(shares))
    share = len(faulty) / max(tried - int((is_fatal | (outcome == Outcome.TIMEOUT)).sum()), 1)
    faults = _faults(attempts, faulty, waits)
    retried = int(np.count_nonzero(faults.has_ended | (faults.failures > 1)))
    tosses = [_toss_likelihood(faults, share, poison) for poison in _POISON_SHARES]
    poison = float(_POISON_SHARES[np.argmax(tosses)]) if max(tosses) > tosses[0] + BETTER else 0
    lasts = None
    if retried >= MIN_RETRIES and not np.isnan(faults.lasted + faults.over_by).any():
        likelihood, its_poison, duration = _lasting_fault(faults)
        # Faults that are over by the first retry look like tosses, which the recorded attempts already replay.
        is_seen = np.count_nonzero(faults.failures > 1) > share * retried
        if is_seen and likelihood > max(tosses) + FAR_BETTER:
            poison, lasts = its_poison, duration
    shares |= {"fail_rate": share * (1 - poison) / max(1 - share * poison, 1e-9)}
    never = share * poison
    # Retries that fail far more often than either model has it show a fault that lasts, for a time that is not known.
    is_unexplained = lasts is None and _toss_likelihood(faults, _retry_rate(faults), 0) > max(tosses) + BETTER
    dead = ~faults.has_ended & (faults.failures > 1)
    is_open = (poison or lasts or is_unexplained) and share * dead.mean() >= MIN_SHARE
    known = _known(name, faults, waits, dead if is_open else None, is_unexplained, lasts is not None)
    lasting = {"fault_duration": lasts} if lasts else {}
    drawn = _keys(shares | {"poison_rate": shares["poison_rate"] + never}) | lasting
    # Hangs, and errors that are not retried, stay in the trace.
    replayed = _keys({"fail_rate": shares["fail_rate"], "poison_rate": never}) | lasting if poison or lasts else {}
    return FaultModel(drawn, replayed, retried, known if share >= MIN_SHARE else None)


def known_from_waits(
    attempts: OwnAttempts, jobs: Places, name: str, waits: Sequence[float] | None
) -> KnownFaults | None:
    """Only how soon the retries of these jobs came, whatever made them fail."""
    jobs = jobs[attempts.counts[jobs] > 0]
    if not len(faulty := jobs[attempts.outcome[attempts.firsts[jobs]] == Outcome.ERROR]):
        return None
    return _known(name, _faults(attempts, faulty, waits), waits, None, False, False)


def _keys(shares: dict[str, float]) -> dict[str, Any]:
    return {key: significant(share) for key, share in shares.items() if share}


def _faults(attempts: OwnAttempts, jobs: Places, waits: Sequence[float] | None) -> _Faults:
    jobs = jobs[:: -(-len(jobs) // MAX_FAULTS)]
    firsts, counts = attempts.firsts[jobs], attempts.counts[jobs]
    others = np.append(np.flatnonzero(attempts.outcome != Outcome.ERROR), len(attempts))
    failures = np.minimum(others[others.searchsorted(firsts)] - firsts, counts)
    following = np.minimum(firsts + failures, firsts + counts - 1)
    has_ended = (failures < counts) & (attempts.outcome[following] == Outcome.DONE)
    seconds = np.maximum(attempts.duration_us, 0) / 1e6
    ran = np.cumsum(seconds) - seconds
    planned = np.array([0, *accumulate(waits)]) if waits else np.array([0, np.nan])

    def since_first(places: Places) -> tuple[Floats, Floats]:
        """To the start of each of these attempts: the whole time, and that between attempts."""
        running, retry = ran[places] - ran[firsts], places - firsts
        recorded = (attempts.start_us[places] - attempts.start_us[firsts]) / 1e6 - running
        is_timed = (attempts.start_us[places] != UNKNOWN) & (attempts.duration_us[firsts] != UNKNOWN)
        waited = np.maximum(np.where(is_timed, recorded, planned[np.minimum(retry, len(planned) - 1)]), 0)
        return waited + running, waited

    lasted, waited = since_first(firsts + failures - 1)
    is_retried = has_ended | (failures > 1)
    first_wait = np.where(is_retried, since_first(firsts + is_retried)[1], np.nan)
    return _Faults(
        failures, has_ended, lasted, np.where(has_ended, since_first(following)[0], np.inf), first_wait, waited
    )


def _retry_rate(faults: _Faults) -> float:
    failed = int((faults.failures - 1).sum())
    return (failed + 0.5) / (failed + int(faults.has_ended.sum()) + 1)


def _toss_likelihood(faults: _Faults, share: float, poison: float) -> float:
    """`poison` is the share of the faulty jobs that can never succeed."""
    rate = min(share * (1 - poison) / max(1 - share * poison, 1e-9), 0.999)
    going_on = (1 - poison) * rate ** (faults.failures - 1.0)
    return float(np.log(np.where(faults.has_ended, going_on * (1 - rate), going_on + poison) + 1e-12).sum())


def _lasting_fault(faults: _Faults) -> tuple[float, float, dict[str, Any]]:
    """The best on a grid: its log likelihood, its share of poison jobs and its distribution."""
    high = np.log(np.maximum(faults.over_by, 1e-6))
    # On a coarse clock, or where only the last attempt is timed, the last failure may seem no earlier than the success.
    low = np.minimum(np.log(np.maximum(faults.lasted, 1e-9)), high - 0.1)
    seen = np.concatenate([low[faults.failures > 1], high[faults.has_ended]])
    medians, best = (
        np.linspace(np.quantile(seen, 0.02) - 1.5, seen.max() + 0.5, 40)[:, None],
        (-math.inf, 0.0, 0.0, 0.0),
    )
    for sigma in _SIGMAS:
        # The logistic curve is within 0.01 of the normal one, which NumPy lacks.
        before, by = ((1 + np.tanh(0.851 * (each - medians) / sigma)) / 2 for each in (low, high))
        for poison in _POISON_SHARES[::2].tolist():
            likelihoods = np.log((1 - poison) * (by - before) + poison * ~faults.has_ended + 1e-12).sum(axis=1)
            best = max(best, (float(likelihoods.max()), poison, float(medians[likelihoods.argmax(), 0]), sigma))
    likelihood, poison, median, sigma = best
    p50, p95 = (significant(min(max(math.exp(median + z * sigma), 1e-6), 1e9), 2) for z in (0, _Z95))
    return likelihood, poison, {"dist": "lognormal", "p50": p50, "p95": p95}


def _known(
    name: str, faults: _Faults, waits: Sequence[float] | None, dead: Mask | None, is_unexplained: bool, last: bool
) -> KnownFaults:
    first_waits = np.sort(faults.first_wait[~np.isnan(faults.first_wait)])
    shortest = longest = None
    if len(first_waits) >= MIN_RETRIES and not is_unexplained:
        shortest = float(first_waits[max(MIN_RETRIES, len(first_waits) // 10) - 1])
    elif len(first_waits) and waits:
        shortest = sum(waits)  # Only that they were over, or not, when today's retries ended.
    if dead is not None and shortest is not None:
        longest = float(np.median(faults.waited[dead]))
    times = {
        key: significant(each, 2) for key, each in (("shortest", shortest), ("longest", longest)) if each is not None
    }
    return KnownFaults(type=name, **times, **({"last": True} if last else {}))
