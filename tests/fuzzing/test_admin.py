"""Odd text in the admin's forms, searches and filters."""

import random
import re
from html import unescape

import pytest
from django.apps import apps
from django.contrib import admin
from django.db import transaction
from django.urls import reverse

from tests.fuzzing.faults import no_faults
from tests.fuzzing.odd import EFFORT, NAMES, TEXTS
from tests.fuzzing.pages import forms_in
from tests.sample_data import populate

TRIES = 3


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(EFFORT))
def test_odd_text_in_the_admin(seed, user, staff_client):
    chance = random.Random(seed)
    staff_client.raise_request_exception = False
    samples = populate(user, NAMES[seed % len(NAMES)])
    saved = 0

    with no_faults() as check:
        for url in pages():
            page = staff_client.get(url)
            check(page, url)
            assert b"<x-odd" not in page.content, url
            for method, path, fields in requests_from(url, page):
                keys = list(fields)
                for odd in ({}, *({chance.choice(keys): [chance.choice(TEXTS)]} for _ in range(TRIES) if keys)):
                    with transaction.atomic():
                        reply = getattr(staff_client, method)(path, fields | odd, follow=True)
                        check(reply, (method, path, odd))
                        if odd and method == "post" and reply.redirect_chain and "action" not in fields:
                            saved += 1
                            for shown in showing(samples):
                                check(staff_client.get(shown), (shown, "after", path, odd))
                        transaction.set_rollback(True)
    assert saved > 3


def showing(samples):
    """The site's pages that read what the admin can write."""
    scenario, trace, schedule = samples["scenario"].pk, samples["trace"].pk, samples["schedule"].get_absolute_url()
    return ["/policies/", "/scenarios/", f"/compare/?scenario={scenario}", f"/compare/?fit={trace}", schedule]


def pages():
    for model in filter(admin.site.is_registered, apps.get_app_config("experiments").get_models()):
        name = f"admin:experiments_{model._meta.model_name}"
        yield from (reverse(f"{name}_changelist"), reverse(f"{name}_add"))
        if row := model._default_manager.order_by("pk").last():
            yield reverse(f"{name}_change", args=[row.pk])


def requests_from(url, page):
    """Each form that stays on the page, once for each of its actions, and the filters."""
    first_row = re.findall(r'name="_selected_action" value="([^"]+)"', page.text)[:1]
    for method, path, fields in forms_in(page, url):
        if "action" in fields:
            for action in re.findall(r'<option value="([a-z_]+)"', page.text):
                yield method, path, {"action": [action], "_selected_action": first_row, "post": ["yes"]}
        elif path == url:
            yield method, path, fields
    for key in dict.fromkeys(re.findall(r'href="\?(\w+)=', unescape(page.text))):
        yield "get", url, {key: [""]}
