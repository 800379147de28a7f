"""The one way in: whatever is stored here has passed every check."""

import hashlib

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, transaction
from pydantic_core import to_json

import engine
from engine import gallery
from engine.planning.replications import USUAL_REPLICATIONS
from engine.spec.errors import spec_error
from engine.spec.experiment import with_presets_expanded
from engine.tuning import Space
from engine.units import counted
from experiments.execution import forecast
from experiments.execution.notify import notify_workers
from experiments.models import Event, Experiment, Piece, Trace, TraceUse
from experiments.models.experiment import NO_ORIGIN, Origin


class KeyReusedError(Exception):
    """The idempotency key was first sent with another experiment."""


def submit(
    user: User | None,
    experiment: engine.Experiment,
    *,
    idempotency_key: str = "",
    form_token: str = "",
    example: str = "",
    origin: Origin = NO_ORIGIN,
    tune: bool = False,
    budget: int | None = None,
    audit: bool = False,
) -> Experiment:
    """Check, store and queue an experiment. Raises SpecError.

    A repeated `idempotency_key` gives the first experiment, or KeyReusedError if the spec differs. A `form_token`,
    which is random for each rendering of a form, does the same for a double click, but an edited form runs anew.
    With `tune`, its `vary` is searched in up to `budget` runs, and not run whole. With `audit`, it is audited.
    """
    plan: engine.Plan
    experiment = gallery.without_stale_text(experiment)
    if tune and audit:
        raise spec_error(("audit",), "an experiment is tuned or audited, not both")
    if audit:
        from engine.auditing import Subject
        from engine.auditing.auditor import Auditor

        auditor = Auditor(subject := Subject(experiment))
        plan, size = auditor.batch, f"an audit of {counted(len(subject.faults), 'fault')}"
        first_replications, spare_work = experiment.replications or USUAL_REPLICATIONS, 0.0
        columns = {
            "is_audit": True,
            "search": auditor.saved,
            "audit": auditor.so_far(),
            "cell_count": 1,
            "run_count": 0,
        }
    elif tune:
        from engine.tuning.tuner import Tuner

        tuner = Tuner(space := Space(experiment, budget))
        plan, size = tuner.batch, f"a search of up to {counted(space.budget, 'run')}"
        first_replications, spare_work = space.replications, forecast.spare_work_of_search(space)
        columns = {"is_tuning": True, "search": tuner.saved, "tuning": tuner.so_far(), "cell_count": 0, "run_count": 0}
    else:
        plan, size = engine.plan(experiment), ""
        first_replications, spare_work = plan.replications, forecast.spare_work(plan)
        columns = {"cell_count": len(plan.cells), "run_count": plan.runs}
    spec = with_presets_expanded(experiment)
    if form_token:
        idempotency_key = "form:" + hashlib.sha256(to_json([form_token, spec, tune, budget, audit])).hexdigest()
    row = Experiment(
        author=user,
        name=experiment.name,
        spec=spec,
        resolved_spec=experiment.model_dump(mode="json"),
        engine_version=engine.ENGINE_VERSION,
        idempotency_key=idempotency_key,
        example=example,
        scenario_name=origin.scenario_name,
        first_replications=first_replications,
        spare_work=spare_work,
        has_chosen_budget=tune and budget is not None,
        **columns,
    )
    pieces = Piece.rows(row.pk, plan.chunks(settings.QUEUELAB_PIECE_JOBS))
    with transaction.atomic():
        _lock_submissions(user)
        own = Experiment.objects.filter(author=user)
        if idempotency_key and (first := own.filter(idempotency_key=idempotency_key).first()):
            if to_json(first.spec) != to_json(spec) or (first.is_tuning, first.is_audit) != (tune, audit):
                raise KeyReusedError
            return first
        if own.active().count() >= (most := settings.QUEUELAB_MAX_WAITING):
            raise spec_error(
                (),
                f"the limit is {most:,} waiting experiments a user; cancel some or let them finish "
                "(QUEUELAB_MAX_WAITING sets it)",
            )
        if origin.system_id:  # It may have been deleted since the form was sent.
            row.system = Trace.objects.select_for_update(no_key=True).only("pk").filter(pk=origin.system_id).first()
        row.save(force_insert=True)
        TraceUse.hold(row, experiment)
        Piece.objects.bulk_create(pieces)
        size = size or f"{counted(plan.runs, 'run')} in {counted(len(pieces), 'piece')}"
        more = " More will follow if the answer needs them." * bool(spare_work)
        message = f"Queued: {size}.{more} {row.replications_note}".strip()
        Event.objects.create(experiment=row, kind=Event.Kind.QUEUED, message=message)
        transaction.on_commit(lambda: notify_workers(len(pieces)))
    return row


def _lock_submissions(user: User | None) -> None:
    """Make one user's racing submissions see each other. On SQLite transactions that write are already serial."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtext('queuelab.submit'), %s)", [user.pk if user else 0])
