"""Reading an experiment, and refusing a bad one with its key and the cause."""

import pytest

import engine
from engine.files import dumps, read_data
from engine.spec.values import parse_quantity, parse_rate, parse_share, parse_time
from tests.engine.random_specs import mixed_case
from tests.engine.simulating import experiment

SCENARIO = {"jobs": 10, "job_types": [{"rate": 1}]}


def refusal(scenario=SCENARIO, policy=None, **keys):
    with pytest.raises(engine.SpecError) as caught:
        engine.plan(experiment(scenario, policy or {}, **keys))
    return str(caught.value)


def job_type(**keys):
    return SCENARIO | {"job_types": [{"rate": 1} | keys]}


@pytest.mark.parametrize(
    ("text", "seconds"), [("250ms", 0.25), ("1h30m", 5400), ("2d", 172_800), (" 1.5 M ", 90), ("7", 7), ("1h 5s", 3605)]
)
def test_times(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1.5 sec", 1.5), ("2 Seconds", 2), ("800 millis", 0.8), ("1 hour 30 mins", 5400), ("2 days", 172_800)],
)
def test_times_in_words(text, seconds):
    assert parse_time(text) == parse_quantity(text) == seconds


@pytest.mark.parametrize(
    ("text", "rate"),
    [("1200 per minute", 20), ("86.4k/day", 1), ("1.8K jobs Per Hour", 0.5), ("100 per 10 secs", 10), ("6 req/m", 0.1)],
)
def test_rates_in_words(text, rate):
    assert parse_rate(text) == parse_quantity(text) == pytest.approx(rate)


def test_a_rate_in_words_serves_in_a_requirement_and_a_range():
    vary = {"scenario.job_types.0.rate": {"from": "10 per minute", "to": "30 per minute", "steps": 3}}
    plan = engine.plan(experiment(SCENARIO, {}, vary=vary, require=["throughput > 30 per minute"]))
    assert [round(60 * cell.setup.resolved.job_types[0].rate) for cell in plan.cells] == [10, 20, 30]
    assert plan.requirements[0].limit == 0.5


@pytest.mark.parametrize(
    ("parse", "text", "advice"),
    [
        (parse_rate, "1,200 per minute", 'write "1200 per minute" or "1.2 per minute"$'),
        (parse_rate, "1,200,000/day", 'write "1200000/day"$'),
        (parse_time, "0,250 s", 'write "0.25 s"$'),
        (parse_share, "2,5%", 'write "2.5%"$'),
        *((parse_rate, text, "a rate such as") for text in ("50k", "2m/day", "5 per month", "5 per 0s")),
        *((parse_time, text, "a time such as") for text in ("1 month", "2k", "1 hour 30", "5 mss")),
    ],
)
def test_what_is_ambiguous_is_refused_with_a_way_to_write_it(parse, text, advice):
    with pytest.raises(ValueError, match=advice):
        parse(text)


@pytest.mark.parametrize(("text", "share"), [("12%", 0.12), ("0.1 %", 0.001), ("0.5", 0.5), ("100%", 1)])
def test_shares(text, share):
    assert parse_share(text) == share


@pytest.mark.parametrize(
    ("scenario", "policy", "expected"),
    [
        (job_type(fail_rat=1), {}, 'job_types.0.fail_rat: unknown key "fail_rat"; did you mean "fail_rate"?'),
        (job_type(duration={"dist": "exponential", "maen": 1}), {}, 'did you mean "mean"?'),
        (job_type(duration={"dist": "normal"}), {}, "duration.dist: must be one of uniform, exponential"),
        (job_type(duration={"dist": "uniform", "min": 3, "max": 1}), {}, "duration.max: must be at least min"),
        (job_type(duration="1h30"), {}, "duration: must be a number of seconds or a time such as"),
        (job_type(duration=float("nan")), {}, "job_types.0.duration: must be"),
        (job_type(fail_rate=12), {}, "fail_rate: must be from 0 to 1"),
        (job_type(rate=True), {}, "rate: must be a number"),
        (job_type(name="a\nb"), {}, "name: must not contain line breaks"),
        (job_type(dependency="db"), {}, 'dependency: unknown dependency "db"'),
        ({"job_types": [{"rate": 1}]}, {}, "scenario.duration: give duration or jobs"),
        ({"jobs": 5}, {}, "no job arrives"),
        (SCENARIO | {"job_types": [{"rate": 1}, {}]}, {}, 'job_types.1.name: "job" is used twice'),
        (SCENARIO | {"pools": [{"queues": ["other"]}]}, {}, 'no pool serves the queue "default"'),
        (SCENARIO | {"incidents": [{"kind": "outage", "at": 0, "duration": 1}]}, {}, "there is no dependency"),
        (SCENARIO, {"retry": {"max_attempts": 0}}, "max_attempts: must be at least 1"),
        (SCENARIO, {"retry": {"delays": [1]}}, 'applies only with curve = "list"'),
        (SCENARIO, {"delivery": {"on": {"error": "lease"}}}, "set delivery.lease"),
        (SCENARIO, {"queues": {"defualt": {}}}, 'did you mean "default"?'),
        (SCENARIO, {"batch": {"flush": "clock"}}, "batch.wait"),
    ],
)
def test_a_mistake_is_named(scenario, policy, expected):
    assert expected in refusal(scenario, policy)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"objective": "latency_p96"}, 'objective: unknown metric "latency_p96"; did you mean'),
        ({"objective": "mail.done"}, 'unknown job type "mail"'),
        ({"require": ["lost = 0"]}, "require.0: must be a metric, one of"),
        ({"require": ["latency_p95 < 5%"]}, "the limit of latency_p95 must be"),
        ({"require": ["lost < nan"]}, "must be finite"),
        ({"vary": {"workers": [1]}}, 'must begin with "scenario." or "policy."'),
        ({"vary": {"policy.ordre": ["fifo"]}}, 'did you mean "order"?'),
        ({"vary": {"scenario.pools.3.workers": [1]}}, "there is no row 3"),
        ({"vary": {"policy.timeout": [1, -1]}}, "vary.policy.timeout: must be"),
        ({"vary": {"policy.timeout": [1, 1]}}, "same name"),
    ],
)
def test_a_mistake_in_the_goals_or_in_vary_is_named(keys, expected):
    assert expected in refusal(**keys)


