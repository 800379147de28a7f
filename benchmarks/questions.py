"""From a recording to each answer, through every interface, at a usual size and at ten times that.

    python -m benchmarks.questions [long] [busy]

It prints each step's seconds and peak memory, and exits with 1 if either grows faster than the size.
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import engine
import queuelab
from benchmarks import shop_recording
from benchmarks.costs import GROWTH, Action, Cost, cost_of, show_growth
from benchmarks.load import wait_until_idle
from benchmarks.reader import Reader
from engine.spec.parsing import to_data
from queuelab_site.commands.api_client import Server
from tests.deployment.services import wait_for
from tests.deployment.site import Site

Data = dict[str, Any]
Steps = Iterator[tuple[str, Action]]


class Size(NamedTuple):
    hours: int = 1
    rate: int = 1  # New jobs a second.
    workers: int = 2


LARGER = {"long": Size(hours=GROWTH), "busy": Size(rate=GROWTH, workers=2 * GROWTH)}
# By question: the command, function and API flag that answer it.
VERBS = {"audit": "audit", "capacity": "audit", "tune": "tune", "change": "run"}
DOWNLOADS = {"report": "report.html", "CSV": "result.csv", "JSON": "result.json", "Markdown": "result.md"}
PAGES = {"results": "", **DOWNLOADS, "file": "spec", "export": "export/"}
_results: dict[str, Any] = {}  # Of the process that stands for a notebook.


def questions(system: Data, size: Size) -> dict[str, Data]:
    """The experiment that asks each of them."""
    system = {key: value for key, value in system.items() if key != "description"}
    first_type = system["scenario"]["job_types"][0]["name"]
    change = {"name": "change", "extends": "today", "types": {first_type: {"retry": {"max_attempts": 8}}}}
    workers = [size.workers * halves // 2 for halves in range(1, 6)]
    vary = {"scenario.pools.0.workers": workers, "policy.retry.max_attempts": [2, 3, 4, 5, 6, 8]}
    return {
        "audit": system,
        "capacity": system | {"audit": {"faults": [], "survive": {"load": 2}}},
        "tune": system | {"vary": vary, "require": ["lost < 0.5%", "wait_p95 < 30s"], "objective": "worker_seconds"},
        "change": system | {"policies": [*system["policies"], change]},
    }


def figures(size: Size) -> dict[str, str]:
    """The same shop, as a dashboard shows it."""
    times = {"run_p50": "600ms", "run_p95": "5s", "fail_rate": "10%"}
    return times | {"system": "celery", "rate": f"{size.rate}/s", "workers": str(size.workers), "concurrency": "2"}


def commands(site: Site, recording: Path, size: Size) -> Steps:
    def command(*arguments: object) -> None:
        ended = site.run(*map(str, arguments))
        assert ended.returncode in (0, 3), ended.stderr

    system, fitted, typed = (site.home / f"{name}.toml" for name in ("system", "fitted", "typed"))
    yield "import, command", partial(command, "import", recording, "--replay", system)
    yield "fit, command", partial(command, "import", recording, "--fit", fitted)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in figures(size).items()]
    yield "figures, command", partial(command, "import", *flags, "--fit", typed)
    for name, experiment in questions(to_data(engine.load(system)), size).items():
        (file := site.home / f"{name}.json").write_text(json.dumps(experiment))
        verb = ["capacity", "--load=2"] if name == "capacity" else [VERBS[name], "--html", f"{file}.html"]
        yield f"{name}, command", partial(command, *verb, file)
    yield "change, command, export", partial(command, "export", file, "--policy=change", "--to=celery")


def _ask(verb: str, source: Path | str) -> None:
    _results["last"] = getattr(queuelab, verb)(source)


def _show(method: str) -> None:
    getattr(_results["last"], method)()


def notebook(folder: Path) -> Steps:
    """On the files that `commands` wrote."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_ask, ("run", "retry-storm"))
        pool.map(_show, ("to_frame", "charts"))
        for name, verb in VERBS.items():
            yield f"{name}, Python", partial(pool.apply, _ask, (verb, folder / f"{name}.json"))
            for method in ("to_frame", "charts"):
                yield f"{name}, Python, {method}", partial(pool.apply, _show, (method,))


