import pytest

import engine
from engine.planning.load import offered_load
from engine.spec.policy import Policy
from experiments.builder import previews
from experiments.builder.retry_preview import Course, lifetime
from experiments.models import SavedScenario
from tests.builder.forms import Form


def scenario(rate, **more):
    return {"duration": 600, "job_types": [{"rate": rate, "duration": 2}], "pools": [{"workers": 10}], **more}


def preview_of(client, data, url="/compare/"):
    return Form.at(client, url).importing(data).press("preview")


@pytest.mark.parametrize(
    ("data", "share", "word"),
    [
        (scenario(2), "40%", "Keeps up"),
        (scenario(4.75), "95%", "Nearly full"),
        (scenario(6), "120%", "Overloaded<"),
        (
            scenario(2, incidents=[{"kind": "surge", "at": 9, "duration": 9, "factor": 3}]),
            "40%",
            "Overloaded at the peak",
        ),
        (
            scenario(2, dependencies=[{"name": "db", "capacity": 2}])
            | {"job_types": [{"rate": 2, "duration": 2, "dependency": "db"}]},
            "200%",
            "needs about 4 calls at once",
        ),
        (
            scenario(2, dependencies=[{"name": "db", "rate": 1.6}])
            | {"job_types": [{"rate": 2, "duration": 2, "dependency": "db"}]},
            "125%",
            "needs about 2 calls a second",
        ),
        (scenario(2, pools=[{"workers": 0}]), "No workers", "Overloaded<"),
    ],
)
def test_the_load_is_a_share_of_the_slots_with_a_warning_in_words(signed_in, data, share, word):
    text = preview_of(signed_in, {"scenario": data}, "/scenarios/new/").text
    assert f"<strong>{share}</strong>" in text
    assert word in text


def test_the_load_is_that_of_the_busiest_cell(signed_in):
    text = preview_of(signed_in, {"scenario": scenario(2), "vary": {"scenario.pools.0.workers": [8, 2, 16]}}).text
    assert "The busiest configuration: default (workers=2)" in text
    assert "<strong>200%</strong>" in text


@pytest.mark.parametrize(
    ("retry", "text"),
    [
        ({"base": 2, "cap": 10}, "dead after 5 attempts and 24 s of waiting"),
        ({"base": 2, "cap": 10, "jitter": "equal"}, "dead after 5 attempts and 12–24 s of waiting"),
        ({"curve": "fixed", "tick": 5, "max_attempts": 3}, "dead after 3 attempts and 2–12 s of waiting"),
        (
            {"curve": "fixed", "max_attempts": 10**9},
            "dead after 1,000,000,000 attempts and at least 16.7 min of waiting",
        ),
        ({"max_attempts": 1}, "dead at its first failure"),
        ({"max_attempts": "unlimited"}, "never dead: attempts are unlimited"),
    ],
)
def test_the_time_before_a_job_is_dead(retry, text):
    assert lifetime(Course.of(engine.parse(Policy, {"retry": retry}))) == text


def test_the_schedule_has_the_jitter_band(signed_in):
    form = Form.at(signed_in, "/policies/new/")
    form["policy.retry.max_attempts"], form["policy.retry.jitter"] = "4", "equal"
    shaded, middle = form.press("preview").context["schedule"].data
    assert (shaded["y"], middle["y"]) == ([2, 4, 8, 4, 2, 1], [1.5, 3, 6])


def test_a_clash_in_a_matrix_is_told_once_and_points_at_its_field(signed_in):
    form = Form.at(signed_in, "/compare/")
    form["shared.delivery.lease"], form["shared.delivery.lease:plain"] = "plain", "1s"
    (advice,) = form.press("preview").context["advice"]
    assert (advice.input_name, advice.place) == ("shared.delivery.lease:plain", "Delivery › Lease")
    assert "Lengthen the lease" in advice.message


