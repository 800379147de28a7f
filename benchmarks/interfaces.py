"""Every feature through every interface, at a usual size and at ten times that.

    python -m benchmarks.interfaces [GROWTH ...]

It prints each one's seconds and peak memory, and exits with 1 if either grows faster than the size.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import engine
from benchmarks.costs import GROWTH, Action, Cost, cost_of, show_growth
from benchmarks.growth import USUAL_SIZES, Data, jobs
from benchmarks.load import wait_until_idle
from benchmarks.reader import Reader
from tests.deployment.site import Site

PAGES = {
    "results": "",
    "a cell": "cells/0/",
    "set-up": "setup/",
    "CSV": "result.csv",
    "JSON": "result.json",
    "report": "report.html",
    "export": "export/",
    "replay": "replay/",
    "replay's chart": "replay/outline",
    "replay's window": "replay/window?at=10000000&until=25000000",
    "replay's jobs": "replay/jobs",
}
WARM_UP = jobs(1000)


def _run(experiment: Data) -> None:
    engine.run(engine.parse(engine.Experiment, experiment))


def in_python(experiment: Data) -> Cost:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_run, (WARM_UP,))
        return cost_of(partial(pool.apply, _run, (experiment,)))


def commands(site: Site, file: Path, experiment: Data) -> Iterator[tuple[str, Action]]:
    def command(*arguments: str) -> None:
        ended = site.run(*arguments)
        assert ended.returncode in (0, 3), ended.stderr

    for flags in ([], ["--json"], ["--csv"], ["--html", str(file) + ".html"], ["--jobs-csv", str(file) + ".csv"]):
        yield " ".join(["run", *flags[:1]]), partial(command, "run", str(file), *flags)
    if "vary" in experiment:
        yield "tune", partial(command, "tune", str(file))
    else:
        yield (
            "export",
            partial(command, "export", str(file), "--to=celery", "--policy", experiment["policies"][0]["name"]),
        )


def requests(reader: Reader, experiment: Data) -> Iterator[tuple[str, Action]]:
    site, ids = reader.site, list[str]()

    def submit_and_finish() -> None:
        ids.append(site.submit(experiment))
        wait_until_idle(site)

    yield "API, to the end", submit_and_finish
    # Unparsed, since that is the client's own time.
    # One reading of a large result varies fourfold, and nothing caches it.
    yield from [("API, the result", partial(site.request, "GET", f"/api/experiments/{ids[0]}"))] * 3
    for name, tail in PAGES.items():
        yield f"page, {name}", partial(reader.get, f"/experiments/{ids[0]}/{tail}")
    yield "page, builder", partial(reader.get, f"/compare/?from={ids[0]}")
    other = site.ended(site.submit(WARM_UP))["id"]
    yield "page, side by side", partial(reader.get, f"/history/side-by-side/?a={ids[0]}&b={other}")


def costs(experiment: Data) -> dict[str, Cost]:
    """On a site of its own, so that no earlier peak of memory hides this one."""
    with tempfile.TemporaryDirectory() as home, Site(Path(home)) as site:
        file = site.home / "experiment.json"
        file.write_text(json.dumps(experiment))
        found = {"Python": in_python(experiment)}
        found |= {name: cost_of(action) for name, action in commands(site, file, experiment)}
        site.web()
        site.worker(threads=2)
        reader = Reader(site)
        for _, action in requests(reader, WARM_UP):
            action()
        for name, action in requests(reader, experiment):
            cost = cost_of(action)
            found[name] = min(cost, found.get(name, cost))
        return found


def main() -> int:
    growths = {growth.__name__: growth for growth in USUAL_SIZES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="GROWTH", help=f"only these: {', '.join(growths)}")
    missed = False
    for name in parser.parse_args().names or growths:
        growth = growths[name]
        sizes = USUAL_SIZES[growth], GROWTH * USUAL_SIZES[growth]
        usual, large = (costs(growth(size)) for size in sizes)
        print(f"{name}: {sizes[0]:,} and {sizes[1]:,}")
        missed |= show_growth(usual, large)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
