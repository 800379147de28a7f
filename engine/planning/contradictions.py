"""Keys that cannot go together, whatever the rest of the experiment."""

from collections.abc import Iterator

from engine.planning.many_cells import once_for_each
from engine.spec.delivery import AdaptiveLease
from engine.spec.errors import Problem, SpecError
from engine.spec.policy import Policy, QueueRules
from engine.spec.scenario import Dependency

_CURVE_OF_KEY = {"delays": "list", "power": "polynomial", "shift": "polynomial"}
_MAX_ROUNDING = 0.02


def quota(rate: float, window: float) -> int:
    """What a rate allows in each window."""
    return int(rate * window * (1 + 1e-4))


def _window_contradictions(rate: float | None, window: float | None) -> Iterator[tuple[str, str]]:
    if rate and window and quota(rate, window) < rate * window * (1 - _MAX_ROUNDING):
        yield "window", f"must allow a whole number, but rate × window is {rate * window:.3g}"


def dependency_contradictions(dependency: Dependency) -> Iterator[tuple[str, str]]:
    yield from _window_contradictions(dependency.rate, dependency.window)
    for key in ("burst", "window"):
        if getattr(dependency, key) and not dependency.rate:
            yield key, "applies only to a rate limit, so set rate"
    if dependency.burst and dependency.window:
        yield "burst", "cannot go with window, which allows its whole quota at once"
    if dependency.wait is not None and dependency.overload != "wait":
        yield "wait", 'applies only with overload = "wait"'
    if dependency.overload == "wait" and not dependency.capacity:
        yield "overload", '"wait" needs a capacity: the number of connections'


@once_for_each
def contradictions(rules: QueueRules) -> tuple[tuple[tuple[str, ...], str], ...]:
    return tuple(_contradictions(rules))


def _contradictions(rules: QueueRules) -> Iterator[tuple[tuple[str, ...], str]]:
    retry, delivery = rules.retry, rules.delivery
    if retry.curve == "list" and not retry.delays:
        yield ("retry", "delays"), 'curve "list" needs at least one delay'
    for key, curve in _CURVE_OF_KEY.items():
        if retry.model_fields_set & {key, "curve"} == {key} and retry.curve != curve and getattr(retry, key):
            yield ("retry", key), f'applies only with curve = "{curve}"'
    if isinstance(delivery.lease, AdaptiveLease) and delivery.lease.max < delivery.lease.min:
        yield ("delivery", "lease", "max"), f"must be at least min, which is {delivery.lease.min:g} s"
    for cause in ("error", "timeout", "crash"):
        if getattr(delivery.on, cause) != "lease":
            continue
        if delivery.lease is None:
            yield ("delivery", "on", cause), '"lease" waits for the lease to end, so set delivery.lease'
        elif delivery.ack == "early" and cause != "crash":
            yield ("delivery", "on", cause), 'no lease runs on a job that was acknowledged early; use ack = "late"'
    if rules.batch and rules.batch.flush == "clock" and rules.batch.wait < 1e-6:
        yield ("batch", "wait"), 'flush "clock" needs a wait above 0'
    if retry.queue and retry.waits_in == "slot":
        yield ("retry", "queue"), 'a retry that waits in its slot joins no queue; use waits_in = "queue"'
    if rules.lifo_above is not None and rules.order != "fifo":
        yield ("lifo_above",), 'applies only with order = "fifo"'
    limits = rules.limits
    yield from ((("limits", key), message) for key, message in _window_contradictions(limits.rate, limits.window))
    if limits.throttled != "wait" and limits.retry_for and not limits.fail_after:
        yield ("limits", "fail_after"), "must be above 0 for retry_for, since it is the time between two tries"


def check_policy(policy: Policy) -> None:
    """The checks across keys that need no scenario. Raises SpecError."""
    found = list(contradictions(policy))
    for queue in () if found else policy.queues:
        found += [(("queues", queue, *path), text) for path, text in contradictions(policy.rules_for(queue))]
    for name in () if found else policy.types:
        found += [(("types", name, *path), text) for path, text in contradictions(policy.rules_of_type(name, policy))]
    if found:
        raise SpecError(Problem(path, text) for path, text in found)
