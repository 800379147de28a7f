"""A release's database, kept so that every later release must open it whole.

`python -m tests.released.database` writes this release's, and what its experiment file means. Run it just before
releasing, and leave the folders of earlier releases as they are. It needs the release's folder to hold `every-key.toml`
and the traces that it names, which start as copies of the last release's.
"""

import hashlib
import json
import lzma
import os
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import django
from django.core.management import call_command

import engine

FOLDER = Path(__file__).resolve().parent
VERSION = tomllib.loads((FOLDER.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
THIS_RELEASE = FOLDER / VERSION.rpartition(".")[0]


def printed(action, release):
    """What `read` or `dump` prints. Each needs a process of its own, whose database is the release's."""
    command = [sys.executable, "-m", "tests.released.database", action, release]
    finished = subprocess.run(command, cwd=FOLDER.parents[1], capture_output=True, encoding="utf-8")
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def _start_site(home):
    own = {"DATABASE_URL": "", "CELERY_BROKER_URL": "", "QUEUELAB_URL": "", "EMAIL_URL": ""}
    os.environ.update(own, QUEUELAB_HOME=home, DJANGO_SETTINGS_MODULE="queuelab_site.settings")
    django.setup()
    from experiments.management.processes import migrate

    migrate()


def _replies(token, urls):
    from django.test import Client

    client = Client(SERVER_NAME="localhost", headers={"Authorization": f"Bearer {token}"})
    replies = {url: client.get(url) for url in urls}
    assert [url for url, reply in replies.items() if reply.status_code != 200] == []
    return replies


def _digests(token, urls):
    return {url: hashlib.sha256(reply.getvalue()).hexdigest() for url, reply in _replies(token, urls).items()}


def _row_counts():
    from django.apps import apps

    return {model.__name__: model.objects.count() for model in apps.get_app_config("experiments").get_models()}


def write(home):
    _start_site(home)
    from django.contrib.auth.models import User
    from django.db import connection
    from django.utils import timezone

    from experiments.models import ApiToken, Experiment, ReplayQuestion, Worker
    from experiments.traces import library
    from tests.sample_data import populate
    from tests.schedules.production import recording

    user = User.objects.create_user("ada")
    samples = populate(user, "Checkout, 队列")
    recorded = library.add(user, recording(reports=3, outage=10, seconds=45), "shop.jsonl", library.Upload())
    samples["recorded"] = recorded
    Worker.objects.create(name="test:1", engine_version=engine.ENGINE_VERSION, threads=1, seen_at=timezone.now())
    ReplayQuestion.objects.create(experiment=samples["experiment"], digest="0" * 64, question={})
    token = ApiToken.issue(user, "For the test")[1]
    assert all(_row_counts().values()), f"Add a row of every model: {_row_counts()}"

    exact = [f"/api/experiments/{each.pk}/{part}" for each in Experiment.objects.all() for part in ("result", "spec")]
    described = [f"/api/{nouns}" for nouns in ("experiments", "traces", "sandboxes")]
    described += [f"/api/scenarios/{samples['scenario'].pk}", f"/api/policies/{samples['policy'].pk}"]
    described += [f"/api/sandboxes/{samples['sandbox'].pk}/actions", f"/api/traces/{samples['trace'].pk}/fit"]
    described += [f"/api/traces/{recorded.pk}"]
    described += [f"/api/experiments/{samples['experiment'].pk}/{part}" for part in ("events", "share-links")]
    expected = {
        "token": token,
        "rows": _row_counts(),
        "pages": [thing.get_absolute_url() for thing in samples.values() if hasattr(thing, "get_absolute_url")],
        "digests": _digests(token, [*exact, f"/api/traces/{samples['trace'].pk}/file"]),
        "data": {url: reply.json() for url, reply in _replies(token, described).items()},
        "file": engine.load(THIS_RELEASE / "every-key.toml").model_dump(mode="json"),
    }
    (THIS_RELEASE / "expected.json").write_text(json.dumps(expected) + "\n")
    (THIS_RELEASE / "database.sql.xz").write_bytes(lzma.compress("\n".join(connection.connection.iterdump()).encode()))


def _upgrade(home, release):
    with closing(sqlite3.connect(Path(home, "queuelab.sqlite3"))) as database:
        database.executescript(lzma.decompress((release / "database.sql.xz").read_bytes()).decode())
    _start_site(home)


def dump(home, release):
    """Migrate the release's database, and print its rows as a Django fixture."""
    _upgrade(home, release)
    call_command("dumpdata", "auth.user", "experiments")


def read(home, release):
    """Migrate the release's database, and print what today's site makes of it."""
    _upgrade(home, release)
    from django.contrib.auth.models import User

    from tests.helpers import client_of
    from tests.sample_data import crawl

    expected = json.loads((release / "expected.json").read_text())
    found = {
        "rows": _row_counts(),
        "digests": _digests(expected["token"], expected["digests"]),
        "data": {url: reply.json() for url, reply in _replies(expected["token"], expected["data"]).items()},
    }
    client = client_of(User.objects.get(username="ada"), SERVER_NAME="localhost")
    print(json.dumps(found | {"pages": {url: reply.status_code for url, reply in crawl(client, expected["pages"])}}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        {"read": read, "dump": dump}[sys.argv[1]](scratch, Path(sys.argv[2])) if sys.argv[1:] else write(scratch)
