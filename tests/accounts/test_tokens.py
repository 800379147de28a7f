import pytest
from django.core.management import CommandError, call_command

from experiments.models import ApiToken


def status_with(client, secret):
    return client.get("/api/experiments", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked(signed_in, client):
    page = signed_in.post("/tokens/", {"name": "<b>CI</b>"}, follow=True)
    secret, token = page.context["secret"], ApiToken.objects.get()

    assert page.redirect_chain == [("/tokens/", 302)]
    assert secret in page.text
    assert "<b>CI" not in page.text
    assert secret not in signed_in.get("/tokens/").text
    assert secret not in str(ApiToken.objects.values().get())
    assert status_with(client, secret) == 200
    assert ApiToken.objects.get().last_used_at
    signed_in.post(f"/tokens/{token.pk}/revoke/")
    assert status_with(client, secret) == 401


def test_only_its_own_user_is_shown_a_new_token(signed_in, other_client):
    other_client.cookies.update(signed_in.post("/tokens/", {"name": "CI"}).cookies)

    assert other_client.get("/tokens/").context["secret"] == ""


def test_a_token_needs_a_name(signed_in):
    assert "is required" in signed_in.post("/tokens/", {"name": " "}).text
    assert not ApiToken.objects.exists()


def test_a_token_stops_with_its_user(client, user):
    secret = ApiToken.issue(user, "CI")[1]
    user.is_active = False
    user.save()

    assert status_with(client, secret) == 401


def test_the_command_prints_only_a_token_and_creates_the_owner(transactional_db, capsys):
    call_command("token")

    owner = ApiToken.user_of(capsys.readouterr().out.removesuffix("\n"))
    assert (owner.username, owner.is_superuser, owner.has_usable_password()) == ("owner", True, False)
    with pytest.raises(CommandError, match="no active user named"):
        call_command("token", user="nobody")
