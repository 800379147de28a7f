"""The worked examples on the pages about importing run as they are written."""

import shlex

import engine
from tests.docs.test_examples import blocks, queuelab


def first(page, language):
    return next(text for each, text in blocks(f"docs/{page}.md") if each == language)


def run_first_command(page, folder):
    line = first(page, "sh").replace("\\\n", "").splitlines()[0]
    return queuelab(shlex.split(line)[1:], folder)


def test_the_example_trace_matches_its_model_and_replays_by_hand(tmp_path):
    (tmp_path / "jobs.csv").write_text(first("traces", "csv"))
    (tmp_path / "by-hand.toml").write_text(first("traces", "toml"))

    assert "The model matches the real system" in run_first_command("traces", tmp_path)
    assert [cell.metrics["jobs"] for cell in engine.run(engine.load(tmp_path / "by-hand.toml")).cells] == [3, 3, 3]


def test_the_typed_figures_give_the_system_that_the_page_describes(tmp_path):
    run_first_command("import-metrics", tmp_path)

    scenario = engine.load(tmp_path / "today.toml").scenario
    (pool,), (job,) = scenario.pools, scenario.job_types
    assert (pool.workers, pool.concurrency, job.rate, job.fail_rate) == (2, 10, 5, 0.02)
