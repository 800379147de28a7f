"""How each application is deployed, its traffic, and the changes that are tried. The model gets only the changes."""

from typing import NamedTuple

from benchmarks.conformance.journey.traffic import JobType
from benchmarks.conformance.systems import APPS, MODULES


class Pool(NamedTuple):
    queue: str  # One that it serves, by which it is found in the imported model.
    workers: int
    options: tuple[str, ...]


class RetryChange(NamedTuple):
    title: str
    toml: str  # What a policy that extends `today` sets.


class PoolChange(NamedTuple):
    title: str
    queue: str
    key: str
    value: int


Change = RetryChange | PoolChange


class Application(NamedTuple):
    system: str
    producer: tuple[str, ...]
    worker: tuple[str, ...]  # Before its pool's options. "{number}" is filled in.
    pools: list[Pool]
    types: list[JobType]
    changes: list[Change]  # The first loses far more jobs than today, however busy the machine. CI tries only that.
    record_flags: tuple[str, ...] = ()
    has_log: bool = False  # The import advises to add the workers' log, so it is tried with and without.


_TRAVEL = f"{MODULES}.journey.travel"
_HELPDESK, _STUDIO = (str(APPS / "journey" / name) for name in ("helpdesk.rb", "studio.mjs"))

_ALL = [
    Application(
        "celery",
        ("python", "-m", _TRAVEL),
        ("python", "-m", "celery", "-A", _TRAVEL, "worker", "--without-mingle", "--hostname=worker{number}"),
        [
            Pool("bookings", 2, ("--queues=bookings,notices", "--concurrency=2")),
            Pool("reports", 1, ("--queues=reports", "--concurrency=3")),
        ],
        [
            JobType("reserve", 0.6, rate=2, fail_rate=0.05, meets_outage=True),
            JobType("ticket", 0.35, follows="reserve"),
            JobType("remind", 0.35, rate=1.5, fail_rate=0.2),
            JobType("fares", 0.9, rate=1.3, poison=0.04),
            JobType("statement", 2, rate=0.4),
        ],
        [
            RetryChange("No wait", 'types.reserve.retry = { curve = "fixed", base = 0 }'),
            RetryChange("Ten retries, up to 16 s apart", "types.reserve.retry = { max_attempts = 11, cap = 16 }"),
            PoolChange("A third worker for bookings", "bookings", "workers", 3),
            PoolChange("Two processes for reports", "reports", "concurrency", 2),
        ],
        record_flags=("--enable-events",),
    ),
    Application(
        "sidekiq",
        ("ruby", _HELPDESK),
        ("sidekiq", "-r", _HELPDESK),
        [
            Pool("urgent", 2, ("-q", "urgent,3", "-q", "default,1", "-c", "3")),
            Pool("imports", 1, ("-q", "imports", "-c", "3")),
        ],
        [
            JobType("SyncTicket", 0.8, rate=2, fail_rate=0.05, meets_outage=True),
            JobType("NotifyAgent", 0.3, follows="SyncTicket"),
            JobType("ScanAttachment", 1.1, rate=1.4, fail_rate=0.15),
            JobType("ImportMail", 0.7, rate=1.8, poison=0.04),
            JobType("RebuildIndex", 2, rate=0.4),
        ],
        [
            RetryChange("No retries", "types.SyncTicket.retry.max_attempts = 1"),
            RetryChange(
                "Six retries, doubling",
                'types.SyncTicket.retry = { max_attempts = 7, curve = "exponential", base = 4, offset = 0 }',
            ),
            PoolChange("Two threads for tickets", "urgent", "concurrency", 2),
            PoolChange("A second process for imports", "imports", "workers", 2),
        ],
        has_log=True,
    ),
    Application(
        "bullmq",
        ("node", _STUDIO),
        ("node", _STUDIO, "work"),
        [Pool("feeds", 2, ("feeds",)), Pool("audio", 1, ("audio",))],
        [
            JobType("publish", 0.5, rate=2.2, fail_rate=0.05, meets_outage=True),
            JobType("announce", 0.3, follows="publish"),
            JobType("artwork", 0.6, rate=1.2, fail_rate=0.2),
            JobType("encode", 1, rate=1.2, poison=0.04),
            JobType("transcribe", 2, rate=0.4),
        ],
        [
            RetryChange("No wait", 'types.publish.retry = { curve = "fixed", base = 0 }'),
            RetryChange("Seven retries", "types.publish.retry.max_attempts = 8"),
            PoolChange("A third worker for feeds", "feeds", "workers", 3),
            PoolChange("Concurrency 2 for audio", "audio", "concurrency", 2),
        ],
    ),
]
APPLICATIONS = {application.system: application for application in _ALL}
