"""Running the log of an earlier engine's sandbox again, in a new sandbox. The old one is left as it is."""

from collections.abc import Callable
from itertools import islice
from uuid import UUID

import numpy as np
from django.contrib.auth.models import User
from django.db import transaction
from django.shortcuts import get_object_or_404

from experiments.models import Sandbox, SandboxAction
from experiments.sandbox import lifecycle
from experiments.sandbox.action_log import ActionLog
from experiments.sandbox.actions import first_job_of
from experiments.sandbox.transactions import ConflictError, Simulation, durably

ACTIONS_AT_ONCE = 100  # Their bodies can be large.


def rerun(sandbox_id: UUID, user: User) -> Sandbox:
    """The copy is paused where the old clock stood. Raises SpecError, or ConflictError if there is no need for it."""
    old = get_object_or_404(Sandbox, pk=sandbox_id)
    if not old.is_outdated:
        raise ConflictError("It already runs on today's engine.")
    new_id = _renumbering(old)
    with durably(), transaction.atomic():
        if not Sandbox.objects.select_for_update().filter(pk=old.pk, resets=old.resets).exists():
            raise ConflictError("It has just been reset or deleted.")
        new = lifecycle.create(user, old.definition)
        kept = {name: getattr(old, name) for name in ("name", "length_us", "clock_us", "speed", "action_count")}
        Sandbox.objects.filter(pk=new.pk).update(running=False, **kept)
        copies = (_copied(action, new, new_id) for action in old.actions.iterator(ACTIONS_AT_ONCE))
        while some := list(islice(copies, ACTIONS_AT_ONCE)):
            SandboxAction.objects.bulk_create(some)
    new.refresh_from_db()
    return new


def _renumbering(old: Sandbox) -> Callable[[int], int]:
    """From a job's id in the old sandbox to its id under today's engine.

    Ids go by order of arrival, so they shift if today's engine generates other jobs. A job that an action added is
    still that action's job, and so keeps its body. The nth of the other jobs is still the nth.
    """
    actions = [action for action in old.actions.defer("body") if "job" not in action.keys]
    log = ActionLog.of(old.definition, old.length_us).followed_by((a.at_us, a.kind, a.keys) for a in actions)
    run = Simulation(log).at(old.clock_us)
    pairs = [
        (action.job + offset, first + offset)
        for action in actions
        if action.job is not None
        for first in [first_job_of(run, action)]
        for offset in range(action.keys.get("count", 1))
    ]
    added_then, added_now = np.array(pairs, np.int64).reshape(-1, 2).T
    others_before = added_now - np.arange(len(pairs))

    def new_id(job: int) -> int:
        place = int(np.searchsorted(added_then, job))
        if place < len(pairs) and added_then[place] == job:
            return int(added_now[place])
        rank = job - place
        return rank + int(np.searchsorted(others_before, rank, side="right"))

    return new_id


def _copied(action: SandboxAction, sandbox: Sandbox, new_id: Callable[[int], int]) -> SandboxAction:
    action.pk, action.sandbox = None, sandbox
    action.job, action.resends = (None if job is None else new_id(job) for job in (action.job, action.resends))
    if "job" in action.keys:
        action.keys["job"] = new_id(action.keys["job"])
    return action
