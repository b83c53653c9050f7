"""The little that can be said to glibc's allocator. Elsewhere, these do nothing."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def _call(function: str, *arguments: int) -> None:
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), function):
        getattr(libc, function)(*map(ctypes.c_long, arguments))


def hold_freed_memory() -> None:
    """Each step frees and reallocates the same few megabytes.

    Left to itself, glibc hands them back to the kernel every time, and every page faults again.
    """
    _call("mallopt", _M_MMAP_THRESHOLD, 32 << 20)
    _call("mallopt", _M_TRIM_THRESHOLD, 256 << 20)


def release_freed_memory() -> None:
    """Threads that make large arrays leave gaps in their heaps, which they seldom use again."""
    _call("malloc_trim", 0)
