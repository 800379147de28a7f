"""A producer, a good consumer and a bad one, on a QueueLab sandbox. It needs only Python.

    QUEUELAB_TOKEN=$(queuelab token) python examples/sandbox_queue.py http://127.0.0.1:8000

The bad consumer never deletes what it receives, so those jobs come back when their lease ends. Most then reach the good
consumer. One has no address, so nobody deletes it, and after its last attempt it is a dead letter.
"""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

QUEUE = {
    "name": "A good consumer and a bad one",
    "scenario": {"job_types": [{"name": "e-mail"}], "pools": [{"workers": 0}]},
    "policies": [{"retry": {"max_attempts": 3}, "delivery": {"lease": "2s"}}],
}
ADDRESSES = [*(f"user{number}@example.com" for number in range(7)), None]
finished = threading.Event()


def call(method: str, url: str, body: Any = None) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['QUEUELAB_TOKEN']}", "Content-Type": "application/json"}
    with urlopen(Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)) as reply:
        return json.loads(reply.read() or "null")


def say(line: str) -> None:
    print(f"{line}\n", end="", flush=True)  # One write, as three threads speak.


def produce(sandbox: str) -> None:
    for address in ADDRESSES:
        say(f"producer: sent job {call('POST', f'{sandbox}/jobs', {'body': {'to': address}})['id']}")
        time.sleep(0.1)


def consume(sandbox: str, name: str) -> None:
    while not finished.is_set():
        for job in call("POST", f"{sandbox}/receive", {"wait": 1})["jobs"]:
            time.sleep(0.2)  # The work.
            deletes = name == "good" and job["body"]["to"]
            if deletes:
                call("DELETE", f"{sandbox}/receipts/{job['receipt']}")
            say(f"{name}: {'deleted' if deletes else 'kept'} job {job['id']}, attempt {job['attempt']}")


def main(server: str) -> None:
    made = call("POST", f"{server}/api/sandboxes", QUEUE)
    sandbox = f"{server}/api/sandboxes/{made['id']}"
    say(f"Watch it at {made['url']}")
    with ThreadPoolExecutor() as threads:
        consumers = [threads.submit(consume, sandbox, name) for name in ("good", "bad")]
        try:
            produce(sandbox)
            while (totals := call("GET", sandbox)["totals"])["done"] + totals["dead"] < len(ADDRESSES):
                if any(consumer.done() for consumer in consumers):
                    break
                time.sleep(0.2)
        finally:
            finished.set()
    for consumer in consumers:
        consumer.result()  # Raises whatever stopped it.
    dead = [letter["id"] for letter in call("GET", f"{sandbox}/dead-letters")["items"]]
    say(f"{totals['done']} done; dead letters: {dead}")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not os.environ.get("QUEUELAB_TOKEN"):
        sys.exit(__doc__)
    try:
        main(sys.argv[1].rstrip("/"))
    except HTTPError as error:
        sys.exit(f"{error}: {error.read().decode()}")
    except URLError as error:
        sys.exit(f"Cannot reach {sys.argv[1]}: {error.reason}")
