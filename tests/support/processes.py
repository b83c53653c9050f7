"""What Linux says about the processes that a test has started."""

import ipaddress
import time
from contextlib import suppress
from pathlib import Path


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise AssertionError("it did not happen")


def children_of(pid, running=""):
    found = []
    for other in (int(path.name) for path in Path("/proc").iterdir() if path.name.isdecimal()):
        with suppress(OSError):  # it has ended
            is_child = int(_status(other)[1]) == pid
            if is_child and running.encode() in Path(f"/proc/{other}/cmdline").read_bytes():
                found.append(other)
    return found


def is_alive(pid):
    with suppress(OSError):
        return _status(pid)[0] not in (b"Z", b"X")
    return False


def _status(pid):
    """The fields after its name: its state, its parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def listening_addresses(pid):
    sockets, found = set(), []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # it has closed that file since
            sockets.add(str(link.readlink()))
    for table in Path(f"/proc/{pid}/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == "0A" and f"socket:[{fields[9]}]" in sockets:
                raw = bytes.fromhex(fields[1].partition(":")[0])
                words = (raw[i : i + 4][::-1] for i in range(0, len(raw), 4))
                found.append(ipaddress.ip_address(b"".join(words)))
    return found
