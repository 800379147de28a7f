"""The files that monitoring systems give, and what their series mean."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from engine import SpecError
from engine.importing.monitoring import is_monitoring
from tests.importing.dashboards import EPOCH, Imported, Server

TIMES = [EPOCH + 60 * step for step in range(60)]
TOLD = "Jobs in=arrivals/s; Mean=run_mean_s; Depth=backlog"


def date(time, layout="%Y-%m-%d %H:%M:%S"):
    return datetime.fromtimestamp(time, UTC).strftime(layout)


def table(header, row, times=TIMES):
    return "\r\n".join([header, *(row(time) for time in times)]) + "\r\n"


def formatted(separator=","):
    def row(time):
        run = "950 ms" if time % 120 else "1.05 s"
        return separator.join([date(time), "1.20K ops/s", run, "" if time == TIMES[5] else "3"])

    return table(separator.join(['"Time"', '"Jobs in"', '"Mean"', '"Depth"']), row)


ISO = "%Y-%m-%dT%H:%M:%S+00:00"
VARIANTS = {
    "formatted": formatted(),
    "raw": table('"Time","Jobs in","Mean","Depth"', lambda t: f"{t}000,1200,1,{'undefined' if t == TIMES[5] else 3}"),
    "older Excel": "\ufeffsep=,\r\n" + formatted(),
    "older Excel, German": "\ufeffsep=;\r\n" + formatted(";").replace(".", ","),
    "newer Excel": formatted("\t").encode("utf-16"),
    "rows": "sep=;\r\n"
    + table(
        "Series;Time;Value",
        lambda t: "\r\n".join(
            f'"{k}";"{date(t, ISO)}";{v}' for k, v in {"Jobs in": 1200, "Mean": 1, "Depth": 3}.items()
        ),
    ),
    "columns": table(
        '"Time";"Jobs in";"Mean";"Depth"', lambda t: f'"{date(t, ISO)}";1,200.0;1;{"null" if t == TIMES[5] else 3}'
    ),
    "newest first": table("Time,Jobs in,Mean,Depth", lambda t: f"{date(t)},1200,1,3", TIMES[::-1]),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_every_kind_of_grafana_download_gives_the_same(tmp_path, content):
    assert is_monitoring(content.decode("utf-16") if isinstance(content, bytes) else content)
    found = Imported(tmp_path, content, series=TOLD)
    assert found.types == {"job": {"rate": 1200, "duration": {"dist": "exponential", "mean": 1}}}
    assert found.facts["scenario", "duration"] == 3600
    assert [(each.types, set(each.jobs)) for each in found.findings.backlogs] == [((), {3})]


@pytest.mark.parametrize(
    "text",
    [
        table("timestamp,queue,count", lambda t: f"{date(t)},default,900"),
        table("Time,count", lambda t: f"{date(t)},900"),
        table('"Time","Jobs"', lambda t: f"{date(t)},900"),
        table("Time,Duration,Bytes", lambda t: f"{date(t)},1.5,300"),
        table('"Time","Task","Took"', lambda t: f"{date(t)},mail,1.5"),
        table('"Time","Took"', lambda t: f"{date(t + t**2 % 47)},1.5"),
        '{"type": "queuelab-recording", "version": 1, "system": "celery", "timestamp": 1}\n',
        '{"type": "task-sent", "uuid": "a", "timestamp": 1}\n',
        ":concurrency: 5\n",
        "",
    ],
)
def test_jobs_counts_and_settings_are_not_monitoring_data(text):
    assert not is_monitoring(text)


def test_a_legend_is_asked_about_however_plain_it_looks(tmp_path):
    with pytest.raises(SpecError, match=r"file1 does not say what 'Jobs in', 'Mean' and 'Depth' measure"):
        Imported(tmp_path, formatted())
    assert Imported(tmp_path, formatted(), series="jobs in=arrivals; *=ignore").types["job"] == {"rate": 1200}


@pytest.mark.parametrize(
    ("variant", "told", "message"),
    [
        ("raw", "Jobs in=arrivals; *=ignore", "shows no unit; say arrivals/s, arrivals/min"),
        ("raw", "Mean=run_mean; *=ignore", "say run_mean_s or run_mean_ms"),
        ("formatted", "Mean=arrivals/s; *=ignore", "shows a time"),
        ("raw", "Jobs on=arrivals/s", 'did you mean "Jobs in"'),
        ("raw", "Jobs in=arivals/s", 'did you mean "arrivals"'),
        ("raw", "Depth=backlog/s", "backlog cannot be in /s"),
        ("raw", "Depth", "must be like"),
        ("raw", "*=ignore", "no points of any series"),
    ],
)
def test_a_meaning_that_cannot_be_right_is_refused(tmp_path, variant, told, message):
    with pytest.raises(SpecError, match=message):
        Imported(tmp_path, VARIANTS[variant], series=told)


@pytest.mark.parametrize(
    ("legend", "value", "name"),
    [
        ('celery_task_sent_total{name="mail", hostname="a"}', lambda t: 2 * (t - EPOCH), "mail"),
        ('{__name__="celery_task_sent_total", name="mail"}', lambda t: 2 * (t - EPOCH), "mail"),
        ("sum(rate(celery_task_sent_total[5m]))", lambda t: 2, "job"),
        ('sum by (x) (increase(sidekiq_jobs_enqueued_total{worker="Mail"}[5m]))', lambda t: 600, "Mail"),
        ("orders NumberOfMessagesSent", lambda t: 120, "orders"),
    ],
)
def test_a_legend_that_is_a_metric_or_a_simple_query_needs_no_telling(tmp_path, legend, value, name):
    text = table('"Time","{}"'.format(legend.replace('"', '""')), lambda t: f"{t}000,{value(t)}")
    assert is_monitoring(text)
    assert Imported(tmp_path, text).types[name]["rate"] == 2


@pytest.mark.parametrize("legend", ["celery_task_sent_total", "sum(rate(celery_task_sent_total[5m])) * 60"])
def test_a_legend_that_only_mentions_a_metric_is_asked_about(tmp_path, legend):
    with pytest.raises(SpecError, match="does not say what"):
        Imported(tmp_path, table(f'"Time","{legend}"', lambda t: f"{t}000,{2 + t % 7}"))


def test_panels_with_a_series_for_each_type_are_told_by_file(tmp_path):
    header = '"Time","mail","report"'
    rates, runs = table(header, lambda t: f"{t}000,300,6"), table(header, lambda t: f"{date(t + 7200)},200 ms,1.5 mins")
    types = Imported(tmp_path, rates, runs, series="file1=arrivals/min; file2=run_mean").types
    assert {name: (each["rate"], each["duration"]["mean"]) for name, each in types.items()} == {
        "mail": (5, 0.2),
        "report": (0.1, 90),
    }


def test_a_star_picks_the_type_out_of_a_legend_and_a_stray_type_is_refused(tmp_path):
    text = table('"Time","mail in","sms in","mail errors","sms errors"', lambda t: f"{t}000,10,20,1,1")
    types = Imported(tmp_path, text, series="* in=sent/s; * errors=failed/s").types
    assert types == {"mail": {"rate": 9, "fail_rate": 0.1}, "sms": {"rate": 19, "fail_rate": 0.05}}
    with pytest.raises(SpecError, match='unknown job type "mail errors"'):
        Imported(tmp_path, text, series="* in=sent/s; mail errors=failed/s; sms errors=failed/s")


def test_a_reply_to_rate_has_no_name_and_is_told_by_file(tmp_path):
    rates, waits = Server(), Server()
    rates.gauge("", 3, name="mail")
    waits.gauge("", np.where(waits.times > 3000, 100, 1))
    with pytest.raises(SpecError, match='Give "file1=MEANING"'):
        Imported(tmp_path, rates)
    found = Imported(tmp_path, rates, waits, series="file1=arrivals/s; file2=wait_p95_s")
    assert found.types == {"mail": {"rate": 3}}
    assert list(found.seen) == [(None, "wait_p95")]
    assert (found.seen[None, "wait_p95"].low, found.seen[None, "wait_p95"].high) == pytest.approx((40, 100), rel=0.05)


def test_replies_for_successive_periods_are_one_period(tmp_path):
    first, second = Server(), Server()
    second.times += 3600
    for server in (first, second):
        server.gauge("celery_task_sent_total", 2 * server.times, name="mail")
    found = Imported(tmp_path, second, first)
    assert (found.types["mail"], found.facts["scenario", "duration"]) == ({"rate": 2}, 7200)


def cloudwatch(**metrics):
    """Newest first, and without the minutes that have no value."""
    results = []
    for number, (label, values) in enumerate(metrics.items()):
        points = [each for each in zip(TIMES, np.broadcast_to(values, 60).tolist(), strict=True) if each[1]][::-1]
        result = {"Id": f"m{number}", "Label": label, "StatusCode": "Complete"}
        results.append(result | {"Timestamps": [date(t, ISO) for t, _ in points], "Values": [v for _, v in points]})
    return json.dumps({"MetricDataResults": results, "Messages": []}, indent=4)


def test_sqs_with_lambda(tmp_path):
    down = (np.arange(60) >= 20) & (np.arange(60) < 30)
    text = cloudwatch(
        NumberOfMessagesSent=600,
        NumberOfMessagesReceived=600,
        NumberOfMessagesDeleted=np.where(down, 0, 600),
        ApproximateAgeOfOldestMessage=40,
        Invocations=120,
        Duration=1500,
    )
    assert is_monitoring(text)
    found = Imported(tmp_path, text)
    job = found.types["job"]
    assert (job["rate"], job["duration"]["mean"], job.get("fail_rate")) == (10, 0.3, None)
    assert found.incidents == [{"kind": "outage", "at": 1200, "duration": 600, "dependency": "dependency"}]
    assert found.facts["policy", "preset"] == "sqs-lambda"
    assert "taken for the Average" in found.unknowns
    assert not found.seen


def test_minutes_that_cloudwatch_leaves_out_had_no_jobs(tmp_path):
    sent = np.where((np.arange(60) >= 15) & (np.arange(60) < 45), 0, 600)
    job = Imported(tmp_path, cloudwatch(NumberOfMessagesSent=sent)).types["job"]
    assert (job["rate"], job["profile"]["factors"]) == (5, [2, 0, 0, 2])


def test_an_average_of_a_count_is_not_taken_for_its_sum(tmp_path):
    with pytest.raises(SpecError, match="does not say what 'NumberOfMessagesSent'"):
        Imported(tmp_path, cloudwatch(NumberOfMessagesSent=1))


def test_get_metric_statistics(tmp_path):
    def reply(label, **figures):
        return json.dumps({"Label": label, "Datapoints": [{"Timestamp": date(t, ISO)} | figures for t in TIMES]})

    durations = reply("Duration", Maximum=9000, ExtendedStatistics={"p50": 200, "p95": 900}, Unit="Milliseconds")
    job = Imported(tmp_path, reply("NumberOfMessagesSent", Sum=120, Average=1), durations).types["job"]
    assert job == {"rate": 2, "duration": {"dist": "lognormal", "p50": 0.2, "p95": pytest.approx(0.9, rel=0.01)}}


def _reply(result):
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


SENT = {"__name__": "celery_task_sent_total"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"status": "error", "errorType": "bad_data", "error": "parse error"}', "holds an error from Prometheus"),
        ('{"status": "success", "data": {"resultType": "vector", "result": []}}', "a single moment"),
        (formatted().replace("950 ms", "#DIV/0!", 1), "'#DIV/0!' under 'Mean'"),
        (formatted() + "Total,1,1,1", "'Total' for a time"),
        (json.dumps(json.loads(_reply([{"metric": SENT, "values": []}] * 9)), sort_keys=True), "has no data"),
        (_reply([]), "its query matched nothing"),
        (_reply([])[:-5], "not valid JSON"),
        (_reply([{"metric": SENT, "values": [[1, "x"]]}]), "is not laid out as"),
        (_reply([{"metric": SENT, "values": [[1, "1"]]}]), "a single moment"),
        (_reply([{"metric": SENT, "values": [[1, "5"], [2, "5"]]}]), "never rise"),
        (_reply([{"metric": SENT, "values": [[1, "5"], [2, "-5"]]}]), "below 0"),
        (_reply([{"metric": {}, "histograms": []}]), "native histograms"),
        (cloudwatch(Errors=1).replace("Complete", "Forbidden"), "answered Forbidden"),
        (table('"Time","celery_task_sent_total"', lambda t: f"{date(t)},1.2 K"), "has been rounded"),
        (table('"Time";"celery_queue_length"', lambda t: f"{date(t)};1,200"), "thousands or decimals"),
        (table('"Time","celery_queue_length"', lambda t: f"{date(t)},3 MiB"), "'3 MiB' under"),
        (table('"Time","celery_queue_length"', lambda t: f"{date(t)},3", TIMES * 2), "repeats a time"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, text, message):
    assert is_monitoring(text)
    with pytest.raises(SpecError, match=message):
        Imported(tmp_path, text)
