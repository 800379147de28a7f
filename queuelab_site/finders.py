"""Serves plotly.js from the plotly package, whose data folder also holds bundles that we do not want."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django.contrib.staticfiles.finders import BaseFinder
from django.core.checks import CheckMessage
from django.core.files.storage import FileSystemStorage

from experiments.common.assets import plotly_folder

BUNDLE = "plotly.min.js"


class _PlotlyStorage(FileSystemStorage):
    prefix = "plotly"


class PlotlyFinder(BaseFinder):
    def __init__(self) -> None:
        self.storage = _PlotlyStorage(plotly_folder())

    def check(self, **kwargs: Any) -> list[CheckMessage]:
        return []

    def find(self, path: str, find_all: bool = False, **kwargs: Any) -> Any:
        if Path(path) != Path(self.storage.prefix, BUNDLE):
            return []
        found = self.storage.path(BUNDLE)
        return [found] if find_all else found

    def list(self, ignore_patterns: Iterable[str] | None) -> Iterable[Any]:
        yield BUNDLE, self.storage
