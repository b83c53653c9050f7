"""A process that `train` starts for `--workers`. train/workers.py has the other side."""

import json
import os
import sys
import threading
from pathlib import Path

from impasto.api.training import take_part
from impasto.core.allocator import hold_freed_memory
from impasto.core.errors import ImpastoError
from impasto.core.group import WorkerLostError
from impasto.train.job import Job
from impasto.train.workers import READY, joined


def _end_with_the_leader() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def main() -> None:
    hold_freed_memory()
    print(READY, flush=True)
    os.dup2(2, 1)  # nobody reads the pipe again, and it would fill
    orders = json.loads(sys.stdin.readline() or sys.exit())
    threading.Thread(target=_end_with_the_leader, daemon=True).start()
    rank, store = orders["rank"], Path(orders["store"])
    try:
        with joined(
            rank, orders["size"], rank, orders["device"], orders["timeout"], store
        ) as group:
            take_part(Job.for_followers(orders["job"]), group)
    except WorkerLostError:
        pass  # the leader reports it
    except ImpastoError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
