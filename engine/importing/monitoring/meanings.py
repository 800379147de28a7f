"""What each series measures: as the user says, or as its name shows. Nothing is told from the look of a legend."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.importing.monitoring.exporters import DEPLOYMENT_LABELS, EXPORTERS, LAMBDA, SQS, Exporter, identified
from engine.importing.monitoring.names import Query, as_cloudwatch, as_query
from engine.importing.monitoring.series import Meaning, Series
from engine.spec.errors import Problem, SpecError, spec_error, unknown
from engine.units import listed

FLAG = ("--series",)
IGNORE = "ignore"
_HISTOGRAMS = [f"{what}_{part}" for what in ("run", "wait") for part in ("bucket", "sum", "count")]
JOB_COUNTS = ("arrivals", "sent", "attempts", "done", "batches")  # From the best sign of arrivals to the worst.
COUNTED = (*JOB_COUNTS, "failed", "retried", "lost", "failed_batches", *_HISTOGRAMS)
_TIMED = [f"{what}_{figure}" for what in ("run", "wait", "latency") for figure in ("mean", "p50", "p90", "p95", "p99")]
_TIMED += ["age"]
_PLAIN = ("fail_rate", "backlog", "busy", "workers", "slots", IGNORE)
_PER = {"/s": 1, "/min": 1 / 60, "/h": 1 / 3600}
_MEANING = re.compile(r"(\w+?)(/s|/min|/h|/step|_total|_ms|_s|)")
_TYPE_LABELS = ("name", "task", "job_name", "class", "worker")
_EXAMPLES = "arrivals/s, done/min, failed/step, sent_total, run_p95_ms, wait_mean_s, backlog, workers or ignore"

Understood = list[tuple[Series, Meaning]]


@dataclass(frozen=True)
class _Rule:
    text: str
    pattern: re.Pattern[str]
    role: str
    unit: str
    subject: str

    def match(self, series: Series) -> re.Match[str] | None:
        names = (series.title, series.name, series.labels.get("id"), series.file, series.file.rpartition("/")[2])
        return next(filter(None, (self.pattern.fullmatch(name[:2000]) for name in names if name)), None)


def _rule(text: str) -> _Rule:
    name, _, said = map(str.strip, text.rpartition("="))
    meaning, _, subject = map(str.strip, said.partition(":"))
    match = _MEANING.fullmatch(meaning)
    if not name or not match or name.count("*") > 2:
        raise spec_error(FLAG, f'must be like "Jobs in=arrivals/s; Depth=backlog", not {text.strip()[:120]!r}')
    role, unit = match.groups()
    if role not in (*COUNTED, *_TIMED, *_PLAIN):
        raise spec_error(FLAG, unknown("meaning", role, (*COUNTED, *_TIMED, *_PLAIN)))
    if unit and unit not in ((*_PER, "/step", "_total") if role in COUNTED else ("_ms", "_s") * (role in _TIMED)):
        raise spec_error(FLAG, f"{role} cannot be in {unit}")
    return _Rule(name, re.compile("(.*)".join(map(re.escape, name.split("*"))), re.IGNORECASE), role, unit, subject)


def understood(every: Sequence[Series], told: str | None) -> Understood:
    """The series that are of use. One that can be neither told nor left out is a question for the user."""
    rules = [_rule(text) for text in (told or "").split(";") if text.strip()]
    for rule in rules:
        if not any(map(rule.match, every)):
            raise spec_error(FLAG, unknown("series", rule.text, {each.title: None for each in every[:1000]}))
    queries = {
        each: Query(each.name, each.labels) if each.origin == "prometheus" else as_query(each.name) for each in every
    }
    known = identified({query.metric for query in queries.values()})
    ruled = {each: next((rule for rule in rules if rule.match(each)), None) for each in every}
    titles = Counter(role for role, _ in {(rule.role, each.title) for each, rule in ruled.items() if rule})
    found, unclear = Understood(), []
    for series, query in queries.items():
        own, said = _by_name(series, query, known), ruled[series]
        meaning = own
        if said and not (own and said.text == "*"):  # A lone * stands for the series that are left over.
            meaning = _by_rule(series, query, said, titles[said.role] > 1)
        if meaning is None:
            unclear.append(series)
        elif meaning.role != IGNORE:
            found.append((series, meaning))
    if unclear:
        raise SpecError(_questions(unclear))
    return _of_one_system(found)


def _by_name(series: Series, query: Query, known: dict[str, tuple[Exporter, str]]) -> Meaning | None:
    if query.metric not in known:
        if series.origin != "prometheus":
            return _by_cloudwatch_name(series)
        # An exporter's other metrics, and those of the process that runs it, say nothing that is used.
        prefixes = (*(each.prefix for each in EXPORTERS), "go_", "process_", "python_", "scrape_")
        return Meaning(IGNORE) if query.metric.startswith(prefixes) or query.metric == "up" else None
    exporter, metric = known[query.metric]
    role, labels = exporter.role(metric, query.labels), query.labels
    if role is None:
        return Meaning(IGNORE) if labels.keys() & {"type", "state", "quantile"} else None
    queue = labels.get("queue_name") or labels.get("queue")
    name = labels.get(exporter.type_label) if exporter.type_label else queue
    meaning = Meaning(role, type=name, queue=queue, exporter=exporter, labels=labels)
    if query.percentile:
        return replace(meaning, role=role.replace("bucket", query.percentile)) if role.endswith("_bucket") else None
    if role not in COUNTED:
        return None if query.window else meaning
    if query.window:
        return replace(meaning, form="rate", scale=1 if series.unit == "rate" else 1 / query.window)
    # A legend may name the counter of which the panel shows the rate.
    falls = np.diff(series.values) < 0
    is_whole = role.endswith("_sum") or not (series.values % 1).any()
    is_rising = series.unit != "rate" and is_whole and falls.sum() <= 1 + len(falls) / 20
    is_counter = series.origin == "prometheus" or is_rising
    return replace(meaning, form="total") if is_counter else None


def _by_cloudwatch_name(series: Series) -> Meaning | None:
    name = as_cloudwatch(series.name, series.labels.get("id", ""))
    if name is None or (name.exporter is LAMBDA and series.origin != "cloudwatch"):
        return None
    role, subject = name.exporter.roles[name.metric], name.subject or None
    meaning = Meaning(role, type=subject, queue=subject if name.exporter is SQS else None, exporter=name.exporter)
    if role in COUNTED:
        if name.statistic not in ("", "sum"):
            return Meaning(IGNORE)
        # An average or a maximum of a count is of single requests, and says nothing of how many there were.
        is_sum = name.statistic or (not (series.values % 1).any() and (series.values != 1).any())
        return replace(meaning, form="count") if is_sum else None
    if role != "run_mean":
        return meaning
    if name.statistic in ("sum", "max", "min", "sam"):
        return Meaning(IGNORE)
    caveat = "" if name.statistic else f"Which statistic {series.title!r} is. It is taken for the Average."
    return replace(meaning, role=f"run_{name.statistic or 'mean'}", scale=1e-3, caveat=caveat)


def _by_rule(series: Series, query: Query, rule: _Rule, is_shared: bool) -> Meaning:
    """Where several series share a meaning, their legends name the job types."""
    labels, match = dict(query.labels), rule.match(series)
    queue = labels.get("queue_name") or labels.get("queue")
    name = rule.subject or next(filter(None, map(labels.get, _TYPE_LABELS)), None)
    if rule.role.endswith("_bucket"):
        labels.setdefault("le", series.name)
    elif is_shared and not (name or labels):
        is_starred = match and match.groups() and match.string == series.title
        name = (" ".join(match.groups()).strip() if match and is_starred else "") or series.title
    is_cloudwatch = series.origin == "cloudwatch" and (own := as_cloudwatch(series.name))
    exporter = own.exporter if is_cloudwatch and own else None
    meaning = Meaning(rule.role, type=name or queue, queue=queue, labels=labels, exporter=exporter)
    kind = "rate" if rule.role in COUNTED else "time" if rule.role in _TIMED else "share" * (rule.role == "fail_rate")
    if rule.role == IGNORE:
        return meaning
    if series.unit and series.unit != kind:
        raise spec_error(FLAG, f"{series.title[:120]!r} shows a {series.unit}, which {rule.role} is not")
    if kind == "share" and series.values.max() > 1:
        return replace(meaning, scale=0.01)
    if series.unit or kind in ("", "share"):
        return replace(meaning, form="rate" if kind == "rate" else "level")
    if not rule.unit:
        units = ("/s", "/min", "/step", "_total") if kind == "rate" else ("_s", "_ms")
        choices = listed([rule.role + unit for unit in units], joint="or")
        raise spec_error(FLAG, f"{series.title[:120]!r} shows no unit; say {choices}")
    if kind == "time":
        return replace(meaning, scale=1e-3 if rule.unit == "_ms" else 1)
    if rule.unit in _PER:
        return replace(meaning, form="rate", scale=_PER[rule.unit])
    return replace(meaning, form="total" if rule.unit == "_total" else "count")


def _questions(unclear: list[Series]) -> list[Problem]:
    by_file = defaultdict(list)
    for series in unclear:
        by_file[series.file].append(series)
    problems = []
    for file, group in by_file.items():
        titles = listed([repr(each.title[:120]) for each in group], most=8)
        name = group[0].name[:120] or file
        problems.append(
            Problem(FLAG, f'{file} does not say what {titles} measure{"s" * (len(group) == 1)}. Give "{name}=MEANING"')
        )
    return [*problems, Problem(FLAG, f"a meaning is such as {_EXAMPLES}; separate several series with ;")]


def _of_one_system(found: Understood) -> Understood:
    if not found:
        raise spec_error((), "the files hold no points of any series that tells of jobs")
    for series, meaning in found:
        _check(series, meaning)
    _check_types(found)
    for label in DEPLOYMENT_LABELS:
        values = defaultdict(set)
        for series, meaning in found:
            values[meaning.role].add(meaning.labels.get(label) or series.labels.get(label))
        if several := next((sorted(filter(None, each)) for each in values.values() if len(each - {None}) > 1), None):
            other = f'*{label}="{several[-1]}"*=ignore'
            raise spec_error(FLAG, f"the metrics mix the {label}s {listed(several)}; keep one, as with '{other}'")
    exporters = [each for each in (*EXPORTERS, SQS) if any(meaning.exporter is each for _, meaning in found)]
    if len({each.preset for each in exporters}) > 1:
        titles, other = listed([each.title for each in exporters]), exporters[-1].prefix or "*Messages"
        raise spec_error(FLAG, f"the metrics are of several systems ({titles}); keep one, as with '{other}*=ignore'")
    # Two exporters of one system count the same jobs.
    counting = [each for each in exporters if any(m.exporter is each and m.form != "level" for _, m in found)]
    first = {meaning.role for _, meaning in found if meaning.exporter in (counting or exporters)[:1]}
    kept = [
        (series, meaning)
        for series, meaning in found
        if meaning.exporter not in exporters
        or meaning.exporter is (counting or exporters)[0]
        or (meaning.form == "level" and meaning.role not in first)
    ]
    return _with_functions_placed(kept)


def _check(series: Series, meaning: Meaning) -> None:
    title = f"{series.title[:120]!r} in {series.file}"
    if series.values.min() < 0 or series.values.max() > 1e15:
        raise spec_error((), f"{title} has values below 0 or above 1e15, which {meaning.role} cannot have")
    if meaning.form == "total" and series.is_abbreviated:
        raise spec_error((), f"{title} is a counter that has been rounded; download it with Formatted data off")
    if meaning.role.endswith("_bucket"):
        try:
            is_bound = not math.isnan(float(meaning.labels.get("le", "")))
        except ValueError:
            is_bound = False
        if not is_bound:
            raise spec_error((), f"{title} is a histogram's bucket with no bound; keep the label le in the query")


def _check_types(found: Understood) -> None:
    """A legend such as "mail errors" would otherwise name a type of its own, and mail would never fail."""
    counts = next(filter(None, ([each for _, each in found if each.role == role] for role in JOB_COUNTS)), [])
    types = {each.type or "" for each in counts}
    for series, meaning in found if all(types) and types else ():
        is_of_jobs = meaning.role not in _PLAIN or meaning.role == "fail_rate"
        if is_of_jobs and not meaning.exporter and not meaning.labels and meaning.type not in (*types, None):
            example = f"{series.title[:120]}={meaning.role}:{min(types)}"
            raise spec_error(FLAG, f'{unknown("job type", meaning.type or "", types)} Give it as in "{example}"')


def _with_functions_placed(found: Understood) -> Understood:
    """Nothing says which function serves which queue, unless there is only one of them or they share a name."""
    queues = {meaning.type for _, meaning in found if meaning.exporter is SQS}
    functions = {meaning.type for _, meaning in found if meaning.exporter is LAMBDA}
    if not queues or functions <= queues:
        return found
    if len(functions) > 1:
        raise spec_error(
            FLAG, 'say which queue each Lambda function serves, as in "resize Duration=run_mean_ms:images"'
        )
    return [(series, replace(each, type=None) if each.exporter is LAMBDA else each) for series, each in found]
