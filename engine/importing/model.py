"""The whole import: several sources in; experiments, their origins and their backtest out."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from engine.importing.assembling import Assembled, assemble
from engine.importing.backtest import Backtest
from engine.importing.facts import ANY, Basis, Fact, Findings
from engine.importing.figures import Figures, findings_of
from engine.importing.recorded import read_settings
from engine.importing.sorting import naming, read_findings, sort_sources
from engine.importing.source import Source
from engine.importing.stand_ins import ARRIVAL_KEYS
from engine.spec.errors import spec_error, unknown
from engine.spec.evidence import Evidence, Unknown
from engine.spec.experiment import Experiment
from engine.spec.parsing import parse, to_data
from engine.spec.trace import TraceMapping
from engine.traces.recorder_lines import RecorderLines
from engine.traces.report import Report

if TYPE_CHECKING:
    from engine.fitting.scenario_fit import Fit
    from engine.importing.inference.learning import Learnt
    from engine.traces.trace import Trace

Data = dict[str, Any]

MAX_MISSES_KEPT = 20
MAX_PLAIN_TYPES = 10
_STAND_IN = {"id": "trace"}
_PRESET_OF_FORMAT = {
    **dict.fromkeys(("Celery", "Flower", "django-celery-results"), "celery"),
    **{name: name.lower() for name in ("Sidekiq", "BullMQ", "RQ", "Oban", "River")},
}


@dataclass(frozen=True)
class Inputs:
    names: Sequence[str]
    findings: Sequence[Findings]
    trace: "Trace | None" = None
    report: Report | None = None
    traces: Sequence[Source] = ()


def read_sources(sources: Sequence[Source], mapping: TraceMapping, figures: Figures) -> Inputs:
    """Raises SpecError. A problem's path is the option that settles it, if any."""
    found = sort_sources(sources)
    names, findings = [each.name for each in sources], read_findings(found, figures.series)
    periods = (fact.value for each in findings for fact in each.facts if fact.path == ("scenario", "duration"))
    findings.append(findings_of(figures, next(periods, None)))
    if not found.traces:
        return Inputs(names, findings)
    from engine.traces.reading import read_traces

    recordings, settings = [RecorderLines() for _ in found.traces], []
    try:
        with naming(found.traces[0]) if len(sources) > len(found.traces) == 1 else nullcontext():
            trace, report = read_traces([each.path for each in found.traces], mapping, recordings)
    finally:
        # If a recording is damaged or too new, that is why its jobs could not be read.
        for source, lines in zip(found.traces, recordings, strict=True):
            with naming(source):
                settings += [read_settings(lines)] if lines.own else []
    return Inputs(names, [*settings, *findings], trace, report, found.traces)


