"""Series from JSON: replies of Prometheus and CloudWatch, and recordings of Prometheus."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np

from engine.importing.monitoring.series import Series

_SIGNS = re.compile(
    r'"resultType"\s*:\s*"(matrix|vector|scalar)"|"(MetricDataResults|Datapoints)"\s*:\s*\[|"errorType"\s*:\s*"'
    r'(bad_data|execution|timeout|canceled)"|"type": "queuelab-metrics"|"queuelab-recording".*"system": "prometheus"'
    r'|(^|"result"\s*:\s*)\[\s*\{\s*("metric"\s*:\s*\{|"values"\s*:\s*\[\s*\[\s*[\d.]+\s*,\s*")'
)
_STATISTICS = ("Sum", "Average", "Maximum")
_SPACE = re.compile(r"\s*")


class UnusableFileError(ValueError):
    """The message is for the user, and follows the file's name."""


def is_json_metrics(head: str) -> bool:
    # A job's arguments could hold any of the signs, so only the start of the file counts.
    return head.startswith(("{", "[")) and bool(_SIGNS.search(head[:400]))


def read_json(file: str, text: str) -> list[Series]:
    try:
        return [series for document in _documents(text) for series in _series_in(file, document)]
    except UnusableFileError:
        raise
    except json.JSONDecodeError as error:
        raise UnusableFileError(f"is not valid JSON: {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise UnusableFileError(f"is not laid out as Prometheus or CloudWatch reply ({str(error)[:80]})") from None


def _documents(text: str) -> Iterator[Any]:
    """One, or several in a row, as pages that were appended to a file are."""
    decoder, place = json.JSONDecoder(), 0
    while (place := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, place = decoder.raw_decode(text, place)
        except json.JSONDecodeError:
            if text.startswith('{"type": "queuelab-', place) and "\n" not in text[place:]:
                return  # A recorder was killed in mid-line.
            raise
        yield from document if isinstance(document, list) else [document]


def _series_in(file: str, document: dict[str, Any]) -> Iterator[Series]:
    if document.get("type") == "queuelab-metrics":
        values = np.array(document["values"], dtype=float).reshape(-1)
        times = _even_times(float(document["timestamp"]), float(document["step"]), len(values))
        yield _named(file, document["metric"] | {"series": document["series"]}, times, values)
    elif "MetricDataResults" in document:
        yield from _metric_data(file, document["MetricDataResults"])
    elif "Datapoints" in document:
        yield from _metric_statistics(file, str(document["Label"]), document["Datapoints"])
    elif "metric" in document:
        yield _prometheus_series(file, document)
    elif not str(document.get("type")).startswith("queuelab-"):
        yield from _prometheus(file, document)


@lru_cache(maxsize=64)
def _even_times(start: float, step: float, points: int) -> Any:
    return start + step * np.arange(points, dtype=float)


def _prometheus(file: str, reply: dict[str, Any]) -> Iterator[Series]:
    if reply.get("status") == "error":
        raise UnusableFileError(f"holds an error from Prometheus, and no data: {str(reply.get('error'))[:200]!r}")
    if any("truncated" in warning for warning in reply.get("warnings") or ()):
        raise UnusableFileError("was truncated by Prometheus, so jobs are missing; query again with no limit")
    data = reply.get("data", reply)
    if data["resultType"] != "matrix":
        raise UnusableFileError("shows a single moment; save the reply of /api/v1/query_range")
    for result in data["result"]:
        yield _prometheus_series(file, result)


def _prometheus_series(file: str, result: dict[str, Any]) -> Series:
    if "histograms" in result:
        raise UnusableFileError("holds native histograms; query their histogram_quantile() and histogram_avg() instead")
    times, values = np.array(result["values"], dtype=float).reshape(-1, 2).T
    return _named(file, result["metric"], times, values)


def _named(file: str, metric: dict[str, Any], times: Any, values: Any) -> Series:
    labels = {key: str(value) for key, value in metric.items()}
    return Series(file, labels.pop("__name__", ""), labels, times, values)


def _metric_data(file: str, results: list[dict[str, Any]]) -> Iterator[Series]:
    for result in results:
        label = str(result.get("Label") or result["Id"])
        if (status := result.get("StatusCode")) in ("InternalError", "Forbidden"):
            raise UnusableFileError(f"has no data for {label[:120]!r}: CloudWatch answered {status}")
        yield _cloudwatch(file, label, str(result.get("Id")), result["Timestamps"], result["Values"])


def _metric_statistics(file: str, label: str, points: list[dict[str, Any]]) -> Iterator[Series]:
    points = [point | point.get("ExtendedStatistics", {}) for point in points]
    for statistic in points[0] if points else ():
        if statistic in _STATISTICS or re.fullmatch(r"p\d\d", statistic):
            times, values = [point["Timestamp"] for point in points], [point[statistic] for point in points]
            yield _cloudwatch(file, f"{label} {statistic}", "", times, values)


def _cloudwatch(file: str, label: str, query: str, times: list[Any], values: list[Any]) -> Series:
    pairs = np.array([(_epoch(time), value) for time, value in zip(times, values, strict=True)], dtype=float)
    seconds, numbers = pairs.reshape(-1, 2).T
    return Series(file, label, {"id": query}, seconds, numbers, "cloudwatch")


def _epoch(time: str | float) -> float:
    if not isinstance(time, str):
        return time
    moment = datetime.fromisoformat(time)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
