"""The windows of time for which figures are taken, so that a bad stretch does not hide in a long calm."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from engine.planning.arrivals import arrival_span
from engine.planning.resolved_scenario import ResolvedScenario
from engine.spec.errors import spec_error
from engine.spec.goals import Figure, Requirement
from engine.units import show_time

MAX_WINDOWS = 25_000
USUAL_LENGTHS = (300, 900, 3600, 6 * 3600, 86_400, 7 * 86_400)
SHORT_LENGTH = 60
# A default window is one of at least 3 and at most 2,500, and holds about 100 jobs or more. One with under 20 is left
# out, since a percentile of so few is mostly chance.
FEWEST_USUAL, MOST_USUAL, USUAL_JOBS, MIN_JOBS = 3, 2_500, 100, 20


def window_count(resolved: ResolvedScenario, length: float) -> int:
    """With room for arrivals that end late by chance, and for the later stages of workflows."""
    return int(arrival_span(resolved) / length * (4 if resolved.workflows else 1.5)) + 32


def has_bad_stretches(resolved: ResolvedScenario) -> bool:
    has_profile = any(each.profile for each in resolved.job_types)  # A cron job has one too.
    return bool(resolved.scenario.incidents or resolved.trace or has_profile)


def usual_length(jobs: Mapping[ResolvedScenario, float]) -> float | None:
    """One for all the scenarios, so that their figures compare. None if there is no call for one, or none fits."""
    spans = {resolved: arrival_span(resolved) for resolved in jobs if has_bad_stretches(resolved)}
    longest = max(spans.values(), default=0)
    for length in USUAL_LENGTHS if longest >= FEWEST_USUAL * USUAL_LENGTHS[0] else (SHORT_LENGTH,):
        is_filled = any(jobs[resolved] * length >= USUAL_JOBS * span for resolved, span in spans.items())
        if is_filled and FEWEST_USUAL <= longest / length <= MOST_USUAL:
            return length
    return None


def windowed_figures(
    scenarios: Collection[ResolvedScenario], usual: float | None, objective: Figure, requirements: Sequence[Requirement]
) -> dict[Figure, int]:
    """Each with the fewest jobs for which a window counts. The first is the one to show. Raises SpecError."""
    figures = {}
    if usual:
        shown = objective if objective.can_hide_bad_stretch else Figure.named("latency_p95")
        required = [each.in_windows(usual).figure for each in requirements if each.can_hide_bad_stretch]
        figures = dict.fromkeys([replace(shown, window=usual), *required], MIN_JOBS)
    windows = 0.0
    for index, requirement in enumerate(requirements):
        if length := requirement.figure.window:
            figures[requirement.figure] = 1
            span = max(map(arrival_span, scenarios))
            if (windows := windows + span / length) > MAX_WINDOWS:
                raise spec_error(
                    ("require", index),
                    f"the limit is {MAX_WINDOWS:,} windows for all the requirements together, and windows of "
                    f"{show_time(length)} in {show_time(span)} of arrivals take them past it; choose a longer window",
                )
    return figures
