"""Starting scheduled runs and recording how they end.

Beat only sends a tick. What is due is in the database, so a tick that is lost, late or repeated does no harm.
"""

import logging
import threading
from collections import deque
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Any

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

import engine
from engine.planning.plan import WORK_PER_RUN
from experiments import execution
from experiments.execution.notify import notify_workers
from experiments.models import Experiment, Schedule, ScheduledRun, Status
from experiments.models.experiment import Origin
from experiments.schedules import following, inputs, judging, keeping, mail, requirements

logger = logging.getLogger(__name__)

TASK = "experiments.run_schedules"
MAX_MISSED_COUNTED = 10_000
LONGEST_START = timedelta(minutes=10)
NEVER_OVERLAP = "A run is already in progress, and runs of one schedule never overlap."
FAILED, CANCELLED, DONE = ScheduledRun.Status.FAILED, ScheduledRun.Status.CANCELLED, ScheduledRun.Status.DONE

# One backtest at a time in a process, so that its other threads stay free for ticks.
_backtesting = threading.Lock()


def tick() -> None:
    for run in ScheduledRun.objects.running():
        settle(run)
    due = Schedule.objects.filter(next_run_at__lte=timezone.now()).order_by("next_run_at")
    for schedule_id in list(due.values_list("pk", flat=True)):
        start(schedule_id, by_hand=False)
    mail.send_due()
    _begin_waiting_runs()


def _begin_waiting_runs() -> None:
    if not _backtesting.acquire(blocking=False):
        return
    try:
        waiting = ScheduledRun.objects.running().filter(waits_for_worker=True)
        while run := waiting.order_by("pk").select_related("schedule").first():
            if waiting.filter(pk=run.pk).update(waits_for_worker=False, taken_at=timezone.now()):
                _begin(run)
    finally:
        _backtesting.release()


def start(schedule_id: int, by_hand: bool) -> ScheduledRun | None:
    """None if a run is in progress, or if its time has not come. A time that finds a run in progress stays due."""
    if (run := _claim(schedule_id, by_hand)) is None:
        return None
    if not run.waits_for_worker:
        _begin(run)
    elif by_hand:
        transaction.on_commit(lambda: notify_workers(1, TASK))
    return run


def _begin(run: ScheduledRun) -> None:
    schedule = run.schedule
    try:
        now = inputs.current(schedule)
        spec, drift = now.experiment, dict[str, Any]()
        if now.upload and schedule.scenario:
            spec, drift = following.on_newest_upload(run, now, schedule.scenario)
        author = schedule.author if schedule.author and schedule.author.is_active else None
        origin = Origin(now.upload.name, now.upload.pk) if now.upload else Origin(str(schedule.scenario))
        experiment = execution.submit(
            author, spec.model_copy(update={"audit": now.experiment.audit}), audit=schedule.is_audit, origin=origin
        )
    except engine.SpecError as error:
        _end(run, FAILED, failure=inputs.why_not(error, schedule))
    except Exception:
        logger.exception("Schedule %s could not start", schedule.pk)
        _end(run, FAILED, failure="It could not start. The server's log has the details.")
    else:
        last = run.earlier.done().light().first()
        changes = inputs.changes(last.inputs, now.inputs) if last else []
        seed = str(spec.scenario.seed)
        _write(run, experiment=experiment, inputs=now.inputs, changes=changes, seed=seed, drift=drift)


@transaction.atomic
def _claim(schedule_id: int, by_hand: bool) -> ScheduledRun | None:
    """Brief, as it holds a lock. Checking the inputs can take seconds, and comes after."""
    row, now = Schedule.objects.filter(pk=schedule_id), timezone.now()
    schedule = row.select_for_update(no_key=True).first()
    if schedule is None or schedule.runs.all().running().exists():
        return None
    run = ScheduledRun(schedule=schedule, number=1 + (schedule.runs.values_list("number", flat=True).first() or 0))
    if schedule.next_run_at and schedule.next_run_at <= now:
        run.due_at, run.missed = _times_passed(schedule, schedule.next_run_at, now)
        row.update(next_run_at=next(schedule.times_after(now), None))
    elif not by_hand:
        return None
    run.waits_for_worker = bool(schedule.trace_name)
    run.save()
    return run


