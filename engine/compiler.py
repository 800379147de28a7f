"""Compiles the kernel once for each version of its sources, and keeps the machine code in the user's cache folder."""

import hashlib
import os
import platform
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

# Takes the address of the directory of tables, the features in use, and a Step.
Kernel = Callable[[int, int, int], int]

_ENGINE = Path(__file__).resolve().parent
_loading = threading.Lock()


@cache
def cache_folder() -> Path:
    """Numba's own cache overlooks a change in any file but the entry point's, so the folder is named for all of them."""
    digest = hashlib.sha256(f"{sys.version} {platform.machine()} {version('numba')} {_ENGINE}".encode())
    for source in [*sorted(_ENGINE.glob("kernel/*.py")), _ENGINE / "metrics.py", _ENGINE / "lowering.py"]:
        digest.update(source.read_bytes())
    # Numba also compiles afresh when the entry point's file has been touched.
    digest.update(str((_ENGINE / "lowering.py").stat().st_mtime).encode())
    return Path(os.environ.get("QUEUELAB_CACHE") or user_cache_path("queuelab")).absolute() / digest.hexdigest()[:16]


def is_compiled() -> bool:
    return any(cache_folder().glob("*/*.nbc"))


def kernel() -> Kernel:
    """Processes that need the first compile at the same time wait for one of them to do it."""
    with _loading:
        return _loaded()


@cache
def _loaded() -> Kernel:
    from filelock import FileLock

    from engine.lowering import compile_kernel

    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "compile.lock"):
        compiled: Kernel = compile_kernel(str(folder))
    return compiled
