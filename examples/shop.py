"""A small shop on Celery, for docs/tutorial.md, which says how to start its Redis and its worker.

`python shop.py` sends orders for 20 s, takes the payment provider down for 6 s of them, and says what became of them.
"""

import random
import statistics
import sys
import time
from typing import Any

from celery import Celery, Task
from redis import Redis

BROKER = "redis://localhost:6390/0"
ORDERS, SECONDS = 120, 20
OUTAGE_AT, OUTAGE_SECONDS = 4, 6

app = Celery("shop", broker=BROKER)
app.conf.task_send_sent_event = True  # Lets a recording see how long jobs wait in the broker.
redis = Redis.from_url(BROKER)

try:  # What `queuelab export` wrote, once there is such a file.
    from queue_policy import with_changes
except ModuleNotFoundError:

    def with_changes(_name: str, /, **own: Any) -> dict[str, Any]:
        return own


class Charge(Task):
    def on_failure(self, *_: Any) -> None:
        redis.rpush("shop:outcomes", "lost")


@app.task(
    **with_changes("shop.charge", base=Charge, autoretry_for=(ConnectionError,), max_retries=2, default_retry_delay=1)
)
def charge(order: int, placed: float) -> None:
    if redis.exists("shop:outage"):
        time.sleep(0.02)
        raise ConnectionError("the payment provider is down")
    time.sleep(random.Random(order).uniform(0.1, 0.4))
    send_receipt.delay(order, time.time() - placed)


@app.task
def send_receipt(order: int, latency: float) -> None:
    time.sleep(random.Random(order).uniform(0.05, 0.15))
    redis.rpush("shop:outcomes", latency)


def send_orders() -> None:
    """The same orders at the same times, in every run."""
    chance, start, is_before_outage = random.Random(1), time.time(), True
    for order, at in enumerate(sorted(chance.uniform(0, SECONDS) for _ in range(ORDERS))):
        time.sleep(max(0, start + at - time.time()))
        if is_before_outage and at >= OUTAGE_AT:
            redis.set("shop:outage", 1, ex=OUTAGE_SECONDS)
            is_before_outage = False
        charge.delay(order, time.time())


def main() -> None:
    if not any(app.control.ping(limit=1) for _ in range(60)):  # A worker that is still starting misses a ping.
        sys.exit("No worker answers. Start one with: celery -A shop worker --concurrency 4 --task-events")
    redis.delete("shop:outcomes")
    send_orders()
    while redis.llen("shop:outcomes") < ORDERS:
        time.sleep(0.2)
    latencies = [float(each) for each in redis.lrange("shop:outcomes", 0, -1) if each != b"lost"]
    p95 = statistics.quantiles(latencies, n=20)[-1]
    print(f"{ORDERS} orders, {ORDERS - len(latencies)} lost. The p95 latency of a charge was {p95:.1f} s.")


if __name__ == "__main__":
    main()
