"""A scenario's trace, as the kernel's tables."""

import numpy as np

from engine.kernel.codes import NONE, Cause
from engine.kernel.state.workload import TracedAttempt, TracedDetails, TracedFailures, TracedJob, TracedStretch
from engine.planning.resolved_scenario import ResolvedScenario
from engine.runner.arrays import ITEMS, Rows, dtype_of
from engine.runner.salts import key_number
from engine.spec.values import MAX_COUNT
from engine.traces.scenario_trace import ScenarioTrace
from engine.traces.scripts import Fate, Scripts

_NAMES = [name for name in ITEMS if name.startswith("trace")]
_CAUSE_OF = {Fate.UNKNOWN: NONE, Fate.RUNS: Cause.SUCCESS, Fate.HANGS: Cause.HANG}


def trace_tables(resolved: ResolvedScenario) -> dict[str, Rows]:
    tables = {name: np.empty(0, dtype_of(ITEMS[name])) for name in _NAMES}
    if (trace := resolved.trace) is None:
        return tables
    playback, jobs = trace.playback, trace.playback.jobs
    kinds = np.array([resolved.type_index[name] for name in trace.names], np.int32)
    rows = np.zeros(len(jobs), dtype_of(TracedJob))
    rows["at_us"], rows["duration_us"], rows["type"] = _at_load(jobs.at_us, trace), jobs.duration_us, kinds[jobs.type]
    rows["failures"] = np.where(jobs.failed & (trace.how.failed_jobs == "poison"), MAX_COUNT, jobs.failures)
    tables |= {"trace": rows, "trace_order": playback.order}
    if playback.has_details:
        tables["traced_details"] = _details(trace, rows["failures"])
        tables["traced_failures"] = np.zeros(len(resolved.job_types), dtype_of(TracedFailures))
        rows["failures"] = ~np.arange(len(jobs))
    if scripts := playback.scripts:
        tables["traced_attempts"] = _attempts(scripts, tables["traced_failures"], kinds)
    if links := playback.links:
        tables |= {"traced_stages": links.offsets.astype(np.int32), "traced_children": links.children.astype(np.int32)}
    if trace.how.resample:
        tables["traced_stretches"] = _stretches(trace)
    return tables


def _at_load(times_us: Rows, trace: ScenarioTrace) -> Rows:
    return times_us if trace.load == 1 else np.rint(times_us / trace.load)


def _details(trace: ScenarioTrace, failures: Rows) -> Rows:
    playback, keys = trace.playback, trace.playback.jobs.history.key
    rows = np.zeros(len(failures), dtype_of(TracedDetails))
    rows["failures"], rows["first_stage"] = failures, playback.links.first_stage if playback.links else NONE
    rows["key"] = np.array([*map(key_number, keys.names), NONE], np.int64)[keys.codes] if keys else NONE
    if scripts := playback.scripts:
        rows["attempt_count"], rows["first_attempt"] = scripts.counts, np.cumsum(scripts.counts) - scripts.counts
    return rows


def _attempts(scripts: Scripts, failures: Rows, kinds: Rows) -> Rows:
    """Each job's, and then each type's failures, whose places it writes into `failures`."""
    fate = np.concatenate([scripts.fate, *(each.fate for each in scripts.failures)])
    rows = np.zeros(len(fate), dtype_of(TracedAttempt))
    rows["cause"] = np.array([_CAUSE_OF.get(each, Cause.ERROR) for each in Fate])[fate]
    rows["is_fatal"] = fate == Fate.FAILS_FOR_GOOD
    rows["duration_us"] = np.concatenate([scripts.duration_us, *(each.duration_us for each in scripts.failures)])
    counts = np.array([len(each.fate) for each in scripts.failures])
    failures["count"][kinds], failures["rate"][kinds] = counts, [each.rate for each in scripts.failures]
    failures["first"][kinds] = len(scripts.fate) + np.cumsum(counts) - counts
    return rows


def _stretches(trace: ScenarioTrace) -> Rows:
    playback = trace.playback
    cuts_us, places = (
        _at_load(playback.cuts_us, trace),
        playback.jobs.at_us[playback.order].searchsorted(playback.cuts_us),
    )
    rows = np.zeros(len(cuts_us) - 1, dtype_of(TracedStretch))
    rows["start_us"], rows["length_us"] = cuts_us[:-1], np.maximum(np.diff(cuts_us), 1)
    rows["first"], rows["end"] = places[:-1], places[1:]
    return rows
