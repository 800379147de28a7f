"""The few figures that a user reads off a dashboard and types in."""

import math
import re
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from engine.importing.facts import ANY, Basis, FactPath, Findings, Observation
from engine.metrics import METRICS
from engine.presets import PresetName, preset
from engine.spec.errors import FieldError, unknown
from engine.spec.matrix import PLAIN_WAITS
from engine.spec.parsing import parse, to_data
from engine.spec.values import (
    Name,
    PositiveCount,
    PositiveRate,
    PositiveSeconds,
    Seconds,
    Share,
    Spec,
    Text,
    parse_quantity,
)
from engine.units import show_rate, show_time

USUAL_PERIOD = 3600.0
_PEAKS_IN_PERIOD = 12
_PROFILE_PARTS, _MAX_PROFILE_PARTS = 288, 100_000
_PERCENTILES = {"run_p50": 0.5, "run_p95": 0.95, "run_p99": 0.99}


def _seen_figures(text: str) -> dict[str, str]:
    figures = {}
    for pair in filter(str.strip, text.split(",")):
        name, equals, value = map(str.strip, pair.partition("="))
        if not equals:
            raise ValueError(f'must be figures such as "wait_p95=4s, lost=12", not {pair.strip()[:60]!r}')
        if name not in METRICS:
            raise ValueError(unknown("metric", name, METRICS))
        if not 0 <= parse_quantity(value) <= 1e15:
            raise ValueError(f"{name} must be from 0 to 1e15")
        figures[name] = value
    return figures


def _checked_seen(text: str) -> str:
    _seen_figures(text)
    return text


