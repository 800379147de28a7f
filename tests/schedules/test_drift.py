from copy import deepcopy
from datetime import timedelta

import pytest
from django.utils import timezone

import engine
from experiments.models import Experiment, SavedPolicy, ScheduledRun, Trace
from experiments.schedules import running
from experiments.schedules.forms import ScheduleForm
from experiments.schedules.status import tag_of
from experiments.traces import library
from tests.schedules.production import recording
from tests.schedules.scheduling import change, flags, run

PLAIN = b"at,duration,type\n" + b"".join(b"%d,0.2,charge\n" % at for at in range(30))


@pytest.fixture
def upload(user):
    def add(content=None, **day):
        options = library.Upload(name="shop", **{"time_unit": "s"} if content else {})
        return library.add(user, content or recording(**day), "shop.csv" if content else "shop.jsonl", options)

    return add


@pytest.fixture
def following(schedule, upload):
    """`following(**day)` makes the schedule's scenario and its policy those that the import wrote for that day."""

    def follow(way="replay", **day):
        model = deepcopy(getattr(upload(**day).imported, way))
        change(schedule.scenario, spec=model["scenario"])
        change(SavedPolicy.objects.get(), spec={k: v for k, v in model["policies"][0].items() if k != "name"})
        change(schedule, trace_name="shop")
        return deepcopy(model["scenario"])

    return follow


def scenario_of(done):
    assert done.status == "done", done.failure
    return done.experiment.spec["scenario"]


def row(scenario, name):
    return next(each for each in scenario["job_types"] if each["name"] == name)


def mean(done, metric):
    return next(iter(done.figures.values()))["metrics"][metric][0]


def times(incidents):
    return sorted((each["kind"], round(each["at"], -1)) for each in incidents)


def add_policy(schedule, name, **rules):
    saved = SavedPolicy.objects.create(author=schedule.author, name=name, spec=rules)
    change(schedule, policies={str(saved.pk): name} | schedule.policies)


def test_each_upload_meets_its_own_outage_and_not_the_first_ones(schedule, following, upload):
    following()
    newer = upload(seed=2, outage=90)

    done = run(schedule)

    scenario = scenario_of(done)
    assert times(scenario["incidents"]) == times(scenario["trace"]["incidents"]) == [("outage", 90)]
    assert scenario["trace"]["id"] == str(newer.pk)
    assert mean(done, "lost") == pytest.approx(newer.report.failed, abs=3)
    assert (tag_of(done).text, scenario["evidence"]["checked"] > 15) == ("fine", True)

    upload(seed=3, outage=None)
    calm = run(schedule)
    assert (scenario_of(calm)["incidents"], scenario_of(calm)["dependencies"], mean(calm, "lost")) == ([], [], 0)
    assert not calm.has_drifted


def test_hand_edits_stay_and_what_ifs_are_no_drift(schedule, following, upload):
    edited = following()
    row(edited, "hook")["deadline"] = 3
    edited["incidents"] += [{"kind": "outage", "at": 120, "duration": 25}]
    edited["incidents"] += [{"kind": "crash", "at": 10, "pool": edited["pools"][0]["name"]}]
    upload(seed=2, outage=None)

    done = run(schedule, edited | {"load": 1.1})

    scenario = scenario_of(done)
    assert times(scenario["incidents"]) == [("crash", 10), ("outage", 120)]
    assert (row(scenario, "hook")["deadline"], scenario["load"], scenario["pools"]) == (3, 1.1, edited["pools"])
    assert mean(done, "lost") > 10
    assert not done.has_drifted


def test_a_new_outage_hits_the_dependency_that_the_user_named(schedule, following, upload):
    edited = following(outage=None)
    row(edited, "charge")["dependency"] = row(edited, "hook")["dependency"] = "api"
    change(SavedPolicy.objects.get(), spec={"retry": {"max_attempts": 4, "curve": "fixed", "base": 2}})
    newer = upload(seed=2, outage=90)

    done = run(schedule, edited | {"dependencies": [{"name": "api", "fail_after": 0.02}]})

    (outage,) = scenario_of(done)["incidents"]
    assert row(scenario_of(done), "charge")["dependency"] == outage["dependency"]
    assert outage["dependency"].startswith("api")
    assert mean(done, "lost") == pytest.approx(newer.report.failed, abs=3)


@pytest.mark.parametrize("seed", range(2, 4))
def test_another_day_of_the_same_system_is_no_drift(schedule, following, upload, seed):
    following()
    upload(seed=seed, outage=seed * 15)

    done = run(schedule)

    assert (done.drift["checked"] > 15, done.has_drifted) == (True, False)


@pytest.mark.parametrize(("day", "figure"), [({"attempts": 20}, "jobs lost of charge"), ({"slots": 2}, "of hook")])
def test_jobs_that_fare_otherwise_are_drift_and_the_verdict_says_so(
    schedule, following, upload, signed_in, day, figure
):
    following()
    newer = upload(seed=2, **day)

    done = run(schedule)

    assert flags(done)[0].startswith("The model has drifted from production. The model misses the real ")
    page = signed_in.get(schedule.get_absolute_url()).text
    assert figure in page
    assert f"?replay={newer.pk}" in page
    assert ">drifted<" in signed_in.get("/schedules/").text
    assert "Do not rely on this" in signed_in.get(done.experiment.get_absolute_url()).text
    assert done.experiment.definition.policies[0].rules_for("pay", "charge").retry.max_attempts == 4


