"""Recording Prometheus: the recent history of the known exporters' metrics. It only runs queries."""

import argparse
import json
import math
import os
import statistics
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

from engine.importing.monitoring.exporters import DEPLOYMENT_LABELS, EXPORTERS, KNOWN_LABELS, identified
from engine.spec.errors import spec_error
from engine.units import listed, show_time
from queuelab_site.recording.addresses import shown
from queuelab_site.recording.session import Recorder, Session
from queuelab_site.recording.writer import MAX_TEXT

TOKEN_VARIABLE = "QUEUELAB_PROMETHEUS_TOKEN"
USER_VARIABLE, PASSWORD_VARIABLE = "QUEUELAB_PROMETHEUS_USER", "QUEUELAB_PROMETHEUS_PASSWORD"
USUAL_SECONDS = 86_400
MAX_STEPS = 2880
STEPS_IN_QUERY = 360  # Prometheus refuses more than 11,000, and a reply is held in memory.
MAX_REPLY_BYTES = 100_000_000
_USUAL_SCRAPE = 60
_TIMEOUT_SECONDS = 150  # Prometheus gives up on a query after 120.
_TRIES = 3


class _TooLargeError(OSError):
    """A query of a shorter range may succeed."""


class PrometheusRecorder(Recorder):
    connection_errors = ()  # There is nothing to wait for: history can be fetched again.

    def __init__(self, url: str, options: argparse.Namespace) -> None:
        super().__init__(url, options)
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("must be an address such as http://prometheus:9090")
        self._connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._host, self._port = parts.hostname, parts.port
        self._path = parts.path.rstrip("/").removesuffix("/api/v1").removesuffix("/graph").removesuffix("/query")
        self._headers = _authorization(unquote(parts.username or ""), unquote(parts.password or ""))
        self._select = (options.select or "").strip().removeprefix("{").removesuffix("}")
        self._numbers: dict[frozenset[tuple[str, str]], int] = {}
        self._warning: object = None  # The first of a range. Thanos and remote storage answer in part, with a warning.

    def record(self, session: Session) -> None:
        end, seconds = math.floor(time.time()), session.seconds or USUAL_SECONDS
        names = self._metrics(max(end - seconds, 0), end)
        interval = self._scrape_interval(names, end)
        step = interval * math.ceil(seconds / interval / MAX_STEPS)
        steps = int(min(seconds, end) / step)
        if steps < 2:
            raise spec_error(("--for",), f"must cover two scrapes, which are {show_time(interval)} apart")
        start = end - steps * step
        session.say(f"Fetching {len(names)} metrics from {shown(self.url)}, in steps of {show_time(step)}.")
        # Every metric of one range comes before the next range, so that a recording that is cut short is still whole.
        for first in range(0, steps + 1, STEPS_IN_QUERY):
            points = min(STEPS_IN_QUERY, steps + 1 - first)
            lines, self._warning = [], None
            for name in names:
                if session.is_over:
                    return
                lines += [self._line(each, step) for each in self._range(name, start + first * step, points, step)]
            _check_one_deployment(lines)
            for line in lines:
                session.writer.begin(start)
                session.writer.line("queuelab-metrics", **line)
            if self._warning:
                session.say(f"Some metrics may be missing. Prometheus warns: {str(self._warning)[:300]!r}")

    def _metrics(self, start: float, end: float) -> list[str]:
        matching = {"match[]": f"{{{self._select}}}"} if self._select else {}
        present = self._get("label/__name__/values", start=start, end=end, **matching)
        if names := sorted(identified(set(map(str, present)))):
            return names
        exporters = listed([each.title for each in EXPORTERS], most=len(EXPORTERS), joint="or")
        chosen = " that --select matches" * bool(self._select)
        raise OSError(f"{shown(self.url)} has no metrics of {exporters}{chosen} in that time")

    def _scrape_interval(self, names: list[str], end: float) -> float:
        """Steps shorter than this would only repeat samples."""
        for name in (name for name in names if not name.endswith("_bucket")):
            results = self._get("query", query=f"{self._selector(name)}[10m]", time=end)["result"]
            gaps = [later[0] - earlier[0] for each in results for earlier, later in pairwise(each["values"])]
            if gaps:
                return max(round(statistics.median(gaps)), 1)
        return _USUAL_SCRAPE

    def _selector(self, name: str) -> str:
        return f"{{__name__={json.dumps(name)}{self._select and ','}{self._select}}}"

    def _range(self, name: str, start: float, points: int, step: float) -> Iterator[dict[str, Any]]:
        try:
            end = start + (points - 1) * step
            yield from self._get("query_range", query=self._selector(name), start=start, end=end, step=step)["result"]
        except _TooLargeError:
            if points == 1:
                raise
            half = points // 2
            yield from self._range(name, start, half, step)
            yield from self._range(name, start + half * step, points - half, step)

    def _line(self, result: dict[str, Any], step: float) -> dict[str, Any]:
        """Other labels may hold anything, so a number stands for them."""
        number = self._numbers.setdefault(frozenset(result["metric"].items()), len(self._numbers))
        labels = {key: value[:MAX_TEXT] for key, value in result["metric"].items() if key in KNOWN_LABELS}
        points = result.get("values") or [[0, "NaN"]]
        first = points[0][0]
        values: list[float | None] = [None] * (round((points[-1][0] - first) / step) + 1)
        for moment, text in points:
            if math.isfinite(value := float(text)):
                values[round((moment - first) / step)] = int(value) if value.is_integer() else round(value, 6)
        return {"timestamp": first, "step": step, "series": number, "metric": labels, "values": values}

    def _get(self, endpoint: str, **parameters: Any) -> Any:
        status, body = self._answer(f"{self._path}/api/v1/{endpoint}?{urlencode(parameters)}")
        where = f"cannot record {shown(self.url)}"
        if status in (401, 403):
            variables = f"{TOKEN_VARIABLE}, or {USER_VARIABLE} and {PASSWORD_VARIABLE}"
            raise OSError(f"{where}: it refused the credentials (HTTP {status}). Set {variables}")
        if len(body) > MAX_REPLY_BYTES:
            raise _TooLargeError(f"{where}: it has too many series; choose some with --select")
        try:
            reply = json.loads(body)
            if reply["status"] == "success":
                self._warning = self._warning or next(iter(reply.get("warnings") or ()), None)
                return reply["data"]
        except (ValueError, KeyError, TypeError):
            raise OSError(f"{where}: its answer (HTTP {status}) is not that of Prometheus' API") from None
        kind = _TooLargeError if reply.get("errorType") in ("execution", "timeout") else OSError
        raise kind(f"{where}: Prometheus says {str(reply.get('error'))[:300]!r}")

    def _answer(self, path: str, tries: int = _TRIES) -> tuple[int, bytes]:
        """A redirection is not followed, since the credentials would go with it."""
        connection = self._connect(self._host, self._port, timeout=_TIMEOUT_SECONDS)
        try:
            connection.request("GET", path, headers=self._headers)
            response = connection.getresponse()
            return response.status, response.read(MAX_REPLY_BYTES + 1)
        except (OSError, HTTPException) as error:
            if tries > 1 and isinstance(error, ConnectionResetError | HTTPException):
                return self._answer(path, tries - 1)
            raise OSError(f"cannot record {shown(self.url)}: {error}") from None
        finally:
            connection.close()


def _authorization(user: str, password: str) -> dict[str, str]:
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        if not (token.isascii() and token.isprintable()):
            raise ValueError(f"{TOKEN_VARIABLE} has characters that no token has")
        return {"Authorization": f"Bearer {token}"}
    user, password = os.environ.get(USER_VARIABLE, user), os.environ.get(PASSWORD_VARIABLE, password)
    return {"Authorization": f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"} if user or password else {}


def _check_one_deployment(lines: list[dict[str, Any]]) -> None:
    values = defaultdict(set)
    for line in lines:
        for label in DEPLOYMENT_LABELS:
            if value := line["metric"].get(label):
                values[line["metric"].get("__name__"), label].add(value)
    for (_, label), several in values.items():
        if len(several) > 1:
            names, example = listed([repr(each) for each in sorted(several)]), f"{label}={json.dumps(min(several))}"
            raise spec_error(("--select",), f"the metrics mix the {label}s {names}; choose one, as with '{example}'")
