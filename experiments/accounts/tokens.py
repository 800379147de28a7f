"""The page on which users manage their own API tokens."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from experiments.accounts import SignedInRequest
from experiments.models import ApiToken

NEW_SECRET = "queuelab_new_token"


class TokenForm(forms.Form):
    name = forms.CharField(max_length=120)


@require_http_methods(["GET", "POST"])
@never_cache
def tokens(request: SignedInRequest) -> HttpResponse:
    form = TokenForm(request.POST if request.method == "POST" else None)
    response: HttpResponse
    if form.is_valid():
        # A redirect, so that a reload makes no second token. The secret goes by cookie, as the server never stores it.
        response = redirect("tokens")
        secret = ApiToken.issue(request.user, form.cleaned_data["name"])[1]
        response.set_cookie(
            NEW_SECRET,
            secret,
            max_age=60,
            path=request.path,
            secure=request.is_secure(),
            httponly=True,
            samesite="Strict",
        )
        return response
    secret = request.COOKIES.get(NEW_SECRET, "")
    is_own = request.user.api_tokens.filter(digest=ApiToken.digest_of(secret)).exists()
    context = {"form": form, "secret": secret if is_own else "", "tokens": request.user.api_tokens.all()}
    response = render(request, "accounts/tokens.html", context)
    if secret:
        response.delete_cookie(NEW_SECRET, path=request.path)
    return response


@require_POST
def revoke_token(request: SignedInRequest, token_id: int) -> HttpResponse:
    token = get_object_or_404(request.user.api_tokens, pk=token_id)
    token.delete()
    messages.success(request, f"The token “{token}” no longer works.")
    return redirect("tokens")
