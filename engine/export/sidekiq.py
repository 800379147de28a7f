"""Sidekiq: the server's settings, and a base class for the jobs of each queue."""

from collections.abc import Iterator

from engine.export.backoffs import curve_data, curve_of, formula, retry_after_errors
from engine.export.target import Data, Fleet, Target, each_alone, indented
from engine.spec.policy import QueueRules, preset_rules
from engine.spec.values import MAX_COUNT

# Sidekiq repeats a queue in a list, once for each unit of its weight.
HEAVIEST = 1000


def _fit_one(rules: QueueRules) -> Data:
    retry = retry_after_errors(rules)
    waits = curve_of(retry)
    # It truncates a block's result, and takes 0 to mean its own curve.
    whole = [max(1, round(wait)) for wait in waits]
    while len(whole) > 1 and whole[-1] == whole[-2]:
        whole.pop()
    is_whole = all(wait >= 1 and wait % 1 == 0 for wait in waits)
    rounded = {"curve": "list", "delays": whole} if len(whole) > 1 else {"curve": "fixed", "base": whole[0]}
    always = {"max_attempts": retry.max_attempts, "jitter": {"add_per_retry": 10}, "round": 1}
    return {"retry": (curve_data(retry) if is_whole else rounded) | always, "delivery": {"ack": "early"}}


def _fit_weights(weights: dict[str, float]) -> dict[str, float]:
    unit = min([1, *weights.values()])  # Shares such as 0.8 and 0.2 keep their proportion.
    return {queue: round(min(weight / unit, HEAVIEST)) for queue, weight in weights.items()}


def _string(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _server(fleet: Fleet) -> Iterator[str]:
    if fleet.concurrency:
        yield f"config.concurrency = {fleet.concurrency}"
    weights = fleet.policy.weights
    served = fleet.pools[0].queues if len(fleet.pools) == 1 else None
    # In pairs, because it would split a plain name at a comma. A weight of 0 keeps the order strict.
    pairs = [f"[{_string(name)}, {weights.get(name, 1) if weights else 0:.0f}]" for name in served or fleet.queues]
    yield f"{'# ' * (len(fleet.pools) > 1)}config.queues = [{', '.join(pairs)}]"


def _job_class(queue: str, rules: QueueRules) -> Iterator[str]:
    retry = rules.retry
    retries = MAX_COUNT if retry.max_attempts == "unlimited" else retry.max_attempts - 1
    yield "include Sidekiq::Job"
    yield f"sidekiq_options queue: {_string(queue)}, retry: {retries}"
    if retries and curve_data(retry) != curve_data(preset_rules("sidekiq").retry):
        yield from ("", "sidekiq_retry_in do |count|", "  n = count + 1", f"  {formula(retry, '[{}, {}].min')}", "end")


def _write(fleet: Fleet) -> str:
    classes = [
        f"class {fleet.identifiers[queue]}QueueJob\n{indented(_job_class(queue, rules), 2)}\nend"
        for queue, rules in fleet.queues.items()
    ]
    server = f"Sidekiq.configure_server do |config|\n{indented(_server(fleet), 2)}\nend"
    return "\n\n".join(['require "sidekiq"', server, *classes])


def _notes(fleet: Fleet) -> Iterator[str]:
    first = fleet.identifiers[next(iter(fleet.queues))]
    yield f"Have each job inherit from the class of its queue: class MyJob < {first}QueueJob."
    yield "Sidekiq polls for due retries about every 5 s, which adds to each wait."
    if len(fleet.pools) > 1:
        yield "The pools differ, so give each process its own queues with -q, and its slots with -c."


TARGET = Target(
    "sidekiq",
    "8",
    "queue_policy.rb",
    "#",
    each_alone(_fit_one),
    _write,
    _notes,
    {
        "order": "A queue is first in, first out. Separate queues can stand in for priorities.",
        "timeout": "It has no job timeout. Put timeouts on the calls that the job makes.",
        "retry": "It waits whole seconds, at least one, and always adds its own jitter of up to 10 s × n.",
        "retry.max_attempts": "An error that is final means no retries at all.",
        "retry.waits_in": "Retries wait in Redis.",
        "retry.tick": "It polls for due retries at random, about every 5 s.",
        "delivery.on.error": "An error always backs off.",
        "delivery.*": "A thread takes one job off Redis and acknowledges nothing, so a crash loses the running jobs.",
        "limits.*": "The open-source edition has no limits on a queue.",
        "weights": f"Weights are whole numbers, here from 1 to {HEAVIEST}.",
    },
    _fit_weights,
)
