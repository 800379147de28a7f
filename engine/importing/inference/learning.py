"""All that one trace's jobs show, given what the other sources have told."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.fitting.parametric import needed_slots
from engine.importing.assembling import assemble
from engine.importing.facts import ANY, Basis, Findings
from engine.importing.inference.dependencies import add_incidents, incidents_among
from engine.importing.inference.episodes import Episode
from engine.importing.inference.faults import FaultModel, fault_model, known_from_waits
from engine.importing.inference.incidents import episodes_in
from engine.importing.inference.pauses import tell_of_pause
from engine.importing.inference.pools import Runs, add_pools, rate_limit_of, runs_of
from engine.importing.inference.settings import Settings, Told
from engine.importing.inference.timeouts import timeout_of
from engine.importing.inference.workflows import add_workflows
from engine.importing.windows import busiest_window, parts_of
from engine.spec.scenario import JobType
from engine.spec.values import microseconds
from engine.traces.history import UNKNOWN, Outcome
from engine.traces.own_attempts import OwnAttempts
from engine.traces.scripts import mean_overrun
from engine.traces.trace import Trace, grouped
from engine.units import counted, listed, show_share, show_time

JOBS_SAMPLED = 1_000_000
ONE_QUEUE = 0.95  # Of a type's jobs.
JOINED_WITHIN_US = 10**6
MIN_UNSEEN = 0.02  # Of the jobs.


class Learnt:
    """Settings come from the trace's busiest window. So do incidents, unless it `scans_all`."""

    def __init__(self, trace: Trace, others: Sequence[Findings], scans_all: bool) -> None:
        self.trace, self.window = trace, busiest_window(trace)
        self.names = [name or JobType().name for name in trace.types]
        self.found, keys = Findings(), self.window.trace.history.key
        has_keys = self.window.trace.sum_by_type(keys.codes != UNKNOWN) if keys else ()
        self.keyed = [name for name, count in zip(self.names, has_keys, strict=False) if count]
        self.found.add(("scenario", "trace"), {"id": "trace"}, "the jobs", Basis.OBSERVED)
        self._add_types()
        self._assembled = assemble([self.found, *others], self.keyed)
        self._told = Told(self._assembled)
        recorded = OwnAttempts.of(self.window.trace)
        self._of_type = grouped(np.arange(len(recorded)), recorded.type, len(self.names))
        self._timeouts = {
            kind: timeout
            for kind, (name, places) in enumerate(zip(self.names, self._of_type, strict=True))
            if recorded.failed[places].any()
            and (timeout := timeout_of(recorded, places, self._told.rules(name).timeout))
        }
        recorded = self._with_timeouts(recorded)
        episodes = self._scan() if scans_all and not self.window.is_whole else episodes_in(recorded)
        self._episodes = incidents_among(self.found, episodes, self.names)
        self.incidents = add_incidents(self.found, self._episodes, trace, self.names)
        self.workflows = add_workflows(self.found, recorded, self.names)
        runs = runs_of(self.window.trace)
        self.slack = runs.slack_us / 1e6 if runs else 0  # What the clock cannot resolve.
        if runs:
            tell_of_pause(self.found, runs, trace.history.gaps_us)
        self._add_workers(runs)
        self.faults = self._add_settings(recorded, runs)
        self._tell_gaps()
        self._tell_of_backlog()

    @property
    def replayed(self) -> dict[str, Any]:
        """The keys of `trace` that say what went on while it was recorded."""
        timeouts = {self.names[kind]: seconds for kind, seconds in self._timeouts.items()}
        keys = {"failed_jobs": "draw" * self.trace.has_failures, "timeouts": timeouts, "incidents": self.incidents}
        return {key: value for key, value in keys.items() if value}

    def _with_timeouts(self, attempts: OwnAttempts) -> OwnAttempts:
        limits = [microseconds(self._timeouts[n]) if n in self._timeouts else UNKNOWN for n in range(len(self.names))]
        return attempts.with_timeouts(np.array(limits))

    def _add_types(self) -> None:
        for name in self.names:
            self.found.add(("job_types", name, "name"), name, "the jobs", Basis.OBSERVED)
        if (queues := self.trace.history.queue) is None:
            return
        step, split = max(len(self.trace) // JOBS_SAMPLED, 1), []
        for name, codes in zip(
            self.names, grouped(queues.codes[::step], self.trace.type[::step], len(self.names)), strict=True
        ):
            if len(counts := np.bincount(codes[codes != UNKNOWN])):
                queue = queues.names[int(counts.argmax())]
                self.found.add(("job_types", name, "queue"), queue, "the queue that its jobs joined", Basis.OBSERVED)
                if (share := counts.max() / counts.sum()) < ONE_QUEUE:
                    split.append(f"{name} ({show_share(share)} went to {queue})")
        if split:
            what = (
                f"Which queue each job of {listed(split)} joins. A type has one queue here, so all take its commonest."
            )
            self.found.lacks(what, "Give the queue's column as --type.")

    def _scan(self) -> list[Episode]:
        """An incident that goes on from one part into the next is one."""
        episodes: list[Episode] = []
        for part in parts_of(self.trace):
            going_on = {(each.type, each.kind): n for n, each in enumerate(episodes) if each.is_cut_off}
            for each in episodes_in(self._with_timeouts(OwnAttempts.of(part))):
                place = going_on.get((each.type, each.kind))
                if place is not None and self._goes_on(episodes[place], each):
                    attempts = episodes[place].attempts + each.attempts
                    episodes[place] = replace(
                        episodes[place], to_us=each.to_us, attempts=attempts, is_cut_off=each.is_cut_off
                    )
                else:
                    episodes.append(each)
        last_us = self.trace.at_us[-1]
        return [
            replace(each, is_cut_off=each.is_cut_off and not 0 < each.from_us < each.to_us < last_us)
            for each in episodes
        ]

    def _goes_on(self, earlier: Episode, later: Episode) -> bool:
        """A part that lies wholly within an outage shows none by itself."""
        if later.from_us <= earlier.to_us + JOINED_WITHIN_US or earlier.kind == "slowdown":
            return later.from_us <= earlier.to_us + JOINED_WITHIN_US
        rows = slice(*self.trace.at_us.searchsorted([earlier.to_us, later.from_us]))
        failures = self.trace.failures[rows][self.trace.type[rows] == earlier.type]
        return bool(np.count_nonzero(failures) >= 0.9 * earlier.amount * len(failures))

    def _add_workers(self, runs: Runs | None) -> None:
        sizes = [each for each in self._assembled.origins if each.key.startswith("scenario.pools.")]
        is_told = any(each.basis != "assumed" for each in sizes)
        if runs:
            rows = self._assembled.experiment["scenario"]["job_types"]
            queues = {each["name"]: each.get("queue") for each in rows}
            workers = self.trace.history.attempts and self.trace.history.attempts.worker
            add_pools(
                self.found, runs, workers.names if workers else (), [queues[name] for name in self.names], not is_told
            )
        elif not all(each.basis != "assumed" for each in sizes):
            slots = needed_slots(self.window.trace)
            self.found.add(("pools", ANY, "workers"), slots, "enough to be 80% busy at the peak", Basis.ASSUMED)
            self.found.add(("pools", ANY, "concurrency"), 1, "no source", Basis.ASSUMED)
            self.found.lacks(
                f"How many workers there were. The stand-in, {counted(slots, 'slot')}, is at most 80% busy.",
                "Give --workers and --concurrency, or the workers' configuration.",
                ("pools", ANY),
            )

    def _add_settings(self, recorded: OwnAttempts, runs: Runs | None) -> dict[str, FaultModel]:
        hit = [(each, recorded.started_in([each.type], each.from_us, each.to_us)) for each in self._episodes]
        slowed = [(places, each.amount) for each, places in hit if each.kind == "slowdown"]
        own = recorded.without([places for each, places in hit if each.kind != "slowdown"], slowed)
        trace, settings, faults = self.window.trace, Settings(self.found, self._told, recorded), {}
        # That a prompt retry gets through a partial outage, or that any gets through at all, takes retries to show.
        retried = set(np.unique(recorded.type[recorded.retry > 0]).tolist())
        outages = [each for each, _ in hit if each.kind != "slowdown"]
        unproven = {each.type for each in outages if each.amount < 1 or each.type not in retried}
        jobs_of = grouped(np.arange(len(trace)), trace.type, len(self.names))
        runs_of_type = grouped(np.arange(len(runs)), runs.type, len(self.names)) if runs else None
        for kind, (name, jobs, places) in enumerate(zip(self.names, jobs_of, self._of_type, strict=True)):
            its_runs = runs.only(runs_of_type[kind]) if runs and runs_of_type else None
            if len(places):
                settings.learn(name, jobs, places, self._timeouts.get(kind), its_runs.usual_wait if its_runs else 0)
                faults[name] = fault_model(own, jobs, name, settings.waits.get(name))
                if not faults[name].known and kind in unproven:
                    known = known_from_waits(recorded, jobs, name, settings.waits.get(name))
                    faults[name] = replace(faults[name], known=known)
            if its_runs and not self._told.rules(name).limits.rate:
                self._add_rate_limit(name, its_runs)
        settings.learn_retry_queues(self.names)
        settings.tell_what_lacks()
        self._tell_of_faults(faults, own)
        return faults

    def _add_rate_limit(self, name: str, runs: Runs) -> None:
        is_per_worker = self._told.rules(name).limits.per == "worker"
        busiest = runs.only(runs.worker == np.bincount(runs.worker + 1).argmax() - 1) if is_per_worker else runs
        if rate := rate_limit_of(busiest):
            source = "starts that were evenly spaced while jobs waited"
            self.found.add(("policy", "types", name, "limits", "rate"), rate, source, Basis.INFERRED)

    def _tell_of_faults(self, faults: dict[str, FaultModel], own: OwnAttempts) -> None:
        known = [each.known for each in faults.values() if each.known]
        remedy = "If you know, set the type's fail_rate and fault_duration."
        if unseen := [each.type for each in known if each.shortest is None]:
            self.found.lacks(f"How long a fault of {listed(unseen)} lasts: too few retries were timed.", remedy)
        if lasting := [f"{each.type} (after {show_time(each.longest)})" for each in known if each.longest is not None]:
            self.found.lacks(
                f"Whether the jobs of {listed(lasting)} that were given up could have succeeded later.", ""
            )
        cut_off = np.unique(own.type[own.outcome == Outcome.TIMEOUT]).tolist()
        for hangs in (True, False):
            if names := [self.names[kind] for kind in cut_off if np.isinf(mean_overrun(own, kind)) == hangs]:
                guess = "Next to none ended shortly before, so they are taken to hang."
                guess = guess if hangs else "They are taken to go on ending as others did shortly before."
                self.found.lacks(f"How long the attempts of {listed(names)} that timed out would have run. {guess}", "")

    def _tell_of_backlog(self) -> None:
        history = self.window.trace.history
        if history.partial is None or not history.has_arrivals:
            return
        if (count := int(np.count_nonzero(history.partial))) >= MIN_UNSEEN * len(
            history.partial
        ) and not history.gaps_us:
            self.found.lacks(
                f"When {counted(count, 'job')} were sent: before the recording, or by a sender that tells nothing. "
                "They arrive when they were first seen, so a backlog that they were in is understated.",
                "Record from a time when the queues are short.",
            )

    def _tell_gaps(self) -> None:
        if gaps := self.trace.history.gaps_us:
            seconds = sum(until - since for since, until in gaps) / 1e6
            what = f"What happened in {counted(len(gaps), 'gap')} in the recording, of {show_time(seconds)} in all."
            self.found.lacks(f"{what} No job arrives then, so the load is understated.", "Record again.")
