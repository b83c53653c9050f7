"""Says what the figures are measured on. Linux only.

python benchmarks/machine.py
"""

import importlib.metadata
import re
from pathlib import Path

import torch

from impasto.ops.backend import CPU, kernels_for


def description() -> str:
    """Virtual machines often give one name to several processors, so it has their numbers too."""
    fields = dict(re.findall(r"(?m)^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    names = "model name", "cpu family", "model", "CPU implementer", "CPU part"
    processor = ", ".join(f"{name} {fields[name]}" for name in names if name in fields)
    return (
        f"impasto {importlib.metadata.version('impasto')} and torch {torch.__version__}, with the "
        f"{kernels_for(CPU).name} kernels, on {torch.get_num_threads()} threads of "
        f"{processor.removeprefix('model name ')}."
    )


if __name__ == "__main__":
    print(description())