class Visitor:
    """Asks a running site, and waits for each answer."""

    def __init__(self, site: Site) -> None:
        self.site, self.reader = site, Reader(site)
        self.system = self.answer = ""  # The ids of the newest.

    def api(self, method: str, path: str, body: Data | None = None) -> Any:
        reply = self.site.request(method, f"/api/{path}", body)
        assert reply.status < 300, reply.text
        return reply.json

    def upload(self, recording: Path, by_page: bool) -> None:
        server = Server(self.site.url, self.site.token)
        self.system = Path(self.reader.upload(recording)).name if by_page else server.upload("traces", recording)["id"]
        wait_for(lambda: "progress" not in self.api("GET", f"traces/{self.system}"), pause=0.1)

    def submit(self, verb: str, experiment: Data) -> None:
        self._finish(self.api("POST", "experiments" + f"?{verb}=true" * (verb != "run"), experiment)["id"])

    def fill_in(self, path: str, typed: dict[str, str]) -> None:
        self._finish(Path(self.reader.fill_in(path, typed)).name)

    def _finish(self, answer: str) -> None:
        wait_until_idle(self.site)
        self.answer, state = answer, self.site.state(answer)
        assert state["status"] == "done", state["failure"]

    def schedule(self) -> None:
        """Saving one starts its first run."""
        form = self.reader.post(f"/traces/{self.system}/schedule/", {})
        address = self.reader.fill_in(form, {}).strip("/")
        run = wait_for(lambda: self.api("GET", address)["last_run"], pause=0.1)
        assert run["status"] == "done", run["flags"]


def requests(visitor: Visitor, recording: Path, size: Size) -> Steps:
    get = visitor.reader.get
    yield "import and fit, API", partial(visitor.upload, recording, by_page=False)
    yield "import and fit, page", partial(visitor.upload, recording, by_page=True)
    system, audit = f"/traces/{visitor.system}/", f"/audit/?replay={visitor.system}"
    yield "system, API", partial(visitor.api, "GET", f"traces/{visitor.system}")
    yield "system, page, Systems", partial(get, "/traces/")
    for name, tail in {"its own": "", "file": "experiment", "fit": "experiment?way=fit"}.items():
        yield f"system, page, {name}", partial(get, system + tail)
    imported = to_data(engine.load(recording.with_name("system.toml")))
    trace = imported["scenario"]["trace"]
    del trace["file"]
    trace["id"] = visitor.system
    for name, experiment in questions(imported, size).items():
        yield f"{name}, API", partial(visitor.submit, VERBS[name], experiment)
        form, typed = {
            "audit": (audit, {}),
            "capacity": (audit, {"capacity": "1", "traffic": "2"}),
            "tune": (f"/tune/?from={visitor.answer}", {"do": "run"}),
            "change": (f"{system}change/", {"attempts-0": "8"}),
        }[name]
        yield f"{name}, page", partial(visitor.fill_in, form, typed)
        for page, tail in PAGES.items():
            yield f"{name}, page, {page}", partial(get, f"/experiments/{visitor.answer}/{tail}")
    yield "figures to audit, page", partial(visitor.fill_in, "/", figures(size))
    yield "schedule, first run", visitor.schedule
    yield "schedule, page", partial(get, "/schedules/1/")


def costs(size: Size) -> dict[str, Cost]:
    """On a site of its own, so that no earlier peak of memory hides this one."""
    with tempfile.TemporaryDirectory() as home, Site(Path(home)) as site:
        shop_recording.write(recording := site.home / "shop.jsonl", *size)
        found = {name: cost_of(action) for name, action in commands(site, recording, size)}
        found |= {name: cost_of(action) for name, action in notebook(site.home)}
        site.web()
        site.worker(threads=2)
        visitor = Visitor(site)
        wait_until_idle(site)  # The home page runs an example.
        found |= {name: cost_of(action) for name, action in requests(visitor, recording, size)}
        return dict(sorted(found.items()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="SIZE", help=f"only these: {', '.join(LARGER)}")
    larger = {name: LARGER[name] for name in parser.parse_args().names or LARGER}
    queuelab.run("retry-storm")  # It compiles the kernel, if need be.
    usual, missed = costs(Size()), False
    for name, size in larger.items():
        print(f"{name}: {Size()} and {size}", flush=True)
        missed |= show_growth(usual, costs(size))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