def test_a_policy_is_checked_against_a_saved_scenario(signed_in, user):
    saved = SavedScenario.objects.create(author=user, name="Slow", spec=scenario(1))
    form = Form.at(signed_in, "/policies/new/")
    form["against"] = str(saved.pk)
    assert "No settings clash" in form.press("preview").text
    form["policy.delivery.lease"], form["policy.delivery.lease:plain"] = "plain", "1s"
    assert "shorter than the longest jobs" in form.press("preview").text


def test_the_preview_of_a_form_with_errors_says_where_they_are(signed_in):
    form = Form.at(signed_in, "/scenarios/new/")
    form["scenario.job_types.0.rate"] = "x"
    response = form.press("preview")
    assert [error.place for error in response.context["errors"]] == ["Job type “job” › Arrival rate"]
    assert "preview-figures" not in response.text


def test_names_from_the_form_are_suggested_and_stay_text(signed_in):
    types = [{"name": "<b>%{x}", "rate": 1, "queue": "slow"}, {"name": "b", "rate": 1}]
    response = preview_of(signed_in, {"scenario": scenario(1, job_types=types, pools=[{"name": "<b>"}])})
    offered = response.context["notes"]["suggestions"]
    assert (offered["types"], offered["queues"]) == (["<b>%{x}", "b"], ["slow", "default"])
    assert {"scenario.pools.0.workers", "policy.retry.base"} <= set(offered["keys"])
    assert "<b>" not in response.text
    assert response.context["arrivals"].data[0]["name"] == "&lt;b&gt;%&#123;x}"


def arrivals_of(client, *job_types, **more):
    data = {"scenario": {"duration": 1200, "job_types": list(job_types), **more}}
    return {line["name"]: line["y"][:-1] for line in preview_of(client, data).context["arrivals"].data}


@pytest.mark.parametrize("when", [{"every": "5m"}, {"cron": "*/5 * * * *"}])
def test_periodic_jobs_arrive_in_bursts(signed_in, when):
    rates = arrivals_of(signed_in, when | {"burst": 20})["job"]
    assert {step * 10: rate * 10 for step, rate in enumerate(rates) if rate} == {0: 20, 300: 20, 600: 20, 900: 20}


def test_the_shared_profile_shapes_arrivals_and_the_stages_that_follow(signed_in):
    upload = {"name": "upload", "rate": "30/min", "then": [{"type": "thumbnail", "count": 6}]}
    rates = arrivals_of(signed_in, upload, {"name": "thumbnail"}, profile={"period": 1200, "factors": [1, 2]})
    assert [(row[0], row[-1]) for row in rates.values()] == [(0.5, 1), (3, 6)]


def test_the_load_counts_the_stages_and_says_that_merging_is_left_out(signed_in):
    types = [{"rate": 1, "keys": {"count": 5}, "then": [{"type": "b", "count": 3}]}, {"name": "b", "duration": 2}]
    text = preview_of(signed_in, {"scenario": scenario(1, job_types=types), "policies": [{"unique": {}}]}).text
    assert "<strong>70%</strong>" in text
    assert "counts the jobs that will be merged" in text


def test_a_job_type_has_a_schedule_of_its_own_over_its_queues(signed_in):
    policy = {"queues": {"slow": {"retry": {"base": 10}}}, "types": {"mail": {"retry": {"max_attempts": 3}}}}
    types = [{"name": "mail", "queue": "slow", "rate": 1}, {"name": "sms", "rate": 1}]
    lifetimes = preview_of(signed_in, {"scenario": scenario(1, job_types=types), "policies": [policy]}).context[
        "lifetimes"
    ]
    assert dict(lifetimes)["type mail"] == "dead after 3 attempts and 30 s of waiting"


def test_retries_follow_the_queue_that_they_move_to(signed_in):
    later = {"retry": {"curve": "fixed", "base": 20, "max_attempts": 4}}
    policy = {"retry": {"base": 1, "max_attempts": 2, "queue": "later"}, "queues": {"later": later}}
    context = preview_of(signed_in, {"scenario": scenario(1), "policies": [policy]}).context
    assert [line["y"] for line in context["schedule"].data] == [[1, 20, 20]]
    assert context["lifetimes"] == [("", "dead after 4 attempts and 41 s of waiting")]


