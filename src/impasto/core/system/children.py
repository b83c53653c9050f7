"""Child processes that stop when their parent says so, or when it dies."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

# With these arguments to Popen, Ctrl-C at the terminal reaches only the parent.
if sys.platform == "win32":
    DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    DETACHED: dict[str, Any] = {"start_new_session": True}


def when_input_closes(act: Callable[[], object]) -> None:
    """On Windows, a library that loads would wait for a read of standard input. So the thread that
    waits reads a copy."""
    copy = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        while os.read(copy, 1):
            pass
        act()

    threading.Thread(target=wait, daemon=True).start()


def interrupt_main_thread() -> None:
    """As Ctrl-C would. Where a signal can be sent to a thread, that also ends its wait."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def block_termination() -> None:
    """For this process and all that it starts. Windows never sends SIGTERM."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def kill_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
