import json

import pytest

import engine
from engine.files import dumps
from engine.results.markdown import markdown
from engine.results.spreadsheet import result_csv
from experiments.models import Experiment
from tests.helpers import SMALL, client_of, run_waiting_pieces

URL = "/api/experiments"


def test_submit_follow_and_read_the_result(api):
    reply = api.post(URL, SMALL)
    accepted, address = reply.json(), reply.headers["Location"]
    assert (reply.status_code, accepted["status"], accepted["author"]) == (202, "queued", "ada")
    assert accepted["url"] == f"http://testserver/experiments/{accepted['id']}/"
    assert (api.get(address).json()["progress"], api.get(address).json()["result"]) == (0, None)

    run_waiting_pieces()

    expected = engine.run(engine.parse(engine.Experiment, SMALL)).model_dump_json()
    assert api.get(f"{address}/result").text == expected
    assert api.get(address).json()["result"] == json.loads(expected)
    assert api.get(f"{address}/spec").json() == SMALL
    assert api.post(f"{address}/cancel").status_code == 409


def test_the_result_is_also_markdown_and_csv(api, submitted):
    experiment = submitted()
    address = f"/api/experiments/{experiment.pk}/result"
    assert api.get(f"{address}.md").status_code == 409
    run_waiting_pieces()
    result = engine.run(experiment.definition)
    assert api.get(f"{address}.md").text == markdown(experiment.definition, result)
    assert api.get(f"{address}.csv").text == result_csv(result.cells)


def test_the_body_may_be_a_toml_file(api):
    text, _ = dumps(engine.parse(engine.Experiment, SMALL))

    assert api.post(URL, text, content_type="application/toml").json()["name"] == SMALL["name"]


@pytest.mark.parametrize(
    ("body", "field", "message"),
    [
        ("", "scenario", "is required"),
        ("{", "", "not valid JSON"),
        (b"\xff", "", "not UTF-8"),
        ('{"a":' * 100_000, "", "not valid JSON"),
        ('{"name": "a", "name": "b"}', "", "given twice"),
        (SMALL | {"name": "a\0"}, "name", "control characters"),
        (SMALL | {"replications": float("nan")}, "replications", "must"),
        (SMALL | {"replications": 10**7}, "replications", "the limit is"),
        (SMALL | {"\ud800": 1}, "", "must"),
        (SMALL | {"vary": {"policy.ordr": ["fifo"]}}, "vary.policy.ordr", "did you mean"),
    ],
    ids=lambda value: str(value)[-24:].encode("unicode_escape").decode(),
)
def test_a_bad_body_gets_422(api, body, field, message):
    reply = api.post(URL, body)

    assert reply.status_code == 422
    assert reply.json()["detail"][0]["field"] == field
    assert message in reply.json()["detail"][0]["message"]
    assert not Experiment.objects.exists()


def test_a_path_in_a_spec_is_not_read(api, tmp_path):
    (tmp_path / "trace.csv").write_text("arrival,duration\n0,1\n")

    assert api.post(URL, {"scenario": {"trace": {"file": str(tmp_path / "trace.csv")}}}).status_code == 422


def test_too_large_a_body_or_key_is_refused(api, settings):
    assert (
        api.post(URL, SMALL, headers={"Idempotency-Key": "k" * 201}).json()["detail"][0]["field"] == "Idempotency-Key"
    )
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100
    assert api.post(URL, SMALL).status_code == 413


def test_the_list_is_paged_newest_first(api, submitted, django_assert_max_num_queries):
    for number in range(5):
        last = submitted(SMALL | {"name": str(number)})
    api.post(f"{URL}/{last.pk}/cancel")

    with django_assert_max_num_queries(3):
        page = api.get(URL, {"limit": 3, "offset": 1}).json()

    assert ([item["name"] for item in page["items"]], page["count"]) == (["3", "2", "1"], 5)
    assert [item["name"] for item in api.get(URL, {"status": "cancelled"}).json()["items"]] == ["4"]
    for name, value in (("limit", 0), ("limit", 1001), ("offset", 10**30), ("status", "lost")):
        assert api.get(URL, {name: value}).json()["detail"][0]["field"] == name


def test_cancelling_twice_is_harmless(api, submitted):
    address = f"{URL}/{submitted().pk}"

    assert [api.post(f"{address}/cancel").json()["status"] for _ in range(2)] == ["cancelled"] * 2
    assert [event["kind"] for event in api.get(f"{address}/events").json()["items"]] == ["queued", "cancelled"]
    assert "Cancelled by ada." in api.get(f"{address}/log").text


def test_edit_and_delete(api, submitted):
    address = f"{URL}/{submitted().pk}"

    edited = api.patch(address, {"notes": "Ship it."}).json()
    assert (edited["name"], edited["notes"]) == (SMALL["name"], "Ship it.")
    assert api.patch(address, {}).json() == edited
    assert api.patch(address, {"status": "done"}).status_code == 422
    assert api.delete(address).status_code == 204
    assert api.get(address).status_code == api.get(f"{URL}/not-an-id").status_code == 404


def test_share_links_open_until_revoked(api, client, submitted):
    links = f"{URL}/{submitted().pk}/share-links"
    link = api.post(links).json()

    assert api.get(links).json()["items"] == [link]
    assert client.get(link["url"]).status_code == 200
    assert api.delete(f"{URL}/{submitted().pk}/share-links/{link['id']}").status_code == 404
    assert api.delete(f"{links}/{link['id']}").status_code == 204
    assert client.get(link["url"]).status_code == 404


def test_a_session_needs_a_csrf_token_and_does_not_excuse_a_bad_bearer_token(user):
    browser = client_of(user, enforce_csrf_checks=True)

    assert browser.get(URL).status_code == 200
    assert browser.post(URL, SMALL, content_type="application/json").status_code == 403
    assert browser.get(URL, headers={"Authorization": "Bearer wrong"}).status_code == 401


@pytest.mark.parametrize(
    ("notes", "is_taken"),
    [("n" * 20_000, True), ("n" * 20_001, False), ("a\0b", False)],
    ids=["longest", "longer", "null"],
)
def test_the_api_and_the_form_take_the_same_notes(api, signed_in, submitted, notes, is_taken):
    experiment = submitted()
    patched = api.patch(f"/api/experiments/{experiment.pk}", {"notes": notes})
    posted = signed_in.post(f"{experiment.get_absolute_url()}notes/", {"name": "Noted", "notes": notes})
    assert (patched.status_code, posted.status_code) == ((200, 302) if is_taken else (422, 200))
