import pytest


@pytest.mark.parametrize(
    ("path", "allowed"), [("/api/experiments", "GET, POST"), ("/api/openapi.json", "GET, HEAD")], ids=["list", "schema"]
)
def test_a_wrong_method_is_refused_in_json(api, path, allowed):
    reply = api.put(path, {})

    assert (reply.status_code, reply["Allow"]) == (405, allowed)
    assert reply.json() == {"detail": f"This path does not take PUT. It takes {allowed}."}


@pytest.mark.parametrize("path", ["/api/", "/api/nothing"])
def test_a_path_that_is_not_there_is_refused_in_json(api, path):
    reply = api.get(path)

    assert (reply.status_code, "/api/docs lists them" in reply.json()["detail"]) == (404, True)


def test_a_broken_form_is_refused_in_json(api):
    reply = api.post("/api/traces", "x", content_type="multipart/form-data")

    assert (reply.status_code, "cannot be read" in reply.json()["detail"]) == (400, True)


def test_the_openapi_document_takes_a_token(api, client):
    assert "/api/schedules" in api.get("/api/openapi.json").json()["paths"]
    for headers in {}, {"Authorization": "Bearer wrong"}:
        reply = client.get("/api/openapi.json", headers=headers)
        assert (reply.status_code, "Send a valid token" in reply.json()["detail"]) == (401, True)
