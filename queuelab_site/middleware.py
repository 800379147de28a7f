from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django_htmx.middleware import HtmxDetails

View = Callable[[HttpRequest], HttpResponseBase]

CSRF_FIELD = "csrfmiddlewaretoken"
# Plotly needs inline styles to lay a chart out, and blob: to save one as an image.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def content_security_policy(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        return response

    return middleware


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    """Every view needs a signed-in user unless it is marked `login_not_required`."""

    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        if HtmxDetails(request):
            # A redirect would put the sign-in page inside the fragment. site.js asks the user to sign in.
            return HttpResponse(status=401)
        if fields := _fields_to_keep(request):
            return render(request, "accounts/signed_out.html", {"fields": fields}, status=403)
        return super().handle_no_permission(request, view_func)


def _fields_to_keep(request: HttpRequest) -> list[tuple[str, str]]:
    """Of a form that was sent after its session ended. It has passed the CSRF check, so it is one of this site's."""
    if CSRF_FIELD not in request.POST or any("password" in name for name in request.POST):
        return []
    return [(name, value) for name, values in request.POST.lists() for value in values]
