"""What each attempt of each traced job does in a replay."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from engine.traces.history import UNKNOWN, Outcome
from engine.traces.own_attempts import Mask, OwnAttempts, Places, Times
from engine.traces.trace import MAX_US, grouped

NEAR_TIMEOUT = 0.7
MAX_OVERRUN = 20  # Times the timeout. Any longer is as good as a hang.


class Fate(IntEnum):
    UNKNOWN = 0
    RUNS = 1  # To its end, if the policy lets it.
    FAILS = 2
    FAILS_FOR_GOOD = 3  # With an error that is not retried.
    HANGS = 4


_FATE_OF = np.array([Fate.RUNS, Fate.FAILS, Fate.RUNS, Fate.UNKNOWN, Fate.UNKNOWN], np.int8)


@dataclass(frozen=True, eq=False)
class Failures:
    """One type's recorded failures, and how often an attempt that was not recorded is like one of them."""

    fate: NDArray[np.int8]
    duration_us: Times
    rate: float


@dataclass(frozen=True, eq=False)
class Scripts:
    counts: Places  # For each job.
    fate: NDArray[np.int8]
    duration_us: Times  # If UNKNOWN, the job's.
    job_us: Times  # How long each job takes when it succeeds.
    failures_of_job: NDArray[np.int32]
    failures: list[Failures]


def scripts_of(attempts: OwnAttempts, draws: bool, is_modelled: Mask) -> Scripts:
    """With `draws`, a type that `is_modelled` fails by its own rates, in place of the errors that were retried."""
    trace, kinds = attempts.trace, len(attempts.trace.types)
    fate, duration_us, job_us = _FATE_OF[attempts.outcome], attempts.duration_us.copy(), trace.duration_us.copy()
    done = np.flatnonzero(attempts.outcome == Outcome.DONE)
    # How long a job took to fail says little about how long it takes to succeed.
    has_successes = np.bincount(attempts.type[done], duration_us[done] != UNKNOWN, kinds) > 0
    unseen = np.bincount(attempts.job[attempts.outcome == Outcome.UNSEEN], minlength=len(trace))
    job_us[has_successes[trace.type] & (draws | (unseen > 0))] = UNKNOWN
    job_us[attempts.job[done]] = duration_us[done]
    is_long = _let_run_on(attempts, fate, duration_us, job_us)
    if draws:
        fate[attempts.is_fatal] = Fate.FAILS_FOR_GOOD
    is_replaced = (fate == Fate.FAILS) & is_modelled[attempts.type]
    typical = np.flatnonzero(np.where(is_modelled[attempts.type], is_replaced, attempts.failed & ~is_long & draws))
    successes = np.bincount(attempts.type[done], minlength=kinds)
    failures = [
        Failures(fate[each], duration_us[each], 0 if modelled else len(each) / max(len(each) + count, 1))
        for each, count, modelled in zip(
            grouped(typical, attempts.type[typical], kinds), successes, is_modelled, strict=True
        )
    ]
    replaced = np.bincount(attempts.job[is_replaced], minlength=len(trace))
    own_failures = (trace.failures - unseen - replaced).astype(np.int32)
    return Scripts(
        attempts.counts - replaced, fate[~is_replaced], duration_us[~is_replaced], job_us, own_failures, failures
    )


def mean_overrun(attempts: OwnAttempts, kind: int) -> float:
    """How much longer the type's timed-out attempts would have run, as a multiple of the timeout.

    They are taken to go on ending as often as attempts did shortly before the timeout.
    """
    durations_us = attempts.duration_us[own := attempts.type == kind]
    cut_us = durations_us[(attempts.outcome[own] == Outcome.TIMEOUT) & (durations_us > 0)]
    if not len(cut_us):
        return np.inf
    near = np.count_nonzero(durations_us[attempts.outcome[own] == Outcome.DONE] > NEAR_TIMEOUT * np.median(cut_us))
    overrun = (len(cut_us) + near / 2) * (1 - NEAR_TIMEOUT) / near if near else np.inf
    return overrun if overrun < MAX_OVERRUN else np.inf


def _let_run_on(attempts: OwnAttempts, fate: NDArray[np.int8], duration_us: Times, job_us: Times) -> Mask:
    """Gives the attempts of jobs that are too long for the timeout."""
    cut = np.flatnonzero(attempts.outcome == Outcome.TIMEOUT)
    overruns = np.zeros(len(attempts.trace.types))
    for kind in np.unique(attempts.type[cut]).tolist():
        overruns[kind] = mean_overrun(attempts, kind)
    overrun = overruns[attempts.type[cut]]
    hangs = np.isinf(overrun) | (duration_us[cut] == UNKNOWN)
    fate[cut[hangs]], duration_us[cut[hangs]] = Fate.HANGS, 0
    slow = cut[~hangs]
    longer = 1.02 + overrun[~hangs] * np.random.default_rng(0).exponential(size=len(slow))
    duration_us[slow] = np.minimum(duration_us[slow] * longer, MAX_US)
    # A job that timed out whenever it was tried, and more than once, is a long job.
    tries = np.bincount(attempts.job[slow], minlength=len(job_us))
    is_long: Mask = ((tries == attempts.counts) & (tries > 1))[attempts.job]
    job_us[attempts.job[is_long]] = duration_us[is_long]
    duration_us[is_long] = UNKNOWN
    return is_long
