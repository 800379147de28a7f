"""Every benchmark in turn, each in a process of its own: `python -m benchmarks [NAME ...]`."""

import argparse
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


def names() -> list[str]:
    """The modules that can be run, as opposed to those that they share."""
    found = []
    for module in pkgutil.iter_modules([str(FOLDER)]):
        source = FOLDER / module.name / "__main__.py" if module.ispkg else FOLDER / f"{module.name}.py"
        if module.name != "__main__" and source.exists() and "__main__" in source.read_text(encoding="utf-8"):
            found.append(module.name)
    return found


def main() -> int:
    known = names()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"run only these: {', '.join(known)}")
    chosen = parser.parse_args().names or known
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"there is no benchmark named {unknown[0]}; there are {', '.join(known)}")
    failed = []
    for name in chosen:
        print(f"== {name}", flush=True)
        start = time.perf_counter()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=FOLDER.parent).returncode:
            failed.append(name)
        print(f"({time.perf_counter() - start:.0f} s)\n", flush=True)
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