class Model:
    """Without `scans_all`, incidents are looked for only where a long trace is backtested. Raises SpecError."""

    def __init__(self, inputs: Inputs, scans_all: bool = True) -> None:
        self._inputs, self._others = inputs, list(inputs.findings)
        self.learnt: Learnt | None = None
        if inputs.trace is not None:
            from engine.importing.inference import learning

            self._others = [*(_beside_jobs(each, inputs) for each in inputs.findings), _of_format(inputs.report)]
            self.learnt = learning.Learnt(inputs.trace, self._others, scans_all)
        self.assembled = self._assemble(self._replay_facts())
        self._check_typed_names()

    def _check_typed_names(self) -> None:
        """What is typed for a job type that has no jobs would be left out without a word."""
        if not self.assembled.has_jobs:
            return
        declared = [each["name"] for each in self.assembled.experiment["scenario"].get("job_types", ())]
        names = [*self._inputs.trace.types] if self._inputs.trace is not None else declared
        for fact in (fact for each in self._inputs.findings for fact in each.facts if fact.basis == Basis.TYPED):
            match fact.path:
                case ("policy", "types", name, *_) | ("job_types", name, *_) if name not in (*names, ANY):
                    if any(names):
                        raise spec_error(("job",), unknown("job type", name, names))

    def _assemble(self, facts: Sequence[Fact], only: Sequence[str] | None = None) -> Assembled:
        """`only` are the job types to keep, if the jobs are to be drawn and not replayed."""
        if self.learnt is None:
            return assemble(self._others)
        own = [
            each
            for each in self.learnt.found.facts
            if only is None
            or (each.path != ("scenario", "trace") and (each.path[0] != "job_types" or each.path[1] in only))
        ]
        keyed = self.learnt.keyed if only is None else ()
        return assemble([replace(self.learnt.found, facts=[*facts, *own]), *self._others], keyed)

    def _replay_facts(self) -> list[Fact]:
        return [
            Fact(("job_types", name, key), value, f"the outcomes of {each.retries:,} retries", Basis.INFERRED)
            for name, each in (self.learnt.faults if self.learnt else {}).items()
            for key, value in each.replayed_keys.items()
        ]

    @property
    def is_simulated(self) -> bool:
        """Whether the backtest has anything to compare."""
        trace = self._inputs.trace
        has_figures = any(each.observations or each.backlogs for each in self._inputs.findings)
        return has_figures or (trace is not None and bool(trace.history.attempts or trace.has_failures))

    @cached_property
    def backtest(self) -> Backtest:
        return self._backtest(self._with_trace(self.assembled, _STAND_IN)) if self.assembled.has_jobs else Backtest()

    def _backtest(self, data: Data) -> Backtest:
        experiment, findings = parse(Experiment, data), self._inputs.findings
        found = Backtest()
        if learnt := self.learnt:
            from engine.importing.backtest_of_jobs import backtest_jobs

            found = backtest_jobs(experiment, learnt.window, learnt.names, learnt.workflows.delays, learnt.slack)
            # A dashboard's figures may be of another time than the jobs, but those that were typed are meant for them.
            findings = findings[-1:]
        if not any(each.observations or each.backlogs for each in findings):
            return found
        from engine.importing.backtest_of_metrics import backtest_metrics
        from engine.traces.loader import TraceLoader

        experiment._trace_loader = TraceLoader(given=self._inputs.trace)
        observations = [observation for each in findings for observation in each.observations]
        more = backtest_metrics(experiment, observations, [backlog for each in findings for backlog in each.backlogs])
        if not found.checked:
            return more.model_copy(update={"rows": [*found.rows, *more.rows]})
        # A typed figure takes the place of the jobs' own, but never hides its miss.
        missed = [row for row in found.rows if not row.matches]
        rows = {(row.type, row.metric): row for row in (*found.rows, *more.rows, *missed)}
        types = list(dict.fromkeys(name for name, _ in rows))
        return found.model_copy(update={"rows": sorted(rows.values(), key=lambda row: types.index(row.type))})

    def _with_trace(self, assembled: Assembled, source: Data, **keys: Any) -> Data:
        scenario = dict(assembled.experiment["scenario"])
        if self.learnt and "trace" in scenario:
            scenario["trace"] = source | self.learnt.replayed | keys
            # A trace's types need no row of their own, unless one is unnamed.
            if len(scenario["job_types"]) > MAX_PLAIN_TYPES and "" not in self.learnt.trace.types:
                scenario["job_types"] = [each for each in scenario["job_types"] if len(each) > 1] or scenario[
                    "job_types"
                ][:1]
        return assembled.experiment | {"scenario": scenario}

    def _finished(self, data: Data, backtest: Backtest, unknowns: Sequence[Unknown], notes: Sequence[str] = ()) -> Data:
        faults = [each.known for each in self.learnt.faults.values() if each.known] if self.learnt else []
        untimed = [each.path[1] for each in unknowns if each.path[::2] == ("job_types", "fault_duration")]
        evidence = {
            "sources": [name[:200] for name in self._inputs.names[:100]],
            "checked": backtest.checked,
            "misses": [*map(to_data, backtest.misses[:MAX_MISSES_KEPT])],
            "faults": [*map(to_data, faults), *({"type": name} for name in self._failing(data, untimed))],
            "unknowns": [{"what": each.what} | ({"remedy": each.remedy} if each.remedy else {}) for each in unknowns],
        }
        scenario = data["scenario"] | {"evidence": to_data(parse(Evidence, {k: v for k, v in evidence.items() if v}))}
        return {"description": " ".join([backtest.conclusion, *notes])[:4000]} | data | {"scenario": scenario}

    def _failing(self, data: Data, untimed: Sequence[str]) -> list[str]:
        """Metrics show how often attempts fail, and not for how long."""
        types = data["scenario"].get("job_types", ()) if untimed else ()
        known = {name for name, each in self.learnt.faults.items() if each.known} if self.learnt else set()
        return [each["name"] for each in types if each.get("fail_rate") and each["name"] not in known]

    def replay(self, source: Data) -> Data:
        """`source` names the trace, as a file or an upload. Without a trace, the jobs are drawn."""
        return self._finished(self._with_trace(self.assembled, source), self.backtest, self.assembled.unknowns)

    @cached_property
    def fitted(self) -> "Fit | None":
        from engine.importing.fitted import fit_without_incidents

        return fit_without_incidents(self.learnt, parse(Experiment, self.replay(_STAND_IN))) if self.learnt else None

    def fit(self, source: Data) -> Data:
        """The jobs are drawn, or else resampled from the trace at `source`."""
        if not (self.learnt and self.fitted):
            return self.replay(source)
        from engine.importing.fitted import drawn_facts, must_resample

        if stretch := must_resample(self.learnt, self.fitted):
            assembled = self.assembled
            data, tried = (self._with_trace(assembled, each, resample=stretch) for each in (source, _STAND_IN))
        else:
            names = [each["name"] for each in self.fitted.scenario["job_types"]]
            assembled = self._assemble(drawn_facts(self.learnt, self.fitted), names)
            data = tried = assembled.experiment
        notes = self.fitted.notes[1:]
        doubts = [Unknown(what=f"How well the fit queues. {' '.join(notes)}"[:4000])] * (
            not self.fitted.is_alike and bool(notes)
        )
        backtest = self._backtest(tried) if self.learnt.window.is_whole else self.backtest
        return self._finished(data, backtest, [*doubts, *assembled.unknowns], notes)


