"""Times in which nothing ran while jobs waited. A deploy, a broker's outage and a spent quota all look so."""

import numpy as np

from engine.importing.facts import Findings
from engine.importing.inference.pools import MIN_WAITS, Runs
from engine.traces.history import UNKNOWN
from engine.units import show_time

MIN_PAUSE_US = 5_000_000


def tell_of_pause(found: Findings, runs: Runs, gaps_us: tuple[tuple[int, int], ...]) -> None:
    """The longest, unless it may be a gap in the recording."""
    idle_us, until_us = np.maximum.accumulate(runs.end_us)[:-1], runs.start_us[1:]
    ready_us = np.sort(np.where(runs.ready_us == UNKNOWN, runs.start_us, runs.ready_us))
    waiting = ready_us.searchsorted((idle_us + until_us) // 2) - np.arange(1, len(runs))
    lengths_us = np.where(waiting >= MIN_WAITS, until_us - idle_us, 0)
    for since, until in gaps_us:
        lengths_us[(since < until_us) & (idle_us < until)] = 0
    if lengths_us.max(initial=0) > max(MIN_PAUSE_US, 2 * runs.slack_us):
        place = int(lengths_us.argmax())
        at, seconds = round(idle_us[place] / 1e6), round(lengths_us[place] / 1e6)
        found.lacks(
            f"Why nothing ran from {show_time(at)} for {show_time(seconds)}, while {int(waiting[place]):,} jobs "
            "or more waited. The model has no such pause, unless a limit brings it.",
            f'For a deploy or the broker, add the incident {{ kind = "stall", at = {at}, duration = {seconds} }}.',
        )
