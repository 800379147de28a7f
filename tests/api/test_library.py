import re

import pytest

from tests.helpers import SMALL


@pytest.mark.parametrize(
    ("path", "spec", "change"),
    [("/api/scenarios", SMALL["scenario"], {"seed": 2}), ("/api/policies", {"order": "sjf"}, {"order": "lifo"})],
)
def test_create_list_replace_and_delete(api, path, spec, change):
    created = api.post(path, {"name": "First", "spec": spec})
    address = f"{path}/{created.json()['id']}"
    assert (created.status_code, created.json()["version"], created.json()["author"]) == (201, 1, "ada")

    assert api.put(address, {"name": "Second", "spec": spec | change}).json()["version"] == 2
    assert api.get(address).json()["spec"] == spec | change
    assert [item["name"] for item in api.get(path).json()["items"]] == ["Second"]
    assert api.delete(address).status_code == 204
    assert api.get(address).status_code == api.get(f"{path}/{10**30}").status_code == 404


@pytest.mark.parametrize(
    ("path", "spec", "field"),
    [
        ("/api/policies", {"order": "best"}, "spec.order"),
        ("/api/policies", {"retry": {"curve": "list"}}, "spec.retry.delays"),
        ("/api/scenarios", SMALL["scenario"] | {"jobs": 2 * 10**9}, "spec.jobs"),
    ],
)
def test_a_bad_spec_is_named(api, path, spec, field):
    reply = api.post(path, {"name": "Bad", "spec": spec})

    assert (reply.status_code, reply.json()["detail"][0]["field"]) == (422, field)
    assert api.get(path).json()["count"] == 0


def test_the_openapi_document_is_whole_and_describes_the_spec(signed_in):
    document = signed_in.get("/api/openapi.json")
    schemas = document.json()["components"]["schemas"]

    assert set(re.findall(r'"#/components/schemas/([^"]+)"', document.text)) <= set(schemas)
    assert "max_attempts" in schemas["SpecRetry"]["properties"]
