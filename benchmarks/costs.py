"""What an action costs in time and memory, and whether that grows faster than its size."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

GROWTH = 10
# Below this many seconds at the larger size, a ratio says more about the clock than about the work.
MAX_TIME, TOO_QUICK = 1.5 * GROWTH, 0.25
Action = Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(action: Action) -> Cost:
    """With the peak memory of the largest of this process's children."""
    ended, peaks = threading.Event(), [0]

    def watch() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                peaks.append(max((each.memory_info().rss for each in psutil.Process().children(True)), default=0))
            if ended.wait(0.05):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        action()
        seconds = time.perf_counter() - start
    finally:
        ended.set()
        watcher.join()
    return Cost(seconds, max(peaks) / 1e6)


def show_growth(usual: Mapping[str, Cost], large: Mapping[str, Cost]) -> bool:
    """True if any of them grew too fast."""
    missed, width = False, max(map(len, large))
    for what, (seconds, megabytes) in large.items():
        slower, larger = seconds / usual[what].seconds, megabytes / usual[what].megabytes
        misses = (slower > MAX_TIME and seconds > TOO_QUICK) or larger > GROWTH
        missed |= misses
        times = f"{usual[what].seconds:6.2f} s {seconds:6.2f} s ×{slower:4.1f}"
        print(f"  {what:{width}} {times}   {megabytes:5.0f} MB ×{larger:4.1f}{'  MISSED' * misses}", flush=True)
    return missed
