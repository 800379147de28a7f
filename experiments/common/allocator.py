"""Keeps a process with many threads from holding on to memory that it has freed."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From <malloc.h>.
LARGE_BYTES = 4 << 20


def return_large_blocks() -> None:
    """Left alone, glibc raises both thresholds to suit the largest block yet freed, up to 64 and 32 MB.

    Each thread that has once handled a part of a replay's log would then keep that much for good.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, LARGE_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * LARGE_BYTES)
