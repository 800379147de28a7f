"""Each output is run by its own language, against a stand-in for the library that records what it is given."""

import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest

from engine.planning.retry_waits import retry_schedule
from tests.export.exporting import HOSTILE, export, hostile_export, json_from

CURVES = [
    {"curve": "fixed", "base": 7},
    {"curve": "linear", "base": 2, "offset": 1, "cap": 8},
    {"base": 3, "factor": 3, "cap": 100},
    {"curve": "polynomial", "power": 3, "shift": 2, "offset": 4},
    {"curve": "polynomial", "shift": -1},
    {"curve": "list", "delays": [1, 10, 60]},
]
RUBY = """
module Sidekiq
  Config = Struct.new(:concurrency, :queues).new
  Jobs = []
  def self.configure_server = yield(Config)
  module Job
    def self.included(job) = job.extend(Options)
    module Options
      def sidekiq_options(**options) = Jobs << options
      def sidekiq_retry_in = Jobs.last[:waits] = (0..5).map { |count| yield(count).to_i }
    end
  end
end
def require(name) = true
eval(STDIN.read.force_encoding("UTF-8"))
puts JSON.generate(Sidekiq::Config.to_h.merge(jobs: Sidekiq::Jobs))
"""
JAVASCRIPT = """
import { readFileSync } from "node:fs";
const queues = await import("data:text/javascript;base64," + readFileSync(0).toString("base64"));
const waits = (strategy, luck) => ((Math.random = () => luck), [1, 2, 3, 4, 5, 6].map((n) => strategy(n) / 1000));
const shown = (key, value) => (typeof value === "function" ? [waits(value, 0), waits(value, 1 - 1e-7)] : value);
console.log(JSON.stringify(Object.values(queues), shown));
"""


def in_ruby(exported):
    return json_from("ruby", "-rjson", "-e", RUBY, text=exported.text)


def in_node(exported):
    return json_from("node", "--input-type=module", "-e", JAVASCRIPT, text=exported.text)


def in_yaml(exported):
    program = "puts JSON.generate(YAML.safe_load(STDIN.read.force_encoding('UTF-8')))"
    return json_from("ruby", "-rjson", "-ryaml", "-e", program, text=exported.text)["Resources"]


@pytest.fixture
def in_python(monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio.common", SimpleNamespace(RetryPolicy=dict))

    def run(exported):
        names = {}
        exec(compile(exported.text.encode(), "queue_policy.py", "exec"), names)
        return names

    return run


@pytest.mark.parametrize("curve", CURVES)
def test_sidekiqs_block_gives_the_curve(curve):
    exported = export({"retry": curve | {"max_attempts": 7}}, "sidekiq")
    waits = [wait.low for wait in retry_schedule(exported.policy.retry)]
    assert in_ruby(exported)["jobs"] == [{"queue": "default", "retry": 6, "waits": waits}]


def test_sidekiq_is_never_given_a_wait_of_zero_which_would_mean_its_own_curve():
    assert in_ruby(export({"retry": {"base": 0.2, "max_attempts": 7}}, "sidekiq"))["jobs"][0]["waits"] == [
        1,
        1,
        1,
        2,
        3,
        6,
    ]


def test_weights_given_as_shares_keep_their_proportion_in_sidekiq():
    assert export({"weights": {"high": 0.8, "low": 0.2}}, "sidekiq").nearest.weights == {"high": 4, "low": 1}


def test_sidekiqs_own_curve_needs_no_block_and_weights_are_kept():
    loaded = in_ruby(export({"preset": "sidekiq", "weights": {"high": 3}, "pools": [{"concurrency": 9}]}, "sidekiq"))
    assert (loaded["concurrency"], loaded["queues"]) == (9, [["default", 1], ["high", 3]])
    assert loaded["jobs"][0] == {"queue": "default", "retry": 25}


@pytest.mark.parametrize("jitter", ["none", "full", {"low": 0.5, "high": 1.5, "add": 2, "add_per_retry": 3}])
@pytest.mark.parametrize("curve", CURVES[1:])
def test_bullmqs_strategy_gives_the_waits_exactly(curve, jitter):
    exported = export(
        {
            "preset": "bullmq",
            "retry": {"curve": "exponential", "base": 1} | curve | {"max_attempts": 7, "jitter": jitter, "round": 0.5},
        },
        "bullmq",
    )
    schedule = retry_schedule(exported.policy.retry)
    [queue] = in_node(exported)
    assert queue["workerOptions"]["settings"]["backoffStrategy"] == [
        [w.low for w in schedule],
        [w.high for w in schedule],
    ]
    assert exported.gaps == []


def test_bullmq_uses_its_own_backoff_and_limiter_where_they_fit():
    policy = {"order": "lifo", "retry": {"base": 2, "jitter": "equal"}, "limits": {"rate": 4, "concurrency": 6}}
    [queue] = in_node(export(policy, "bullmq"))
    backoff = {"type": "exponential", "delay": 2000, "jitter": 0.5}
    assert queue["defaultJobOptions"] == {"attempts": 5, "backoff": backoff, "lifo": True}
    assert (queue["workerOptions"]["limiter"], queue["globalConcurrency"]) == ({"max": 1, "duration": 250}, 6)


def test_sqs_gets_a_dead_letter_queue_only_if_attempts_are_limited():
    policy = {"preset": "sqs", "queues": {"mail": {"retry": {"max_attempts": 4}, "delivery": {"lease": "2m"}}}}
    resources = in_yaml(export(policy, "sqs"))
    assert list(resources) == ["QueueDefault", "QueueMail", "DeadLettersMail"]
    assert resources["QueueMail"]["Properties"] == {
        "VisibilityTimeout": 120,
        "MessageRetentionPeriod": 345_600,
        "ReceiveMessageWaitTimeSeconds": 20,
        "RedrivePolicy": {"maxReceiveCount": 4, "deadLetterTargetArn": {"Fn::GetAtt": ["DeadLettersMail", "Arn"]}},
    }


def test_temporal_takes_any_factor_and_is_told_when_there_is_no_cap(in_python):
    policy = {"preset": "temporal", "timeout": 30, "delivery": {"lease": 30}, "retry": {"factor": 3, "cap": None}}
    exported = export(policy, "temporal")
    activity = in_python(exported)["DefaultActivity"]
    assert (activity["start_to_close_timeout"], exported.gaps) == (timedelta(seconds=30), [])
    assert activity["retry_policy"] == {
        "initial_interval": timedelta(seconds=1),
        "backoff_coefficient": 3,
        "maximum_interval": timedelta(days=36_500),
        "maximum_attempts": 0,
    }


def test_names_stay_text_in_ruby():
    assert [job["queue"] for job in in_ruby(hostile_export("sidekiq"))["jobs"]] == ["default", *HOSTILE]


def test_names_stay_text_in_javascript():
    assert {queue["name"] for queue in in_node(hostile_export("bullmq"))} == {"default", *HOSTILE}


def test_names_stay_out_of_the_template():
    resources = in_yaml(hostile_export("sqs"))
    assert len(resources) == 2 * (1 + len(HOSTILE))
    assert all(name.isalnum() and name.isascii() for name in resources)
    assert "{{" not in str(list(resources.values()))


def test_names_stay_text_in_python(in_python):
    names = in_python(hostile_export("temporal"))
    assert [each["task_queue"] for name, each in names.items() if name.endswith("Worker")] == ["default", *HOSTILE]
