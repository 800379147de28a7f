"""Compiles the kernel once for each version of its sources, and keeps the machine code in the user's cache folder.

Numba's own cache overlooks a change in any file but the entry point's, and takes half a second to start.
"""

import hashlib
import os
import sys
from functools import cache
from pathlib import Path

import llvmlite
from llvmlite import binding
from platformdirs import user_cache_path

SYMBOL = "queuelab_kernel"
_ENGINE = Path(__file__).resolve().parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def _version() -> str:
    processor = binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    digest = hashlib.sha256(repr((sys.version_info[:2], llvmlite.__version__, processor)).encode())
    for source in sorted([*_ENGINE.glob("kernel/**/*.py"), *_ENGINE.glob("native/*.py"), _ENGINE / "metrics.py"]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def target_machine() -> binding.TargetMachine:
    """This processor, with every feature that it has."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, features = binding.get_process_triple(), binding.get_host_cpu_features()
    options = {}
    if triple.startswith("aarch64") and "linux" in triple:
        # A call is then one instruction, and not five. llvmlite keeps code and constants within reach of each other.
        options = {"reloc": "pic", "codemodel": "small"}
    if triple.startswith(("aarch64", "arm64")):
        # These turn a choice between two values back into a branch, which random times make unpredictable.
        features.update({"predictable-select-expensive": False, "enable-select-opt": False})
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(binding.get_host_cpu_name(), features.flatten(), opt=3, jit=True, **options)


def cache_path(checked: bool = False) -> Path:
    folder = Path(os.environ.get("QUEUELAB_CACHE") or user_cache_path("queuelab"))
    return folder.absolute() / f"kernel-{_version()}{'-checked' * checked}.o"


def cached_code(checked: bool = False) -> bytes | None:
    """None unless the file is there and whole. LLVM would crash on one that is cut short or damaged."""
    try:
        content = cache_path(checked).read_bytes()
    except OSError:
        return None
    code, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def machine_code(checked: bool = False) -> bytes:
    """Processes that need the first compile at the same time wait for one of them to do it."""
    if code := cached_code(checked):
        return code
    from filelock import FileLock

    path = cache_path(checked)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if code := cached_code(checked):
                return code
            from engine.native.lowering import object_code

            with path.with_suffix(".part").open("wb") as part:
                made: bytes = object_code(checked)
                part.write(made + hashlib.sha256(made).digest())
            path.with_suffix(".part").replace(path)
            return made
    except OSError as error:
        raise OSError(
            f"cannot keep the compiled simulator in {path.parent}: {error.strerror}. "
            "Set QUEUELAB_CACHE to a folder that can be written."
        ) from error