@pytest.mark.parametrize(
    ("scenario", "policy", "keys", "limit"),
    [
        (SCENARIO | {"jobs": 10**9 + 1}, {}, {}, "1,000,000,000 jobs a run"),
        ({"duration": "300d", "job_types": [{"rate": 1e9}]}, {}, {}, "1,000,000,000 jobs a run"),
        (SCENARIO | {"incidents": [{"kind": "inject", "at": 0, "count": 10**9}]}, {}, {}, "1,000,000,000 jobs a run"),
        (
            {"duration": 100, "job_types": [{"rate": 1}]}
            | {"incidents": [{"kind": "surge", "at": 0, "duration": 50, "factor": 1e8}]},
            {},
            {},
            "1,000,000,000 jobs a run",
        ),
        (SCENARIO, {}, {"vary": {"policy.timeout": {"from": 1, "to": 2, "steps": 10**9}}}, "10,000 configurations"),
        (SCENARIO, {}, {"replications": 10**6 + 1}, "1,000,000 runs"),
        (SCENARIO | {"jobs": 10**7}, {}, {"replications": 10_001}, "100,000,000,000 jobs an experiment"),
        (SCENARIO, {"autoscale": {"max": 100_001}}, {}, "100,000 slots"),
        (SCENARIO | {"job_types": [{"name": f"t{n}", "rate": 1} for n in range(1001)]}, {}, {}, "1,000 job types"),
    ],
)
def test_each_limit_is_named(scenario, policy, keys, limit):
    assert f"the limit is {limit}" in refusal(scenario, policy, **keys)


def test_a_limit_is_set_from_the_environment(monkeypatch):
    monkeypatch.setenv("QUEUELAB_MAX_JOBS", "9")
    assert "the limit is 9 jobs a run" in refusal()


def test_cells_go_by_policy_then_by_key_with_the_last_fastest():
    vary = {"scenario.pools.0.workers": {"from": 1, "to": 2, "steps": 5}, "policy": {"order": ["lifo", "fifo"]}}
    cells = engine.plan(experiment(SCENARIO, {}, {}, vary=vary)).cells
    assert [cell.name for cell in cells[:5]] == [
        *(f"p0 (workers={workers}, order={order})" for workers in (1, 2) for order in ("lifo", "fifo")),
        "p1 (workers=1, order=lifo)",
    ]


def test_varying_one_key_of_a_queue_leaves_the_others_to_the_policy():
    spec = experiment(
        SCENARIO, {"retry": {"base": 7}, "queues": {"default": {}}}, vary={"policy.queues.default.timeout": [3]}
    )
    rules = engine.plan(spec).cells[0].setup.rules[0]
    assert (rules.timeout, rules.retry.base) == (3, 7)


def test_several_vary_keys_can_reach_a_default_row():
    spec = experiment(SCENARIO, vary={"scenario.seed": [2], "scenario.pools.workers.workers": [3]})
    assert engine.plan(spec).cells[0].setup.pools[0].workers == 3


@pytest.mark.parametrize("seed", range(30))
def test_a_written_file_reads_back_the_same(seed):
    spec = experiment(*mixed_case(seed))
    assert engine.parse(engine.Experiment, read_data(dumps(spec)[0].encode())) == spec


def test_a_byte_order_mark_and_windows_line_ends_are_read():
    assert read_data(b"\xef\xbb\xbf[scenario]\r\njobs = 5\r\n") == {"scenario": {"jobs": 5}}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a = 1".encode("utf-16"), "UTF-8"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b"a = \n", "TOML.*line 1"),
        ("a = 1\nb =\u00a02".encode(), r"that line is 'b =\\xa02'"),
        (b'// mine\n{"a": 1}', "JSON must start with a brace.*// mine"),
        (b"{" * 9999, "JSON"),
    ],
)
def test_a_broken_file_is_explained(content, expected):
    with pytest.raises(engine.SpecError, match=expected):
        read_data(content)
