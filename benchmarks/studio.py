"""What an upload adds to the memory of the studio's server. Linux only.

python benchmarks/studio.py
"""

import os
import re
import tempfile
import time
from contextlib import closing
from itertools import repeat
from pathlib import Path

import tyro
from common.studio_client import RunningStudio

MEGABYTE = 1_000_000


def megabytes_of(pid: int, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found
    return 1024 * int(found[1]) / MEGABYTE


def main(megabytes: int = 2000) -> None:
    """Upload one file, as fast as the studio takes it.

    Args:
        megabytes: The file's size.
    """
    with tempfile.TemporaryDirectory() as folder, closing(RunningStudio(Path(folder))) as studio:
        size, pid = megabytes * MEGABYTE, studio.process.pid
        new = {"title": "large", "seconds": 60, "files": [{"name": "large.mp4", "size": size}]}
        studio.ask("POST", "projects", new)
        before, began = megabytes_of(pid, "VmRSS"), time.monotonic()
        body = repeat(os.urandom(MEGABYTE), megabytes)
        studio.request("PUT", "projects/large/files/0", body, {"Content-Length": str(size)})
        seconds, peak = time.monotonic() - began, megabytes_of(pid, "VmHWM")
        stored = next(Path(folder).rglob("large.mp4")).stat().st_size / MEGABYTE
    print(
        f"The studio stores {stored:,.0f} MB in {seconds:.1f} s, and its memory goes from "
        f"{before:.0f} MB to a peak of {peak:.0f} MB."
    )


if __name__ == "__main__":
    tyro.cli(main)
