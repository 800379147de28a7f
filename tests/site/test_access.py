"""Walks every URL as a stranger, a share-link holder, another user and the author.

A new URL must refuse strangers unless it is in OPEN, and must not let another user change what the author has.
"""

import json
import re
from copy import deepcopy

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.db import connection, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from experiments.models import ApiToken, SavedPolicy, SavedScenario
from experiments.traces import library
from tests.helpers import SMALL, client_of
from tests.sandbox.driving import paused_sandbox
from tests.schedules.scheduling import new_schedule, run

OPEN = {"healthz", "login", "admin:login", "admin:logout", "api-not-found"}
METHODS = ("get", "post", "put", "patch", "delete")
# What only the author may do, by URL name. Another user is refused, and the author is not.
AUTHORS_ONLY = {
    "experiment-cancel": ["post"],
    "experiment-delete": ["post"],
    "experiment-notes": ["post"],
    "experiment-sharing": ["post"],
    "experiment-revoke": ["post"],
    "scenario-delete": ["post"],
    "policy-delete": ["post"],
    "trace-delete": ["post"],
    "api:get_trace": ["delete"],
    **{f"schedule-{action}": ["post"] for action in ("pause", "delete", "accept")},
    "api:get_schedule": ["patch", "delete"],
    "api:list_scheduled_runs": ["post"],
    "api:accept_scheduled_run": ["post"],
    "sandbox-reset": ["post"],
    "sandbox-delete": ["post"],
    "api:reset_sandbox": ["post"],
    "api:get_sandbox": ["delete"],
    "revoke-token": ["post"],
    "api:cancel": ["post"],
    "api:get_experiment": ["patch", "delete"],
    "api:list_share_links": ["get", "post"],
    "api:revoke_share_link": ["delete"],
    "api:get_scenario": ["put", "delete"],
    "api:get_policy": ["put", "delete"],
}


