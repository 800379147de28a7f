"""Compiles the kernel once for each version of its sources, and keeps the machine code in the user's cache folder.

Numba's own cache overlooks a change in any file but the entry point's, and takes half a second to start. Loading plain
object code needs only llvmlite.
"""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import llvmlite
from llvmlite import binding
from platformdirs import user_cache_path

# Takes the address of the directory of tables, the features in use, and a Step. It releases the GIL.
Kernel = Callable[[int, int, int], int]

_SYMBOL = "queuelab_kernel"
_ENGINE = Path(__file__).resolve().parents[1]
_loading = threading.Lock()


@cache
def cache_path() -> Path:
    processor = binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    digest = hashlib.sha256(repr((sys.version_info[:2], llvmlite.__version__, processor)).encode())
    for source in [*sorted(_ENGINE.glob("kernel/**/*.py")), _ENGINE / "metrics.py", _ENGINE / "native/lowering.py"]:
        digest.update(source.read_bytes())
    folder = Path(os.environ.get("QUEUELAB_CACHE") or user_cache_path("queuelab"))
    return folder.absolute() / f"kernel-{digest.hexdigest()[:16]}.o"


def is_compiled() -> bool:
    return os.path.exists(cache_path())


def kernel() -> Kernel:
    """Processes that need the first compile at the same time wait for one of them to do it."""
    with _loading:
        return _loaded()[0]


@cache
def _loaded() -> tuple[Kernel, binding.ExecutionEngine]:
    """The function, and what owns its memory."""
    if not is_compiled():
        _compile()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    owner = binding.create_mcjit_compiler(binding.parse_assembly(""), target)
    owner.add_object_file(binding.ObjectFileRef.from_data(cache_path().read_bytes()))
    owner.finalize_object()
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    return prototype(owner.get_function_address(_SYMBOL)), owner


def _compile() -> None:
    from filelock import FileLock

    path = cache_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if is_compiled():
                return
            from engine.native.lowering import object_code

            with path.with_suffix(".part").open("wb") as part:
                part.write(object_code(_SYMBOL))
                part.flush()
                os.fsync(part.fileno())
            path.with_suffix(".part").replace(path)
    except OSError as error:
        raise OSError(
            f"cannot keep the compiled simulator in {path.parent}: {error.strerror}. "
            "Set QUEUELAB_CACHE to a folder that can be written."
        ) from error
