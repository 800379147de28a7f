"""The kernel as a function that Python can call, in the build that QUEUELAB_KERNEL names.

| Build | What it is |
|---|---|
| `release` | Machine code, and the default |
| `checked` | Machine code with bounds and overflow checks, which also audits the kernel's invariants |
| `python` | The sources as they are, with bounds checks and audits, for a debugger |
"""

import ctypes
import os
import pickle
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding

from engine.kernel.codes import Status
from engine.kernel.state import State
from engine.native.cache import SYMBOL, cached_code, machine_code, target_machine

# Takes a Call, and gives a Status. Machine code releases the GIL.
Kernel = Callable[[State, int], int]
BUILDS = ("release", "checked", "python")

_loading = threading.Lock()


class KernelError(AssertionError):
    """The kernel found a fault of its own."""


class _ExceptionRecord(ctypes.Structure):
    """The start of what Numba keeps of an exception: its class, arguments and place, pickled."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


def chosen_build() -> str:
    build = os.environ.get("QUEUELAB_KERNEL") or "release"
    if build not in BUILDS:
        raise OSError(f"QUEUELAB_KERNEL must be one of {', '.join(BUILDS)}, and is {build!r}.")
    return build


def is_compiled() -> bool:
    build = chosen_build()
    return build == "python" or cached_code(build == "checked") is not None


def kernel(build: str | None = None) -> Kernel:
    """Compiles it, if the cache does not have it."""
    with _loading:
        return _loaded(build or chosen_build())


@cache
def _loaded(build: str) -> Kernel:
    if build == "python":
        from engine.kernel.entry import enter

        return enter
    return _CompiledKernel(machine_code(build == "checked"))


class _CompiledKernel:
    """Loading object code needs only llvmlite, and not Numba."""

    def __init__(self, code: bytes) -> None:
        self._owner = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
        self._owner.add_object_file(binding.ObjectFileRef.from_data(code))
        self._owner.finalize_object()
        self._error_pointer = ctypes.POINTER(_ExceptionRecord)
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
        self._function = prototype(self._owner.get_function_address(SYMBOL))

    def __call__(self, state: Any, call: int) -> int:
        error = self._error_pointer()
        status: int = self._function(ctypes.addressof(state), call, ctypes.addressof(error))
        if status == Status.FAILED:
            kind, arguments, place = pickle.loads(ctypes.string_at(error.contents.pickled, error.contents.size))
            where = f", in {place[0]} at line {place[2]} of {os.path.basename(place[1])}" if place else ""
            raise KernelError(f"{arguments[0] if arguments else kind.__name__}{where}")
        return status