def named_routes(patterns, namespace=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            inner = f"{pattern.namespace}:" if pattern.namespace else ""
            yield from named_routes(pattern.url_patterns, namespace + inner)
        elif pattern.name:
            yield namespace + pattern.name, pattern.pattern
        else:
            assert namespace == "admin:", f"{pattern} needs a name, so that it can be walked"


@pytest.fixture
def samples(finished, submitted, user):
    experiment = finished()
    return {
        "experiment": experiment,
        "link": experiment.share_links.create(author=user),
        "scenario": SavedScenario.objects.create(author=user, name="Mine", spec=SMALL["scenario"]),
        "policy": SavedPolicy.objects.create(author=user, name="Mine"),
        "token": ApiToken.issue(user, "Mine")[0],
        "trace": library.add(user, b"at,duration\n0,1\n", "Mine", library.Upload()),
        "scheduled": run(new_schedule(user)),
        "sandbox": paused_sandbox(user),
        "waiting": submitted(),
    }


@pytest.fixture
def urls(samples):
    def value(name, parameter):
        saved = next((samples[noun] for noun in ("scenario", "policy") if noun in name), None)
        saved = samples["scheduled"].schedule if name.startswith("schedule") else saved
        experiment = samples["waiting" if "cancel" in name else "experiment"]
        return {
            "pk": (saved or experiment).pk,
            "saved_id": saved and saved.pk,
            "experiment_id": experiment.pk,
            "token": samples["link"].token,
            "link": samples["link"].pk,
            "link_id": samples["link"].pk,
            "token_id": samples["token"].pk,
            "trace_id": samples["trace"].pk,
            "sandbox_id": samples["sandbox"].pk,
            "schedule_id": samples["scheduled"].schedule_id,
            "index": 0,
            "name": "flaky-jobs",
            "app_label": "experiments",
        }.get(parameter, 1)

    return {
        name: reverse(name, kwargs={parameter: value(name, parameter) for parameter in pattern.regex.groupindex})
        for name, pattern in named_routes(get_resolver().url_patterns)
    }


def stored():
    """Read by plain SQL, as this follows each of a thousand requests and the ORM would take most of the time."""
    tables = [model._meta.db_table for model in apps.get_app_config("experiments").get_models()]
    with connection.cursor() as cursor:
        return {(table, repr(row)) for table in tables for row in cursor.execute(f"SELECT * FROM {table}").fetchall()}


def walk(urls, user=None):
    """Every request, each on the same data: its name, method and reply, and the rows that it removed and added."""
    before, cookies = stored(), (client_of(user) if user else Client()).cookies
    for name, url in urls.items():
        for method in METHODS[:2] if name.startswith("admin:") else METHODS:
            with transaction.atomic():
                client = Client()
                client.cookies = deepcopy(cookies)
                if name.startswith("api:"):
                    body = {"name": "Changed"} | ({"spec": SMALL["scenario"]} if "scenario" in name else {})
                    body |= {"spec": {}} if "polic" in name else {}
                    reply = client.generic(method.upper(), url, json.dumps(body), "application/json")
                else:
                    reply = getattr(client, method)(url, {"name": "Changed"} if method == "post" else {})
                after = stored() if user or method == "post" or not is_refused(reply) else before
                transaction.set_rollback(True)
            yield name, method, reply, before - after, after - before


def is_refused(reply):
    to_sign_in = re.match("/sign-in/|/admin/login/", reply.headers.get("Location", ""))
    return reply.status_code in (401, 403, 404, 405) or bool(to_sign_in)


def is_shared(name):
    return name.startswith("shared")


def test_a_stranger_sees_and_changes_nothing(urls, samples):
    guessed = {name: url.replace(samples["link"].token, "a-guess") for name, url in urls.items()}

    for name, method, reply, removed, added in walk(guessed):
        assert name in OPEN or is_refused(reply), (name, method)
        assert (removed, added) == (set(), set()), (name, method)
        assert SMALL["name"].encode() not in reply.getvalue()


def test_a_share_link_opens_one_experiment_for_reading_and_nothing_else(urls, samples):
    shared = {name: url for name, url in urls.items() if is_shared(name)}
    assert len(shared) > 3

    for name, method, reply, removed, added in walk(shared):
        assert reply.status_code == 200 if method == "get" else is_refused(reply), (name, method)
        assert (removed, added) == (set(), set()), (name, method)
    holder = Client(headers={"Authorization": f"Bearer {samples['link'].token}"})
    holder.get(urls["shared"])
    for name, url in urls.items():
        assert is_shared(name) or name in OPEN or is_refused(holder.get(url)), name


def test_another_user_reads_everything_and_changes_nothing_of_the_authors(urls, samples, other_user):
    for name, method, reply, removed, _ in walk(urls, other_user):
        assert not removed, (name, method)
        assert is_shared(name) or samples["link"].token.encode() not in reply.getvalue(), (name, method)
        if name not in OPEN and (name.startswith("admin:") or method in AUTHORS_ONLY.get(name, [])):
            assert is_refused(reply), (name, method)
    reader = client_of(other_user)
    for name in ("experiment", "history", "scenario", "policy", "api:get_experiment", "api:get_policy", "metrics"):
        assert reader.get(urls[name]).status_code == 200, name


@pytest.mark.parametrize("action", ["view", "change", "delete"])
def test_a_permission_lets_staff_do_that_and_nothing_more(urls, other_user, action):
    other_user.is_staff = True
    other_user.save()
    other_user.user_permissions.set(Permission.objects.filter(codename__startswith=f"{action}_"))
    guarded = {name: urls[name] for name in AUTHORS_ONLY if name != "revoke-token"}

    for name, method, reply, removed, _ in walk(guarded, other_user):
        if method in AUTHORS_ONLY[name]:
            is_deletion = name.endswith("-delete") or (method == "delete" and "share" not in name)
            is_allowed = action == ("delete" if is_deletion else "change")
            assert reply.status_code < 400 if is_allowed else (reply.status_code, removed) == (403, set()), name


@pytest.mark.parametrize(("action", "is_shown"), [("change", False), ("delete", True)])
def test_a_page_offers_to_delete_only_to_those_who_may(urls, samples, other_user, action, is_shown):
    other_user.user_permissions.set(Permission.objects.filter(codename__startswith=f"{action}_"))
    pages = {"scenario": "scenarios", "policy": "policies"}

    for noun in ("experiment", "scenario", "policy", "trace", "schedule", "sandbox"):
        page = client_of(other_user).get(urls[pages.get(noun, noun)])
        assert (urls[f"{noun}-delete"] in page.text) == is_shown, noun


def test_the_author_may_do_what_others_may_not(urls, user):
    changes = set()
    for name, method, reply, removed, _ in walk(urls, user):
        assert not (removed and method == "get"), name
        if method in AUTHORS_ONLY.get(name, []):
            assert reply.status_code < 400, (name, method)
            assert not is_refused(reply), (name, method)
        if removed:
            changes.add(urls[name])
    assert changes == {urls[name] for name in AUTHORS_ONLY if not name.endswith(("sharing", "links", "runs"))}