def _of_format(report: Report | None) -> Findings:
    found = Findings()
    if report and (preset := _PRESET_OF_FORMAT.get(report.format.split()[0])):
        found.add(("policy", "preset"), preset, f"the format, {report.format}", Basis.INFERRED)
    return found


def _beside_jobs(findings: Findings, inputs: Inputs) -> Findings:
    """Metrics of the same system must not bring its jobs a second time."""
    assert inputs.trace is not None
    assert inputs.report is not None
    is_timed = not inputs.report.without_duration
    for fact in findings.facts:
        if fact.basis == Basis.TYPED and fact.path[0] == "job_types" and fact.path[-1] in ARRIVAL_KEYS:
            raise spec_error(("rate",), "cannot go with a trace, which brings its own jobs; to scale them, set load")
        if fact.basis == Basis.TYPED and fact.path[::2] == ("job_types", "duration") and is_timed:
            raise spec_error(
                (), f"{fact.source}: the trace has its own run times; to replace them, say --duration none"
            )
    if not any(fact.path[0] == "job_types" and fact.path[-1] in ARRIVAL_KEYS for fact in findings.facts):
        return findings
    kept = ("queue", *["duration"] * (inputs.report.duration_mean is None))

    def is_kept(path: Sequence[str]) -> bool:
        is_of_type = (
            path[0] == "job_types" and path[1] in (inputs.trace.types if inputs.trace else ()) and path[-1] in kept
        )
        return is_of_type or path[0] in ("pools", "policy", "autoscale")

    unknowns = [each for each in findings.unknowns if each.path and is_kept(each.path)]
    return Findings([each for each in findings.facts if is_kept(each.path)], unknowns, hosts=findings.hosts)
