"""A scenario that queues like a trace, and the figures that show how well."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from engine.fitting.arrival_fit import Data, counts_in, rounded
from engine.fitting.choice import choose
from engine.fitting.duration_fit import SHARES, even_values
from engine.fitting.parametric import BUSY_SHARE, RATE_STEPS, parametric_scenarios, slots_for, with_few_types
from engine.planning.estimates import arrival_rates
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.parsing import parse
from engine.spec.scenario import Scenario
from engine.traces.history import UNKNOWN
from engine.traces.trace import Trace
from engine.units import counted, show_share

PERCENTILES = (1, *range(5, 96, 5), 98, 99)


class Fit(BaseModel, frozen=True):
    scenario: Data  # The closest one of rates and distributions, whichever kind was chosen.
    notes: list[str]  # The first is about the workers, and the second about the kind of fit.
    times: list[float]  # Where each step of the rates begins.
    recorded_rates: list[float]
    fitted_rates: list[float]
    percentiles: list[int]
    recorded_durations: list[float]
    fitted_durations: list[float]
    resample: float | None = None  # The length of the trace's stretches, where `scenario` does not queue like it.
    wait_ratio: float | None = None  # The chosen kind's wait over the replay's, where they differ most.
    is_alike: bool = False  # The chosen kind was checked, and passed.


def fit(trace: Trace) -> Fit:
    """The trace must be in order of arrival, as one from a file is."""
    jobs = with_few_types(trace)
    choice = choose(jobs, parametric_scenarios(jobs))
    resolved = ResolvedScenario(parse(Scenario, choice.scenario))
    workers = slots_for(resolved)
    durations = jobs.duration_us[jobs.duration_us != UNKNOWN]
    notes = [f"A trace does not say how many workers there were. {counted(workers, 'slot')} would be at most "
             f"{show_share(BUSY_SHARE)} busy at the fitted rates; put in your own.", *choice.notes]  # fmt: skip
    if not len(durations):
        notes.append("The trace has no durations, so every job takes 1 s. Put in a distribution.")
    if not choice.resample and (gathered := sum(map(bool, trace.sum_by_type())) - len(jobs.types)):
        notes.append(f'The {counted(gathered + 1, "rarest job type")} are one: "{jobs.types[-1]}".')
    times, rates = arrival_rates(resolved, RATE_STEPS)
    recorded = counts_in(jobs.at_us / 1e6, times[1], RATE_STEPS)
    return Fit(
        scenario=choice.scenario | {"pools": [{"workers": workers}]},
        notes=notes,
        times=times,
        recorded_rates=[rounded(count / times[1]) for count in recorded],
        fitted_rates=[rounded(sum(column)) for column in zip(*rates.values(), strict=True)],
        percentiles=list(PERCENTILES) if len(durations) else [],
        recorded_durations=np.percentile(durations, PERCENTILES, method="inverted_cdf") / 1e6 if len(durations) else [],
        fitted_durations=_percentiles(resolved, np.bincount(jobs.type)) if len(durations) else [],
        resample=choice.resample,
        wait_ratio=choice.gap and rounded(choice.gap.ratio),
        is_alike=bool(choice.gap and choice.gap.is_alike),
    )


def _percentiles(resolved: ResolvedScenario, jobs: NDArray[np.intp]) -> list[float]:
    values = np.concatenate([even_values(each.duration, len(SHARES)) for each in resolved.job_types])
    found = np.percentile(values, PERCENTILES, weights=np.repeat(jobs, len(SHARES)), method="inverted_cdf")
    return [rounded(value) for value in found]
