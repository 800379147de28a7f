import re

import pytest

from experiments.models import Experiment, ShareLink
from experiments.views.urls import READING
from tests.views.specs import ONE_RETRY, rows

PATHS = [path.replace("<int:index>", "1") for path, _, _ in READING]


@pytest.fixture
def link(signed_in, finished):
    signed_in.post(finished(ONE_RETRY).get_absolute_url() + "sharing/")
    return ShareLink.objects.get()


def test_a_stranger_reads_the_same_results(client, signed_in, link):
    shared = client.get(link.get_absolute_url())
    assert rows(shared) == rows(signed_in.get(link.experiment.get_absolute_url()))
    assert shared.headers["X-Robots-Tag"] == "noindex"
    assert "no-store" in shared.headers["Cache-Control"]


def test_a_link_shows_nothing_else_and_starts_no_work(client, user, link):
    user.username = "private-author"
    user.save()
    Experiment.objects.update(notes="private-note")
    for path in PATHS:
        page = client.get(link.get_absolute_url() + path)
        assert page.status_code == 200
        assert not re.search(f'private-(author|note)|{link.experiment.pk}|method="post"', page.text)
        assert client.post(link.get_absolute_url() + path).status_code == 405
    for path in ("activity/", "log", "rerun/", "sharing/"):
        assert client.get(link.get_absolute_url() + path).status_code == 404
    assert Experiment.objects.count() == 1


def test_every_link_on_a_shared_page_stays_within_the_share(client, link):
    url = link.get_absolute_url()
    for path in ("", "setup/", "cells/0/"):
        targets = re.findall(r'(?:href|action|hx-get)="([^"]+)"', client.get(url + path).text)
        assert {each for each in targets if not each.startswith((url, "?", "#", "/static/"))} == {"/"}


def test_the_reason_for_a_failure_stays_private(client, link):
    Experiment.objects.update(status="failed", failure="worker db-7.internal", verdicts=[])
    page = client.get(link.get_absolute_url())
    assert "This experiment failed" in page.text
    assert "db-7" not in page.text


def test_a_revoked_link_opens_nothing(client, signed_in, other_client, link):
    sharing = link.experiment.get_absolute_url() + "sharing/"
    assert f'value="http://testserver{link.get_absolute_url()}"' in signed_in.get(sharing).text
    assert link.token not in other_client.get(sharing).text
    assert other_client.post(f"{sharing}{link.pk}/revoke/").status_code == 403
    assert signed_in.post(f"{sharing}{link.pk}/revoke/").status_code == 302
    assert {client.get(link.get_absolute_url() + path).status_code for path in PATHS} == {404}


def test_a_link_cannot_be_revoked_through_another_experiment(other_client, other_user, submitted, link):
    own = submitted(ONE_RETRY, author=other_user)
    assert other_client.post(f"{own.get_absolute_url()}sharing/{link.pk}/revoke/").status_code == 404
    assert ShareLink.objects.exists()