def _split_waits(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if re.search("[0-9],[0-9]", given):
        raise ValueError('could be one number or two: write "1s, 5s" for two waits, or "1.5s" for one')
    return [each.strip() for each in given.split(",") if each.strip()]


Waits = Annotated[tuple[Seconds, ...], BeforeValidator(_split_waits), Field(min_length=1, max_length=100)]


class Figures(Spec, frozen=True):
    """What a user types beside the files, or in place of them. Each stands above what a file says."""

    system: PresetName | None = Field(default=None, title="System", description="The queue system.")
    job: Name | None = Field(default=None, title="Job type", description="The type that these figures are of.")
    rate: PositiveRate | None = Field(default=None, title="Arrival rate", description="The mean rate of new jobs.")
    peak: PositiveRate | None = Field(default=None, title="Peak rate", description="The rate at its highest.")
    peak_for: PositiveSeconds | None = Field(default=None, title="Peak lasts", description="How long that lasts.")
    period: PositiveSeconds | None = Field(default=None, title="Period", description="The time that they cover.")
    run_mean: PositiveSeconds | None = Field(default=None, title="Mean run time", description="Of one attempt.")
    run_p50: PositiveSeconds | None = Field(default=None, title="Median run time", description="Of one attempt.")
    run_p95: PositiveSeconds | None = Field(default=None, title="p95 run time", description="Of one attempt.")
    run_p99: PositiveSeconds | None = Field(default=None, title="p99 run time", description="Of one attempt.")
    fail_rate: Share | None = Field(default=None, title="Failures", description="The share of attempts that fail.")
    workers: PositiveCount | None = Field(default=None, title="Workers", description="Worker processes.")
    concurrency: PositiveCount | None = Field(default=None, title="Concurrency", description="Slots in each worker.")
    max_attempts: PositiveCount | None = Field(
        default=None, title="Most attempts", description="Of one job, the first included."
    )
    retry_waits: Waits | None = Field(
        default=None, title="Retry waits", description="The wait before each retry. The last one repeats."
    )
    timeout: PositiveSeconds | None = Field(default=None, title="Timeout", description="The longest that a job runs.")
    lease: PositiveSeconds | None = Field(
        default=None, title="Visibility timeout", description="How long a worker has before its job goes to another."
    )
    seen: Annotated[Text, AfterValidator(_checked_seen)] | None = Field(
        default=None, title="Seen", description='What the backtest should match, such as "wait_p95=4s, lost=12".'
    )
    series: Text | None = Field(
        default=None, title="Series", description='What unnamed series mean, such as "Jobs in=arrivals/s".'
    )

    @property
    def length(self) -> float:
        return self.period or max(USUAL_PERIOD, _PEAKS_IN_PERIOD * (self.peak_for or 0))

    @property
    def peak_length(self) -> float:
        """If it is not given, the peak brings at most half of the jobs."""
        ratio = (self.rate or 1) / (self.peak or 1)
        return self.peak_for or self.length * min(1 / _PEAKS_IN_PERIOD, ratio / 2)

    @property
    def peak_share(self) -> Fraction:
        """Of the period, as the nearest that a profile of few parts can have."""
        share = self.peak_length / self.length
        return Fraction(share).limit_denominator(max(_PROFILE_PARTS, min(math.ceil(1 / share), _MAX_PROFILE_PARTS)))

    @model_validator(mode="after")
    def _possible_peak(self) -> Self:
        if self.peak is None:
            if self.peak_for:
                raise FieldError("peak", "is needed with the time that it lasts")
        elif self.rate is None:
            raise FieldError("rate", "is needed with a peak")
        elif self.peak < self.rate:
            raise FieldError("peak", f"must be at least the mean rate, which is {show_rate(self.rate)}")
        elif self.peak * self.peak_share >= self.rate:
            raise FieldError("peak_for", f"would bring all the jobs of {show_time(self.length)}; give a longer period")
        elif self.peak_length * _MAX_PROFILE_PARTS < self.length:
            raise FieldError("peak_for", f"is too small a part of {show_time(self.length)}; give a shorter period")
        return self

    @model_validator(mode="after")
    def _possible_concurrency(self) -> Self:
        if self.system and (system := preset(self.system)).runs_one_job and (self.concurrency or 1) > 1:
            raise FieldError("concurrency", f"must be 1, since a worker of {system.title} runs one job at a time")
        return self

    @model_validator(mode="after")
    def _possible_run_times(self) -> Self:
        given = [(key, seconds) for key in _PERCENTILES if (seconds := getattr(self, key))]
        for (_, shorter), (key, longer) in pairwise(given):
            if longer < shorter:
                raise FieldError(key, f"must be at least the percentile below it, which is {show_time(shorter)}")
        steps = pairwise([0, *(seconds for _, seconds in given)])
        least = sum((1 - _PERCENTILES[key]) * (high - low) for (key, _), (low, high) in zip(given, steps, strict=True))
        if self.run_mean and self.run_mean < least:
            raise FieldError("run_mean", f"must be at least {show_time(least)} with those percentiles")
        return self

    @model_validator(mode="after")
    def _counts_have_a_period(self) -> Self:
        for name, value in _seen_figures(self.seen or "").items():
            if _is_share_of_jobs(name, value):
                if not self.rate:
                    raise FieldError("seen", f"{name} as a share needs the arrival rate; give that, or a count")
            elif _is_count_of_jobs(name) and self.rate and not self.period and parse_quantity(value):
                raise FieldError("period", f"is needed with a count of {METRICS[name].label}")
        return self


def _is_count_of_jobs(metric: str) -> bool:
    return METRICS[metric].counts_events and metric != "backlog_max"


def _is_share_of_jobs(metric: str, value: str) -> bool:
    return value.endswith("%") and _is_count_of_jobs(metric)


def findings_of(figures: Figures, period: float | None = None) -> Findings:
    """`period` is the time that other sources cover, and so the figures too. Raises SpecError."""
    found = Findings()
    job = ("job_types", figures.job or ANY)
    policy = ("policy", "types", figures.job) if figures.job else ("policy",)
    plain: dict[str, FactPath] = {
        "system": ("policy", "preset"),
        "period": ("scenario", "duration"),
        "fail_rate": (*job, "fail_rate"),
        "workers": ("pools", ANY, "workers"),
        "concurrency": ("pools", ANY, "concurrency"),
        "max_attempts": (*policy, "retry", "max_attempts"),
        "timeout": (*policy, "timeout"),
        "lease": (*policy, "delivery", "lease"),
    }
    for key, path in plain.items():
        if (value := getattr(figures, key)) is not None:
            found.add(path, value, _flags(key), Basis.TYPED)
    if figures.retry_waits:
        found.add(policy, _waiting(figures.retry_waits), _flags("retry_waits"), Basis.TYPED)
    if figures.rate and not (figures.max_attempts and figures.retry_waits) and figures.max_attempts != 1:
        _lacks_retries(found, figures)
    if period and not figures.period:
        figures = parse(Figures, to_data(figures) | {"period": period})
    if figures.fail_rate:
        lacks_fault_duration(found, job[1])
    if figures.rate:
        _add_arrivals(found, figures, job, figures.rate)
    _add_run_time(found, figures, job)
    for name, text in _seen_figures(figures.seen or "").items():
        scale = (figures.rate or 0) * figures.length if _is_share_of_jobs(name, text) else 1
        found.observations.append(Observation(figures.job, name, parse_quantity(text) * scale))
    return found


def _waiting(waits: tuple[float, ...]) -> dict[str, Any]:
    """Exactly these waits, whatever the preset adds to its own."""
    curve = {"curve": "list", "delays": waits} if waits[1:] else {"curve": "fixed", "base": waits[0]}
    exact = PLAIN_WAITS | {"cap": "none", "jitter": "none"}
    return {"retry": curve | exact, "delivery": {"on": {"error": "retry"}}}


def _lacks_retries(found: Findings, figures: Figures) -> None:
    whose = f"The defaults of {preset(figures.system).title}" if figures.system else "Defaults"
    words = {"max_attempts": "how often", "retry_waits": "how soon"}
    missing = [key for key in words if not getattr(figures, key)]
    what = f"{' and '.join(words[key] for key in missing).capitalize()} a failed job is retried."
    found.lacks(f"{what} {whose} stand in.", f"Give {_flags(*missing)}.", ("policy", "retry"))


def lacks_fault_duration(found: Findings, job_type: str) -> None:
    found.lacks(
        f"How long a fault {'' if job_type == ANY else f'of {job_type} '}lasts. Each attempt fails by its own chance.",
        "Record the jobs with their retries, or set fault_duration.",
        ("job_types", job_type, "fault_duration"),
    )


def _flags(*keys: str) -> str:
    return ", ".join(f"--{key}".replace("_", "-") for key in keys)


def _add_arrivals(found: Findings, figures: Figures, job: FactPath, rate: float) -> None:
    length = figures.length
    if not figures.period:
        found.add(("scenario", "duration"), length, "no source", Basis.ASSUMED)
        what = f"The time that the figures cover. {show_time(length)} stands in."
        found.lacks(what, "Give --period.", ("scenario", "duration"))
    found.lacks("Bursts of jobs. They arrive one by one at random, so real waits may be longer.", "Record the jobs.")
    if not figures.peak or figures.peak == rate:
        found.add((*job, "rate"), rate, "--rate", Basis.TYPED)
        return
    # A profile and not a surge, since the peak is part of the usual traffic: an audit leaves incidents out.
    lasts, share = figures.peak_length, figures.peak_share
    usual = (rate - figures.peak * share) / (1 - share)
    before, after = (share.denominator - share.numerator) // 2, (share.denominator - share.numerator + 1) // 2
    factors = [1] * before + [float(f"{figures.peak / usual:.5g}")] * share.numerator + [1] * after
    found.add((*job, "rate"), float(f"{usual:.5g}"), "--rate, less the peak", Basis.TYPED)
    found.add((*job, "profile"), {"period": length, "factors": factors}, "--peak", Basis.TYPED)
    if not figures.peak_for:
        found.lacks(f"How long the peak lasts. {show_time(lasts)} stands in.", "Give --peak-for.")


def _add_run_time(found: Findings, figures: Figures, job: FactPath) -> None:
    given = [key for key in ("run_mean", *_PERCENTILES) if getattr(figures, key)]
    if not given:
        return
    from engine.importing.run_times import distribution

    points = [(getattr(figures, key), share) for key, share in _PERCENTILES.items() if key in given]
    found.add((*job, "duration"), distribution(points, figures.run_mean), _flags(*given), Basis.TYPED)
    if len(given) == 1:
        found.lacks(
            "How much run times vary. A spread about as large as their mean stands in.", "Give --run-p50 and --run-p95."
        )
