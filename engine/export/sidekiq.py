"""Sidekiq: a base class for the jobs of each queue and of each job type that differs."""

from collections.abc import Iterator

from engine.export.backoffs import curve_data, curve_of, formula, retry_after_errors, retry_queue
from engine.export.fleet import Section
from engine.export.target import RETRY_QUEUE_NOTE, Configuration, Data, Target, each_alone
from engine.export.text import indented, quoted, shown
from engine.spec.policy import QueueRules, preset_rules
from engine.spec.retry import Retry
from engine.spec.scenario import Pool
from engine.spec.values import MAX_COUNT

# Sidekiq repeats a queue in a list, once for each unit of its weight.
HEAVIEST = 1000


def _fit_one(rules: QueueRules, _workers: int) -> Data:
    retry = retry_after_errors(rules)
    waits = curve_of(retry)
    # It truncates a block's result, and takes 0 to mean its own curve.
    whole = [max(1, round(wait)) for wait in waits]
    while len(whole) > 1 and whole[-1] == whole[-2]:
        whole.pop()
    is_whole = all(wait >= 1 and wait % 1 == 0 for wait in waits)
    rounded = {"curve": "list", "delays": whole} if len(whole) > 1 else {"curve": "fixed", "base": whole[0]}
    always = {
        "max_attempts": retry.max_attempts,
        "jitter": {"add_per_retry": 10},
        "round": 1,
        "queue": retry_queue(rules),
    }
    return {"retry": (curve_data(retry) if is_whole else rounded) | always}


def _fit_weights(weights: dict[str, float]) -> dict[str, float]:
    unit = min([1, *weights.values()])  # Shares such as 0.8 and 0.2 keep their proportion.
    return {queue: round(min(weight / unit, HEAVIEST)) for queue, weight in weights.items()}


def string(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _worker_options(configuration: Configuration) -> dict[str, list[str]]:
    return {pool.name: list(_pool_options(configuration, pool)) for pool in configuration.fleet.pools}


def _pool_options(configuration: Configuration, pool: Pool) -> Iterator[str]:
    fleet, weights = configuration.fleet, configuration.policy.weights
    if configuration.decides_slots(pool):
        yield from ("-c", str(pool.concurrency))
    for queue in fleet.queues_of(pool) if configuration.decides_queues(pool) else ():
        # Without weights the order is strict.
        yield from ("-q", f"{queue},{weights.get(queue, 1):.0f}" if weights else queue)
    if (grace := fleet.grace(pool)) is not None:
        yield from ("-t", str(max(1, round(grace))))


def retries(retry: Retry) -> int:
    return MAX_COUNT if retry.max_attempts == "unlimited" else retry.max_attempts - 1


def own_curve(retry: Retry) -> str | None:
    """The seconds before retry `n`, unless they are Sidekiq's own."""
    is_usual = curve_data(retry) == curve_data(preset_rules("sidekiq").retry)
    return None if is_usual else formula(retry, "[{}, {}].min")


def _job_class(configuration: Configuration, section: Section, retry: Retry) -> Iterator[str]:
    yield from (f"# For {section.title}.", "include Sidekiq::Job")
    options = {
        f"queue: {string(section.queue)}": configuration.defaults is None or configuration.fleet.queues != ["default"],
        f"retry: {retries(retry)}": configuration.decides(section, "retry.max_attempts"),
        f"retry_queue: {string(retry.queue or '')}": retry.queue,
    }
    if any(options.values()):
        yield f"sidekiq_options {', '.join(option for option, is_set in options.items() if is_set)}"
    if retries(retry) and (curve := own_curve(retry)):
        yield from ("", "sidekiq_retry_in do |count|", "  n = count + 1", f"  {curve}", "end")


def _write(configuration: Configuration) -> str:
    classes = [
        f"class {_class_name(section)}\n{indented(_job_class(configuration, section, rules.retry), 2)}\nend"
        for section, rules in configuration.rules.items()
    ]
    return "\n\n".join(['require "sidekiq"', *classes])


def _class_name(section: Section) -> str:
    return f"{section.identifier}{'Queue' * (section.job_type is None)}Job"


def _notes(configuration: Configuration) -> Iterator[str]:
    fleet, weights = configuration.fleet, configuration.policy.weights
    first = _class_name(fleet.sections[0])
    yield f"Have each job inherit from the class of its job type or else of its queue: class MyJob < {first}."
    yield (
        "This file leaves sidekiq.yml alone. Queues, threads and the shutdown timeout are set there or on the "
        "command line, whose -q replaces the whole list. Make sure that some process serves each queue."
    )
    if weights and not fleet.pools:
        yield f"Give the queues these weights there, and 1 to the others: {shown(weights)}."
    for section, rules in configuration.rules.items():
        if rules.retry.queue:
            yield RETRY_QUEUE_NOTE
        if "," in section.queue:
            yield f"-q splits a name at a comma, so list the queue {quoted(section.queue)} in sidekiq.yml."


TARGET = Target(
    "sidekiq",
    "6.4 to 8",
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
        "unique": "That takes the Enterprise edition, or a gem such as sidekiq-unique-jobs.",
        "platform.queue_choice": "It takes its queues in order, or draws by weights. Equal weights come close.",
        "weights": f"Weights are whole numbers, here from 1 to {HEAVIEST}.",
    },
    type_keys=("retry",),
    fit_weights=_fit_weights,
    command="bundle exec sidekiq",
    worker_options=_worker_options,
)
