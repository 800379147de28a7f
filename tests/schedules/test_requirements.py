"""Met, missed, undecided and a bad stretch: in the status, on the page and in the mail."""

import itertools
import re

import pytest

from experiments.schedules import requirements
from experiments.schedules.status import tag_of
from tests.schedules.scheduling import change, flags, run, steady
from tests.tuning.specs import poisson
from tests.views.specs import figures, section, words

# Its true p95 latency is just under 3 s.
CHANCY = poisson(1, 200, pools=[{"workers": 100}], seed=1)
# A burst of 30 jobs, among 3,600, is worked off in a minute.
BURST = {
    "duration": "1h",
    "job_types": [{"rate": 1, "arrivals": "constant", "duration": 0.7}],
    "pools": [{"workers": 1}],
    "incidents": [{"kind": "inject", "at": 1000, "count": 30}],
}


@pytest.fixture(autouse=True)
def _mailing(schedule, settings):
    settings.QUEUELAB_SENDS_MAIL = True
    change(schedule, recipients="ada@example.com", replications=10)


@pytest.fixture
def with_fresh_seeds(schedule, monkeypatch):
    """Gives a run for each of some seeds, with no change of inputs."""

    def runs(seeds):
        left = iter(seeds)
        monkeypatch.setattr("secrets.randbits", lambda _: next(left))
        return [run(schedule) for _ in seeds]

    change(schedule.scenario, spec=CHANCY)
    change(schedule, fresh_seed=True)
    return runs


def subjects(mailoutbox):
    return [message.subject.removeprefix("[QueueLab] Nightly ") for message in mailoutbox]


def status(client, schedule):
    return words(section(client.get(schedule.get_absolute_url()), "status"))


def test_the_three_outcomes_are_told_apart(schedule, signed_in, mailoutbox):
    change(schedule, require="latency_p95 < 1s\nlatency_p95 < 3s\nlatency_p95 < 9s\nlost <= 0")

    assert tag_of(run(schedule, CHANCY)).text == "misses requirements"

    page, (mail,) = status(signed_in, schedule), mailoutbox
    for text in (page, mail.body):
        assert "today misses latency_p95 < 1s: at least 2.79 s." in text.replace("&lt;", "<")
        assert "today is undecided on latency_p95 < 3s: between 2.79 s and 3.21 s." in text.replace("&lt;", "<")
        assert "none in 2,000 jobs" in text
    assert "Met:\n- today meets latency_p95 < 9s: at most 3.21 s." in mail.body
    assert re.findall(r"(\w+) today ?:", page) == ["missed", "undecided", "met", "met"]


def test_an_undecided_requirement_is_neither_fine_nor_missed(schedule, signed_in, mailoutbox):
    change(schedule, require="latency_p95 < 3s")

    assert tag_of(run(schedule, CHANCY))[:2] == ("undecided", "warn")
    for text in (status(signed_in, schedule), words(section(signed_in.get("/"), "flagged")), mailoutbox[0].body):
        assert "is undecided on" in text
        assert not re.search("miss|fine|meets", text)

    assert tag_of(run(schedule, steady(1))).text == "fine"
    assert subjects(mailoutbox) == ["is undecided on a requirement", "is fine again"]


def test_fresh_seeds_near_a_limit_neither_flap_nor_mail(schedule, with_fresh_seeds, mailoutbox):
    change(schedule, require="latency_p95 < 3.15s")

    runs = with_fresh_seeds(range(20))

    own = [requirements.stored_outcomes(each)[0].state for each in runs]
    assert len(list(itertools.groupby(own))) > 6
    assert {tag_of(each).text for each in runs} == {"undecided"}
    assert len(mailoutbox) == 1
    assert flags(runs[2]) == [
        "today is undecided on latency_p95 < 3.15s: between 2.79 s and 3.21 s in run 2. "
        "Run 3 had the same inputs, and met it (at most 3.11 s)."
    ]


def test_one_unlucky_seed_is_forgotten_after_ten_runs(schedule, with_fresh_seeds, mailoutbox):
    change(schedule, require="latency_p95 < 3.15s")

    runs = with_fresh_seeds([1, *[3] * 10])

    assert [tag_of(each).text for each in runs] == ["undecided"] * 10 + ["fine"]
    assert subjects(mailoutbox) == ["is undecided on a requirement", "is fine again"]


def test_a_miss_is_news_after_a_doubt_and_then_stands(schedule, with_fresh_seeds, mailoutbox):
    change(schedule, require="latency_p95 < 2.84s")

    runs = with_fresh_seeds([1, 0, 1, 0, 1])

    assert [tag_of(each).text for each in runs] == ["undecided", *["misses requirements"] * 4]
    assert "in run 4. Run 5 had the same inputs, and left it undecided (between" in flags(runs[-1])[0]
    assert subjects(mailoutbox) == ["is undecided on a requirement", "misses a requirement"]


def test_a_bad_stretch_is_not_fine(schedule, signed_in, mailoutbox):
    change(schedule, require="wait_p95 < 5s")

    last = run(schedule, BURST)

    assert tag_of(last)[:2] == ("bad stretch", "warn")
    assert re.fullmatch(
        r"today has a bad stretch for .*: 0 s over the whole run, but \S+ s in the worst 5 min\.", *flags(last)
    )
    assert subjects(mailoutbox) == ["misses a requirement in its worst window"]
    page = signed_in.get(schedule.get_absolute_url())
    assert "Every policy meets" not in page.text
    assert figures(page.text)[2]["data"][0]["y"][0] > 5


def test_a_requirement_for_every_window_is_judged_and_charted(schedule, signed_in):
    change(schedule, require="job.wait_p95 < 5s in every 1m\nlost < 1% in every 10m")

    last = run(schedule, BURST)

    assert flags(last)[0].startswith("today misses job.wait_p95 < 5s in every 1m: ")
    _, wait, lost, *_ = figures(signed_in.get(schedule.get_absolute_url()).text)
    assert wait["data"][0]["y"] == [last.experiment.cell_results()[0].checks[0].mean]
    assert (wait["layout"]["shapes"][-1]["y0"], lost["layout"]["shapes"][-1]["y0"]) == (5, 1)
    assert (lost["data"][0]["y"], lost["layout"]["yaxis"]["ticksuffix"]) == ([0], "%")
    assert flags(run(schedule, BURST | {"pools": [{"workers": 20}]})) == []
