"""A client of a QueueLab site's API, for the commands that talk to one."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, urlsplit

from engine.spec.errors import spec_error
from queuelab_site.commands.watch_screens import printable

TIMEOUT_SECONDS = 60
UPLOAD_TIMEOUT_SECONDS = 600  # The site stores the whole file before it answers.


class Server:
    """Raises OSError if it does not answer, and SpecError if it refuses. It follows no redirect with the token."""

    def __init__(self, url: str, token: str, flag: str = "--url") -> None:
        self.url, self._flag, self._headers = url, flag, {"Authorization": f"Bearer {token}"}
        try:
            parts = urlsplit(url)
            connect = {"http": HTTPConnection, "https": HTTPSConnection}[parts.scheme]
            self._connect = partial(connect, parts.hostname or "", parts.port, timeout=TIMEOUT_SECONDS)
            self._connect()
        except (KeyError, ValueError, HTTPException):
            raise spec_error((flag,), f"must be an address such as http://127.0.0.1:8000, not {url!r}") from None
        if not re.fullmatch(r"[!-~]+", token):
            raise spec_error(("QUEUELAB_TOKEN",), "must be a token as `queuelab token` prints it")

    def get(self, path: str, missing: str = "there is no such sandbox") -> Any:
        return self._request(self._connect(), "GET", path, None, {}, missing)

    def upload(self, path: str, file: Path) -> Any:
        """Sends the file as the body, a block at a time."""
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(file.stat().st_size)}
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(file.name, errors='replace')}"
        with file.open("rb") as body:
            return self._request(self._connect(timeout=UPLOAD_TIMEOUT_SECONDS), "POST", path, body, headers, "")

    def _request(
        self,
        connection: HTTPConnection,
        method: str,
        path: str,
        body: BinaryIO | None,
        headers: dict[str, str],
        missing: str,
    ) -> Any:
        try:
            connection.connect()
            with suppress(ConnectionError):  # A server may refuse a body before it has read it all.
                connection.request(method, f"/api/{path}", body, self._headers | headers)
            reply = connection.getresponse()
            # A proxy's refusal of a large body is a page.
            answer = json.loads(reply.read()) if reply.status < 500 and reply.status != 413 else {}
        except (OSError, HTTPException) as error:
            raise OSError(f"{self.url} is not answering ({getattr(error, 'strerror', None) or error})") from None
        except ValueError:
            raise spec_error((self._flag,), f"{self.url} does not answer as QueueLab's API does") from None
        finally:
            connection.close()
        if reply.status >= 500:
            raise OSError(f"{self.url} answered with the error {reply.status}")
        if reply.status not in (200, 201, 202):
            words = {
                401: "the server does not accept the token",
                404: missing,
                413: "the file is too large for the server",
            }
            detail = answer.get("detail")
            if isinstance(detail, list):
                detail = "; ".join(str(each.get("message")) for each in detail)
            raise spec_error((), words.get(reply.status) or printable(str(detail)))
        return answer


@contextmanager
def open_server(url: str, flag: str, token_name: str) -> Iterator[Server]:
    """The `serve` of this data folder needs no token from the user: one is made, and revoked afterwards."""
    url, token = url.strip().rstrip("/"), os.environ.get("QUEUELAB_TOKEN", "").strip()
    if url and token:
        yield Server(url, token, flag)
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "queuelab_site.settings")
    import django

    django.setup()
    from experiments.management.users import address_file, owner, site_address
    from experiments.models import ApiToken

    if token:
        yield Server(site_address(), token)
        return
    if not address_file().exists() or url not in ("", site_address()):
        start = "" if url else f"start `queuelab serve`, or give {flag} and "
        raise spec_error((), f"{start}put an API token of the server in QUEUELAB_TOKEN")
    row, token = ApiToken.issue(owner(), token_name)
    try:
        yield Server(site_address(), token)
    finally:
        row.delete()
