"""Random numbers that are the same on every device, and that the host need not make or send."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from impasto.core.random import random_key

_FEWEST_BITS = 20


def uniforms(seed: int, step: int, purpose: str, *shape: int, device: torch.device) -> Tensor:
    """Uniform in [0, 1): a random stretch of a fixed table, shifted by a random amount modulo 1."""
    count = math.prod(shape)
    table = _table(max(_FEWEST_BITS, count.bit_length() + 1), device)
    first = random_key(seed, step, purpose) % (len(table) - count)
    shift = random_key(seed, step, f"shift of {purpose}") / 2**32
    return (table[first : first + count] + shift).frac_().view(shape)


@lru_cache(maxsize=16)
def _table(bits: int, device: torch.device) -> Tensor:
    return torch.rand(1 << bits, generator=torch.Generator().manual_seed(0)).to(device)
