import pytest
from django.urls import reverse

from experiments.models import Sandbox, SavedPolicy, SavedScenario
from tests.sandbox.driving import spec


def url(name, box):
    return reverse(name, args=[box.id])


def test_a_sandbox_starts_from_a_saved_scenario_and_a_policy_of_the_library(signed_in):
    saved = SavedScenario.objects.create(name="Mine", spec={"jobs": 5, "job_types": [{"name": "ping", "rate": 1}]})

    reply = signed_in.post("/sandboxes/", {"name": "<i>Try", "scenario": saved.pk, "policy": "patient"}, follow=True)

    definition = Sandbox.objects.get().definition
    assert (definition.scenario, definition.policies[0].name) == (saved.definition, "Patient")
    assert "&lt;i&gt;Try" in reply.text
    assert "&lt;i&gt;Try" in signed_in.get("/sandboxes/").text


def test_the_form_says_why_a_scenario_is_too_large(signed_in):
    saved = SavedScenario.objects.create(name="Big", spec={"pools": [{"workers": 5000}]})

    reply = signed_in.post("/sandboxes/", {"name": "Try", "scenario": saved.pk})

    assert "the limit is 2,000 workers in a sandbox" in reply.text
    assert not Sandbox.objects.exists()


def test_the_list_takes_the_same_queries_however_long(signed_in, new_sandbox, django_assert_max_num_queries):
    for _ in range(12):
        new_sandbox()

    with django_assert_max_num_queries(6):
        assert signed_in.get("/sandboxes/").text.count("<tr>") == 13


def test_another_user_watches_and_cannot_act(queue, other_client, staff_client):
    queue.send()
    [job] = queue.receive()
    requests = [
        ("PATCH", "", {"running": False}),
        ("POST", "/jobs", {}),
        ("POST", "/incidents", {"kind": "crash"}),
        ("POST", "/receive", {}),
        ("DELETE", f"/receipts/{job['receipt']}", None),
        ("POST", "/dead-letters/send-back", {}),
        ("POST", "/reset", None),
        ("DELETE", "", None),
    ]

    queue.client = other_client
    assert {queue.request(*request).status_code for request in requests} == {403}
    assert queue.counts() == {"taken": 1}
    assert "Add a job" not in other_client.get(url("sandbox", queue)).text
    assert "Job 0" in other_client.get(url("sandbox-live", queue)).json()["parts"]["jobs"]
    queue.client = staff_client
    assert all(queue.request(*request).status_code < 300 for request in requests)


@pytest.mark.parametrize("query", ["job=99", "job=-1", "job=²", "job=" + "9" * 30, "page=99", "search=%00"])
def test_an_odd_query_still_shows_the_sandbox(queue, signed_in, query):
    queue.send()

    assert "Choose a job" in signed_in.get(f"{url('sandbox-live', queue)}?{query}").json()["parts"]["story"]


def test_an_outdated_sandbox_offers_to_run_again_save_and_reset(queue, signed_in):
    Sandbox.objects.update(engine_version="0")

    page = signed_in.get(url("sandbox", queue)).text

    assert "another version of the engine" in page
    assert "Run again on this engine" in page
    assert "Save as scenario" in page
    assert signed_in.get(url("sandbox-live", queue)).status_code == 409


def test_saving_keeps_the_scenario_and_its_policy_once(new_sandbox, signed_in, wait):
    box = new_sandbox(spec({"job_types": [{"rate": 2}]}, name="Mine", pools=[{"name": "own"}], delivery={"lease": 5}))
    wait(10)
    box.control(generating=False)
    box.incident("resize", pool="own", workers=0)
    box.send()
    box.receive()
    wait(5)

    for _ in range(2):
        reply = signed_in.post(url("sandbox-save", box), {"name": "Improvised"})

    saved, policy = SavedScenario.objects.last(), SavedPolicy.objects.get()
    scenario = saved.definition
    assert reply.url == f"/compare/?scenario={saved.pk}&policy={policy.pk}"
    assert (saved.name, policy.name, scenario.pools[0].name) == ("Improvised", "Mine", "own")
    assert [incident.kind for incident in scenario.incidents] == ["resize", "inject", "receive", "surge"]
    assert (scenario.duration, scenario.incidents[-1].factor) == (15.000005, 0)
    assert "is needed to receive" not in signed_in.get(reverse("scenario", args=[saved.pk])).text


@pytest.mark.parametrize(("name", "jobs", "words"), [("Empty", 0, "no job yet"), (" ", 1, "must not be empty")])
def test_what_cannot_be_saved_says_why(queue, signed_in, name, jobs, words):
    for _ in range(jobs):
        queue.send()

    assert words in signed_in.post(url("sandbox-save", queue), {"name": name}, follow=True).text
    assert not SavedScenario.objects.exists()


def test_a_running_incident_is_shown_however_many_have_followed_it(queue, signed_in, wait):
    queue.incident("stall", duration=600)
    for _ in range(101):
        queue.incident("inject", count=2)
    wait(1)

    shown = signed_in.get(url("sandbox-live", queue)).json()["window"]["incidents"]

    assert (len(shown), shown[0]["to_us"]) == (100, 600_000_001)
