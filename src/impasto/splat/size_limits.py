"""Keeps each Gaussian flat, and small wherever there is detail for it to hide.

Photos cannot tell a vast Gaussian behind a surface, or one that is thick along their line of sight,
from a harmless one. From anywhere else it is a fog over the scene. But on plain walls, and at the
edge of what was photographed, only large Gaussians close the gaps.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from impasto.core.camera import Camera
from impasto.core.gaussians import Learned
from impasto.core.sampling import sent
from impasto.splat.config import SizeLimitConfig
from impasto.splat.table import GaussianTable

# A Gaussian's spacing is its mean distance from the nearest in each of a few samples of the others.
_SAMPLE, _GROUPS = 1024, 4

LONGEST_LIFE = 30.0  # a moving Gaussian's fourth scale, in typical depths

_LIMITS = "largest_log_scales"
_MOST_CAMERAS = 128
_PAIRS_AT_ONCE = 1 << 19  # on a CPU, to stay in cache


def set_size_limits(
    table: GaussianTable[Learned],
    cameras: Sequence[Camera],
    config: SizeLimitConfig,
    near: float,
    depth: float,
    shrink: bool,
) -> None:
    """Without `shrink`, a scale that is already over its limit may stay as it is."""
    means, log_scales = (array[:, :3] for array in table.gaussians[:2])
    eyes = np.array([camera.eye for camera in cameras[:: 1 + len(cameras) // _MOST_CAMERAS]])
    distances = _distances(means, sent(eyes, means), 1).clamp(min=near)
    if shrink:
        _blunt_needles(log_scales, config, distances / max(camera.fx for camera in cameras))
    widths = config.crowded_width * distances
    large = (log_scales.amax(dim=1).exp() > 0.7 * widths).nonzero()[:, 0]
    spacing = _distances(means[large], means[:: 1 + len(means) // _SAMPLE], _GROUPS)
    widest = config.isolated_width * distances[large].clamp(
        max=depth
    )  # stray far points get no more
    widths[large] = (config.spacing * spacing).minimum(widest).maximum(widths[large])
    limits = torch.stack([widths, widths, config.thickness * distances], dim=1).log()
    every = table.gaussians.log_scales
    limits = pad(limits, (0, every.shape[1] - 3), value=math.log(LONGEST_LIFE * depth))
    table.attributes[_LIMITS] = limits if shrink else limits.maximum(every)


def _blunt_needles(log_scales: Tensor, config: SizeLimitConfig, pixels: Tensor) -> None:
    """No photo can tell how narrow a splat is below a pixel, but a closer view shows it. So, as
    with Mip-Splatting's 3D filter, no width stays far under the size of the photos' `pixels`."""
    if config.min_pixels:
        log_scales[:, :2].clamp_(min=(config.min_pixels * pixels).log()[:, None])
    if config.max_aspect is not None:
        x, y, z = log_scales.unbind(1)
        for long, short in ((x, y), (y, x)):
            excess = (long - torch.maximum(short, z)).sub_(math.log(config.max_aspect)).relu_()
            long.sub_(excess, alpha=0.5)
            short.add_(excess, alpha=0.5)


def size_limits(table: GaussianTable[Learned]) -> Tensor | None:
    return table.attributes.get(_LIMITS)


def enforce_size_limits(table: GaussianTable[Learned]) -> None:
    if (limits := size_limits(table)) is not None:
        table.gaussians.log_scales.clamp_(max=limits)


def _distances(points: Tensor, others: Tensor, groups: int) -> Tensor:
    """From each point, the mean distance of the nearest in each of that many groups of `others`."""
    if len(points) == 0:
        return points.new_zeros(0)
    groups, parts = min(groups, len(others)), []
    others = others[: len(others) // groups * groups]
    for part in points.split(_PAIRS_AT_ONCE * (1 if points.is_cpu else 256) // len(others)):
        every = torch.cdist(others, part).view(len(others) // groups, groups, len(part))
        parts.append(every.amin(dim=0).mean(dim=0))
    return torch.cat(parts)
