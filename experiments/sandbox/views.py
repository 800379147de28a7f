"""The sandbox's pages. Its controls post to the API, so a person and a program act by the same code."""

import json
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.text import Truncator
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods, require_POST

import engine
from engine import replay
from engine.explain.describe import describe_policy
from engine.simulation import is_compiled
from experiments.accounts import SignedInRequest
from experiments.models import Sandbox
from experiments.replay.queries import job_query
from experiments.sandbox import actions, forms, lifecycle, limits, state
from experiments.sandbox.action_log import ActionLog
from experiments.sandbox.rerun import rerun
from experiments.sandbox.transactions import ConflictError, SandboxTransaction, transact

SPEEDS = (0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 100)
PARTS = ("running", "dead_letters", "jobs", "story")
ROWS_SHOWN = 6
ACTIONS_A_PAGE = 50
BODY_CHARACTERS = 2000
# The timeline shows this many real seconds, up to so many simulated ones.
TIMELINE_SECONDS, LONGEST_TIMELINE = 30, 600


@require_http_methods(["GET", "POST"])
def sandboxes(request: SignedInRequest) -> HttpResponse:
    form = forms.NewSandboxForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            return redirect(lifecycle.create(request.user, form.experiment()))
        except engine.SpecError as error:
            form.add_error(None, str(error))
    page = Paginator(Sandbox.objects.defer("spec").select_related("author"), 25).get_page(request.GET.get("page"))
    return render(request, "sandbox/list.html", {"form": form, "page": page})


@require_GET
def sandbox(request: HttpRequest, sandbox_id: UUID) -> HttpResponse:
    row = get_object_or_404(Sandbox.objects.select_related("author"), pk=sandbox_id)
    context: dict[str, Any] = {"sandbox": row, "can_change": row.can_change(request.user)}
    if row.is_outdated:
        page = Paginator(row.actions.select_related("author"), ACTIONS_A_PAGE).get_page(request.GET.get("page"))
        log = [(each, ", ".join(f"{k} {v}" for k, v in each.keys.items()), _text(each.body)) for each in page]
        context |= {"page": page, "log": log}
    else:
        action_log = ActionLog.of(row.definition, row.length_us)
        context |= {
            "policy": describe_policy(action_log.base.policy),
            "generates": action_log.base.resolved.generates,
            "speeds": sorted({*SPEEDS, row.speed}),
            "pools": [(pool.name, action_log.largest.get(pool.name)) for pool in action_log.base.pools],
            "job_controls": forms.job_controls(action_log.base),
            "incidents": forms.incident_controls(action_log.base),
            "has_lease": any(rules.delivery.lease for rules in action_log.base.rules),
            "address": request.build_absolute_uri(reverse("api:get_sandbox", args=[row.pk])),
            "is_compiled": is_compiled(),
        }
    return render(request, "sandbox/sandbox.html", context)


@require_GET
@never_cache
def live(request: HttpRequest, sandbox_id: UUID) -> HttpResponse:
    """All that changes on the page, at one instant."""
    if get_object_or_404(Sandbox.objects.defer("spec"), pk=sandbox_id).is_outdated:
        return HttpResponse(status=409)
    shown, parts = transact(sandbox_id, lambda txn: _look(request, txn))
    return JsonResponse(shown | {"parts": {name: render_to_string(f"sandbox/{name}.html", parts) for name in PARTS}})


def _look(request: HttpRequest, txn: SandboxTransaction) -> tuple[dict[str, Any], dict[str, Any]]:
    run, now_us = txn.run, txn.now_us
    running, dead = replay.running_jobs(txn.run), actions.dead_letters(txn)
    parts = {
        "can_change": txn.sandbox.can_change(request.user),
        "running": [
            {"id": job, "type": facts.type, "key": facts.key}
            for job in running[:ROWS_SHOWN]
            if (facts := replay.job_facts(run, job))
        ],
        "more_running": max(len(running) - ROWS_SHOWN, 0),
        "running_ids": set(running),
        "letters": [each | {"body": _text(each["body"])} for each in state.letters(txn, dead[: -ROWS_SHOWN - 1 : -1])],
        "dead_ids": set(dead),
        "sent_back": txn.sandbox.actions.filter(resends__isnull=False).count(),
        "most_at_once": limits.MAX_AT_ONCE,
    }
    shown = state.controls(txn) | {
        "now_us": now_us,
        "arrivals_ended": actions.why_arrivals_ended(txn),
        "sizes": [len(replay.pool_members(run, pool)) for pool in range(len(run.setup.pools))],
    }
    query = request.GET.copy()
    query.setdefault("order", "newest")
    parts["table"] = replay.job_table(run, job_query(query), until_us=now_us)
    if (job := query.get("job", "")).isascii() and job.isdecimal() and len(job) < 10:
        parts["story"] = replay.story(run, int(job), until_us=now_us)
        parts["body"] = _text(actions.bodies_of(txn, [int(job)]).get(int(job)))
    seconds = min(TIMELINE_SECONDS * max(txn.sandbox.speed, 1), LONGEST_TIMELINE)
    return shown | {"window": replay.latest(run, now_us, round(seconds * 1e6))}, parts


def _text(body: Any) -> str:
    text = "" if body is None else body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    return Truncator(text).chars(BODY_CHARACTERS)


@require_POST
def reset(request: SignedInRequest, sandbox_id: UUID) -> HttpResponse:
    lifecycle.reset(sandbox_id, request.user)
    return redirect("sandbox", sandbox_id)


@require_POST
def run_again(request: SignedInRequest, sandbox_id: UUID) -> HttpResponse:
    try:
        copy = rerun(sandbox_id, request.user)
    except (engine.SpecError, ConflictError) as error:
        messages.error(request, f"It was not run again: {error}")
        return redirect("sandbox", sandbox_id)
    messages.success(request, "This is a new sandbox: the same actions, run on today's engine. The old one is kept.")
    return redirect(copy)


@require_POST
def delete(request: HttpRequest, sandbox_id: UUID) -> HttpResponse:
    lifecycle.delete(sandbox_id, request.user)
    messages.success(request, "Deleted the sandbox.")
    return redirect("sandboxes")


@require_POST
def save(request: SignedInRequest, sandbox_id: UUID) -> HttpResponse:
    """Opens the comparison form on the new scenario, with the sandbox's policy as the one to beat."""
    try:
        scenario, policy = lifecycle.save_as_scenario(sandbox_id, request.user, request.POST.get("name", ""))
    except engine.SpecError as error:
        messages.error(request, f"It was not saved: {error}")
        return redirect("sandbox", sandbox_id)
    messages.success(request, f"Saved the scenario “{scenario.name}”. Add policies to compare with the sandbox's.")
    return redirect(f"{reverse('compare')}?{urlencode({'scenario': scenario.pk, 'policy': policy.pk})}")