def test_reported_settings_are_drift_even_if_no_job_felt_them(schedule, following, upload):
    following(outage=None, reports=3, slots=8)
    upload(seed=2, outage=None, reports=3, slots=8)
    assert run(schedule).drift_findings == []

    upload(seed=3, outage=None, reports=9, slots=9)

    assert run(schedule).drift_findings == [
        "The queue mail has 1 worker of 9 slots in production, and 1 worker of 8 slots in the model.",
        "The setting retry.max_attempts of charge is 10 in production, and 4 in the model.",
    ]


@pytest.mark.parametrize("day", [{"without": "hook"}, {"without": "receipt"}, {"more": ("digest", "mail", 0.03)}])
def test_a_job_type_may_be_absent_and_a_rare_one_may_appear(schedule, following, upload, day):
    following(outage=None, reports=3, slots=8)
    newer = upload(seed=2, outage=None, reports=3, slots=8, **day)

    done = run(schedule)

    assert (done.failure, done.drift_findings) == ("", [])
    assert mean(done, "jobs") == newer.report.jobs


def test_a_new_job_type_on_a_new_queue_is_drift_and_still_runs(schedule, following, upload):
    following()
    newer = upload(seed=2, more=("report", "slow", 1))

    done = run(schedule)

    job_type, queue = done.drift_findings
    assert job_type.startswith("The model lacks the job type report, of which production ran 1")
    assert queue == "The model has no workers for the queue slow."
    assert mean(done, "jobs") == pytest.approx(newer.report.jobs, rel=0.01)


def drawn(scenario):
    """As a fit of rates and distributions has it. The toy shop's own fit resamples its trace."""
    rates = {"charge": {"rate": 2.01}, "hook": {"rate": 3.98}, "receipt": {}}
    rows = [each | rates[each["name"]] | {"duration": 0.213} for each in scenario["job_types"]]
    return {key: value for key, value in scenario.items() if key != "trace"} | {"job_types": rows, "duration": 150}


@pytest.fixture
def fitted(schedule, following):
    following()
    first = Trace.objects.get()
    scenario = drawn(first.model["replay"]["scenario"])
    Trace.objects.update(model=first.model | {"fit": first.model["replay"] | {"scenario": scenario}})
    change(schedule.scenario, spec=scenario)
    return deepcopy(scenario)


@pytest.mark.parametrize("is_first_kept", [True, False])
def test_a_fit_and_its_trace_are_one_load(schedule, fitted, upload, is_first_kept):
    if not is_first_kept:
        library.delete(Trace.objects.get())
    newer = upload(seed=2, outage=90)

    done = run(schedule)

    assert mean(done, "jobs") == pytest.approx(newer.report.jobs, rel=0.01)
    assert times(scenario_of(done)["incidents"]) == [("outage", 90)]
    assert (done.has_drifted, bool(done.drift["notes"])) == (False, not is_first_kept)


def test_a_fit_that_resamples_replays_the_new_upload_in_its_own_order(schedule, following, upload):
    assert following("fit")["trace"]["resample"]
    newer = upload(seed=2, outage=90)

    done = run(schedule)

    assert "resample" not in scenario_of(done)["trace"]
    assert mean(done, "jobs") == pytest.approx(newer.report.jobs, rel=0.01)


def test_a_type_that_the_user_added_to_a_fit_still_adds_its_jobs(schedule, fitted, upload):
    fitted["job_types"].append({"name": "planned", "queue": "mail", "rate": 1, "arrivals": "constant"})
    newer = upload(seed=2)

    done = run(schedule, fitted)

    assert mean(done, "jobs") == pytest.approx(newer.report.jobs + fitted["duration"], rel=0.01)
    assert not done.has_drifted


def test_a_lengthened_outage_and_a_deleted_workflow_are_edits_too(schedule, following, upload):
    edited = following()
    edited["incidents"] = [edited["incidents"][0] | {"duration": 40}]
    del row(edited, "charge")["then"]
    upload(seed=2, outage=90)

    scenario = scenario_of(run(schedule, edited))

    assert sorted(round(each["duration"], -1) for each in scenario["incidents"]) == [20, 40]
    assert "then" not in row(scenario, "charge")


def test_a_part_of_the_first_recording_is_no_part_of_the_next(schedule, following, upload):
    edited = following(outage=None)
    newer = upload(seed=2, outage=None)

    done = run(schedule, edited | {"trace": edited["trace"] | {"skip": 20, "length": 30}})

    assert (mean(done, "jobs"), done.has_drifted) == (newer.report.jobs, False)
    assert "skip and length" in done.drift["notes"][0]


