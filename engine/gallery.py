"""The built-in examples. Each is an experiment file whose name is a question."""

from functools import cache
from pathlib import Path

from engine.files import load
from engine.spec.experiment import Experiment


@cache
def _paths() -> dict[str, Path]:
    # The number that starts a file's name gives the order.
    return {path.stem.partition("-")[2]: path for path in sorted(Path(__file__).with_name("examples").glob("*.toml"))}


def names() -> list[str]:
    return list(_paths())


def source(name: str) -> str:
    return _paths()[name].read_text(encoding="utf-8")


@cache
def example(name: str) -> Experiment:
    """Raises KeyError for a name that is not among `names()`."""
    return load(_paths()[name])
