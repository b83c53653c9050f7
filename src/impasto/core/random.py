"""Random numbers as a pure function of (seed, row id, step).

They do not depend on the order of the rows, on which process holds a row, or on any generator's
state, so a checkpoint needs only the seed and the step.
"""

import hashlib
import math

import torch
from torch import Tensor

_WORD = 0xFFFFFFFF


def random_key(seed: int, step: int, purpose: str) -> int:
    """A 32-bit key. Different purposes within a step get unrelated numbers."""
    digest = hashlib.blake2s(f"{seed} {step} {purpose}".encode(), digest_size=4).digest()
    return int.from_bytes(digest, "little")


def _mix(word: Tensor) -> Tensor:
    """MurmurHash3's finaliser (Austin Appleby, public domain), on 32 bits held in an int64."""
    word = (word ^ word >> 16) * 0x85EBCA6B & _WORD
    word = (word ^ word >> 13) * 0xC2B2AE35 & _WORD
    return word ^ word >> 16


def uniform(key: int, ids: Tensor, count: int) -> Tensor:
    """`count` numbers in (0, 1) for each id: float32 [N, count]."""
    row = _mix(_mix(ids & _WORD ^ key) ^ ids >> 32)
    draws = torch.arange(count, device=ids.device) * 0x9E3779B9
    return ((_mix(row[:, None] + draws & _WORD) >> 9).float() + 0.5) / 2**23


def normal(key: int, ids: Tensor, count: int) -> Tensor:
    return math.sqrt(2) * torch.erfinv(2 * uniform(key, ids, count) - 1)
