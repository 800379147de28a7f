"""What a series' own name says: a metric with its labels, a simple query of one, or a CloudWatch label."""

import re
from dataclasses import dataclass, field

from engine.importing.monitoring.exporters import LAMBDA, SQS, Exporter, identified
from engine.spec.values import parse_time

_LABEL = re.compile(r'(\w+)\s*=\s*"((?:[^"\\]|\\.)*)"')
_SELECTOR = r'(?P<metric>[a-zA-Z_:][\w:]*)?\s*(?P<labels>\{(?:[^"{}]|"(?:[^"\\]|\\.)*")*\})?'
_GROUPING = re.compile(r"\s*\b(?:by|without)\s*\([\w\s,]*\)")
_PLAIN = re.compile(_SELECTOR)
_RANGE = re.compile(rf"(?P<function>i?rate|increase)\(\s*{_SELECTOR}\s*\[(?P<window>(?:\d+(?:ms|[smhdw]))+)\]\s*\)")
_SUM = re.compile(r"(?:sum|max(?=\s*\([^(]*$))\s*\(\s*(.*?)\s*\)")
_QUANTILE = re.compile(r"histogram_quantile\(\s*0?\.(\d\d?)\s*,\s*(.*?)\s*\)")
_STATISTIC = re.compile(r"(?<![a-z])(sum|average|avg|mean|max(?:imum)?|min(?:imum)?|samplecount|p\d\d)(?![a-z\d])")
_LONGEST = 2000


@dataclass(frozen=True)
class Query:
    metric: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    window: float | None = None  # Its values are the counter's rise in so many seconds.
    percentile: str = ""  # Such as "p95".


def as_query(name: str) -> Query:
    """Grafana names a series by its metric and labels, or by its query. Any other name has no metric."""
    text, percentile = _GROUPING.sub("", name[:_LONGEST]).strip(), ""
    if quantile := _QUANTILE.fullmatch(text):
        text, percentile = quantile[2], f"p{quantile[1]:0<2}"
    if summed := _SUM.fullmatch(text):
        text = summed[1]
    match = _RANGE.fullmatch(text) or _PLAIN.fullmatch(text)
    if not match:
        return Query()
    labels = {key: re.sub(r"\\(.)", r"\1", value) for key, value in _LABEL.findall(match["labels"] or "")}
    window = None if match.re is _PLAIN else parse_time(match["window"]) if match["function"] == "increase" else 1
    return Query(labels.pop("__name__", match["metric"] or ""), labels, window, percentile)


@dataclass(frozen=True)
class CloudWatchName:
    exporter: Exporter
    metric: str
    statistic: str  # "sum", "mean", "max", "min", "sam" (a count of samples), "p95", or empty.
    subject: str  # The queue or function, if the label has it.


def as_cloudwatch(label: str, query_id: str = "") -> CloudWatchName | None:
    """By default a label is the metric's name, beside whatever else differs among the queries."""
    words = label.split()
    for exporter in (SQS, LAMBDA):
        if metric := next((word for word in words if word in exporter.metrics), None):
            rest = [word for word in words if word != metric and not word.startswith("AWS/")]
            said = [word for word in rest if _STATISTIC.fullmatch(word.lower())]
            found = _STATISTIC.search(" ".join([*said, query_id]).lower())
            statistic = "" if not found else "mean" if found[1] in ("average", "avg", "mean") else found[1][:3]
            return CloudWatchName(exporter, metric, statistic, " ".join(word for word in rest if word not in said))
    return None


def names_a_metric(name: str) -> bool:
    """Lambda's, such as Duration and Errors, are too common as words to count."""
    query, cloudwatch = as_query(name), as_cloudwatch(name)
    return bool(query.labels or identified([query.metric]) or (cloudwatch and cloudwatch.exporter is SQS))
