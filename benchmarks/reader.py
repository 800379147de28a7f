"""The owner of a running site, signed in as a browser would be."""

import time
from collections.abc import Mapping
from http import HTTPStatus
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from tests.builder.forms import inputs_of
from tests.deployment.site import Site

BOUNDARY = "between-the-fields"


class Reader:
    def __init__(self, site: Site) -> None:
        self.site, self._cookies = site, CookieJar()
        self._opener = build_opener(HTTPCookieProcessor(self._cookies), ProxyHandler({}))
        self.get(urlsplit(site.run("link").stdout.strip()).path)

    def get(self, path: str) -> bytes:
        """Asks again while a worker is still to answer. Raises on an error."""
        while True:
            with self._opener.open(self.site.url + path) as response:
                content: bytes = response.read()
            if response.status != HTTPStatus.ACCEPTED:
                return content
            time.sleep(0.05)

    def fill_in(self, path: str, typed: dict[str, str]) -> str:
        """Opens a form, and sends it with these values over its own."""
        return self.post(path, dict(inputs_of(self.get(path).decode()).lists()) | typed)

    def post(self, path: str, fields: Mapping[str, object]) -> str:
        """Gives the path that it leads to."""
        return self._send(path, urlencode(fields, doseq=True).encode(), "application/x-www-form-urlencoded")

    def upload(self, file: Path) -> str:
        field = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
        start = f'{field}"save"\r\n\r\n1\r\n{field}"file"; filename="{file.name}"\r\n\r\n'
        body = start.encode() + file.read_bytes() + f"\r\n--{BOUNDARY}--\r\n".encode()
        return self._send("/traces/new/", body, f"multipart/form-data; boundary={BOUNDARY}")

    def _send(self, path: str, body: bytes, content_type: str) -> str:
        token = next(str(each.value) for each in self._cookies if "csrf" in each.name)
        request = Request(self.site.url + path, body, {"Content-Type": content_type, "X-CSRFToken": token})
        with self._opener.open(request) as response:
            response.read()
        reached = str(response.url).removeprefix(self.site.url)
        assert reached != path, f"{path} refused its form"
        return reached
