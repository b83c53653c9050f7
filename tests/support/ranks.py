"""Runs a function in real processes that form a group."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from impasto.train.distributed.workers import joined


def on_ranks(size, function, *arguments):
    """Each rank's function(group, *arguments). It must be at the top level of its file."""
    with tempfile.TemporaryDirectory() as folder:
        torch.save((function.__code__.co_filename, function.__name__, arguments), f"{folder}/job")
        paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
        children = [
            subprocess.Popen(
                [sys.executable, "-m", "support.ranks", folder, str(rank), str(size)],
                env=os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"},
            )
            for rank in range(size)
        ]
        try:
            assert [child.wait(200) for child in children] == [0] * size
        finally:
            for child in children:
                child.kill()
        return [torch.load(f"{folder}/{rank}", weights_only=False) for rank in range(size)]


if __name__ == "__main__":
    folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    file, name, arguments = torch.load(folder / "job", weights_only=False)
    spec = importlib.util.spec_from_file_location("on_a_rank", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    with joined(rank, size, rank, "cpu", 60, folder / "store") as group:
        torch.save(getattr(module, name)(group, *arguments), folder / str(rank))
