"""Scenes larger than two cores can train in a benchmark's time."""

import math
from dataclasses import replace
from pathlib import Path

import torch

from impasto.core.gaussians import take_rows
from impasto.ops.reference.projection import rotation_matrices
from impasto.run.scenes import read_splats
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats import ply
from impasto.splat.formats.file import Packing


def split_to(run: Path, count: int, path: Path) -> Path:
    """The same scene in more, smaller Gaussians, as longer training would leave it."""
    file = replace(read_splats(run), framing=OpenedScene.open(run).framing)
    random = torch.Generator().manual_seed(0)
    had = len(file.gaussians.means)
    parts = take_rows(file.gaussians, torch.arange(count) * had // count)
    offsets = torch.randn(count, 3, generator=random) * parts.log_scales.exp()
    parts.means.add_((rotation_matrices(parts.quats) @ offsets[..., None])[..., 0])
    parts.log_scales.sub_(math.log(count / had) / 3)
    path.write_bytes(ply.encode(replace(file, gaussians=parts), Packing()))
    return path
