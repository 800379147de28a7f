import pytest

from engine import gallery, replay
from engine.metrics import COLUMN
from engine.replay import JobQuery
from engine.replay.jobs import JOBS_A_PAGE
from tests.replay.running import S, examples, listed, replay_of


def numbers(run, until=10**6, **query):
    return [row["job"] for row in replay.job_table(run, JobQuery(**query), until * S)["rows"]]


def test_tabs_pick_their_jobs():
    scenario = listed((0, 1), (0, 7), (0, 1, 9), (0, 3), pools=[{"workers": 4}])
    run = replay_of(scenario, delivery={"lease": 5}, retry={"max_attempts": 2})
    assert numbers(run, tab="slowest") == [1, 3, 0]
    assert numbers(run, tab="dead") == [2]
    assert numbers(run, tab="duplicated") == [1]
    assert numbers(run, tab="retried") == [1, 2]
    assert numbers(run, tab="unfinished", until=4) == [1]
    assert numbers(run, tab="duplicated", until=4) == []


def test_search_takes_a_number_a_type_or_a_queue():
    types = [{"name": "Mail", "queue": "fast"}, {"name": "report"}]
    trace = [{"at": at, "duration": 1, "type": types[at % 2]["name"]} for at in range(4)]
    run = replay_of({"job_types": types, "trace": trace})
    assert numbers(run, search=" mAi") == numbers(run, search="fast") == [0, 2]
    assert numbers(run, search="3") == numbers(run, search="Job #3") == [3]
    assert numbers(run, search="4") == numbers(run, search="9" * 50) == []


def test_pages_of_the_slowest_follow_on_through_ties():
    run = replay_of(listed(*[(10 * job, 1 + job % 3) for job in range(40)]))
    paged = [job for page in (1, 2, 3) for job in numbers(run, tab="slowest", page=page)]
    assert paged == sorted(range(40), key=lambda job: -(job % 3))
    assert numbers(run, page=99) == list(range(2 * JOBS_A_PAGE, 40))
    assert numbers(run, order="newest")[:2] == [39, 38]


@pytest.mark.parametrize("name", gallery.names())
def test_the_table_and_its_stories_agree_with_the_figures(name):
    for run in examples(name):
        figures = run.figures()
        table = replay.job_table(run, JobQuery("slowest"))
        tabs = {tab["name"]: tab["count"] for tab in table["tabs"]}
        if not table["warmup_jobs"]:
            for tab, metric in {"all": "jobs", "slowest": "done", "dead": "dead", "dropped": "dropped"}.items():
                assert tabs[tab] == figures[COLUMN[metric]]
            assert table["rows"][0]["took_us"] / S == figures[COLUMN["latency_max"]]
            assert bool(tabs["duplicated"]) == bool(figures[COLUMN["duplicates"]])
        for tab in filter(tabs.get, ("slowest", "duplicated", "dead", "dropped")):
            row = replay.job_table(run, JobQuery(tab))["rows"][0]
            steps = replay.story(run, row["job"])["steps"]
            attempts = [step for step in steps if "duplicate" in step]
            assert (len(attempts), sum(step["duplicate"] for step in attempts)) == (row["attempts"], row["duplicates"])


def test_jobs_that_an_inject_leaves_unmeasured_are_not_called_the_warm_up():
    inject = {"kind": "inject", "at": 15, "count": 4, "measured": False}
    job_type = {"rate": 1, "arrivals": "constant", "duration": 0.1}
    scenario = {"duration": 20, "job_types": [job_type], "incidents": [inject]}
    tables = [replay.job_table(replay_of(scenario | {"warmup": warmup}), JobQuery()) for warmup in (0, 5.5)]
    assert [each["unmeasured_jobs"] for each in tables] == [4, 4]
    assert tables[0]["warmup_jobs"] == 0
    assert tables[1]["warmup_jobs"] == sum(row["arrived_us"] < 5.5 * S for row in tables[1]["rows"]) > 0
