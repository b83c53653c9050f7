"""A process that `train` starts for `--workers`: see train/distributed/workers.py."""

import json
import os
import sys
from pathlib import Path

from impasto.api.train import run_rank
from impasto.core.distributed.group import WorkerLostError
from impasto.core.errors import ImpastoError
from impasto.core.system.allocator import hold_freed_memory
from impasto.core.system.children import when_input_closes
from impasto.train.distributed.workers import READY, joined
from impasto.train.job import Job


def main() -> None:
    hold_freed_memory()
    print(READY, flush=True)
    os.dup2(2, 1)  # nobody reads the pipe again, and it would fill
    orders = json.loads(sys.stdin.readline() or sys.exit())
    when_input_closes(lambda: os._exit(0))
    rank, store = orders["rank"], Path(orders["store"])
    try:
        with joined(
            rank, orders["size"], rank, orders["device"], orders["timeout"], store
        ) as group:
            run_rank(Job.for_followers(orders["job"]), group)
    except WorkerLostError:
        pass  # the leader reports it
    except ImpastoError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
