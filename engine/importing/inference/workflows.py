"""Workflows: the job types whose jobs were enqueued as others succeeded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from engine.importing.facts import Basis, Findings
from engine.importing.inference.rounding import as_set, significant
from engine.traces.history import UNKNOWN
from engine.traces.links import burst_leaders
from engine.traces.own_attempts import OwnAttempts, Places, succeeded
from engine.units import counted, listed

PROMPT_US = 1_000_000
MOSTLY = 0.8
MAX_LINKS = 300


@dataclass
class Workflows:
    """What a replay takes out of the clock's hands."""

    enqueued: dict[str, float] = field(default_factory=dict)  # By type: the share of its jobs that workflows bring.
    delays: dict[str, float] = field(default_factory=dict)
    bursts: dict[str, int] = field(default_factory=dict)


def add_workflows(found: Findings, attempts: OwnAttempts, names: Sequence[str]) -> Workflows:
    return Workflows() if attempts.trace.history.parent is None else _Finder(found, attempts, names).workflows


class _Finder:
    def __init__(self, found: Findings, attempts: OwnAttempts, names: Sequence[str]) -> None:
        trace = self._trace = attempts.trace
        assert trace.history.parent is not None
        self._found, self._names, self._parent = found, names, trace.history.parent.astype(np.intp)
        self._is_done, self.workflows = succeeded(trace), Workflows()
        last = np.maximum(attempts.firsts + attempts.counts - 1, 0)
        start_us, self._took_us = attempts.start_us[last], attempts.duration_us[last]
        self._end_us = np.where((start_us == UNKNOWN) | (self._took_us == UNKNOWN), UNKNOWN, start_us + self._took_us)
        self._links: defaultdict[int, dict[int, Places]] = defaultdict(dict)
        self._sizes: dict[int, int] = {}  # Of bursts, where they are alike.
        self._find_links()
        self._add_stages()

    def _find_links(self) -> None:
        trace, kinds = self._trace, len(self._names)
        children = np.flatnonzero((self._parent != UNKNOWN) & self._is_done[self._parent])
        pairs = trace.type[self._parent[children]].astype(np.int64) * kinds + trace.type[children]
        distinct, counts = np.unique(pairs, return_counts=True)
        unlinked = []
        for pair in distinct[np.argsort(-counts, kind="stable")][:MAX_LINKS].tolist():
            (parent, child), jobs = divmod(pair, kinds), children[pairs == pair]
            if self._is_acyclic(parent, child) and self._follows(child, jobs):
                self._links[parent][child] = jobs
            else:
                unlinked.append(self._names[child])
        if unlinked:
            self._found.lacks(
                f"When jobs of {listed(list(dict.fromkeys(unlinked)))} would be sent under other settings: other jobs "
                "sent them, but in a loop, or not as they ended. They arrive when they did.",
                "",
            )

    def _is_acyclic(self, parent: int, child: int) -> bool:
        sorter = TopologicalSorter({kind: list(children) for kind, children in self._links.items()})
        sorter.add(parent, child)
        try:
            sorter.prepare()
        except CycleError:
            return False
        return True

    def _follows(self, child: int, jobs: Places) -> bool:
        parents = self._parent[jobs]
        if (is_timed := self._end_us[parents] != UNKNOWN).mean() < MOSTLY:
            return True
        lags_us = (self._trace.at_us[jobs] - self._end_us[parents])[is_timed]
        if (np.abs(lags_us) <= np.maximum(PROMPT_US, self._took_us[parents][is_timed] / 10)).mean() >= MOSTLY:
            return True
        # A countdown, which in a replay every job of the type would have.
        usual_us = float(np.median(lags_us))
        is_constant = usual_us > 0 and (np.abs(lags_us - usual_us) <= PROMPT_US).mean() >= MOSTLY
        if is_constant and len(jobs) >= 0.95 * self._trace.totals[child].jobs:
            self.workflows.delays[self._names[child]] = as_set(usual_us / 1e6)
            return True
        return False

    def _add_stages(self) -> None:
        enqueued_by = {
            child: [p for p, own in self._links.items() if child in own]
            for own in self._links.values()
            for child in own
        }
        stages: dict[int, list[dict[str, Any]]] = defaultdict(list)
        bodies: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for kind, links in self._links.items():
            rows = np.flatnonzero(self._trace.type == kind)
            senders = enqueued_by.get(kind, [])
            sets = self._parent[rows] if senders else self._bursts(kind, rows)
            awaits = [self._awaits_all(rows, sets, jobs) for jobs in links.values()]
            is_chord = len(senders) <= 1 and all(awaits)
            for (child, jobs), each in zip(links.items(), awaits, strict=True):
                count = each if is_chord else len(jobs) / np.count_nonzero(self._is_done[rows])
                own = bodies[senders[0]] if is_chord and senders else stages[kind]
                own.append(
                    {"type": self._names[child]} | ({} if 0.96 < count < 1.04 else {"count": significant(count)})
                )
                share = len(jobs) / self._trace.totals[child].jobs
                self.workflows.enqueued[self._names[child]] = self.workflows.enqueued.get(self._names[child], 0) + share
            if is_chord and not senders:
                self._add_burst(kind, sets)
        for kind, own in stages.items():
            then = [*_in_parallel(own), *_in_parallel(bodies.get(kind, []))]
            source = f"the parents of {counted(sum(map(len, self._links[kind].values())), 'job')}"
            self._found.add(("job_types", self._names[kind], "then"), then, source, Basis.INFERRED)
        for name, delay in self.workflows.delays.items():
            self._found.add(("job_types", name, "delay"), delay, "the time since each one's parent", Basis.INFERRED)

    def _bursts(self, kind: int, rows: Places) -> Places:
        sizes = np.unique(burst_leaders(self._trace, rows, 1), return_counts=True)[1]
        usual = int(np.bincount(sizes).argmax())
        self._sizes[kind] = size = usual if (sizes % usual == 0).mean() >= MOSTLY else 1
        return burst_leaders(self._trace, rows, size)

    def _add_burst(self, kind: int, leaders: Places) -> None:
        name, source = self._names[kind], "jobs that were sent together, and followed by one job"
        self._found.add(("job_types", name, "then_after"), "burst", source, Basis.INFERRED)
        if (size := self._sizes[kind]) > 1:
            self._found.add(("job_types", name, "burst"), size, source, Basis.INFERRED)
        self.workflows.bursts[name] = max(round(len(leaders) / len(np.unique(leaders))), 1)

    def _awaits_all(self, rows: Places, sets: Places, children: Places) -> float:
        """How many of the children follow each set of rows, as a chord's body does. 0 if they follow single rows."""
        names, set_of_row, sizes = np.unique(sets, return_inverse=True, return_counts=True)
        of_child = set_of_row[rows.searchsorted(self._parent[children])]
        is_whole = (np.bincount(set_of_row, ~self._is_done[rows]) == 0) & (names != UNKNOWN)
        if not is_whole.any() or sizes[is_whole].mean() < 1.5:
            return 0
        last_end_us = np.full(len(names), UNKNOWN)
        np.maximum.at(last_end_us, set_of_row, self._end_us[rows])
        is_after = self._trace.at_us[children] >= last_end_us[of_child] - PROMPT_US // 10
        counts = np.bincount(of_child, minlength=len(names))[is_whole]
        is_one_each = (counts[sizes[is_whole] > 1] == 1).mean() >= MOSTLY
        return float(counts.mean()) if is_one_each and is_after.mean() >= MOSTLY else 0


def _in_parallel(stages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [stage | ({"parallel": True} if place else {}) for place, stage in enumerate(stages)]
