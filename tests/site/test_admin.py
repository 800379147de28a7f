import json

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.contenttypes.models import ContentType
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from experiments.models import (
    ApiToken,
    Event,
    Experiment,
    FilePart,
    ReplayQuestion,
    SavedPolicy,
    SavedScenario,
    TraceImport,
    Worker,
)
from experiments.traces import library
from tests.helpers import SMALL
from tests.sandbox.driving import paused_sandbox
from tests.schedules.scheduling import new_schedule, run


def url(model, action, *args):
    return reverse(f"admin:experiments_{model._meta.model_name}_{action}", args=args)


def test_every_model_can_be_listed_searched_and_opened(staff_client, finished, user):
    trace = library.add(user, b"at,duration\n0,1\n", "<i>Odd", library.Upload())
    experiment = finished(SMALL | {"name": "<i>Odd</i>"})
    finished({"scenario": {"trace": {"id": str(trace.pk)}}})
    experiment.share_links.create(author=user)
    ApiToken.issue(user, "CI")
    Worker.objects.create(name="box", engine_version="1", threads=1)
    paused_sandbox(user)
    ReplayQuestion.objects.create(experiment=experiment, question={"kind": "outline", "cell": 0}, answer=b"")
    SavedPolicy.objects.create(name="Plain")
    SavedScenario.objects.create(name="Small", spec=SMALL["scenario"])
    run(new_schedule(user, name="<i>Odd</i>"))
    TraceImport.objects.create(name="<i>Odd", expires_at=timezone.now())

    # A file's parts may hold secrets.
    for model in {*apps.get_app_config("experiments").get_models()} - {FilePart}:
        listing = url(model, "changelist")
        for address in (
            listing,
            f"{listing}?q=odd",
            f"{listing}?q={'a+' * 1500}",
            url(model, "change", model.objects.first().pk),
        ):
            page = staff_client.get(address)
            assert page.status_code == 200, address
            assert "<i>Odd" not in page.text
    events = staff_client.get(url(Event, "changelist"), {"experiment__id__exact": experiment.pk})
    assert events.context["cl"].result_count == experiment.events.count()


def lists():
    return {
        reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist"): admin.site.get_model_admin(model)
        for model in apps.get_models()
        if admin.site.is_registered(model)
    }


def test_no_list_fails_on_a_long_search_or_an_absurd_date(staff_client, user):
    Client().post("/sign-in/", {"username": user.username, "password": "wrong"})
    dates = [{"year": year} for year in (0, 1, 9999, 10**4, 10**30, "x")] + [{"year": 9999, "month": 12, "day": 31}]
    dates += [{"month": 10**30}, {"year": 2020, "month": 10**30}, {"year": 2020, "day": 10**30}]

    for address, options in lists().items():
        queries = [{"q": "a " * 1500}, {"id__in": 10**30}, {"p": 10**30}, {"o": 10**30}]
        if field := options.date_hierarchy:
            queries += [{f"{field}__{part}": value for part, value in date.items()} for date in dates]
        for query in queries:
            assert staff_client.get(address, query, follow=True).status_code == 200, (address, query)


@pytest.mark.parametrize("row_id", ["x", "", "9" * 30, "1.5", "\0"])
def test_no_action_fails_on_a_row_id_that_cannot_exist(staff_client, row_id):
    refused = 0
    for address in lists():
        page = staff_client.post(address, {"action": "delete_selected", "_selected_action": row_id}, follow=True)
        assert page.status_code == 200, address
        refused += "There is no such row" in page.text
    assert refused > 10


def test_view_on_site_finds_a_row_or_else_nothing(staff_client, submitted):
    experiment = submitted()
    address = f"/admin/r/{ContentType.objects.get_for_model(experiment).pk}/"

    assert staff_client.get(f"{address}{experiment.pk}/").url.endswith(experiment.get_absolute_url())
    assert staff_client.get(f"{address}1/").status_code == 404


def test_only_the_name_and_notes_of_an_experiment_change(staff_client, submitted):
    experiment = submitted()

    staff_client.post(url(Experiment, "change", experiment.pk), {"name": "New", "spec": "{}", "status": "done"})

    stored = Experiment.objects.get()
    assert (stored.name, stored.status, stored.spec) == ("New", "queued", experiment.spec)
    assert staff_client.post(url(Event, "delete", experiment.events.get().pk), {"post": "yes"}).status_code == 403


def test_experiments_can_be_cancelled_run_again_and_deleted(staff_client, submitted):
    experiment = submitted()

    def act(action):
        data = {"action": action, "_selected_action": experiment.pk, "post": "yes"}
        staff_client.post(url(Experiment, "changelist"), data)
        return list(Experiment.objects.values_list("status", flat=True))

    assert act("cancel") == ["cancelled"]
    assert act("run_again") == ["queued", "cancelled"]
    assert act("delete_selected") == ["queued"]


@pytest.mark.parametrize(
    ("model", "spec", "error"),
    [
        (SavedPolicy, '{"order": "best"}', "order: must be"),
        (SavedPolicy, '{"retry": {"curve": "list"}}', "retry.delays"),
        (SavedPolicy, "[1]", "must be a table"),
        (SavedPolicy, "{", "valid JSON"),
        pytest.param(SavedPolicy, "9" * 5000, "valid JSON", id="huge"),
        pytest.param(SavedPolicy, "[" * 100_000, "valid JSON", id="deep"),
        (SavedScenario, '{"jobs": -1}', "jobs: must be"),
    ],
)
def test_a_bad_spec_is_refused(staff_client, model, spec, error):
    page = staff_client.post(url(model, "add"), {"name": "Bad", "spec": spec})

    assert error in page.text
    assert not model.objects.exists()


def test_a_saved_scenario_can_be_added(staff_client):
    staff_client.post(url(SavedScenario, "add"), {"name": "Small", "spec": json.dumps(SMALL["scenario"])})

    assert SavedScenario.objects.get().definition.jobs == 300
