"""The command to run next, written so that it can be pasted."""

import os
import shlex
import sys
from pathlib import Path


def _program() -> list[str]:
    """`start.py` runs `manage.py` in its own `.venv`, and installs no `queuelab`."""
    script = Path(sys.argv[0])
    if script.name != "manage.py":
        return ["queuelab"]
    if Path(sys.prefix) == script.with_name(".venv"):
        return ["python" if os.name == "nt" else "python3", _near(script.with_name("start.py"))]
    return ["python", _near(script)]


def _near(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def next_step(*arguments: str | Path) -> str:
    return f"Next: {shlex.join([*_program(), *map(str, arguments)])}"
