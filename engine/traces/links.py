"""Which traced jobs are stages of others, given the workflows that a scenario declares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from engine.traces.history import UNKNOWN
from engine.traces.own_attempts import Mask, Places, Times, succeeded
from engine.traces.trace import Trace

MAX_GAP_IN_A_BURST_US = 250_000
AS_RECORDED = 0.05  # A stage's count is the recorded one if it is within this share of it.


@dataclass(frozen=True)
class Flow:
    """The `then` of one of the trace's types."""

    stages: tuple[tuple[int, float, bool], ...]  # Each one's type (or UNKNOWN), count, and whether it is parallel.
    burst: int  # 0 unless the stages follow a whole burst.


@dataclass(frozen=True, eq=False)
class Links:
    at_us: Times  # The jobs of a burst arrive with its first.
    is_enqueued: Mask
    first_stage: Places  # For each job, in `offsets`, or UNKNOWN.
    offsets: Places  # Where each stage of each job begins in `children`.
    children: Places
    as_recorded: frozenset[tuple[int, int]]  # A type and the place of one of its stages.
    burst_sizes: dict[int, float]


def burst_leaders(trace: Trace, rows: Places, size: int) -> Places:
    """For each of these jobs, which are in order of arrival, the first of its burst."""
    begins = np.diff(trace.at_us[rows], prepend=-MAX_GAP_IN_A_BURST_US - 1) > MAX_GAP_IN_A_BURST_US
    if size > 1:
        # Two bursts may have come close together.
        runs = np.cumsum(begins) - 1
        places = np.arange(len(rows)) - np.flatnonzero(begins)[runs]
        begins |= (np.bincount(runs)[runs] % size == 0) & (places % size == 0)
    leaders: Places = rows[np.flatnonzero(begins)[np.cumsum(begins) - 1]]
    if (group := trace.history.group) is not None and (known := np.flatnonzero(group[rows] != UNKNOWN)).size:
        _, firsts, of_job = np.unique(group[rows[known]], return_index=True, return_inverse=True)
        leaders[known] = rows[known[firsts]][of_job]
    return leaders


def links_of(trace: Trace, flows: Mapping[int, Flow]) -> Links:
    parent = np.full(len(trace), UNKNOWN) if trace.history.parent is None else trace.history.parent
    linker = _Linker(trace, parent.astype(np.intp))
    for kind, flow in flows.items():
        linker.add(kind, flow)
    children, slots = (np.concatenate([np.empty(0, np.intp), *parts]) for parts in (linker.children, linker.slots))
    return Links(
        linker.at_us,
        linker.is_enqueued,
        linker.first_stage,
        np.concatenate([[0], np.cumsum(np.bincount(slots, minlength=linker.slot_count))]),
        children[np.argsort(slots, kind="stable")],
        frozenset(linker.as_recorded),
        linker.burst_sizes,
    )


class _Linker:
    def __init__(self, trace: Trace, parent: Places) -> None:
        self._trace, self._parent, self._is_done = trace, parent, succeeded(trace)
        self.at_us, self.is_enqueued = trace.at_us.copy(), np.zeros(len(trace), np.bool_)
        self.first_stage = np.full(len(trace), UNKNOWN, np.intp)
        self.children: list[Places] = []
        self.slots: list[Places] = []
        self.slot_count = 0
        self.as_recorded: set[tuple[int, int]] = set()
        self.burst_sizes: dict[int, float] = {}

    def add(self, kind: int, flow: Flow) -> None:
        trace = self._trace
        rows = trace.order[trace.type[trace.order] == kind].astype(np.intp)
        leaders = burst_leaders(trace, rows, flow.burst) if flow.burst else rows
        self.at_us[rows] = trace.at_us[leaders]
        owners, owner_of_row = np.unique(leaders, return_inverse=True)
        if flow.burst:
            self.burst_sizes[kind] = len(rows) / max(len(owners), 1)
        if trace.history.parent is None:
            return
        is_whole = np.bincount(owner_of_row, ~self._is_done[rows], len(owners)) == 0
        # Only the jobs that a stage waited for can be its jobs' parents. The last entry is for those with none.
        awaited = np.full(len(trace) + 1, UNKNOWN, np.intp)
        awaited[rows] = np.where(self._is_done[rows], owner_of_row, UNKNOWN)
        for wave in _waves(flow.stages):
            is_sent, following = is_whole.copy(), np.full_like(awaited, UNKNOWN)
            for place in wave:
                stage_type, count, _ = flow.stages[place]
                owner = awaited[self._parent]
                jobs = np.flatnonzero((trace.type == stage_type) & (owner != UNKNOWN) & ~self.is_enqueued)
                self.is_enqueued[jobs], owner = True, owner[jobs]
                following[jobs] = np.where(self._is_done[jobs], owner, UNKNOWN)
                is_whole[owner[~self._is_done[jobs]]] = False
                sent = np.count_nonzero(is_sent[owner])
                if sent and math.isclose(sent / np.count_nonzero(is_sent), count, rel_tol=AS_RECORDED):
                    self.as_recorded.add((kind, place))
                    self._list(jobs, owner, is_sent, place, len(flow.stages))
            awaited = following
        self.first_stage[rows] = self.slot_count + owner_of_row * len(flow.stages)
        self.slot_count += len(owners) * len(flow.stages)

    def _list(self, jobs: Places, owner: Places, is_sent: Mask, place: int, stages: int) -> None:
        """A workflow that never got to the stage borrows it from one that did, in case it does in the replay."""
        counts = np.bincount(owner, minlength=len(is_sent))
        lender = np.arange(len(is_sent))
        lacks = ~is_sent & (counts == 0)
        lender[lacks] = np.random.default_rng(place).choice(np.flatnonzero(is_sent), np.count_nonzero(lacks))
        jobs, firsts, sizes = jobs[np.argsort(owner, kind="stable")], np.cumsum(counts) - counts, counts[lender]
        borrower = np.repeat(np.arange(len(is_sent)), sizes)
        self.children.append(
            jobs[firsts[lender][borrower] + np.arange(len(borrower)) - (np.cumsum(sizes) - sizes)[borrower]]
        )
        self.slots.append(self.slot_count + borrower * stages + place)


def _waves(stages: Sequence[tuple[int, float, bool]]) -> list[list[int]]:
    """The places of the stages that are enqueued together."""
    waves: list[list[int]] = []
    for place, (*_, is_parallel) in enumerate(stages):
        if is_parallel and waves:
            waves[-1].append(place)
        else:
            waves.append([place])
    return waves
