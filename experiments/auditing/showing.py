"""The replay of a finding. The fault is run as an experiment of its own, under today's settings and the remedy."""

from django.http import Http404, HttpResponse

import engine
from engine.auditing.result import Finding
from engine.spec.goals import parse_requirement
from engine.spec.parsing import to_data
from experiments.models import Experiment, Status
from experiments.replay.on_demand import run_and_replay
from experiments.views.access import Visit
from experiments.views.stored import audit_result, subject_of


def replay(visit: Visit, number: int) -> HttpResponse:
    audit = visit.experiment
    result = audit_result(audit) if audit.is_audit and audit.status == Status.DONE else None
    if result is None or number >= len(result.findings):
        raise Http404("There is no such finding.")
    finding, replications = result.findings[number], result.cells[0].replications

    def build() -> engine.Experiment:
        data = to_data(subject_of(audit).example(finding, finding.remedy))
        return engine.parse(engine.Experiment, data | {"replications": replications})

    def chosen(shown: Experiment) -> dict[str, int]:
        return ({"beside": 1} if finding.remedy else {}) | {"replication": _worst(shown, finding)}

    return run_and_replay(visit.request, audit, audit.origin.changed(), f"finding:{audit.pk}:{number}", build, chosen)


def _worst(shown: Experiment, finding: Finding) -> int:
    """Just past its limit, a set-up breaks in only some of the runs."""
    samples = shown.cells.get(index=0).samples
    missed = [parse_requirement(finding.requirement).figure.name] if finding.requirement else []
    first = [finding.breaks] if finding.breaks in ("lost", "duplicates") else []
    columns = [samples[name] for name in (*first, *missed, "lost", "latency_p99") if name in samples]
    return max(range(len(columns[0])), key=lambda run: [column[run] or 0 for column in columns])
