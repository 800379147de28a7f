import pytest
from django.contrib.auth import get_user
from django.test import Client

from experiments.accounts.links import sign_in_path
from tests.helpers import client_of


def test_a_link_signs_in_once(client, user):
    link = sign_in_path(user)

    assert client.get(link).url == "/"
    assert get_user(client) == user
    assert client.get(link).url == "/"
    latecomer = Client()
    assert "has been used" in latecomer.get(link, follow=True).text
    assert get_user(latecomer).is_anonymous


def test_a_link_works_only_for_its_own_active_user(client, user, other_user):
    link = sign_in_path(user)
    client.get(link.replace(f"/{user.pk}/", f"/{other_user.pk}/"))
    client.get(f"/sign-in/{10**30}/x/")
    user.is_active = False
    user.save()
    client.get(link)

    assert "_auth_user_id" not in client.session


@pytest.fixture
def try_password(user):
    user.set_password("right")
    user.save()

    def attempt(password, path="/sign-in/", **request):
        return Client().post(path, {"username": user.username, "password": password}, **request)

    return attempt


@pytest.mark.parametrize("path", ["/sign-in/", "/admin/login/"])
def test_five_wrong_passwords_lock_that_address_out(try_password, path):
    assert try_password("right").status_code == 302
    assert [try_password("wrong", path).status_code for _ in range(5)] == [200, 200, 200, 200, 429]

    assert "Too many wrong passwords" in try_password("right").text
    assert try_password("right", headers={"X-Forwarded-For": "192.0.2.9"}).status_code == 429
    assert try_password("right", REMOTE_ADDR="192.0.2.9").status_code == 302


def test_behind_a_proxy_the_address_that_it_saw_counts(try_password, settings):
    settings.QUEUELAB_BEHIND_PROXY = True
    for claimed in range(5):
        try_password("wrong", headers={"X-Forwarded-For": f"198.51.100.{claimed}, 192.0.2.1"})

    assert try_password("right", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 429
    assert try_password("right", headers={"X-Forwarded-For": "192.0.2.2"}).status_code == 302


def test_a_fragment_asked_for_after_signing_out_is_refused_without_leaving_the_page(client, signed_in):
    reply = client.get("/status/", headers={"HX-Request": "true"})

    assert (reply.status_code, reply.text) == (401, "")
    assert [each.get("/session/").status_code for each in (client, signed_in)] == [302, 200]


def test_a_form_sent_after_signing_out_is_kept_unless_it_is_forged_or_holds_a_password(db):
    browser = Client(enforce_csrf_checks=True)
    token = {"csrfmiddlewaretoken": browser.get("/sign-in/").cookies["queuelab_csrf"].value}

    kept = browser.post("/tokens/", token | {"name": '"><b>Typed'})
    forged = browser.post("/tokens/", {"csrfmiddlewaretoken": "a" * 32, "name": "Typed"})
    secret = browser.post("/password/", token | {"new_password1": "Typed"}, follow=True)

    assert 'name="name" value="&quot;&gt;&lt;b&gt;Typed"' in kept.text
    assert (kept.status_code, forged.status_code) == (403, 403)
    assert "Typed" not in forged.text + secret.text


def test_a_user_who_signed_in_by_link_sets_a_first_password(client, user):
    client.get(sign_in_path(user))

    assert "old_password" not in client.get("/password/").text
    assert client.post("/password/", dict.fromkeys(["new_password1", "new_password2"], "a long phrase")).url == "/"
    assert "old_password" in client.get("/password/").text
    assert Client().post("/sign-in/", {"username": user.username, "password": "a long phrase"}).url == "/"


def test_a_user_changes_their_own_password(try_password, user):
    def change(old, new):
        return client_of(user).post("/password/", {"old_password": old, "new_password1": new, "new_password2": new})

    assert "entered incorrectly" in change("wrong", "a long new phrase").text
    assert "too short" in change("right", "short").text
    assert change("right", "a long new phrase").url == "/"
    assert try_password("a long new phrase").status_code == 302
