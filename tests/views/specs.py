"""Small experiments whose results can be worked out on paper, and ways to read a page."""

import html
import json
import re

from django.utils.html import strip_tags

from engine.spec.matrix import matrix_policies
from engine.spec.parsing import to_data
from engine.spec.policy import Policy

# One 1 s job that fails once: it takes 2 s plus the backoff, or is lost if it may not retry.
ONE_RETRY = {
    "name": "One retry",
    "replications": 2,
    "scenario": {"trace": [{"at": 0, "duration": 1, "failures": 1}]},
    "policies": [
        {"name": "patient", "retry": {"base": 8}},
        {"name": "eager", "retry": {"base": 2}},
        {"name": "quitter", "retry": {"max_attempts": 1}},
    ],
}
# Twelve 1 s jobs at once: w workers finish them in ceil(12 / w) seconds.
WORKERS = {
    "name": "Workers",
    "replications": 2,
    "objective": "latency_max",
    "require": ["latency_max <= 3"],
    "scenario": {"trace": [{"at": 0, "duration": 1}] * 12},
    "vary": {"scenario.pools.0.workers": {"from": 1, "to": 6, "steps": 6}},
}
# The same, asked as how few will do.
FEWEST_WORKERS = {key: value for key, value in WORKERS.items() if key != "objective"}
# Of four 1 s jobs, three fail once. Giving up on them leaves one job that takes 1 s, and retrying takes 10 s.
SURVIVORS = {
    "replications": 2,
    "scenario": {
        "trace": [{"at": 0, "duration": 1, "failures": failures} for failures in (0, 1, 1, 1)],
        "pools": [{"workers": 4}],
    },
    "policies": [{"name": "quitter", "retry": {"max_attempts": 1}}, {"name": "patient", "retry": {"base": 8}}],
}
FLAKY = {"jobs": 200, "job_types": [{"rate": 0.7, "duration": {"dist": "exponential", "mean": 1}, "fail_rate": 0.2}]}
MATRIX = {
    "name": "Matrix",
    "replications": 4,
    "scenario": FLAKY,
    "policies": [to_data(policy) for policy in matrix_policies(Policy(), ["fifo", "lifo"], ["fixed", "exp", "eqj"])],
}
# That "careful" loses nothing takes many runs to show. "hopeless" is settled sooner.
UNEVEN = {
    "require": ["lost <= 0"],
    "scenario": {"jobs": 30_000, "job_types": [{"rate": 0.3, "fail_rate": 0.1}]},
    "policies": [
        {"name": "hopeless", "retry": {"max_attempts": 1}},
        {"name": "careful", "retry": {"max_attempts": 12}},
    ],
}
# Forty imports come just before a mail. Keeping a worker free for it halves the speed of the imports.
TRADE_OFF = {
    "replications": 2,
    "scenario": {
        "trace": [*[{"at": 0, "duration": 1, "type": "import"}] * 40, {"at": 1, "duration": 1, "type": "mail"}],
        "pools": [{"workers": 2}],
    },
    "policies": [
        {"name": "today"},
        {"name": "capped", "routes": {"import": "bulk"}, "queues": {"bulk": {"limits": {"concurrency": 1}}}},
    ],
}
MARKUP = "</script><img src=x><b>%{x}</b>&amp;"
MARKED_UP = {
    "name": MARKUP,
    "description": MARKUP,
    "replications": 2,
    "require": [f"{MARKUP}.lost < 5"],
    "scenario": {
        "jobs": 20,
        "job_types": [{"name": MARKUP, "rate": 1, "dependency": MARKUP}, {"name": "items", "rate": 1}],
        "dependencies": [{"name": MARKUP}],
        "incidents": [{"kind": "outage", "at": 2, "duration": 2}],
    },
    "policies": [{"name": MARKUP}, {"name": "=2020-01-01", "order": "lifo"}],
}


def words(markup):
    markup = re.sub(r"<(script|style|textarea).*?</\1>", "", markup, flags=re.S)
    return " ".join(html.unescape(strip_tags(markup.replace("<", " <"))).split())


def section(response, id):
    assert response.status_code == 200
    return re.search(rf'<section[^>]* id="{id}".*?</section>', response.text, re.S)[0]


def rows(response, id="matrix"):
    """The words of each entry in a section's table, by row and column."""
    head, *body = (
        [words(entry) for entry in re.findall(r"<t[hd][ >].*?</t[hd]>", row, re.S)]
        for row in re.findall(r"<tr.*?</tr>", section(response, id), re.S)
    )
    head = [label.removeprefix("objective ") for label in head]
    return [dict(zip(head, row, strict=False)) for row in body]


def figures(markup):
    return [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', markup, re.S)]


def overview(response):
    return figures(section(response, "overview"))[0]


def titled(markup, title):
    """The chart with that title: its figure, and the words of each row of its table."""
    found = re.search(rf"<h3>{title}</h3>.*?</figure>", markup, re.S)[0]
    table = [
        [html.unescape(entry) for entry in row.split("<td>")[1:]]
        for row in found.split("</tbody>")[0].split("<tr>")[2:]
    ]
    return figures(found)[0], table


def stop_after(experiment, cells, status):
    """Put a finished experiment back as it stood when only that many cells were done."""
    experiment.cells.filter(index__gte=cells).delete()
    type(experiment).objects.filter(pk=experiment.pk).update(
        status=status, verdicts=[], headline="", progress=cells / experiment.cell_count
    )
