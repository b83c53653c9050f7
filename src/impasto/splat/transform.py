"""Moves, turns and scales Gaussians, so that they look the same from a camera that goes along."""

import math

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, product_matrix, wxyz_of
from impasto.core.gaussians import Gaussians
from impasto.ops.reference.projection import harmonics


def transformed(
    gaussians: Gaussians, turn: Array, shift: Array | None = None, scale: float = 1.0
) -> Gaussians:
    """x ↦ scale · turn · x + shift, for an orthogonal `turn`, which may mirror."""
    means, log_scales, quats, opacity_logits, sh = gaussians
    moved = means.double() @ torch.from_numpy(scale * turn.T).to(means.device)
    if shift is not None:
        moved += torch.from_numpy(shift).to(moved)
    # An ellipsoid is its own image through its centre, so a mirror turns it as its negative does.
    product = torch.from_numpy(product_matrix(wxyz_of(turn * np.sign(np.linalg.det(turn))))).float()
    if np.count_nonzero(turn) == np.count_nonzero(turn.diagonal()):
        # An ellipsoid also keeps its shape under a half turn about its own axis. Other programs
        # add that one when they flip axes, so that quaternions only change signs.
        product = torch.diag(torch.tensor([1, *turn.diagonal() * np.linalg.det(turn)]).sign())
    mixing = sh_mixing(turn)[: sh.shape[1], : sh.shape[1]].to(sh)
    # One wide product is much quicker than a small one for each row.
    turned = (sh.flatten(1) @ torch.kron(mixing.T.contiguous(), torch.eye(3).to(sh))).reshape(
        sh.shape
    )
    return Gaussians(
        moved.float(),
        log_scales + math.log(scale),
        quats @ product.to(quats),
        opacity_logits,
        turned,
    )


def sh_mixing(turn: Array) -> Tensor:
    """M [16, 16] with Y(d)·M = Y(turnᵀ·d), by least squares over directions; exact to rounding."""
    directions = torch.from_numpy(np.random.default_rng(0).normal(size=(64, 3)))
    directions /= directions.norm(dim=1, keepdim=True)
    before = harmonics(directions @ torch.from_numpy(turn.astype(np.float64)))
    mixing: Tensor = torch.linalg.lstsq(harmonics(directions), before).solution
    return mixing.round(decimals=12)
