"""Programs as consumers: they receive jobs, perhaps waiting for one, and delete each by its receipt."""

import threading
import time
from collections.abc import Callable
from typing import Annotated, Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.core import signing
from django.http import Http404
from pydantic import Field

from engine import replay
from engine.planning.resolved_scenario import find, numbered
from engine.spec.errors import spec_error
from engine.spec.values import Name, PositiveCount, Seconds, Spec
from experiments.models import Sandbox, SandboxAction
from experiments.sandbox import limits
from experiments.sandbox.actions import bodies_of
from experiments.sandbox.transactions import ConflictError, SandboxTransaction, cache_of, peek, transact

# An action in this process wakes the waiting at once. One in another process, or a lease's end, is seen this soon.
LOOK_EVERY_SECONDS = 0.2


class ReceiveOptions(Spec, frozen=True):
    max: Annotated[PositiveCount, Field(le=limits.MAX_AT_ONCE)] = Field(default=1, description="Most jobs to take.")
    wait: Annotated[Seconds, Field(le=limits.MAX_WAIT_SECONDS)] = Field(
        default=0, description="If no job is ready, how many real seconds to wait for one."
    )
    queue: Name | None = Field(default=None, description="If left out, the first that has a job.")


class LongPolls:
    """A waiting request holds one of the web server's threads, so only so many may wait at once."""

    permits = threading.Semaphore(settings.QUEUELAB_LONG_POLLS)


class TooManyLongPollsError(Exception):
    """No job is ready, and too many requests are waiting already."""


def _signer(sandbox: Sandbox) -> signing.Signer:
    return signing.Signer(sep=".", salt=f"receipt {sandbox.pk} {sandbox.resets}")


def _queues_with_jobs(txn: SandboxTransaction, options: ReceiveOptions) -> list[str]:
    setup = txn.action_log.base
    names = setup.queue_names
    queues = range(len(names)) if options.queue is None else [find(("queue",), "queue", options.queue, numbered(names))]
    leased = [
        queue
        for queue in queues
        if setup.rules[queue].delivery.lease
        and all(setup.routes[route].rules.delivery.lease for route in setup.routes_of_queue[queue])
    ]
    if not leased:
        raise spec_error(
            ("policies", 0, "delivery", "lease"),
            "is needed to receive jobs, as it says how long they stay hidden; make a sandbox whose policy has one",
        )
    return [names[queue] for queue in leased if replay.has_jobs_to_give(txn.run, queue)]


def _take(txn: SandboxTransaction, options: ReceiveOptions) -> list[dict[str, Any]]:
    for queue in _queues_with_jobs(txn, options):
        # A receive that comes to nothing, as when a breaker holds the jobs back, stays out of the log.
        with txn.trial() as keep:
            txn.add(SandboxAction(kind="receive", keys={"queue": queue, "count": options.max}))
            received, has_dropped = replay.play_receive(txn.simulation.at(txn.now_us - 1), txn.now_us)
            if received or has_dropped:
                keep()
        if received:
            return _handed_over(txn, received)
    return []


def _handed_over(txn: SandboxTransaction, jobs: list[int]) -> list[dict[str, Any]]:
    bodies = bodies_of(txn, jobs)
    return [
        {
            "id": job,
            "type": facts.type,
            "key": facts.key,
            "body": bodies.get(job),
            "attempt": facts.attempts,
            "receipt": _signer(txn.sandbox).sign(f"{job}-{facts.attempts}"),
        }
        for job in jobs
        if (facts := replay.job_facts(txn.run, job))
    ]


def receive(
    sandbox_id: UUID, authenticate: Callable[[], User], options: ReceiveOptions, has_left: Callable[[], bool]
) -> list[dict[str, Any]]:
    """A consumer that `has_left` is given nothing, as that would cost a job an attempt.

    Its right to a job may end while it waits, so `authenticate` is asked at each try, and raises if it has.
    """

    def take() -> list[dict[str, Any]]:
        return transact(sandbox_id, lambda txn: _take(txn, options), authenticate())

    deadline = time.monotonic() + options.wait
    jobs = take()
    if jobs or not options.wait:
        return jobs
    if not (permits := LongPolls.permits).acquire(blocking=False):
        raise TooManyLongPollsError
    try:
        while not jobs and (left := deadline - time.monotonic()) > 0:
            with (changed := cache_of(sandbox_id).changed):
                changed.wait(min(left, LOOK_EVERY_SECONDS))
            if has_left():
                break
            if peek(sandbox_id, lambda txn: _queues_with_jobs(txn, options)):
                jobs = take()
        return jobs
    finally:
        permits.release()


def delete(txn: SandboxTransaction, receipt: str) -> None:
    """A success counts even after its lease has ended, unless `late_ack` says not. Deleting twice is harmless."""
    try:
        job, attempt = map(int, _signer(txn.sandbox).unsign(receipt).split("-"))
    except signing.BadSignature:
        raise Http404 from None
    if _outcome_of(txn, job) is None:
        if replay.is_ack_refused(txn.run, job, attempt, txn.now_us + 1):
            raise ConflictError('Too late: its lease has ended, and delivery.late_ack is "refuse".')
        txn.add(SandboxAction(kind="delete", keys={"job": job}))
    # Asked afterwards, because a lease that ends in the same instant comes first.
    if (outcome := _outcome_of(txn, job)) != "done":
        fate = "is dead" if outcome == "dead" else "was dropped"
        raise ConflictError(f"Too late: its lease has ended, and job {job} {fate}.")


def _outcome_of(txn: SandboxTransaction, job: int) -> str | None:
    if (facts := replay.job_facts(txn.run, job)) is None:
        raise Http404
    return facts.outcome
