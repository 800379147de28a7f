"""The schedules' pages and actions."""

from datetime import datetime
from itertools import islice
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

import engine
from engine.spec.goals import parse_figure
from experiments import execution
from experiments.common.optimistic_lock import OptimisticLock
from experiments.models import SavedScenario, Schedule, ScheduledRun, Trace
from experiments.results.choices import Choices
from experiments.schedules import inputs, requirements, running
from experiments.schedules.forms import ScheduleForm, TimingForm
from experiments.schedules.status import ScheduleStatus, statuses, tag_of, tagged_outcomes
from experiments.schedules.trends import MAX_RUNS, Trends
from experiments.views.access import user_of

PAGE_SIZE = 25
TIMES_SHOWN = 4


@require_safe
def listing(request: HttpRequest) -> HttpResponse:
    page = Paginator(Schedule.objects.all(), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "schedules/list.html", {"page": page, "statuses": statuses(page)})


@require_safe
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=pk)
    now = _state(schedule)  # First, since it may end a run that the charts should have.
    trends = Trends(schedule)
    select = Choices(request.GET.dict()).select("metric", "Another metric", trends.others)
    page = Paginator(schedule.runs.all().light(), PAGE_SIZE).get_page(request.GET.get("page"))
    context = now | {
        "can_change": schedule.can_change(request.user),
        "times": _next_times(schedule),
        "page": page,
        "rows": [(run, tag_of(run)) for run in page],
        "select": select,
        "sends_mail": settings.QUEUELAB_SENDS_MAIL,
        "most_missed": running.MAX_MISSED_COUNTED,
        "most_runs": MAX_RUNS if len(trends.runs) == MAX_RUNS else None,
    }
    if last := now["status"].last:
        context |= {"outcomes": tagged_outcomes(last), "undecided_means": requirements.UNDECIDED_MEANS}
        context["upload"] = Trace.objects.only("created_at").filter(pk=last.drift.get("upload")).first()
    if schedule.is_audit:
        context["headroom"] = trends.headroom
    elif trends.runs:
        context |= {
            "charts": [trends.chart(figure) for figure in trends.watched],
            "chosen_chart": trends.chart(parse_figure(select.chosen)),
            "speed_chart": trends.speed,
        }
    try:
        current = inputs.current(schedule)
    except engine.SpecError as error:
        context["refusal"] = inputs.why_not(error, schedule)
    else:
        context["inputs"] = current.inputs
        if current.upload and (newest := Trace.newest(schedule.trace_name)) != current.upload:
            context["passed_over"] = newest
    return render(request, "schedules/schedule.html", context)


@require_safe
def state(request: HttpRequest, pk: int) -> HttpResponse:
    """Polled by the schedule's page, which is loaded anew when a run starts or ends."""
    if (schedule := Schedule.objects.filter(pk=pk).first()) is None:
        return HttpResponseClientRefresh()
    context = _state(schedule)
    if request.GET.get("seen") != context["seen"]:
        return HttpResponseClientRefresh()
    return render(request, "schedules/state.html", context)


def _state(schedule: Schedule) -> dict[str, Any]:
    running.settle_runs(schedule)
    status: ScheduleStatus = statuses([schedule])[0]
    newest = schedule.runs.values_list("number", "status").first() or (0, "")
    workers = execution.worker_state() if status.running else None
    return {"schedule": schedule, "status": status, "seen": "{}{}".format(*newest), "workers": workers}


def _next_times(schedule: Schedule) -> list[datetime]:
    return list(islice(schedule.times_after(timezone.now()), TIMES_SHOWN))


@require_safe
def timing(request: HttpRequest) -> HttpResponse:
    """A cron line in words, and its next times, as it is typed."""
    return render(request, "schedules/timing.html", _timing(request.GET))


def _timing(given: Any) -> dict[str, Any]:
    form = TimingForm(given)
    if not form.is_valid():
        return {"timing_errors": [error for errors in form.errors.values() for error in errors]}
    draft = Schedule(**form.cleaned_data)
    return {"draft": draft, "times": _next_times(draft)}


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    user = user_of(request)
    schedule = Schedule(author=user) if pk is None else Schedule.to_change(user, pk)
    lock = OptimisticLock(request, schedule, ScheduleForm.Meta.fields)
    if request.method == "POST":
        form = ScheduleForm(request.POST, instance=schedule)
        if form.is_valid() and lock.allows_saving():
            return _saved(request, form)
    else:
        form = ScheduleForm(instance=schedule, initial=None if pk is not None else _first_values(request))
    context = {"form": form, "pk": pk, "lock": lock, "has_scenarios": SavedScenario.objects.exists()}
    context |= _timing({name: form[name].value() for name in TimingForm.base_fields})
    return render(request, "schedules/edit.html", context, status=lock.status)


def _first_values(request: HttpRequest) -> dict[str, Any]:
    zone = timezone.get_default_timezone_name()
    given = {key: request.GET.get(key) for key in ("name", "scenario", "trace_name", "trace_author")}
    return given | {"policies": request.GET.getlist("policy"), "time_zone": zone, "recipients": user_of(request).email}


def _saved(request: HttpRequest, form: ScheduleForm) -> HttpResponse:
    if form.instance.pk:
        messages.success(request, "Saved. The changes apply from the next run.")
        return redirect(form.save())
    schedule, is_new = form.create()
    if is_new:
        messages.success(request, "Saved. A first run has started, for later ones to be compared with.")
    return redirect(schedule)


@require_POST
def run_now(request: HttpRequest, pk: int) -> HttpResponse:
    schedule = Schedule.to_change(request.user, pk)
    running.settle_runs(schedule)
    if running.start(schedule.pk, by_hand=True) is None:
        messages.info(request, running.NEVER_OVERLAP)
    return redirect(schedule)


@require_POST
def pause(request: HttpRequest, pk: int, paused: bool) -> HttpResponse:
    schedule = Schedule.to_change(request.user, pk)
    schedule.paused = paused
    schedule.save(update_fields=["paused", "next_run_at"])
    return redirect(schedule)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    schedule = get_object_or_404(Schedule, pk=pk)
    schedule.check_can_delete(request.user)
    schedule.delete()
    messages.success(request, f"Deleted “{schedule.name}”. Its experiments stay in the history.")
    return redirect("schedules")


@require_POST
def accept(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    schedule = Schedule.to_change(request.user, pk)
    run = get_object_or_404(schedule.runs.all().done(), number=number)
    running.accept(run)
    messages.success(request, f"{run} is now the baseline.")
    return redirect(schedule)


@require_safe
def open_run(request: HttpRequest, pk: int, number: int) -> HttpResponse:
    run = get_object_or_404(ScheduledRun.objects.light(), schedule=pk, number=number)
    if run.experiment_id:
        return redirect("experiment", run.experiment_id)
    messages.info(request, f"{run} has no experiment: it never started, or its experiment has been deleted.")
    return redirect("schedule", pk)