def _times_passed(schedule: Schedule, first: datetime, now: datetime) -> tuple[datetime, int]:
    """The latest time that has come, and how many came before it."""
    later = islice(takewhile(lambda time: time <= now, schedule.times_after(first)), MAX_MISSED_COUNTED)
    last = deque(enumerate(later, start=1), maxlen=1)
    return (last[0][1], last[0][0]) if last else (first, 0)


def settle_runs(schedule: Schedule) -> None:
    """So that nobody waits for the next tick to see a result."""
    for run in schedule.runs.all().running():
        settle(run)


def settle(run: ScheduledRun) -> None:
    """Record a running run's outcome, if it has one by now."""
    experiment = Experiment.objects.light().filter(scheduled_run=run.pk).first()
    if experiment is None:
        if run.inputs:
            _end(run, CANCELLED)  # Its experiment was deleted.
        elif not run.waits_for_worker and timezone.now() - (run.taken_at or run.created_at) > LONGEST_START:
            _end(run, FAILED, failure="The process that was starting it stopped.")
    elif not run.inputs:
        return  # It was still starting when it was read.
    elif experiment.status == Status.DONE:
        _judge(run, experiment)
    elif experiment.status == Status.FAILED:
        _end(run, FAILED, failure=f"Its experiment failed. {experiment.failure}")
    elif experiment.status == Status.CANCELLED:
        _end(run, CANCELLED)


def _judge(run: ScheduledRun, experiment: Experiment) -> None:
    try:
        findings = _judged(run, experiment)
    except (ValueError, LookupError):
        # One schedule's trouble must not stop the tick for all the others.
        logger.exception("%s of schedule %s could not be judged", run, run.schedule_id)
        _end(run, FAILED, failure="Its result could not be read. The server's log has the details.")
    else:
        with transaction.atomic():
            _end(run, DONE, **findings)
            keeping.thin_superseded(run)


def _judged(run: ScheduledRun, experiment: Experiment) -> dict[str, Any]:
    if experiment.is_audit:
        from experiments.schedules import headroom  # It loads the kernel.

        return headroom.judged(run, experiment)
    cells = dict(zip(inputs.policy_references(run.inputs), experiment.cell_results(), strict=True))
    objective = run.inputs["objective"]["version"]
    run.samples = keeping.samples_of(run, cells, objective)
    run.outcomes = requirements.outcomes_of(cells)
    return {
        "samples": run.samples,
        "figures": {reference: keeping.figures_of(cell) for reference, cell in cells.items()},
        "outcomes": run.outcomes,
        **requirements.flags_of(run),
        "regressions": judging.regressions(run),
        "jobs_per_second": _speed(experiment),
    }


def _speed(experiment: Experiment) -> float | None:
    spent = experiment.pieces.aggregate(work=Sum("work", default=0), seconds=Sum("cpu_seconds", default=0))
    jobs = spent["work"] - experiment.run_count * WORK_PER_RUN
    return jobs / spent["seconds"] if spent["seconds"] and jobs > 0 else None


def _end(run: ScheduledRun, status: ScheduledRun.Status, **values: Any) -> None:
    for name, value in values.items():
        setattr(run, name, value)
    is_news = status != CANCELLED and mail.is_news(run)
    _write(run, status=status, mail_due_at=timezone.now() if is_news else None, **values)


def _write(run: ScheduledRun, **values: Any) -> None:
    """Only while it runs, so of two processes that end it, one does."""
    ScheduledRun.objects.running().filter(pk=run.pk).update(**values)
    for name, value in values.items():
        setattr(run, name, value)


@transaction.atomic
def accept(run: ScheduledRun) -> None:
    """Make it the baseline. Later runs of the same inputs only repeat its regressions, so they are accepted too."""
    same = [run.pk]
    for later in run.schedule.runs.all().done().light().filter(number__gt=run.number).reverse():
        if later.changes:
            break
        same.append(later.pk)
    ScheduledRun.objects.done().filter(pk__in=same).update(accepted=True)
