"""Programs as consumers: they receive jobs, perhaps waiting for one, and delete each by its receipt."""

import threading
import time
from collections.abc import Callable
from typing import Annotated, Any
from uuid import UUID

import numpy as np
from django.conf import settings
from django.contrib.auth.models import User
from django.core import signing
from django.http import Http404
from pydantic import Field

from engine.kernel.codes import JobState, Logged
from engine.planning.resolved_scenario import find
from engine.spec.errors import spec_error
from engine.spec.values import Name, PositiveCount, Seconds, Spec
from experiments.models import Sandbox, SandboxAction
from experiments.sandbox import limits
from experiments.sandbox.actions import bodies_of
from experiments.sandbox.transactions import ConflictError, Turn, memory_of, peek, take_turn

# An action in this process wakes the waiting at once. One in another process, or a lease's end, is seen this soon.
LOOK_EVERY_SECONDS = 0.2


class Wish(Spec, frozen=True):
    max: Annotated[PositiveCount, Field(le=limits.MAX_AT_ONCE)] = Field(default=1, description="Most jobs to take.")
    wait: Annotated[Seconds, Field(le=limits.MAX_WAIT_SECONDS)] = Field(
        default=0, description="If no job is ready, how many real seconds to wait for one."
    )
    queue: Name | None = Field(default=None, description="If left out, the first that has a job.")


class WaitingRoom:
    """A waiting request holds one of the web server's threads, so only so many may wait at once."""

    seats = threading.Semaphore(settings.QUEUELAB_LONG_POLLS)


class NoSeatError(Exception):
    """No job is ready, and too many requests are waiting already."""


def _signer(sandbox: Sandbox) -> signing.Signer:
    return signing.Signer(sep=".", salt=f"receipt {sandbox.pk} {sandbox.resets}")


def _queues_with_jobs(turn: Turn, wish: Wish) -> list[str]:
    setup = turn.script.base
    names = setup.queue_names
    queues = range(len(names)) if wish.queue is None else [find(("queue",), "queue", wish.queue, names)]
    leased = [queue for queue in queues if setup.rules[queue].delivery.lease is not None]
    if not leased:
        raise spec_error(
            ("policies", 0, "delivery", "lease"),
            "is needed to receive jobs, as it says how long they stay hidden; make a sandbox whose policy has one",
        )
    simulator = turn.run.simulator
    ready = simulator.table("queues")["ready"]
    return [] if simulator.state["stalls"] else [names[queue] for queue in leased if ready[queue]]


def _take(turn: Turn, wish: Wish) -> list[dict[str, Any]]:
    for queue in _queues_with_jobs(turn, wish):
        # A receive that comes to nothing, as when a breaker holds the jobs back, stays out of the log.
        with turn.trial() as keep:
            turn.add(SandboxAction(kind="receive", keys={"queue": queue, "count": wish.max}))
            run, parts = turn.simulation.at(turn.now_us - 1), list[Any]()
            run.log(turn.now_us, parts.append)
            rows = np.concatenate(parts) if parts else run.simulator.take_log()
            taken = rows[(rows["what"] == Logged.STARTED) & (rows["worker"] == run.simulator.state["worker_count"])]
            if len(taken) or np.any((rows["what"] == Logged.OUTCOME) & (rows["detail"] == JobState.DROPPED)):
                keep()
        if len(taken):
            return _handed_over(turn, taken["job"].tolist())
    return []


def _handed_over(turn: Turn, jobs: list[int]) -> list[dict[str, Any]]:
    table, names, bodies = turn.run.simulator.table, turn.run.setup.resolved.type_names, bodies_of(turn, jobs)
    return [
        {
            "id": job,
            "type": names[table("arrivals")[job]["type"]],
            "body": bodies.get(job),
            "attempt": (attempt := int(table("jobs")[job]["attempts"])),
            "receipt": _signer(turn.sandbox).sign(f"{job}-{attempt}"),
        }
        for job in jobs
    ]


def receive(sandbox_id: UUID, user: User, wish: Wish, has_left: Callable[[], bool]) -> list[dict[str, Any]]:
    """A consumer that `has_left` is given nothing, as that would cost a job an attempt."""
    deadline = time.monotonic() + wish.wait
    jobs = take_turn(sandbox_id, lambda turn: _take(turn, wish), user)
    if jobs or not wish.wait:
        return jobs
    if not (seats := WaitingRoom.seats).acquire(blocking=False):
        raise NoSeatError
    try:
        while not jobs and (left := deadline - time.monotonic()) > 0:
            with (changed := memory_of(sandbox_id).changed):
                changed.wait(min(left, LOOK_EVERY_SECONDS))
            if has_left():
                break
            if peek(sandbox_id, lambda turn: _queues_with_jobs(turn, wish)):
                jobs = take_turn(sandbox_id, lambda turn: _take(turn, wish), user)
        return jobs
    finally:
        seats.release()


def delete(turn: Turn, receipt: str) -> None:
    """A success counts even after its lease has ended, and deleting twice is harmless."""
    try:
        job = int(_signer(turn.sandbox).unsign(receipt).partition("-")[0])
    except signing.BadSignature:
        raise Http404 from None
    if _state_of(turn, job) < JobState.DONE:
        turn.add(SandboxAction(kind="delete", keys={"job": job}))
    # Asked afterwards, because a lease that ends in the same instant comes first.
    if (state := _state_of(turn, job)) != JobState.DONE:
        fate = "is dead" if state == JobState.DEAD else "was dropped"
        raise ConflictError(f"Too late: its lease has ended, and job {job} {fate}.")


def _state_of(turn: Turn, job: int) -> int:
    simulator = turn.run.simulator
    if job >= simulator.state["arrived"]:
        raise Http404
    return int(simulator.table("jobs")[job]["state"])
