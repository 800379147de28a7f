"""What any release wrote or read still opens, whole."""

import json

import pytest

import engine
from engine.spec.values import Spec
from tests.released.database import FOLDER, THIS_RELEASE, printed

RELEASES = sorted(path.parent for path in FOLDER.glob("*/expected.json"))
NEWEST_FILE = (THIS_RELEASE if THIS_RELEASE.exists() else RELEASES[-1]) / "every-key.toml"
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def expected_of(release):
    return json.loads((release / "expected.json").read_text())


def without_new_keys(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return now


@pytest.mark.slow
@each_release
def test_its_database_is_migrated_and_read_whole(release):
    found, expected = json.loads(printed("read", release)), expected_of(release)

    for part in ("rows", "digests", "data"):
        assert without_new_keys(found[part], expected[part]) == expected[part]
    assert set(found["pages"]) > set(expected["pages"])
    assert {url: status for url, status in found["pages"].items() if status != 200} == {}


@each_release
def test_its_experiment_file_means_the_same_and_runs(release):
    experiment, then = engine.load(release / "every-key.toml"), expected_of(release)["file"]

    assert without_new_keys(experiment.model_dump(mode="json"), then) == then
    assert len(engine.run(experiment).cells) == 6 * len(experiment.policies)


def test_this_releases_file_runs():
    cells = engine.run(engine.load(NEWEST_FILE)).cells
    assert [cell.name for cell in cells if cell.stopped or not cell.metrics["done"]] == []


def test_this_releases_file_uses_every_key():
    used = set()

    def note(value):
        if isinstance(value, Spec):
            used.update((type(value).__name__, key) for key in value.model_fields_set)
            value = vars(value)
        for inner in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ():
            note(inner)

    experiment = engine.load(NEWEST_FILE)
    note((experiment, *(cell.setup.resolved.scenario for cell in engine.plan(experiment).cells)))

    schema = engine.Experiment.model_json_schema()
    keys = {
        (table, "start" if key == "from" else key)
        for table, about in (schema["$defs"] | {"Experiment": schema}).items()
        for key in about.get("properties", ())
    }
    assert keys - used == set(), f"Add them to {THIS_RELEASE}/every-key.toml, which starts as the last release's."
