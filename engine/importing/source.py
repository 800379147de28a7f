"""One of the files that are imported together."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    name: str  # As the user knows it.
    path: Path