def test_a_folded_job_type_says_when_it_comes_and_what_follows(signed_in):
    types = [
        {"every": 600, "burst": 5, "keys": {"count": 9}, "then": [{"type": "b", "count": 6}]},
        {"name": "b", "rate": "20/min"},
    ]
    sentences = preview_of(signed_in, {"scenario": scenario(1, job_types=types)}, "/scenarios/new/").context["notes"][
        "sentences"
    ]
    assert list(sentences.values()) == [
        "5 jobs every 10 min; median 1 s; 9 keys; calls no dependency; then 6 × b.",
        "20 jobs/min; median 1 s; calls no dependency.",
    ]


def loads_of(scenario, policy):
    plan = engine.plan(engine.parse(engine.Experiment, {"scenario": scenario, "policies": [policy]}))
    return {(each.name, each.shown(each.limit)): each.with_retries for each in offered_load(plan.cells[0].setup)}


def test_retries_load_the_pool_of_their_own_queue():
    pools = [{"name": "main", "queues": ["default"]}, {"name": "retrying", "queues": ["later"]}]
    policy = {"retry": {"max_attempts": 2, "queue": "later"}, "queues": {"later": {"retry": {"max_attempts": 3}}}}
    loads = loads_of(scenario(1, job_types=[{"rate": 1, "fail_rate": 0.5}], pools=pools), policy)
    assert loads == {("main", "1 slot"): 1, ("retrying", "1 slot"): 0.75}


@pytest.mark.parametrize(
    ("policy", "pool", "busy"),
    [
        ({"delivery": {"poll": 5, "poll_when_busy": True}}, {}, 5),
        ({"delivery": {"poll": 5}}, {}, 2),
        ({}, {"recycle_after": 10, "restart": 5}, 4),
        ({"platform": {"recycles": "slot"}}, {"recycle_after": 10, "restart": 5}, 2.5),
        ({"timeout": 1, "delivery": {"on": {"timeout": "dead"}}, "platform": {"timeout_restart": 3}}, {}, 4),
        ({"timeout": 2, "delivery": {"on": {"timeout": "dead"}}, "platform": {"timeout_restart": 3}}, {}, 2),
        ({"timeout": 1, "platform": {"timeout_restart": 3}}, {}, 1),
    ],
)
def test_resting_and_restarting_take_slot_time(policy, pool, busy):
    assert loads_of(scenario(1, pools=[{"concurrency": 4} | pool]), policy) == {("workers", "4 slots"): busy}


@pytest.mark.parametrize(
    ("keys", "share"),
    [({"count": 4}, 1 / 4), ({"count": 2, "skew": 1}, 2 / 3), ({"count": 10**6, "skew": 1}, 1 / 14.3927267)],
)
@pytest.mark.parametrize("policy", [{"in_order": True}, {"limits": {"concurrency": 1, "per": "key"}}])
def test_the_busiest_key_has_a_gauge(policy, keys, share):
    loads = loads_of(scenario(1, job_types=[{"rate": 3, "keys": keys}]), policy)
    assert loads["default, busiest key", "1 attempt at once"] == pytest.approx(3 * share)


def test_partitions_bound_the_work_whatever_the_slots():
    assert loads_of(scenario(2), {"partitions": {"count": 3}})["default", "3 partitions"] == 4


def test_horizons_pools_share_their_workers():
    types = [{"name": name, "queue": name, "rate": 3} for name in "ab"]
    pools = [{"name": name, "queues": [name]} for name in "ab"]
    policy = {"autoscale": [{"pool": name, "like": "horizon", "max": 5} for name in "ab"]}
    assert loads_of(scenario(1, job_types=types, pools=pools), policy)["a and b", "5 slots"] == 6


def test_jobs_that_are_injected_at_once_count_in_one_second():
    scenario = {"job_types": [{}], "incidents": [{"kind": "inject", "at": 0, "count": 5000}]}
    plan = engine.plan(engine.parse(engine.Experiment, {"scenario": scenario}))
    assert "5,000" in previews.of_load(plan)["arrivals"].rows[0]
