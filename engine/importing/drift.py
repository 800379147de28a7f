"""Whether a model still describes production: its backtest on newer jobs, and the settings that came with them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.importing.backtest import Backtest, Row
from engine.importing.backtest_of_jobs import backtest_jobs
from engine.importing.inference.pools import runs_of
from engine.importing.model import MAX_MISSES_KEPT
from engine.importing.refreshing import ImportedModel, Refreshed
from engine.importing.setting_differences import setting_differences, tells_settings
from engine.importing.windows import busiest_window
from engine.metrics import METRICS
from engine.planning.plan import plan
from engine.spec.evidence import Miss, Unknown
from engine.spec.experiment import Experiment
from engine.spec.parsing import parse
from engine.traces.loader import TraceLoader
from engine.traces.trace import Trace
from engine.units import counted, listed

# A schedule compares dozens of figures every day, so a miss must be one that chance all but never gives.
MIN_JOBS = {"p50": 20, "p95": 100}
# A rarer type may only have been missing from the first recording.
MIN_JOBS_OF_NEW_TYPE = 20


@dataclass(frozen=True)
class Drift:
    experiment: Experiment  # On the new jobs, with the new backtest as its evidence.
    notes: list[str]
    why_unchecked: str = ""  # Why no wait or latency could have shown a drift.
    backtest: Backtest = field(default_factory=Backtest)
    misses: list[Miss] = field(default_factory=list)  # Those that chance does not explain, the worst first.
    new_work: list[str] = field(default_factory=list)  # Job types and queues that the model lacks, in words.
    settings: list[str] = field(default_factory=list)  # How production's differ from the model's, likewise.
    has_settings: bool = False  # Whether the upload told any.


def today_among(names: Sequence[str]) -> int | None:
    """A library holds many a `today`, so the one that is meant may be "Shop, today"."""
    words = [name.casefold().split() for name in names]
    places = [place for place, each in enumerate(words) if each[-1:] == ["today"]]
    places = [place for place in places if len(words[place]) == 1] or places
    return places[0] if len(places) == 1 else None


def check(experiment: Experiment, jobs: Trace, new: ImportedModel, old: ImportedModel | None) -> Drift:
    """`new` is the import of `jobs`, and `old` the one that the scenario began as. Raises SpecError."""
    model = Refreshed(experiment, new, jobs.types, old)
    experiment = parse(Experiment, model.data)
    experiment._trace_loader = TraceLoader(given=jobs)
    plan(experiment)  # So that a problem names its policy's true place.
    experiment._trace_loader = None
    if (today := today_among([each.name for each in experiment.policies])) is None:
        return Drift(experiment, model.notes, "it needs one policy that is named today")

    recorded = model.as_recorded(today)
    origins = {key: each.value for key, each in new.origins.items() if each.basis == "inferred"}
    delays = {name: origins.get(f"scenario.job_types.{name}.delay", 0) for name in model.types}
    window = busiest_window(jobs)
    slack = runs.slack_us / 1e6 if (runs := runs_of(window.trace)) else 0
    backtest = backtest_jobs(recorded, window, model.types, delays, slack)
    if not backtest.checked:
        backtest, why_unchecked = Backtest(), "the upload does not show waits or latencies"
    else:
        why_unchecked = "the upload has too few jobs" * (len(jobs) < min(MIN_JOBS.values()))

    counts = dict(zip(model.types, np.bincount(jobs.type, minlength=len(model.types)).tolist(), strict=True))
    rare = [name for name in model.new_types if counts[name] < MIN_JOBS_OF_NEW_TYPE]
    notes = model.notes + [f"The model lacks {listed(rare)}, of which the upload has only a few jobs."] * bool(rare)
    new_work = [
        f"The model lacks the job type {name}, of which production ran {counted(counts[name], 'job')}"
        for name in model.new_types
        if name not in rare
    ] + [f"The model has no workers for the queue {queue}" for queue in model.unserved]
    settings = setting_differences(recorded, [name for name in model.types if name not in model.new_types], new, old)
    experiment = _with_evidence(experiment, backtest, [*new_work, *settings])
    misses = beyond_chance(backtest)
    return Drift(experiment, notes, why_unchecked, backtest, misses, new_work, settings, tells_settings(new))


def _with_evidence(experiment: Experiment, backtest: Backtest, differences: Sequence[str]) -> Experiment:
    scenario = experiment.scenario
    assert scenario.evidence is not None
    doubt = Unknown(what=f"Whether this is still how production is set up. {'. '.join(differences[:3])}."[:4000])
    evidence = {
        "checked": backtest.checked,
        "misses": tuple(backtest.misses[:MAX_MISSES_KEPT]),
        "unknowns": (*[doubt] * bool(differences), *scenario.evidence.unknowns),
    }
    scenario = scenario.model_copy(update={"evidence": scenario.evidence.model_copy(update=evidence)})
    return experiment.model_copy(update={"scenario": scenario})


def beyond_chance(backtest: Backtest) -> list[Miss]:
    jobs = {row.type: row.recorded for row in backtest.rows if row.metric == "jobs"}
    return Backtest(rows=[row for row in backtest.rows if not _may_be_chance(row, jobs.get(row.type, 0))]).misses


def _may_be_chance(row: Row, jobs: float) -> bool:
    is_time = METRICS[row.metric].unit == "seconds"
    if is_time and jobs < MIN_JOBS[row.metric.rpartition("_")[2]]:
        return True
    if row.simulated is None or row.low is None or row.high is None:
        return False
    spread = row.high - row.low
    if is_time:
        return row.low - spread <= row.recorded <= row.high + spread
    return abs(row.recorded - row.simulated) <= max(spread, 2 * math.sqrt(max(row.recorded, row.simulated)))
