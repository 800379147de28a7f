import json
import signal
import subprocess

import pytest

from tests.deployment.site import MANAGE, Site
from tests.deployment.work import SMALL_PIECES
from tests.settings import POSTGRES

# A shell's background job ignores Ctrl-C, and would pass that on to the commands that these tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def site_database():
    """The PostgreSQL for a `Site`, or None for SQLite. A test that uses this fixture is slow, and runs on both."""
    return POSTGRES


@pytest.fixture
def new_site(tmp_path, site_database):
    """Nothing running yet, and every setting at its default."""
    (tmp_path / "home").mkdir()
    with Site(tmp_path / "home", site_database) as site:
        yield site
        print(site.log())


@pytest.fixture(scope="module")
def _web(tmp_path_factory, site_database):
    settings = SMALL_PIECES | {"QUEUELAB_LEASE_SECONDS": "4", "QUEUELAB_RETRY_SECONDS": "1"}
    with Site(tmp_path_factory.mktemp("site"), site_database, **settings) as site:
        site.web()
        yield site


@pytest.fixture
def site(_web):
    """The web process alone, with small pieces and short leases. A test starts the workers that it needs."""
    yield _web
    _web.kill(*_web.processes[1:])
    print(_web.log())
    _web.log_path.write_text("")
    for experiment in _web.request("GET", "/api/experiments?limit=1000").json["items"]:
        _web.request("DELETE", f"/api/experiments/{experiment['id']}")
    _web.sql("DELETE FROM experiments_worker")


@pytest.fixture(scope="session")
def command_line(tmp_path_factory):
    """What `queuelab run --json` prints for a spec, without its white space."""
    printed = {}

    def run(spec):
        if (text := json.dumps(spec)) not in printed:
            path = tmp_path_factory.mktemp("spec") / "spec.json"
            path.write_text(text)
            printed[text] = subprocess.run([*MANAGE, "run", path, "--json"], check=True, capture_output=True).stdout
        return json.dumps(json.loads(printed[text]))

    return run
