"""New Gaussians from plain numbers."""

import numpy as np
import torch

from impasto.core.camera import Array
from impasto.core.gaussians import SH_CONSTANT, Gaussians, sh_count


def discs(
    means: Array, scales: Array, quats: Array, opacity: float, colours: Array, sh_degree: int
) -> Gaussians:
    """Colours are from 0 to 1."""
    sh = torch.zeros(len(means), sh_count(sh_degree), 3)
    sh[:, 0] = torch.from_numpy((colours - 0.5) / SH_CONSTANT)
    shape = (torch.from_numpy(array).float() for array in (means, np.log(scales), quats))
    return Gaussians._make([*shape, torch.full((len(means),), opacity).logit(), sh])


def facing(normals: Array) -> Array:
    """Quaternions that turn z to each unit normal, or to its opposite."""
    x, y, z = normals.T
    side = np.where(z < 0, -1, 1)  # this one is never opposite to z
    quats = np.column_stack([1 + side * z, -side * y, side * x, np.zeros_like(x)])
    unit: Array = quats / np.linalg.norm(quats, axis=1, keepdims=True)
    return unit
