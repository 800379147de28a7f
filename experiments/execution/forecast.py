"""About how long some work will take here."""

from statistics import median

from django.db.models import Sum

from experiments.models import Experiment, Status, Worker

RECENT = 10
MIN_WORK = 10**7  # Less says more of the overheads than of the speed.
USUAL_SECONDS_PER_JOB = 2e-7  # On one thread.


def seconds_for(work: float) -> float:
    """At the median speed of the last large experiments or, until there is one, at a usual speed for each thread."""
    done = Experiment.objects.filter(status=Status.DONE, is_tuning=False)
    latest = list(done.values_list("pk", flat=True)[: 5 * RECENT])
    large = done.filter(pk__in=latest).annotate(work=Sum("pieces__work")).filter(work__gte=MIN_WORK)
    paces = [
        (finished - started).total_seconds() / amount
        for started, finished, amount in large.order_by("-created_at").values_list("started_at", "finished_at", "work")[
            :RECENT
        ]
        if started and finished
    ]
    if paces:
        return work * float(median(paces))
    threads = Worker.objects.alive().aggregate(threads=Sum("threads"))["threads"] or 1
    return work * USUAL_SECONDS_PER_JOB / int(threads)
