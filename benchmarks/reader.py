"""The owner of a running site, signed in as a browser would be."""

import time
from http import HTTPStatus
from urllib.parse import urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from tests.deployment.site import Site


class Reader:
    def __init__(self, site: Site) -> None:
        self.site, self._opener = site, build_opener(HTTPCookieProcessor(), ProxyHandler({}))
        self.get(urlsplit(site.run("link").stdout.strip()).path)

    def get(self, path: str) -> None:
        """Asks again while a worker is still to answer. Raises on an error."""
        while True:
            with self._opener.open(self.site.url + path) as response:
                response.read()
            if response.status != HTTPStatus.ACCEPTED:
                return
            time.sleep(0.05)
