"""What the benchmarks share: timing, and printing ratios beside their goals."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")
ROUNDS = 5


def best_seconds(
    tasks: Mapping[Key, Callable[[], object]], clock: Callable[[], float] = time.process_time, rounds: int = ROUNDS
) -> dict[Key, float]:
    """Each task's best time. They take turns, so that a busy spell on the machine hits all alike."""
    best = dict.fromkeys(tasks, float("inf"))
    for _ in range(rounds):
        for key, task in tasks.items():
            start = clock()
            task()
            best[key] = min(best[key], clock() - start)
    return best


def show_ratio(what: str, ratio: float, least: float | None = None, most: float | None = None) -> None:
    goal = ""
    if least is not None:
        goal = f"goal at least {least:g}: {'met' if ratio >= least else 'MISSED'}"
    elif most is not None:
        goal = f"goal at most {most:g}: {'met' if ratio <= most else 'MISSED'}"
    print(f"{what:62} {ratio:7.2f}  {goal}".rstrip(), flush=True)
