"""Parts of a long trace. Looking at one at a time keeps an import's memory near that of the trace itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from engine.traces.parts import part_of
from engine.traces.trace import Trace

WINDOW_JOBS = 200_000
JOBS_AT_ONCE = 1_000_000
WARMUP_SHARE = 0.1


@dataclass(frozen=True)
class Window:
    trace: Trace
    is_whole: bool = True
    measured_from: float = 0  # A simulation of a later part starts empty, where the real system was not.


def busiest_window(trace: Trace) -> Window:
    """The trace must be in order of arrival, as one from a file is."""
    if len(trace) <= WINDOW_JOBS:
        return Window(trace)
    firsts = np.arange(0, len(trace) - WINDOW_JOBS + 1, WINDOW_JOBS // 10)
    first = int(firsts[(trace.at_us[firsts + WINDOW_JOBS - 1] - trace.at_us[firsts]).argmin()])
    warm_us = trace.at_us[first + int(WINDOW_JOBS * WARMUP_SHARE)] if first else 0
    return Window(part_of(trace, first, first + WINDOW_JOBS), False, int(warm_us) / 1e6)


def parts_of(trace: Trace) -> Iterator[Trace]:
    """Of about equal size."""
    edges = np.linspace(0, len(trace), -(-len(trace) // JOBS_AT_ONCE) + 1).astype(int).tolist()
    return (part_of(trace, first, end) for first, end in pairwise(edges))
