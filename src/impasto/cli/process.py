"""Settings for the whole process, which is why the library leaves them to the command line."""

import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_process() -> None:
    # Each step frees and reallocates the same few megabytes. Left to itself, glibc hands them back
    # to the kernel every time, and every page faults again.
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks for huge pages
    gc.set_threshold(100_000)  # importing torch otherwise spends a quarter of its time collecting
