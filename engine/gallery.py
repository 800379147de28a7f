"""The built-in examples. Each is an experiment file whose name is a question."""

import os
import tomllib
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from engine.files import load
from engine.spec.errors import spec_error, unknown
from engine.spec.experiment import Experiment


@cache
def _paths() -> dict[str, Path]:
    # The number that starts a file's name gives the order.
    return {path.stem.partition("-")[2]: path for path in sorted(Path(__file__).with_name("examples").glob("*.toml"))}


def names() -> list[str]:
    return list(_paths())


def source(name: str) -> str:
    return _paths()[name].read_text(encoding="utf-8")


def file_or_example(name: str | PathLike[str]) -> Experiment:
    """A file, or else the built-in example of that name. Raises SpecError."""
    if isinstance(name, str) and not os.path.isfile(name):
        if name in names():
            return example(name)
        if not os.path.exists(name) and name.replace("-", "").isalnum():
            raise spec_error((), f"there is no such file, and {unknown('example', name, names())}")
    return load(name)


@cache
def example(name: str) -> Experiment:
    """Raises KeyError for a name that is not among `names()`."""
    return load(_paths()[name])


def without_stale_text(experiment: Experiment) -> Experiment:
    """An example's name and description tell its result, so they do not pass to a changed copy as they are."""
    changes = {}
    for key, stale in (("name", f"{experiment.name} (changed)"), ("description", "")):
        original = _named_by(key).get(" ".join(getattr(experiment, key).split()))
        if original and _settings(experiment) != _settings(example(original)):
            changes[key] = stale
    return experiment.model_copy(update=changes) if changes else experiment


@cache
def _named_by(key: str) -> dict[str, str]:
    """The examples' names, by their text for that key."""
    return {" ".join(tomllib.loads(source(name))[key].split()): name for name in names()}


def _settings(experiment: Experiment) -> dict[str, Any]:
    """More runs, another seed or an audit leave an example's lesson as it is."""
    harmless = dict.fromkeys(("name", "description", "replications", "audit"), True)
    return experiment.model_dump(exclude={**harmless, "scenario": {"seed"}})
