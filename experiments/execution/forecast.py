"""How much an experiment may come to, and about how long that will take here."""

from statistics import median

from django.db.models import Sum

from engine import Plan
from engine.planning.plan import WORK_PER_RUN
from engine.planning.replications import BUDGET, STEPS
from engine.tuning import Space
from experiments.models import Experiment, Status, Worker

RECENT = 10
MIN_WORK = 10**7  # Less says more of the overheads than of the speed.
USUAL_SECONDS_PER_JOB = 2e-7  # On one thread.


def spare_work(plan: Plan) -> float:
    """The most that rounds after the first can add."""
    return plan.most_work - plan.work if _has_chance(plan) else 0


def most_runs(plan: Plan) -> int:
    """The spare work goes furthest on the smallest runs."""
    more = int(spare_work(plan) / (min(plan.jobs_per_run) + WORK_PER_RUN) + 1e-6)
    return min(plan.runs + more, max(plan.runs, len(plan.cells) * STEPS[-1]))


def spare_work_of_search(space: Space) -> float:
    """The most that further looks at the finalists can add to a tuning's budget."""
    return BUDGET if not space.is_capped and spare_work(space.sample) else 0


def _has_chance(plan: Plan) -> bool:
    return any(cell.setup.has_chance for cell in plan.cells)


def seconds_for(work: float) -> float:
    """At the median speed of the last large experiments or, until there is one, at a usual speed for each thread."""
    done = Experiment.objects.filter(status=Status.DONE, is_tuning=False, is_audit=False)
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
