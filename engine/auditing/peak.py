"""A scenario's busiest hour, made to repeat. Faults strike there, so no answer depends on the scenario's own length."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from engine.planning.arrivals import arrivals_by_type
from engine.planning.distributions import duration_quantile, even_points, mean_duration
from engine.planning.load import sharing_pools
from engine.planning.resolved_cell import ResolvedCell
from engine.planning.resolved_scenario import ResolvedScenario
from engine.planning.windows import USUAL_JOBS, USUAL_LENGTHS
from engine.searching.edges import rounded
from engine.spec.goals import Floats
from engine.spec.incidents import Inject
from engine.spec.parsing import parse, to_data
from engine.spec.scenario import JobType, Profile, Scenario
from engine.traces.loader import TraceLoader
from engine.traces.scenario_trace import ScenarioTrace
from engine.units import listed, show_time

Data = dict[str, Any]
HOUR, DAY = 3600, 86_400
LONGEST_SEARCH = 31 * DAY
FLAT = 1.2  # An hour whose highest rate is at most so many times its lowest is held at the highest.
MIN_TRACED_JOBS = 20
STRETCHES = 12
LONGEST_USUAL, USUAL_DELAY = 0.999, 0.99
JOBS_TO_WAIT_FOR = 20_000


def _cumulative(profile: Profile, times: Floats) -> Floats:
    """`profile_time`, of many times at once."""
    periods, rests = np.divmod(times, profile.period)
    part = profile.period / len(profile.factors)
    within = np.interp(rests, np.arange(len(profile.sums)) * part, profile.sums)
    total: Floats = (periods * profile.sums[-1] + within) * part
    return total


def _busiest(by_minute: Floats, minutes: int, repeats: bool = True) -> int:
    """The first of so many minutes that bring the most work."""
    padded = np.resize(by_minute, len(by_minute) + minutes - 1) if repeats else by_minute
    sums = np.concatenate([[0], padded.cumsum()])
    stretches = sums[minutes:] - sums[:-minutes]
    return int(np.argmax(stretches >= stretches.max() * (1 - 1e-9))) if len(stretches) else 0


class Peak:
    """Raises SpecError. Times in `scenario` count from the start of the busiest hour, turned as `at_busiest` says."""

    def __init__(self, cell: ResolvedCell, loader: TraceLoader) -> None:
        written = cell.resolved
        self._written, self.loader = written, loader
        self.notes: list[str] = []
        self.period = 0.0  # Of the pattern in its arrivals, if it has one.
        declared = {each.name: each for each in written.scenario.job_types}
        self._types = {name: to_data(declared.get(name) or JobType(name=name)) for name in written.type_names}
        self._data = to_data(written.scenario.model_copy(update={"job_types": (), "incidents": (), "trace": None}))
        for key in ("jobs", "until", "warmup", "profile", "incidents", "trace"):
            self._data.pop(key, None)
        if written.trace:
            self._take_trace(written.trace, cell)
        self.is_batch = "trace" not in self._data and not any(map(_arrives, self._types.values()))
        self._take_incidents()
        self._find_busiest_hours(cell)
        self.resolved = self.at_busiest(0)
        self._shorten_delays()

    def _take_trace(self, trace: ScenarioTrace, cell: ResolvedCell) -> None:
        jobs, source = trace.playback.jobs, self._written.scenario.trace
        for name, values in zip(trace.names, jobs.typical_durations, strict=True):
            own = self._written.job_types[self._written.type_index[name]]
            if values and not (name in trace.lacking or own.rate):
                self._types[name]["duration"] = {"dist": "empirical", "values": values}
            elif "duration" in own.model_fields_set:
                self._types[name]["duration"] = to_data(own)["duration"]
        span = trace.trace.last_arrival
        if isinstance(source, tuple) or not span:
            self._take_listed_jobs(trace, span)
            return
        assert source is not None
        self._data["trace"] = played = to_data(source) | {"default_type": trace.default_type}
        if span > 1.5 * (hour := HOUR * trace.load):
            played |= {"skip": trace.how.skip + self._busiest_traced(trace, cell), "length": hour}
        else:
            self.notes.append("The trace is played over and over, its stretches in a new order each time.")
        played["resample"] = min(trace.how.resample or math.inf, max(min(span, hour) / STRETCHES, 1))

    def _busiest_traced(self, trace: ScenarioTrace, cell: ResolvedCell) -> float:
        """Only one hour can be played, so it is that in which any pool is fullest."""
        jobs, fullness = trace.playback.jobs, dict[str, Floats]()
        minutes = (jobs.at_us / 60e6 / trace.load).astype(np.intp)
        queue_of_job = np.array([cell.queue_of_type[self._written.type_index[name]] for name in trace.names])[jobs.type]
        for numbers, queues in sharing_pools(cell):
            pools = {number: cell.pools[number] for number in numbers}
            workers = {n: cell.scalers[n].max if n in cell.scalers else pool.workers for n, pool in pools.items()}
            slots = sum(workers[n] * pool.concurrency * pool.speed for n, pool in pools.items())
            work = np.bincount(minutes, jobs.duration_us.clip(min=1) * np.isin(queue_of_job, list(queues)))
            fullness[listed([pool.name for pool in pools.values()])] = work / (slots or 1)

        def in_hour(name: str, first: int) -> float:
            return float(fullness[name][first : first + 60].sum())

        firsts = {name: _busiest(each, 60, repeats=False) for name, each in fullness.items()}
        first = firsts[max(firsts, key=lambda name: in_hour(name, firsts[name]))]
        start = first * 60 * trace.load
        self.notes.append(f"The trace's busiest hour, which begins after {show_time(start)}, is played over and over.")
        if others := [name for name, own in firsts.items() if in_hour(name, own) > FLAT * in_hour(name, first)]:
            self.notes.append(
                f"Another hour is busier for {listed(others, 8)}, so its limits are lower than is said here, and it "
                "needs more workers. To audit that hour, set the trace's skip and length."
            )
        return start

    def _take_listed_jobs(self, trace: ScenarioTrace, span: float) -> None:
        self.notes.append("The listed jobs stand for traffic at their mean rate, or for a daily batch if they are few.")
        for name, totals in zip(trace.names, trace.trace.totals, strict=True):
            if span and len(trace.trace) >= MIN_TRACED_JOBS and not self._types[name].keys() & {"every", "cron"}:
                self._types[name]["rate"] = (self._types[name].get("rate") or 0) + totals.jobs / span
            elif totals.jobs and not _arrives(self._types[name]):
                self._types[name] |= {"every": DAY, "burst": totals.jobs}

    def _take_incidents(self) -> None:
        """With no other traffic, the injected jobs are the work."""
        written, batches = self._written, dict[str, int]()
        for index, incident in enumerate(written.scenario.incidents):
            if self.is_batch and isinstance(incident, Inject):
                name = written.type_names[written.type_of_incident[index]]
                batches[name] = batches.get(name, 0) + incident.count
                own = {} if incident.duration is None else {"duration": incident.duration}
                self._types[name] |= {"every": DAY, "burst": batches[name]} | own
        if batches:
            self.notes.append("No jobs arrive steadily, so the injected ones stand for a daily batch.")
        elif written.scenario.incidents:
            self.notes.append("The scenario's own incidents are left out.")

    def _find_busiest_hours(self, cell: ResolvedCell) -> None:
        """Pools that share no queue each have their own, since a quiet hour of one can be the peak of another."""
        self._shifts: list[tuple[JobType, int, int]] = []
        hours = {}
        for pools, queues in sharing_pools(cell):
            types = zip(self._written.job_types, cell.queue_of_type, strict=False)
            profiled = [each for each, queue in types if queue in queues and each.profile and each.rate]
            period = min(max((each.profile.period for each in profiled if each.profile), default=0), LONGEST_SEARCH)
            times = np.arange(0, max(period, HOUR) + 60, 60, dtype=np.float64)
            work = np.zeros(len(times) - 1)
            for each in profiled:
                assert each.profile is not None
                work += np.diff(_cumulative(each.profile, times)) * (each.rate or 0) * self._work_of(each)
            hour = _busiest(work, 60) * 60 if period > HOUR else 0
            worst = _busiest(np.resize(np.roll(work, -hour // 60), 60), USUAL_LENGTHS[0] // 60) * 60
            self._shifts += [(each, hour, worst) for each in profiled]
            if period > HOUR:
                day, time = divmod(hour, DAY)
                when = f"{time // HOUR}:{time % HOUR // 60:02}" + f" on day {day + 1}" * (period > DAY)
                hours[listed([cell.pools[number].name for number in pools])] = when
        if len(set(hours.values())) > 1:
            each_pool = listed([f"at {when} for {pools}" for pools, when in hours.items()], 8)
            self.notes.append(f"The busiest hour begins {each_pool}. Those loads are kept up together throughout.")
        elif hours:
            self.notes.append(f"The busiest hour begins at {when}, and its load is kept up throughout.")

    def _shorten_delays(self) -> None:
        """Each run must wait for the delayed jobs before its fault strikes."""
        most = max(2 * HOUR, rounded(JOBS_TO_WAIT_FOR / (sum(self.rates.values()) or 1) / HOUR, 1) * HOUR)
        for each in self.resolved.job_types:
            if (share := most / (duration_quantile(each.delay, USUAL_DELAY) or most)) < 1:
                own = self._types[each.name]
                own["delay"] = {"dist": "empirical", "values": [share * value for value in even_points(each.delay)]}
                if each.deadline:
                    saved = (1 - share) * mean_duration(each.delay)
                    own["deadline"] = max(each.deadline - saved, share * each.deadline)
                self.notes.append(
                    f"The delay of {each.name} is cut to {show_time(most)}, to keep the runs short. Its latency is "
                    "that much lower, and no longer lease or ttl is reached."
                )
                self.resolved = self.at_busiest(0)

    def _work_of(self, job_type: JobType) -> float:
        """With that of the jobs that it enqueues."""
        types = self._written.job_types
        one = [float(each is job_type) for each in types]
        following = self._written.workflows.following(one) if job_type.then else [0.0] * len(types)
        return sum(
            (a + b) * mean_duration(each.duration) for a, b, each in zip(one, following, types, strict=True) if a + b
        )

    def at_busiest(self, time: float) -> ResolvedScenario:
        """The hour, turned so that its busiest minutes begin at `time`."""
        types = {name: dict(data) for name, data in self._types.items()}
        for each, hour, worst in self._shifts:
            types[each.name].pop("profile", None)
            types[each.name] |= self._cut(each, hour, worst, time)
        for data in types.values():
            data |= self._on_time(data["every"], time) if data.get("every") and not self.is_batch else {}
        rows = [{key: value for key, value in data.items() if value is not None} for data in types.values()]
        keys = {"duration": (time // HOUR + 1) * HOUR, "job_types": rows}
        return ResolvedScenario(parse(Scenario, self._data | keys), self.loader)

    def _on_time(self, every: float, time: float) -> Data:
        """The keys that keep a run from missing a burst that seldom comes. Its first would be in the lead-in."""
        if every % HOUR and every < DAY:
            self.period = max(self.period, every)
            return {}
        hours = {int(time + number * every) // HOUR % 24 for number in range(max(int(DAY // every), 1))}
        return {"every": None, "cron": f"{int(time % HOUR // 60)} {','.join(map(str, sorted(hours)))} * * *"}

    def _cut(self, job_type: JobType, hour: float, worst: float, time: float) -> Data:
        """The keys that give a type the arrivals of that `hour`, with those from `worst` into it coming at `time`."""
        profile = job_type.profile
        assert profile is not None
        length = HOUR if job_type.cron else min(profile.period, HOUR)
        parts = len(profile.factors) if profile.period <= HOUR and not job_type.cron else 60
        step = length / parts
        starts = hour + (np.arange(parts) + round((worst - time) / step)) % parts * step
        factors = ((_cumulative(profile, starts + step) - _cumulative(profile, starts)) / step).round(9)
        if job_type.cron:
            minutes = ",".join(map(str, np.flatnonzero(factors > 0.5)))
            is_hourly = profile.sums[-1] / profile.period * HOUR >= 0.9 * factors.sum()
            self.period = max(self.period, HOUR / max(factors.sum(), 1) * bool(is_hourly and minutes))
            hours = "*" if is_hourly else int(time // HOUR % 24)
            return {"cron": f"{minutes} {hours} * * *"} if minutes else {"cron": None, "burst": None}
        if factors.max() <= FLAT * factors.min():
            return {"rate": self._types[job_type.name]["rate"] * float(factors.max()) or None}
        self.period = max(self.period, length)
        return {"profile": {"period": length, "factors": factors.tolist()}}

    @cached_property
    def rates(self) -> dict[str, float]:
        """Jobs a second of each type, with those that other jobs enqueue."""
        own = arrivals_by_type(self.resolved)
        both = zip(self.resolved.type_names, own, self.resolved.workflows.following(own), strict=True)
        return {name: (arriving + following) / HOUR for name, arriving, following in both}

    @cached_property
    def idle_types(self) -> list[str]:
        """Those that have jobs only at other hours."""
        written = self._written
        traced = written.trace.names if written.trace else ()
        own = [float(name in traced or _arrives(self._types[name])) for name in written.type_names]
        both = zip(written.type_names, own, written.workflows.following(own), strict=True)
        return [name for name, arriving, following in both if arriving + following and not self.rates[name]]

    def job_type(self, name: str) -> JobType:
        return self.resolved.job_types[self.resolved.type_index[name]]

    def work(self, name: str) -> float:
        """The slots that a type keeps busy."""
        return self.rates[name] * mean_duration(self.job_type(name).duration)

    def longest(self, name: str) -> float:
        """The longest job that is still usual."""
        return max(duration_quantile(self.job_type(name).duration, LONGEST_USUAL), 0.001)

    def typical(self, name: str) -> float:
        return max(duration_quantile(self.job_type(name).duration, 0.5), 0.001)

    @cached_property
    def lag(self) -> float:
        """From a job's arrival until the last one that it leads to is ready."""
        types, workflows = self.resolved.job_types, self.resolved.workflows
        lags = [duration_quantile(each.delay, USUAL_DELAY) for each in types]
        for parent in reversed(workflows.parents_first):
            lags[parent] += sum(lags[child] for child, _ in workflows.stages[parent])
        return max(lags)

    def window(self, rate: float) -> float:
        """As long as a scenario's usual window is at that rate of jobs."""
        return next((length for length in USUAL_LENGTHS if length * rate >= USUAL_JOBS), DAY)

    @cached_property
    def busiest_key(self) -> str:
        keys = self.resolved.trace.playback.jobs.history.key if self.resolved.trace else None
        return keys.names[int(np.bincount(keys.codes[keys.codes >= 0], minlength=1).argmax())] if keys else "0"


def _arrives(job_type: Data) -> bool:
    return any(job_type.get(key) for key in ("rate", "every", "cron"))
