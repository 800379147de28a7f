"""A fit of a trace's jobs as they are without its incidents, as facts to lay the rest of the model over."""

import numpy as np

from engine.fitting.scenario_fit import Fit, fit
from engine.importing.facts import Basis, Fact
from engine.importing.inference.learning import Learnt
from engine.importing.inference.rounding import significant
from engine.importing.windows import parts_of
from engine.spec.experiment import Experiment
from engine.traces.loader import TraceLoader
from engine.traces.trace import Trace

STRETCHES = 20
_OF_ARRIVALS = ("rate", "arrivals", "burst", "profile", "every", "cron")
_OF_FAULTS = ("fail_rate", "poison_rate")


def fit_without_incidents(learnt: Learnt, replay: Experiment) -> Fit:
    trace, done = learnt.trace, 0
    columns = {name: np.empty_like(getattr(trace, name)) for name in ("duration_us", "failures", "failed")}
    for part in parts_of(trace):
        played = TraceLoader(given=part).replay(replay.scenario)
        assert played is not None
        for name, column in columns.items():
            column[done : done + len(part)] = getattr(played.playback.jobs, name)
        done += len(part)
    return fit(Trace(at_us=trace.at_us, type=trace.type, types=trace.types, **columns))


def must_resample(learnt: Learnt, fitted: Fit) -> float | None:
    """The length of the stretches. A fit gathers the rarest types into one, which cannot have each one's settings."""
    if fitted.resample or len(fitted.scenario["job_types"]) == len(learnt.names):
        return fitted.resample
    is_plain = not (learnt.incidents or learnt.workflows.enqueued or learnt.trace.history.queue)
    return None if is_plain else significant(max(learnt.trace.last_arrival / STRETCHES, 1e-3), 2)


def drawn_facts(learnt: Learnt, fitted: Fit) -> list[Fact]:
    facts = [
        Fact(("scenario", key), value, "the fit", Basis.INFERRED)
        for key, value in fitted.scenario.items()
        if key not in ("job_types", "pools", "incidents")
    ]
    for place, incident in enumerate(fitted.scenario.get("incidents", ())):
        facts.append(Fact(("incidents", f"fitted {place}"), incident, "the fit", Basis.INFERRED))
    for job_type in fitted.scenario["job_types"]:
        keys, name = dict(job_type), job_type["name"]
        if faults := learnt.faults.get(name):
            keys = {key: value for key, value in keys.items() if key not in _OF_FAULTS} | faults.drawn_keys
        if (own := 1 - learnt.workflows.enqueued.get(name, 0)) < 0.02:
            keys = {key: value for key, value in keys.items() if key not in _OF_ARRIVALS}
        elif own < 1 and "rate" in keys:
            keys["rate"] = significant(keys["rate"] * own, 4)
        if size := learnt.workflows.bursts.get(name):
            keys["burst"] = size
        facts += [Fact(("job_types", name, key), value, "the fit", Basis.INFERRED) for key, value in keys.items()]
    return facts
