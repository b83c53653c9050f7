"""Moves rows between ranks, whole: id, parameters, moments and all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from impasto.core.distributed.group import Group
from impasto.core.gaussians import Learned, concatenated
from impasto.core.protocols import State
from impasto.splat.checkpoint import PARTS
from impasto.splat.formats.file import SplatFile
from impasto.splat.motion import Motion
from impasto.splat.table import IDS, GaussianTable

MOST_IMBALANCE = 1.1  # of the largest shard to the smallest
_BLOCKS_A_RANK = 1024


def rebalance(table: GaussianTable[Learned]) -> None:
    """Larger shards give rows from all over their tables, so that each stays a fair sample."""
    group = table.group
    counts = group.all_gather(torch.tensor(len(table))).numpy()
    if counts.max() <= MOST_IMBALANCE * counts.min() + 1:
        return
    spare = counts - [len(group.part_of(int(counts.sum()), rank)) for rank in range(group.size)]
    # Lay the spare rows end to end, and the gaps likewise: a rank gives where the two overlap.
    given, taken = spare.clip(0).cumsum(), (-spare).clip(0).cumsum()
    starts = np.maximum((given - spare.clip(0))[:, None], taken - (-spare).clip(0))
    moves = (np.minimum(given[:, None], taken) - starts).clip(0)
    giving, taking = moves[group.rank].tolist(), moves[:, group.rank].tolist()
    device, count = table.ids.device, sum(giving)
    leaving = torch.arange(count, device=device) * len(table) // max(1, count)
    staying = torch.ones(len(table), dtype=torch.bool, device=device).index_fill_(0, leaving, False)
    leaving = leaving[torch.randperm(count, generator=torch.Generator().manual_seed(0)).to(device)]
    for arrays in (table.attributes, table.buffers):
        for name in sorted(arrays):
            arrived = group.all_to_all(arrays[name][leaving], giving, taking)
            arrays[name] = torch.cat([arrays[name][staying], arrived])


def pooled(shards: Sequence[State], group: Group) -> State:
    """This rank's part of a checkpoint that any number of ranks saved.

    Shards are mapped from their files, and rows are dealt in blocks, so it reads no more than that.
    """
    values = {**shards[0].values, "next_id": max(shard.values["next_id"] for shard in shards)}
    if len(shards) == group.size:
        return replace(shards[group.rank], values=values)
    tensors = dict(shards[0].tensors)
    dealt = [dealt_rows(len(shard.tensors[IDS]), group) for shard in shards]
    for name in (name for name in tensors if not name.startswith(PARTS)):
        parts = [shard.tensors[name] for shard in shards]
        if group.size > 1:
            parts = [part[rows] for part, rows in zip(parts, dealt, strict=True)]
        tensors[name] = torch.cat(parts)
    return State(tensors, values)


def dealt_rows(count: int, group: Group) -> torch.Tensor:
    blocks = torch.arange(count) // (1 + count // (_BLOCKS_A_RANK * group.size))
    return (blocks % group.size == group.rank).nonzero()[:, 0]


def share_of(file: SplatFile, group: Group) -> SplatFile:
    return file if group.size == 1 else file.of_rows(dealt_rows(len(file.gaussians.means), group))


def joined(files: Sequence[SplatFile]) -> SplatFile:
    """Of parts of one scene."""
    first, motions = files[0], [file.motion for file in files if file.motion is not None]
    if len(files) == 1:
        return first
    gaussians = concatenated([file.gaussians for file in files])
    return replace(first, gaussians=gaussians, motion=Motion.joined(motions) if motions else None)
