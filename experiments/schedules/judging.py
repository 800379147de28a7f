"""Whether a run is clearly worse than those before it."""

import math
from collections.abc import Collection, Iterator
from statistics import fmean
from typing import Any

from engine.planning.harms import HARMS
from engine.results.showing import show_estimate, show_part
from engine.results.statistics import paired_difference, t_quantile
from engine.spec.goals import Figure, parse_figure
from experiments.models import ScheduledRun

MIN_REGRESSION = 0.05
# Uploads are compared every day, and a short one has so few stretches that its chance is itself known only roughly.
DAILY_RISK, DAILY_DEGREES = 0.002, 20
UNTESTABLE = " An earlier engine found that, so later runs cannot clear it: check it, and accept it."

Samples = list[float | None]


def regressions(run: ScheduledRun) -> dict[str, str]:
    """Against the last run that had none, and against the baseline, which catches a slow slide."""
    done = run.earlier.done().defer("figures")
    if (previous := done.first()) is None:
        return {}
    if not run.changes:
        # Only the random draws differ, and a test repeated on every fresh seed would in time raise a false alarm.
        return previous.open_regressions
    accepted = done.filter(accepted=True).values_list("number", flat=True).first() or 0
    wanted = {
        reference: sorted({max(number, accepted) for number in (*now["since"].values(), now["sound"])} - {run.number})
        for reference, now in run.samples.items()
    }
    earlier = dict(done.filter(number__in=set().union(*wanted.values())).values_list("number", "samples"))
    comparisons = sum(len(wanted[reference]) * len(now["metrics"]) for reference, now in run.samples.items())
    # A new upload alone mends nothing, so chance is no excuse for what was already found.
    is_same_model = all(previous.inputs.get(key) == each for key, each in run.inputs.items() if key != "trace")
    unmended = [key.partition(" ") for key in previous.open_regressions if is_same_model]
    return _of_earlier_engine(run, accepted) | {
        f"{reference} {about}": f"{now['name']}: between runs {number} and {run.number}, {text}."
        for reference, now in run.samples.items()
        for number in wanted[reference]
        if reference in earlier.get(number, ())
        for about, text in _worse(
            now, earlier[number][reference], comparisons, [about for whose, _, about in unmended if whose == reference]
        )
    }


def _of_earlier_engine(run: ScheduledRun, accepted: int) -> dict[str, str]:
    """Those that were open when the engine last changed. An upgrade must not pass for their cure."""
    later = run
    for earlier in run.earlier.done().light().filter(number__gt=accepted).iterator():
        if later.has_new_engine:
            return {
                key: text.removesuffix(UNTESTABLE) + UNTESTABLE
                for key, text in earlier.open_regressions.items()
                if key.partition(" ")[0] in run.samples
            }
        later = earlier
    return {}


def _worse(
    now: dict[str, Any], then: dict[str, Any], comparisons: int, unmended: Collection[str] = ()
) -> Iterator[tuple[str, str]]:
    if now["stopped"] and not then["stopped"]:
        yield "stopped", f"it began to be stopped early because {now['stopped']}"
        return  # The figures that it lacks would only say so again.
    # Runs that were stored before there were rounds have neither looks nor events.
    tests = comparisons * max(now["looks"], then.get("looks", 1))

    def worse(name: str, samples: Samples, earlier: Samples) -> str:
        event = max(now["events"][name], then.get("events", {}).get(name, 0))
        is_open = name in unmended or (name == "backlog_max" and "overloaded" in unmended)
        daily = 0 if is_open else _daily_margin(now, then, name, comparisons)
        return _worse_figure(parse_figure(name), samples, earlier, tests, event, daily)

    # At the very edge of capacity chance decides the mark, so the backlog must be clearly worse too.
    if now["overloaded"] and not then["overloaded"] and worse("backlog_max", now["backlog"], then["backlog"]):
        yield "overloaded", "it became overloaded"
    for name, samples in now["metrics"].items():
        if (earlier := then["metrics"].get(name)) and (text := worse(name, samples, earlier)):
            yield name, text


def _daily_margin(now: dict[str, Any], then: dict[str, Any], name: str, comparisons: int) -> float:
    """How far apart two uploads of an unchanged system may put a figure."""
    known = [each["daily_chance"][name] for each in (now, then) if name in each.get("daily_chance", ())]
    if not known or now.get("upload") == then.get("upload"):
        return 0
    return t_quantile(DAILY_RISK / comparisons, DAILY_DEGREES) * math.sqrt(2 * fmean(known))


def _worse_figure(figure: Figure, now: Samples, then: Samples, tests: int, event: float, daily: float) -> str:
    known_now, known_then = ([value for value in samples if value is not None] for samples in (now, then))
    if not known_then:
        return ""
    before = fmean(known_then)
    if not known_now:
        return (
            "" if None in then else f"{figure.label} went from {_shown(figure, before)} to nothing that can be measured"
        )
    # On the replications that both had. Pairs are sound under different seeds too: they only gain nothing then.
    difference = paired_difference(now, then, tests, event)
    if difference is None or difference.interval is None or not difference.is_clear:
        return ""
    sign, verb = (1, "rose") if figure.metric.better == "lower" else (-1, "fell")
    after = fmean(known_now)
    if min(sign * difference.mean, sign * (after - before)) <= MIN_REGRESSION * before:
        return ""
    margin = difference.interval[1] - difference.mean
    if abs(difference.mean) <= math.hypot(margin, daily):
        return ""
    first, last = (_shown(figure, value, margin) for value in (before, after))
    if figure.name in HARMS:
        last += f"{' of' * last.endswith('%')} {figure.parts_of_total[0].label}"
    return f"{figure.label} {verb} from {first} to {last}"


def _shown(figure: Figure, value: float, margin: float = 0) -> str:
    if figure.name in HARMS:
        return show_part(value, 1)
    return show_estimate(figure.metric, value, (value - margin, value + margin))
