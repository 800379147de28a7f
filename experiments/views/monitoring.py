"""/healthz, /metrics and the status page. All read the database, so every process gives the same answer."""

from collections import Counter
from collections.abc import Iterator

from django.contrib.auth.decorators import login_not_required
from django.db import Error as DatabaseError
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from engine import ENGINE_VERSION
from experiments.api.common import Token
from experiments.execution import worker_state
from experiments.models import Experiment, Piece, Status, Tally, Worker
from experiments.models.experiment import ACTIVE
from experiments.models.tally import BUCKET_SECONDS

MAX_LISTED = 50
OPEN = (Piece.Status.WAITING, Piece.Status.RUNNING)


@login_not_required
@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    try:
        workers = worker_state()
    except DatabaseError:
        return JsonResponse({"status": "the database cannot be reached"}, status=503)
    return JsonResponse({"status": "ok", "workers": workers})


@login_not_required
@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    if not (Token()(request) or request.user.is_authenticated):
        return HttpResponse("Send a token.\n", "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(_Figures()), CONTENT_TYPE_PLAIN_0_0_4)


@require_safe
@never_cache
def status(request: HttpRequest) -> HttpResponse:
    busy = Counter(Piece.objects.filter(status=Piece.Status.RUNNING).values_list("worker", flat=True))
    active = Experiment.objects.active().light().select_related("author").order_by("created_at")
    experiments = _active_experiments()
    context = {
        "state": worker_state(),
        "engine_version": ENGINE_VERSION,
        "workers": [(each, busy[each.name], busy[each.name] - each.threads) for each in Worker.objects.alive()],
        "experiments": experiments,
        "pieces": _open_pieces(),
        "listed": active[:MAX_LISTED],
        "unlisted": max(0, sum(experiments.values()) - MAX_LISTED),
    }
    return render(request, "status/figures.html" if "HX-Request" in request.headers else "status/page.html", context)


def _active_experiments() -> dict[str, int]:
    counts = dict(Experiment.objects.active().order_by().values_list("status").annotate(Count("pk")))
    return {status.value: counts.get(status, 0) for status in ACTIVE}


def _open_pieces() -> dict[str, int]:
    counts = dict(Piece.objects.filter(status__in=OPEN).values_list("status").annotate(Count("pk")))
    return {status.value: counts.get(status, 0) for status in OPEN}


class _Figures(Collector):
    def collect(self) -> Iterator[Metric]:
        for name, counts in (("experiments", _active_experiments()), ("pieces", _open_pieces())):
            gauge = GaugeMetricFamily(f"queuelab_{name}", f"Unfinished {name}.", labels=["status"])
            for status, count in counts.items():
                gauge.add_metric([status], count)
            yield gauge
        oldest = Experiment.objects.filter(status=Status.QUEUED).aggregate(at=Min("created_at"))["at"]
        age = (timezone.now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily("queuelab_oldest_queued_seconds", "Age of the oldest experiment not started.", age)
        threads = Worker.objects.alive().filter(engine_version=ENGINE_VERSION).values_list("threads", flat=True)
        yield GaugeMetricFamily("queuelab_workers", "Live workers of this engine version.", len(threads))
        yield GaugeMetricFamily("queuelab_worker_threads", "Their threads.", sum(threads))
        yield from self._outcomes()

    def _outcomes(self) -> Iterator[Metric]:
        ended = CounterMetricFamily("queuelab_experiments_ended", "Experiments by outcome.", labels=["status"])
        durations = HistogramMetricFamily(
            "queuelab_experiment_duration_seconds", "Time from submission to the end.", labels=["status"]
        )
        tallies = list(Tally.objects.all())
        for status in (Status.DONE, Status.FAILED, Status.CANCELLED):
            own = [tally for tally in tallies if tally.status == status]
            buckets = [
                (floatToGoString(bound), sum(tally.count for tally in own if tally.at_most <= bound))
                for bound in (*BUCKET_SECONDS, float("inf"))
            ]
            ended.add_metric([status.value], buckets[-1][1])
            durations.add_metric([status.value], buckets, sum(tally.seconds for tally in own))
        yield from (ended, durations)
