"""Settings for the whole process, which is why the library leaves them to the command line."""

import gc
import os
import sys

from impasto.core.system.allocator import hold_freed_memory


def tune_process() -> None:
    hold_freed_memory()
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks for huge pages
    if sys.platform != "linux":  # where torch's idle threads would spin beside the kernels' own
        os.environ.setdefault("KMP_BLOCKTIME", "0")
    gc.set_threshold(100_000)  # importing torch otherwise spends a quarter of its time collecting
