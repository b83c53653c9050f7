"""Sizes the pool of threads that torch and the kernels share."""

import math
import os
from functools import cache

import torch

from impasto.core.system.quotas import cpu_quota


@cache
def fit_threads_to_quota() -> None:
    """Threads beyond a container's quota would only be throttled. OMP_NUM_THREADS overrules it."""
    if "OMP_NUM_THREADS" not in os.environ and (quota := cpu_quota()) < torch.get_num_threads():
        torch.set_num_threads(math.ceil(quota))
