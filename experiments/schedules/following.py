"""A schedule that follows a trace: its model on the newest upload, and whether it has drifted from production."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import engine
from engine.results.trust import describe_misses
from engine.spec.errors import spec_error, unknown
from engine.spec.goals import parse_figure, parse_requirement
from engine.spec.trace import UploadedTrace
from engine.traces.loader import TraceLoader, uploads_of
from experiments.models import SavedScenario, ScheduledRun, Trace
from experiments.schedules.inputs import POLICY, Current, policy_references

if TYPE_CHECKING:
    from engine.importing.refreshing import ImportedModel

MAX_UPLOADS_SEARCHED = 50
MAX_KEPT = 20
# What an upload can show, and the key that says whether it could.
_FINDINGS = {"figures": "checked", "settings": "has_settings"}


def on_newest_upload(run: ScheduledRun, now: Current, saved: SavedScenario) -> tuple[engine.Experiment, dict[str, Any]]:
    """The experiment to run, and the run's `drift`. It simulates, so only a worker calls it. Raises SpecError."""
    from engine.importing import drift
    from engine.importing.refreshing import ImportedModel, likeliest_source
    from experiments.schedules.daily_chance import variances

    upload, scenario = now.upload, now.experiment.scenario
    assert upload is not None
    assert TraceLoader.library is not None
    if (jobs := TraceLoader.library(upload.pk)) is None:
        raise spec_error(("trace_name",), "its newest upload was deleted as the run began")
    new = ImportedModel.of(upload.imported, upload.imported.replay)
    old = likeliest_source(scenario, _earlier_imports(now.experiment, saved))
    # One upload must always give one answer, so a fresh seed is for the run alone.
    found = drift.check(_seeded(now.experiment, saved.definition.seed), jobs, new, old)
    own_misses = {(each.type, each.metric) for each in drift.beyond_chance(upload.imported.backtest)}
    today = drift.today_among([each.name for each in now.experiment.policies])
    keys = ["scenario", *([] if today is None else [POLICY + policy_references(now.inputs)[today]])]
    record = {
        "upload": str(upload.pk),
        "model": [now.inputs[key]["identity"] for key in keys],
        "checked": 0 if found.why_unchecked else found.backtest.checked,
        "why_unchecked": found.why_unchecked,
        "was_checked": bool(scenario.evidence and scenario.evidence.checked),
        "has_settings": found.has_settings,
        "figures": [f"The model misses the real {describe_misses([each])}" for each in found.misses[:MAX_KEPT]],
        "settings": found.settings[:MAX_KEPT],
        "new_work": found.new_work[:MAX_KEPT],
        "near_misses": len(found.backtest.misses) - len(found.misses),
        "is_own_model_off": bool(found.misses) and all((e.type, e.metric) in own_misses for e in found.misses),
        "notes": found.notes,
    }
    if not run.schedule.is_audit:
        chance = variances(found.experiment, jobs)
        record["daily_chance"] = dict(zip(policy_references(now.inputs), chance, strict=True))
    return _seeded(found.experiment, scenario.seed), record | _open_findings(record, run)


def _seeded(experiment: engine.Experiment, seed: int) -> engine.Experiment:
    return experiment.model_copy(update={"scenario": experiment.scenario.model_copy(update={"seed": seed})})


def _earlier_imports(experiment: engine.Experiment, saved: SavedScenario) -> Iterator["ImportedModel"]:
    """Those that the scenario may have begun as."""
    from engine.importing.refreshing import ImportedModel

    uploads = Trace.objects.filter(has_jobs=True)
    if isinstance(experiment.scenario.trace, UploadedTrace):
        uploads = uploads.filter(pk__in=uploads_of(experiment))
    elif experiment.scenario.trace:
        return
    else:
        # A fit is saved soon after its upload.
        before = (uploads.filter(created_at__lte=time) for time in (saved.created_at, saved.updated_at))
        ids = {pk for each in before for pk in each.values_list("pk", flat=True)[:MAX_UPLOADS_SEARCHED]}
        uploads = uploads.filter(pk__in=ids)
    for upload in uploads.iterator(chunk_size=1):
        if upload.model:
            imported = upload.imported
            yield from (ImportedModel.of(imported, each) for each in (imported.replay, imported.fit) if each)
        if upload.fit and not experiment.scenario.evidence:
            yield ImportedModel({"scenario": upload.fit["scenario"]})


def _open_findings(record: dict[str, Any], run: ScheduledRun) -> dict[str, Any]:
    """An upload that cannot show a drift does not clear it. Only one that can does, or a change of the model."""
    last, kept = run.earlier.done().light().first(), dict[str, Any]()
    if last and last.drift.get("model") == record["model"]:
        for kind, could_tell in _FINDINGS.items():
            found_in = last.drift.get(f"{kind}_from", last.number if last.drift[could_tell] else None)
            if last.drift[kind] and found_in and not (record[could_tell] or record[kind]):
                kept |= {kind: last.drift[kind], f"{kind}_from": found_in}
    return kept


def check_quickly(now: Current) -> None:
    """Whether the inputs fit together, with one job of each type in place of the upload. Raises SpecError."""
    from engine.importing.refreshing import ImportedModel, Refreshed

    experiment, upload = now.experiment, now.upload
    assert upload is not None
    assert upload.report is not None
    stored = upload.model["replay"] if upload.model else upload.fit
    recorded = [each["name"] for each in stored["scenario"].get("job_types", ())]
    known = [*(each.name for each in experiment.scenario.job_types), *recorded]
    goals = {("objective",): parse_figure(experiment.objective)}
    for path, figure in (
        *goals.items(),
        *((("require", n), parse_requirement(text).figure) for n, text in enumerate(experiment.require)),
    ):
        if figure.job_type and figure.job_type not in known and len(recorded) == upload.report.job_types:
            raise spec_error(path, unknown("job type", figure.job_type, known))
    types = [each.name for each in experiment.scenario.job_types]
    data = Refreshed(experiment, ImportedModel({"scenario": {}}), types, None).data
    data["scenario"]["trace"] = [{"at": 0, "duration": 1, "type": name, "key": "a"} for name in types]
    engine.plan(engine.parse(engine.Experiment, data))
