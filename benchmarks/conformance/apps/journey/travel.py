"""A travel agency on Celery."""

from collections.abc import Callable
from typing import Any

from celery import Celery, signals
from redis import Redis

from benchmarks.conformance.apps.harness import SETUP, call, produce, wait_for_turn

app = Celery(broker=SETUP["broker"])
app.conf.task_send_sent_event = True
QUEUES = {"reserve": "bookings", "ticket": "notices", "remind": "notices", "fares": "reports", "statement": "reports"}
app.conf.task_routes = {name: {"queue": queue} for name, queue in QUEUES.items()}
signals.worker_ready.connect(lambda **_: wait_for_turn(), weak=False)

try:
    from queue_policy import TRANSPORT_OPTIONS, with_changes

    app.conf.broker_transport_options.update(TRANSPORT_OPTIONS)
except ModuleNotFoundError:

    def with_changes(_name: str, /, **own: Any) -> dict[str, Any]:
        return own


def task(**own: Any) -> Callable[[Callable[..., None]], Any]:
    return lambda work: app.task(work, **with_changes(work.__name__, name=work.__name__, **own))


@task(autoretry_for=(RuntimeError,), max_retries=3, retry_backoff=2, acks_late=True)
def reserve(number: str) -> None:
    call(f"reserve:{number}")
    ticket.delay(number)


@task()
def ticket(number: str) -> None:
    call(f"ticket:{number}")


@task(bind=True, max_retries=2)
def remind(self: Any, number: str) -> None:
    try:
        call(f"remind:{number}")
    except RuntimeError as error:
        raise self.retry(exc=error, countdown=3) from error


@task(autoretry_for=(RuntimeError,), retry_kwargs={"max_retries": 1, "countdown": 2})
def fares(number: str) -> None:
    call(f"fares:{number}")


@task(time_limit=60)
def statement(number: str) -> None:
    call(f"statement:{number}")


if __name__ == "__main__":
    redis = Redis.from_url(SETUP["broker"])
    produce(
        lambda words: app.tasks[words[0]].delay(words[1]),
        lambda: sum(redis.llen(queue) for queue in set(QUEUES.values())) + redis.hlen("unacked"),
    )
