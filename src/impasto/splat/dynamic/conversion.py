"""Between Gaussians in space and time, and 3D ones with their motion. Neither loses anything."""

from itertools import product

import torch
from torch import Tensor

from impasto.core.camera import wxyz_of
from impasto.core.gaussians import Gaussians, MovingGaussians, finite_rows, take_rows
from impasto.core.timing import TimeRange
from impasto.ops.reference.projection import factored
from impasto.ops.reference.slicing import dual, rotor_matrices, slices_of
from impasto.splat.motion import Motion


def to_motion(
    moving: MovingGaussians, span: float, time_range: TimeRange
) -> tuple[Gaussians, Motion]:
    """`span` is the length that stands for the whole range. Unsound rows are left out."""
    wide = MovingGaussians._make([*(a.cpu().double() for a in moving[:-1]), moving.sh])
    sliced, velocities, _ = slices_of(wide, wide.means[:, 3])
    sound = finite_rows(sliced.factors) & finite_rows(velocities)
    axes, scales, _ = torch.linalg.svd(sliced.factors[sound])
    axes *= torch.linalg.det(axes).sign()[:, None, None]
    shape = scales.clamp(min=1e-30).log(), torch.from_numpy(wxyz_of(axes.numpy()))
    lives = (rotor_matrices(wide.rotors)[:, 3] * wide.log_scales.exp()).norm(dim=1)
    kept = take_rows(moving, sound.to(moving.means.device))
    log_scales, turns = (array.to(kept.means) for array in shape)
    timing = (a[sound].to(kept.means) for a in (wide.means[:, 3] / span, lives / span))
    return (
        Gaussians(kept.means[:, :3].contiguous(), log_scales, turns, *kept[-2:]),
        Motion(next(timing), next(timing), (span * velocities[sound]).to(kept.means), time_range),
    )


def from_motion(gaussians: Gaussians, motion: Motion, span: float) -> MovingGaussians:
    """On the host. The fourth axis is the one nearest to time, and the third is the thinnest."""
    count, lives = len(motion.lives), motion.lives.double()
    whole = torch.zeros(count, 4, 4, dtype=torch.float64)
    wide = Gaussians._make(array.double() for array in gaussians)
    # Equal scales would lose the order of their axes, which says where a seed's surface lies.
    ranked = wide._replace(log_scales=wide.log_scales - 1e-6 * torch.arange(3))
    whole[:, :3, :3] = factored(ranked).factors
    whole[:, :3, 3], whole[:, 3, 3] = lives[:, None] * motion.velocities, span * lives
    axes, scales, _ = torch.linalg.svd(whole)
    timely = (axes[:, 3] * scales).abs().argmax(dim=1, keepdim=True)
    order = (torch.arange(4) == timely).int().argsort(dim=1, stable=True)
    axes, scales = axes.take_along_dim(order[:, None], dim=2), scales.take_along_dim(order, dim=1)
    axes[:, :, 3] *= torch.where(axes[:, 3:, 3] < 0, -1, 1)
    axes[:, :, 0] *= torch.linalg.det(axes).sign()[:, None]
    means = torch.cat([gaussians.means, span * motion.peaks[:, None]], dim=1)
    log_scales = scales.clamp(min=1e-30).log().float()
    return MovingGaussians(means, log_scales, rotors_of(axes).float(), *gaussians[-2:])


def rotors_of(rotations: Tensor) -> Tensor:
    """A rotation is bilinear in the two unit quaternions of math/slicing.h, so its components on
    the products of their bases form a matrix of rank one."""
    bases = torch.eye(4, 8, dtype=rotations.dtype)
    plus, minus = (bases + dual(bases)) / 2, (bases - dual(bases)) / 2
    products = rotor_matrices(torch.stack([p + m for p, m in product(plus, minus)]))
    outer = (rotations.flatten(1) @ products.flatten(1).T).view(-1, 4, 4) / 4
    right = outer.take_along_dim(outer.norm(dim=2).argmax(dim=1)[:, None, None], dim=1)
    right = right / right.norm(dim=2, keepdim=True)
    rotors: Tensor = (outer * right).sum(dim=2) @ plus + right[:, 0] @ minus
    return rotors
