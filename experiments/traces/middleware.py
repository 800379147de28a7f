"""Refuses too large an upload by its header, before the check for CSRF would read all of it."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase, JsonResponse

from engine import SpecError
from engine.traces.content import check_size

View = Callable[[HttpRequest], HttpResponseBase]
FORM_BYTES = 1_000_000  # Room for the form around a file.


def refuse_large_uploads(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        length = request.META.get("CONTENT_LENGTH") or ""
        if request.path.startswith(("/traces/", "/api/traces")) and str(length).isdecimal():
            try:
                check_size(int(length) - FORM_BYTES)
            except SpecError as error:
                return JsonResponse({"detail": str(error)}, status=413)
        return get_response(request)

    return middleware
