"""What happens to an upload before any view sees it."""

from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler
from django.http import HttpRequest, HttpResponseBase, JsonResponse

from engine import SpecError
from engine.traces.content import check_size

View = Callable[[HttpRequest], HttpResponseBase]
FORM_BYTES = 1_000_000  # Room for the form around a file.
SPOOLED_BYTES = 256_000


def refuse_large_uploads(get_response: View) -> View:
    """By the header, before the check for CSRF would read all of it."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        length = request.META.get("CONTENT_LENGTH") or ""
        if request.path.startswith(("/traces/", "/api/traces")) and str(length).isdecimal():
            try:
                check_size(int(length) - FORM_BYTES)
            except SpecError as error:
                return JsonResponse({"detail": str(error)}, status=413)
        return get_response(request)

    return middleware


class NamelessFileUploadHandler(FileUploadHandler):
    """Django's temporary files have names, so a web process that is killed would leave them behind."""

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        self.file = SpooledTemporaryFile(SPOOLED_BYTES)  # noqa: SIM115

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.file.write(raw_data)

    def file_complete(self, file_size: int) -> "UploadedFile[bytes]":
        self.file.seek(0)
        return UploadedFile(self.file, self.file_name, self.content_type, file_size, self.charset)
