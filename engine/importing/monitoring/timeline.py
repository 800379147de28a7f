"""Every series on one grid of equal steps: counts in each step, and levels at its end. NaN is a step with no data."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.importing.monitoring.exporters import PART_LABELS
from engine.importing.monitoring.meanings import JOB_COUNTS, Understood
from engine.importing.monitoring.series import Meaning, Series
from engine.importing.run_times import Floats
from engine.spec.errors import spec_error
from engine.units import listed, show_time

MAX_STEPS = 4000  # A longer period gets longer steps.
_LONGEST_SCRAPE = 60
_ZONE_SECONDS = 900  # Every time zone is a whole number of these from UTC.


@dataclass(frozen=True, eq=False)
class Line:
    meaning: Meaning
    values: Floats


def across(reduce: Callable[..., Any], rows: Iterable[Floats]) -> Floats:
    """Step by step, over the rows that have data there."""
    table = np.array(list(rows))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.where(np.isnan(table).all(axis=0), np.nan, reduce(table, axis=0))


class Timeline:
    def __init__(self, found: Understood) -> None:
        found = _in_one_zone(found)
        self.exporters = {meaning.exporter for _, meaning in found if meaning.exporter}
        self.caveats = sorted({meaning.caveat for _, meaning in found if meaning.caveat})
        self._files = _file_times(found)
        self._steps = {file: _step(times) for file, times in self._files.items()}
        self._sources: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._first_reports: dict[str | None, float] = defaultdict(lambda: math.inf)
        copies: dict[object, list[tuple[Series, Meaning]]] = defaultdict(list)
        for series, meaning in found:
            metric = series.name.partition("{")[0][:80].removesuffix(f"_{meaning.role.partition('_')[2]}")
            self._sources[meaning.role].add((series.file, metric or meaning.role))
            instance = meaning.labels.get("instance")
            self._first_reports[instance] = min(self._first_reports[instance], series.times[0])
            parts = tuple(map(meaning.labels.get, (*PART_LABELS, "le", "state", "quiet")))
            copies[meaning.role, meaning.type, meaning.queue, parts].append((series, meaning))
        self.edges = self._edges(found)
        self.step, self.steps = float(self.edges[1] - self.edges[0]), len(self.edges) - 1
        self.duration = self.step * self.steps
        self._lines: dict[str, list[Line]] = defaultdict(list)
        self._by_type: dict[tuple[str, str | None], list[Line]] = defaultdict(list)
        for group in copies.values():
            line = Line(group[0][1], self._merged(group))
            self._lines[line.meaning.role].append(line)
            self._by_type[line.meaning.role, line.meaning.type].append(line)
        self._covered = self._coverage(found)

    def lines(self, role: str, job_type: str | None = None) -> list[Line]:
        """Those of one type, or all of them."""
        return self._by_type.get((role, job_type), []) if job_type else self._lines.get(role, [])

    def has(self, role: str) -> bool:
        return role in self._lines

    def roles(self) -> list[str]:
        return list(self._lines)

    def is_by_type(self, role: str) -> bool:
        return self.has(role) and (role, None) not in self._by_type

    def source(self, *roles: str) -> str:
        pairs = [pair for role in roles for pair in self._sources.get(role, ())]
        return ", ".join(listed(sorted(set(names)), most=3) for names in zip(*pairs, strict=True))

    def counts(self, role: str, job_type: str | None) -> Floats | None:
        """A type that has no series has had no such event: exporters make a counter when it first rises."""
        if not self.has(role):
            return None
        return self.total(role, self.lines(role, job_type))

    def total(self, role: str, lines: list[Line]) -> Floats:
        summed = np.nansum([np.zeros(self.steps), *(line.values for line in lines)], axis=0)
        return np.where(self._covered[role], summed, np.nan)

    def level(self, role: str, job_type: str | None) -> Floats | None:
        """Of a figure such as a mean time: the type's own, or else that of all types."""
        lines = self.lines(role, job_type) or self._by_type.get((role, None))
        return across(np.nanmean, (line.values for line in lines)) if lines else None

    def _coverage(self, found: Understood) -> dict[str, Any]:
        covered = {role: ~np.isnan([each.values for each in lines]).all(axis=0) for role, lines in self._lines.items()}
        for role, steps in covered.items():
            if not steps.any():
                raise spec_error((), f"{self.source(role)} covers another time than the counts of jobs do")
        # While an exporter's counters report, those that it has not yet made are 0.
        files = defaultdict(set)
        for series, meaning in found:
            if meaning.form == "total":
                files[meaning.role].add(series.file)
        return covered | {
            role: np.any([covered[other] for other in files if files[other] & files[role]], axis=0) for role in files
        }

    def _edges(self, found: Understood) -> Floats:
        """The period is that of the best count of jobs."""
        roles = {meaning.role for _, meaning in found}
        best = next((role for role in JOB_COUNTS if role in roles), None)
        chosen = [(series, meaning) for series, meaning in found if best in (meaning.role, None)]
        steps = [self._steps[series.file] for series, _ in chosen]
        if not all(steps):
            raise spec_error((), f"{chosen[0][0].file} shows a single moment; save a range of time")
        spans = [self._span(series, meaning) for series, meaning in chosen]
        start, end = min(span[0] for span in spans), max(span[1] for span in spans)
        step = max(*steps, _scrape_interval(chosen))
        step *= math.ceil((end - start) / step / MAX_STEPS)
        if not 1e-3 <= step <= 1e7:
            raise spec_error((), f"{chosen[0][0].file} has steps of {show_time(step)}; are its times right?")
        return start + step * np.arange(max(int((end - start) / step + 0.01), 1) + 1, dtype=float)

    def _span(self, series: Series, meaning: Meaning) -> tuple[float, float]:
        if meaning.form == "total":
            times = self._files[series.file]
            return max(times[0], series.times[0] - self._steps[series.file]), series.times[-1]
        ends = self._ends(series)
        return ends[0] - self._steps[series.file], ends[-1]

    def _ends(self, series: Series) -> Floats:
        """CloudWatch dates a point by the start of its step, and Prometheus by the end."""
        return series.times + (self._steps[series.file] if series.origin == "cloudwatch" else 0)

    def _merged(self, group: Understood) -> Floats:
        meaning = group[0][1]
        if meaning.form == "level":
            rows = (self._levels(series) * each.scale for series, each in group)
            # Every worker repeats the gauges of the whole system, but has run times of its own.
            return across(np.nanmean if "_" in meaning.role else np.nanmax, rows)
        by_instance = defaultdict(list)
        for series, each in group:
            # One series in two files, such as a counter and its rate, is counted once.
            sees_all = each.exporter and each.exporter.sees_all_jobs
            by_instance[series.file, sees_all and each.labels.get("instance")].append(self._counts(series, each))
        if len({each.labels.get("instance") for _, each in group}) > 1 and not any(key[1] for key in by_instance):
            return across(np.nansum, (row for rows in by_instance.values() for row in rows))
        return across(np.nanmean, (across(np.nansum, rows) for rows in by_instance.values()))

    def _levels(self, series: Series) -> Floats:
        ends, step = self._ends(series), self._steps[series.file]
        place = np.ceil((ends - self.edges[0]) / self.step - 1e-6).astype(int) - 1
        inside = (place >= 0) & (place < self.steps)
        points = np.bincount(place[inside], minlength=self.steps)
        means = np.bincount(place[inside], series.values[inside], self.steps) / np.maximum(points, 1)
        # A series with longer steps than the grid's holds for the whole of each.
        following = np.searchsorted(ends, self.edges[1:]).clip(max=len(ends) - 1)
        holds = (ends[following] >= self.edges[1:]) & (ends[following] - self.edges[1:] < step - self.step / 2)
        return np.where(points > 0, means, np.where(holds, series.values[following], np.nan))

    def _counts(self, series: Series, meaning: Meaning) -> Floats:
        step = self._steps[series.file] or self.step
        if meaning.form == "total":
            starts, ends, counts = self._rises(series, meaning, step)
        else:
            ends = self._ends(series)
            starts = np.maximum(ends - step, np.append(-math.inf, ends[:-1]))
            counts = series.values * meaning.scale * (ends - starts if meaning.form == "rate" else 1)
        if not len(ends):
            return np.full(self.steps, np.nan)
        times = np.column_stack([starts, ends]).ravel()

        def spread(amounts: Floats) -> Floats:
            sums = np.cumsum(amounts)
            return np.diff(np.interp(self.edges, times, np.column_stack([sums - amounts, sums]).ravel()))

        counted, seen = spread(counts).clip(min=0), spread(ends - starts) / self.step
        if series.origin == "cloudwatch":  # It leaves out the steps in which nothing happened.
            within = (self.edges[1:] > self._files[series.file][0]) & (self.edges[:-1] <= self._files[series.file][-1])
            return np.where(within, counted, np.nan)
        if meaning.form == "total":
            return np.where(seen > 1e-6, counted, np.nan)
        return np.where(seen > 0.3, counted / np.maximum(seen, 0.3), np.nan)

    def _rises(self, series: Series, meaning: Meaning, step: float) -> tuple[Floats, Floats, Floats]:
        times, values = series.times, series.values
        rises = np.diff(values)
        was_reset = rises < 0
        rises = np.where(was_reset, values[1:], rises)
        # What was counted in a gap that ends in a restart is lost.
        starts = np.where(was_reset & (np.diff(times) > 1.5 * step), times[1:] - step, times[:-1])
        # A counter that appears later started from 0, unless it is an old one that has only now been scraped.
        was_scraped = self._first_reports[meaning.labels.get("instance")] < times[0] and "instance" in meaning.labels
        is_new = was_scraped or values[0] <= 10 * rises.max(initial=1)
        if is_new and times[0] > self._files[series.file][0]:
            return np.append(times[0] - step, starts), times, np.append(values[0], rises)
        return starts, times[1:], rises