def test_only_today_is_backtested(schedule, following):
    following()
    add_policy(schedule, "a rival", retry={"max_attempts": 1})
    today = SavedPolicy.objects.get(name="today")
    change(today, name="Shop, today")
    assert tag_of(run(schedule)).text == "fine"

    change(today, name="live")
    done = run(schedule)

    assert flags(done) == ["The model was not checked against production: it needs one policy that is named today."]
    assert not scenario_of(done)["evidence"].get("checked")


@pytest.mark.parametrize(("day", "why"), [({"content": PLAIN}, "not show waits"), ({"seconds": 1}, "too few jobs")])
def test_an_upload_that_can_show_nothing_is_not_fine(schedule, following, upload, signed_in, day, why):
    following()
    upload(**day)

    done = run(schedule)

    assert (tag_of(done).text, [why in each for each in flags(done)]) == ("not backtested", [True])
    assert "could not be backtested" in signed_in.get(schedule.get_absolute_url()).text


def test_an_upload_that_can_show_nothing_does_not_clear_drift(schedule, following, upload):
    following()
    upload(seed=2, attempts=20)
    assert run(schedule).has_drifted

    upload(PLAIN)

    assert [run(schedule).drift_findings[0].endswith("as of run 1.") for _ in range(2)] == [True, True]


def test_a_scenario_that_never_had_a_backtest_is_not_flagged_for_lacking_one(schedule, upload):
    upload(PLAIN)
    change(schedule, trace_name="shop")

    done = run(schedule, {"job_types": [{"name": "charge", "rate": 5}], "duration": 30})

    assert (tag_of(done).text, flags(done), mean(done, "jobs")) == ("not backtested", [], 30)


def test_a_requirement_on_a_job_type_that_is_gone_is_not_met(schedule, following, upload):
    following(outage=None)
    change(schedule, require="hook.lost <= 5")
    assert flags(run(schedule)) == []

    upload(seed=2, outage=None, without="hook")

    assert "today misses hook.lost <= 5: there was no job of the type hook." in flags(run(schedule))


def test_mail_goes_once_as_drift_begins_and_once_as_it_ends(schedule, following, upload, settings, mailoutbox):
    settings.QUEUELAB_SENDS_MAIL = True
    following(outage=None, reports=3, slots=8)
    change(schedule, recipients="ada@example.com", require="latency_p95 < 1ms")
    run(schedule)
    mailoutbox.clear()

    uploads = []
    for reports in (9, 5, 3, 3):
        uploads.append(upload(outage=None, reports=reports, slots=8))
        run(schedule)

    begins, ends = mailoutbox
    assert begins.subject == "[QueueLab] Nightly has drifted from production"
    assert "retry.max_attempts of charge is 10" in begins.body
    assert uploads[0].get_absolute_url() in begins.body
    assert "The model matches production again." in ends.body


def test_a_request_leaves_the_backtest_to_a_worker_however_long_that_takes(schedule, following, signed_in):
    following()

    signed_in.post(f"{schedule.get_absolute_url()}run/")
    ScheduledRun.objects.update(created_at=timezone.now() - timedelta(hours=1))
    signed_in.get(schedule.get_absolute_url())

    assert (schedule.runs.get().status, Experiment.objects.count()) == ("running", 0)
    running.tick()
    running.tick()
    assert Experiment.objects.get().spec["scenario"]["evidence"]["checked"] > 15


def test_a_run_fails_if_its_worker_died_in_the_backtest(schedule, following):
    following()
    running.start(schedule.pk, by_hand=True)
    ScheduledRun.objects.update(waits_for_worker=False, taken_at=timezone.now() - timedelta(hours=1))

    running.tick()

    assert schedule.runs.get().failure == "The process that was starting it stopped."


def test_the_form_checks_job_types_without_loading_the_jobs(schedule, following, monkeypatch):
    following()
    monkeypatch.setattr(engine.traces.loader.TraceLoader, "library", None)
    given = {"name": "Shop", "cron": "@daily", "time_zone": "UTC", "trace_name": "shop"}
    given |= {"scenario": schedule.scenario_id, "policies": [*schedule.policies]}

    assert ScheduleForm(given | {"require": "hook.lost < 1"}).errors == {}
    assert "hook" in ScheduleForm(given | {"require": "hok.lost < 1"}).errors["require"][0]


def test_a_day_that_was_worse_by_chance_is_no_regression_but_a_busier_one_is(schedule, following, upload):
    following(seed=8, outage=None)
    first = run(schedule)
    upload(seed=9, outage=None)
    unlucky = run(schedule)
    assert mean(unlucky, "latency_p95") > 1.2 * mean(first, "latency_p95")
    assert unlucky.regressions == {}

    upload(seed=10, outage=None, hooks=10)
    assert "p95 latency rose" in str(run(schedule).regressions)


def test_a_new_upload_does_not_clear_a_regression_that_is_smaller_than_its_chance(schedule, following, upload):
    scenario = following(seed=6, outage=None)
    run(schedule)
    edited = run(schedule, scenario | {"load": 1.2})
    assert "p95 latency rose" in str(edited.regressions)

    upload(seed=6, outage=None)
    assert run(schedule).regressions.keys() == edited.regressions.keys()
