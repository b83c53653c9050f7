"""Fewer Gaussians: each of the rest joins one that is kept and like it, or is dropped."""

import scipy
import torch
from torch import Tensor

from impasto.core.camera import wxyz_of
from impasto.core.gaussians import SH_CONSTANT, Gaussians, take_rows
from impasto.ops.reference.projection import factored

CANDIDATES = 4
REACH = 2.0  # standard deviations of the two together, by which their means may differ
COLOUR = 0.1  # the difference that counts as one of those
_ROWS_AT_ONCE = 1 << 18


def merged(
    gaussians: Gaussians, kept: Tensor, importance: Tensor, reach: float = REACH
) -> Gaussians:
    """A Gaussian for each of the rows `kept`, with the moments of those that have joined it."""
    gone = torch.ones_like(importance, dtype=torch.bool).index_fill_(0, kept, False).nonzero()[:, 0]
    hosts, weights = (
        take_rows(gaussians, kept),
        importance.clamp(min=0) + 1e-3 * importance.mean() + 1e-20,
    )
    if not len(gone):
        return hosts
    tree = scipy.spatial.KDTree(hosts.means.numpy(force=True), balanced_tree=False)
    own, mass = _covariances(hosts), weights[kept]
    firsts, seconds, sh = (
        torch.zeros_like(hosts.means),
        own * mass[:, None, None],
        hosts.sh * mass[:, None, None],
    )
    cover = cover_of(hosts)
    for rows in gone.split(_ROWS_AT_ONCE):
        guests, count = take_rows(gaussians, rows), min(CANDIDATES, len(kept))
        near = tree.query(
            guests.means.numpy(force=True), [*range(1, count + 1)], workers=torch.get_num_threads()
        )[1]
        near, spread = torch.from_numpy(near).to(rows.device), _covariances(guests)
        offsets = guests.means[:, None] - hosts.means[near]
        # The variance along the line between two stands in for the Mahalanobis distance.
        along = torch.einsum("nci,ncij,ncj->nc", offsets, own[near] + spread[:, None], offsets)
        costs = offsets.square().sum(dim=2).square() / along.clamp(min=1e-36)
        costs += (SH_CONSTANT / COLOUR * (guests.sh[:, :1] - hosts.sh[near, 0])).square().sum(dim=2)
        least, best = costs.min(dim=1)
        joins = (least < reach**2).nonzero()[:, 0]
        host, offset, weight = (
            near[joins, best[joins]],
            offsets[joins, best[joins]],
            weights[rows[joins]],
        )
        mass.index_add_(0, host, weight)
        firsts.index_add_(0, host, weight[:, None] * offset)
        seconds.index_add_(
            0, host, weight[:, None, None] * (spread[joins] + offset[:, None] * offset[:, :, None])
        )
        sh.index_add_(0, host, weight[:, None, None] * guests.sh[joins])
        cover.index_add_(0, host, cover_of(guests)[joins])
    grown = (mass > weights[kept]).nonzero()[:, 0]
    share = 1 / mass[grown, None]
    shift = share * firsts[grown]
    variances, axes = torch.linalg.eigh(
        (share[..., None] * seconds[grown] - shift[:, None] * shift[:, :, None]).double()
    )
    axes = (axes * axes.det()[:, None, None]).numpy(force=True)
    hosts.means[grown] += shift
    hosts.log_scales[grown] = (
        variances.maximum(1e-8 * variances[:, 2:]).clamp(min=1e-36).log() / 2
    ).float()
    if len(grown):
        hosts.quats[grown] = torch.from_numpy(wxyz_of(axes)).to(hosts.quats)
    hosts.sh[grown] = share[..., None] * sh[grown]
    opacities = 1 - torch.exp(-cover[grown] / _area(hosts.log_scales[grown]))
    hosts.opacity_logits[grown] = opacities.clamp(1e-4, 0.99).logit()
    return hosts


def _covariances(gaussians: Gaussians) -> Tensor:
    factors = factored(gaussians).factors
    return (factors[:, :, None] * factors[:, None]).sum(dim=3)


def _area(log_scales: Tensor) -> Tensor:
    """Of its widest section, but for a constant."""
    return (log_scales.sum(dim=1) - log_scales.amin(dim=1)).exp().clamp(min=1e-36)


def cover_of(gaussians: Gaussians) -> Tensor:
    """Area times optical depth, which adds up when layers are stacked."""
    return -_area(gaussians.log_scales) * torch.log1p(
        -gaussians.opacity_logits.sigmoid().clamp(max=0.99)
    )