def _file_times(found: Understood) -> dict[str, Floats]:
    times: dict[str, dict[int, Floats]] = defaultdict(dict)
    for series, _ in found:
        times[series.file][id(series.times)] = series.times
    return {file: np.unique(np.concatenate([*each.values()])) for file, each in times.items()}


def _step(times: Floats) -> float:
    """0 for a single moment. Steps that are left out make some differences longer, but none shorter."""
    return round(float(np.quantile(np.diff(times), 0.1, method="lower")), 3) if len(times) > 1 else 0


def _scrape_interval(found: Understood) -> float:
    """Steps shorter than it repeat a counter's last value, which would pass for bursts."""
    changes = [series.times[1:][np.diff(series.values) != 0] for series, meaning in found if meaning.form == "total"]
    busiest = max(changes, key=len, default=np.zeros(0))
    usual = float(np.median(np.diff(busiest))) if len(busiest) > 3 else 0
    return min(usual, _LONGEST_SCRAPE)


def _in_one_zone(found: Understood) -> Understood:
    """Formatted times name no zone. Beside times that do, they can be placed only if both cover the same period."""
    local, fixed = ([each for each, _ in found if each.has_local_times is wanted] for wanted in (True, False))
    if not local or not fixed:
        return found
    starts, ends = (
        [pick(each.times[end] for each in group) for group in (fixed, local)] for pick, end in ((min, 0), (max, -1))
    )
    shift = round((ends[0] - ends[1]) / _ZONE_SECONDS) * _ZONE_SECONDS
    if abs(shift) > 14 * 3600 or abs(starts[0] - starts[1] - shift) > _ZONE_SECONDS / 2:
        raise spec_error((), f"{local[0].file} names no time zone; download it with Formatted data off")
    return [(replace(each, times=each.times + shift) if each.has_local_times else each, m) for each, m in found]
