import pytest

from engine import SpecError
from tests.importing.config_files import Imported, deployment, manifests, scaler

FILE = """\
---
:concurrency: <%= ENV.fetch("THREADS", 5) %>
:timeout: 8
:retry: 3
:queues:
  - critical
  - default
staging:
  :concurrency: 2
production:
  :queues:
    - [critical, 4]
    - default
    - ["low", 2]
"""


def beside(text, command="bundle exec sidekiq", **options):
    return Imported({"sidekiq.yml": text, "k8s.yaml": manifests(deployment("jobs", command, **options))})


def test_the_production_block_beats_the_top_level_and_a_bare_queue_weighs_one():
    imported = Imported({"sidekiq.yml": FILE})
    assert imported.sizes == {"sidekiq": (1, 5, ["critical", "default", "low"])}
    # Neither :timeout nor :retry is a rule for jobs.
    assert imported.policy == {"name": "today", "preset": "sidekiq", "weights": {"critical": 4, "default": 1, "low": 2}}
    assert "Whether THREADS is set" in imported.unknowns
    assert 'How many workers the pool "sidekiq" has' in imported.unknowns


def test_queues_with_no_weights_are_in_strict_order():
    imported = beside(FILE, env={"RAILS_ENV": "staging"})
    assert imported.sizes == {"jobs": (2, 2, ["critical", "default"])}
    assert "weights" not in imported.policy


def test_flags_beat_the_file():
    imported = beside(FILE, "bundle exec sidekiq -c 20 -q mail,3 --queue=low")
    assert imported.sizes == {"jobs": (2, 20, ["mail", "low"])}
    assert imported.policy["weights"] == {"mail": 3, "low": 1}


@pytest.mark.parametrize(
    "code",
    [
        "ENV.fetch('N', 7)",
        'ENV.fetch("N") { 7 }.to_i',
        "Integer(ENV.fetch('N', '7'))",
        "ENV['N'] || 7",
        '(ENV["M"] || ENV["N"] || "7").to_i',
        "ENV['N'].presence || 7",
        "ENV.fetch('M') { ENV.fetch('N', 7) }",
        "ENV.fetch 'N', 7",
    ],
)
def test_a_variable_has_its_default_unless_the_deployment_sets_it(code):
    text = f"concurrency: <%= {code} %>"
    assert Imported({"sidekiq.yml": text}).sizes == {"sidekiq": (1, 7, ["default"])}
    imported = beside(text, env={"N": "12"})
    assert imported.sizes == {"jobs": (2, 12, ["default"])}
    assert "Whether" not in imported.unknowns


@pytest.mark.parametrize(
    "text",
    [
        ":concurrency: <%= ENV['N'] %>",
        ":concurrency: <%= ENV['N'].to_i || 9 %>",
        ":concurrency: <%= Settings.threads %>",
        ":concurrency: <%= ENV.fetch('N', 9) * 2 %>",
        ":concurrency: <%= ENV.fetch('HIDDEN', 9) %>",
        "<% if big? %>\n:concurrency: 30\n<% else %>\n:concurrency: 9\n<% end %>\n",
    ],
)
def test_what_needs_ruby_or_a_secret_is_unknown(text):
    imported = beside(text, env={"HIDDEN": {"secretKeyRef": {"name": "s", "key": "k"}}})
    assert imported.pools["jobs"]["concurrency"] == 5
    assert 'The concurrency of "jobs"' in imported.unknowns


def test_a_queue_that_ruby_may_leave_out_is_reported():
    imported = Imported({"sidekiq.yml": ":queues:\n  - :a\n<% if x %>\n  - b\n<% end %>\n  - c\n"})
    assert imported.pools["sidekiq"]["queues"] == ["a", "c"]
    assert 'All the queues of "sidekiq"' in imported.unknowns


def test_capsules_are_pools_in_the_same_processes():
    text = ":concurrency: 8\n:max_retries: 3\n:capsules:\n  :single:\n    :concurrency: 1\n    :queues: [serial]\n"
    imported = beside(text)
    assert imported.sizes == {"jobs": (2, 8, ["default"]), "jobs single": (2, 1, ["serial"])}
    assert imported.policy["retry"] == {"max_attempts": 4}


def test_rails_threads_stand_where_the_file_is_silent():
    assert beside(":queues: [a]", env={"RAILS_MAX_THREADS": "9"}).sizes == {"jobs": (2, 9, ["a"])}


def test_each_deployment_reads_the_file_that_it_names():
    k8s = manifests(deployment("a", "sidekiq -C config/slow.yml"), deployment("b", "sidekiq"))
    files = {"sidekiq.yml": ":concurrency: 3", "slow.yml": ":concurrency: 1\n:queues: [slow]", "k": k8s}
    assert Imported(files).sizes == {"a": (2, 1, ["slow"]), "b": (2, 3, ["default"])}


@pytest.mark.parametrize(("grace", "waits", "then"), [(60, 8, "requeue"), (5, 5, "crash")])
def test_a_pod_that_is_killed_before_sidekiqs_timeout_loses_its_jobs(grace, waits, then):
    keda = scaler("ScaledObject", "jobs", triggers=[{"type": "redis", "metadata": {"listName": "queue:default"}}])
    imported = Imported({"s.yml": FILE, "k": manifests(deployment("jobs", "sidekiq", grace=grace), keda)})
    assert imported.pools["jobs"]["grace"] == waits
    assert imported.rules("default").delivery.on.deploy == then
    assert 'does not watch "critical", "low"' in imported.unknowns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (":concurrency: many", "sidekiq.yml, concurrency: must be a number"),
        (":concurrency: 0", "at least 1"),
        (":queues:\n  - [a, 1\n", "sidekiq.yml: this is not valid YAML"),
        ("aws:\n  region: x\nconcurrency: 3\n", "Shoryuken"),
    ],
)
def test_mistakes_name_the_file(text, message):
    with pytest.raises(SpecError, match=message):
        Imported({"sidekiq.yml": text})
