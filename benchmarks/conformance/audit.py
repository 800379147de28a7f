"""Audit a Celery set-up, and try its breaking points and remedies on real Celery."""

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import engine
from benchmarks.conformance.cases import REFUSAL_SECONDS, RESTART_SECONDS, Case, Job
from benchmarks.conformance.driver import Order, record
from benchmarks.conformance.figures import measured
from benchmarks.conformance.journey.running import queuelab
from benchmarks.conformance.systems import SYSTEMS, System
from engine.export import TARGETS, Export

RATE, JOB_SECONDS, WORKERS, CONCURRENCY = 4, 0.2, 2, 4
MARGIN = 0.1
START = 3
SETUP = f"""
[scenario]
duration = "10m"
job_types = [{{ name = "first", rate = {RATE}, duration = {JOB_SECONDS}, dependency = "service" }}]
pools = [{{ workers = {WORKERS}, concurrency = {CONCURRENCY}, restart = {RESTART_SECONDS} }}]
dependencies = [{{ name = "service", fail_after = {REFUSAL_SECONDS} }}]

[[policies]]
name = "today"
preset = "celery"
retry = {{ max_attempts = 4, curve = "exponential", base = 2, cap = 600 }}
delivery = {{ lease = 40, sweep = 10 }}
"""
FAULTS = ("outage", "crash")


@dataclass(frozen=True)
class Audited(System):
    """Celery, configured by the export of a policy that the audit saved."""

    exported: Export | None = None

    def export(self, case: Case) -> Export | None:
        return self.exported


class Claim(NamedTuple):
    case: Case
    policy: str
    system: System
    loses: bool


def _audit(fault: str, folder: Path) -> tuple[dict[str, Any], System, System]:
    """The finding, and Celery as it is today and with the remedy."""
    path, saved = folder / "setup.toml", folder / fault
    path.write_text(SETUP)
    printed = queuelab("audit", path, "--faults", fault, "--json", "--save", saved)
    (finding,) = json.loads(printed)["findings"]
    setups = [cell.setup for cell in engine.plan(engine.load(saved / "remedies.toml")).cells[:2]]
    today, mended = (
        Audited(**vars(SYSTEMS["celery"]), exported=Export(each.policy, TARGETS["celery"], each, only_decided=True))
        for each in setups
    )
    return finding, today, mended


def _outage(seconds: float) -> Case:
    """Jobs come evenly, so that some meet the outage's first moments: those are the first to be lost."""
    jobs = [Job(number / RATE, JOB_SECONDS) for number in range(round((START + seconds + 2) * RATE))]
    title = f"An outage of {seconds:.1f} s"
    return Case("outage", title, jobs, (), WORKERS, CONCURRENCY, outage=(START, START + seconds))


def _claims(fault: str, folder: Path) -> Iterator[Claim]:
    finding, today, mended = _audit(fault, folder)
    remedy = finding["remedy"]["settings"]
    print(f"{fault}: holds at {finding['holds_at']:g}, breaks at {finding['breaks_at']:g}.", end=" ")
    print(f"With {remedy} it survives {finding['remedy']['survives']:g}.")
    if fault == "outage":
        yield Claim(_outage(finding["holds_at"] * (1 - MARGIN)), "today", today, loses=False)
        breaking = _outage(finding["breaks_at"] * (1 + MARGIN))
    else:  # As in the audit, every slot is busy.
        jobs = [Job(number / 8, 8) for number in range(WORKERS * CONCURRENCY)] + [Job(3, JOB_SECONDS)] * 8
        breaking = Case("crash", "`kill -9` of a busy worker", jobs, (), WORKERS, CONCURRENCY, crash=5)
    yield Claim(breaking, "today", today, loses=True)
    yield Claim(breaking, remedy, mended, loses=False)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.conformance.audit", description=__doc__)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS, help="try just these faults")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that what was started is stopped.
    with tempfile.TemporaryDirectory(prefix="queuelab-audit-") as folder:
        claims = [claim for fault in options.faults for claim in _claims(fault, Path(folder))]
    orders = [Order(claim.system, claim.case, number, lead=3) for number, claim in enumerate(claims)]
    with closing(record(orders, len(orders))) as runs:
        figures = {order.repeat: measured(order.case, attempts) for order, attempts in runs}
    print("\n| Fault | Policy | The audit says | Jobs | Lost | Duplicates |\n" + "|---" * 6 + "|")
    for number, (case, policy, _, loses) in enumerate(claims):
        says, real = "Loses jobs" if loses else "Survives", figures[number]
        print(f"| {case.title} | {policy} | {says} | {len(case.jobs)} | {real['lost']} | {real['duplicates']} |")
    return int(any(bool(figures[n]["lost"]) != each.loses or figures[n]["duplicates"] for n, each in enumerate(claims)))


if __name__ == "__main__":
    sys.exit(main())
