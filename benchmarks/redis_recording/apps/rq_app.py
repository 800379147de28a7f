"""Enqueues the jobs that it reads, and as a worker logs each attempt. See benchmarks/redis_recording/systems.py."""

import json
import os
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from redis import Redis
from rq import Queue, Retry, get_current_job


def work(job: dict[str, Any]) -> str:
    if "label" not in job:
        return ""
    start, ok = time.time(), False
    with Path(f"failed-{job['label']}").open("a") as tries:
        tries.write(".")
        fails = tries.tell() <= job.get("fails", 0)
    try:
        time.sleep(job.get("seconds", 0))
        if fails:
            raise RuntimeError("secret error")
        if "then" in job:
            enqueue(job["then"], get_current_job().connection)
        ok = True
    finally:
        attempt = {"label": job["label"], "name": job["name"], "id": "", "start": start, "end": time.time(), "ok": ok}
        with Path("attempts.jsonl").open("a") as log:
            log.write(json.dumps(attempt) + "\n")
    return "secret result"


Mail = Thumbnail = Report = Charge = work


def enqueue(job: dict[str, Any], connection: Redis) -> Any:
    queue, function = Queue(job.get("queue", "default"), connection=connection), f"rq_app.{job['name']}"
    options = dict(job.get("options", {}))
    if "retry" in options:
        options["retry"] = Retry(**options["retry"])
    if "after" in job:
        options["depends_on"] = [enqueue(each, connection) for each in job["after"]]
    if "delay" in job:
        return queue.enqueue_in(timedelta(seconds=job["delay"]), function, job, **options)
    if "copies" not in job:
        return queue.enqueue(function, job, **options)
    return [queue.enqueue_many([Queue.prepare_data(function, [{}])] * 100) for _ in range(job["copies"] // 100)]


if __name__ == "__main__":
    redis = Redis.from_url(os.environ["REDIS_URL"])
    for line in sys.stdin:
        for each in json.loads(line):
            enqueue(each, redis)
        print(flush=True)
