"""A whole run at a glance, and whether it is still the run whose figures were stored."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from engine.kernel.codes import NEVER, NONE, JobState
from engine.metrics import COLUMN
from engine.replay.run import Data, Replay
from engine.replay.windows import incidents

STRETCHES, TAIL_STRETCHES = 500, 50
# Stored figures are rounded to this.
_ROUNDING = 1e-9


def differences(run: Replay, stored: Mapping[str, float | None]) -> list[Data]:
    """The metrics for which the run now gives something other than what was stored."""
    figures = run.figures()
    now = {name: None if math.isnan(figures[column]) else float(figures[column]) for name, column in COLUMN.items()}
    return [
        {"metric": name, "stored": then, "now": now[name]}
        for name, then in stored.items()
        if name in now and not _is_same(then, now[name])
    ]


def _is_same(then: float | None, now: float | None) -> bool:
    return then is now if then is None or now is None else math.isclose(then, now, rel_tol=1e-12, abs_tol=_ROUNDING)


def outline(run: Replay) -> Data:
    """`backlog[i]` is the most from `edges_us[i]` to the next edge, so no spike is lost. Work ends by `busy_us`."""
    run.seek(NEVER)
    state = run.simulator.state
    end_us = max(int(state["now_us"]), 1)
    # One retry that is weeks away must not squeeze the rest into a corner.
    quiet_us = end_us if state["quiet_us"] == NONE else max(int(state["quiet_us"]), 1)
    busy_us = quiet_us if end_us > 2 * quiet_us else end_us
    edges = sorted(
        {busy_us * step // STRETCHES for step in range(STRETCHES + 1)}
        | {busy_us + (end_us - busy_us) * step // TAIL_STRETCHES for step in range(TAIL_STRETCHES + 1)}
    )
    arrived_us, ended_us = run.arrivals["at_us"].copy(), run.jobs["ended_us"][run.jobs["state"] >= JobState.DONE]
    ended_us.sort()
    backlog = []
    for from_us, to_us in pairwise([*edges, end_us + 1]):
        # The backlog rises only when a job arrives.
        first, last = arrived_us.searchsorted([from_us, to_us])
        peaks = np.append(from_us, arrived_us[first:last])
        backlog.append(int((arrived_us.searchsorted(peaks, "right") - ended_us.searchsorted(peaks, "right")).max()))
    return {
        "jobs": len(arrived_us),
        "end_us": end_us,
        "busy_us": busy_us,
        "stopped": bool(run.simulator.stopped),
        "edges_us": edges,
        "backlog": backlog,
        "incidents": incidents(run, 0, end_us),
    }
