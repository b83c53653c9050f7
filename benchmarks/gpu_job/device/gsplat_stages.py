"""The same step through gsplat's own functions."""

from functools import partial

import gsplat
import torch
from torch import Tensor

from gpu_job.device import stages
from gpu_job.device.machine import kernels_with
from gpu_job.device.synthetic import BLACK, scene
from gpu_job.device.timing import Mark, by_clock, by_events
from impasto.core.view import psnr_of

_TILE = 16


class _Trainer:
    def __init__(self, shape: tuple[int, int, int]) -> None:
        self._kernels = kernels_with({})
        self._gaussians, self._raster, self._photo = scene(*shape)
        camera, device = self._raster.camera, self._photo.device
        pose = torch.eye(4)[None]
        pose[0, :3] = torch.from_numpy(camera.camera_from_world)
        intrinsics = torch.tensor(
            [[[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]]
        )
        self._size = camera.width, camera.height
        self._view = pose.to(device), intrinsics.to(device), *self._size
        self._eye = torch.from_numpy(camera.eye).float().to(device)
        self._leaves = [array.detach().requires_grad_() for array in self._gaussians]
        groups = [{"params": [leaf], "lr": 0.0} for leaf in self._leaves]
        self._optimizer = gsplat.SelectiveAdam(groups, eps=1e-15, betas=stages.BETAS)

    def staged(self, mark: Mark) -> None:
        """What `rasterization` does unpacked, less its inverse of the pose, which waits."""
        means, quats, scales, opacities, sh = self._activated()
        radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
            means,
            None,
            quats,
            scales,
            *self._view,
            near_plane=self._raster.near,
            opacities=opacities,
        )
        visible = (radii > 0).all(dim=-1)
        colours = gsplat.spherical_harmonics(3, (means - self._eye)[None], sh[None], visible)
        splats = centres, conics, (colours + 0.5).clamp_min(0), opacities[None]
        mark(stages.PROJECT)
        grid = [-(-side // _TILE) for side in self._size]
        _, keys, listed = gsplat.isect_tiles(centres, radii, depths, _TILE, *grid)
        offsets = gsplat.isect_offset_encode(keys, 1, *grid)
        mark(stages.BIN)
        # The graph is cut here, so that the two halves of the backward pass can be told apart.
        cut = [array.detach().requires_grad_() for array in splats]
        image, _ = gsplat.rasterize_to_pixels(*cut, *self._size, _TILE, offsets, listed)
        mark(stages.BLEND)
        d_image = self._gradient(image)
        mark(stages.LOSS)
        d_splats = torch.autograd.grad(image, cut, d_image)
        mark(stages.BLEND_BACKWARD)
        torch.autograd.backward(splats, d_splats)
        self._update(visible[0])
        mark(stages.UPDATE)

    def whole(self, packed: bool, mark: Mark) -> None:
        image, found = self._render(packed)
        image.backward(self._gradient(image))
        if packed:
            visible = torch.zeros_like(self._gaussians.opacity_logits, dtype=torch.bool)
            self._update(visible.index_fill_(0, found["gaussian_ids"], True))
        else:
            self._update((found["radii"][0] > 0).all(dim=-1))

    @torch.no_grad()
    def psnr_between(self) -> float:
        """The PSNR between its picture and ours."""
        splats = self._kernels.project(self._gaussians, self._raster).splats
        tiles = self._kernels.bin_tiles(splats, self._size[0], 0, self._size[1])
        ours = self._kernels.blend(splats, tiles, BLACK).colour
        return psnr_of((self._render(False)[0][0].permute(2, 0, 1) - ours).square().mean().item())

    def _activated(self) -> tuple[Tensor, ...]:
        means, log_scales, quats, logits, sh = self._leaves
        return means, quats, log_scales.exp(), logits.sigmoid(), sh

    def _render(self, packed: bool) -> tuple[Tensor, dict]:
        settings = {"near_plane": self._raster.near, "sh_degree": 3, "packed": packed}
        image, _, found = gsplat.rasterization(*self._activated(), *self._view, **settings)
        return image, found

    def _gradient(self, image: Tensor) -> Tensor:
        planes = image.detach()[0].permute(2, 0, 1).contiguous()
        loss = self._kernels.photometric_loss(planes, self._photo, stages.SSIM_WEIGHT)
        return loss.gradient.permute(1, 2, 0).contiguous()[None]

    def _update(self, visible: Tensor) -> None:
        self._optimizer.step(visible)
        self._optimizer.zero_grad()


def measure(shape: tuple[int, int, int], warm_up: int, repeats: int) -> dict:
    trainer = _Trainer(shape)
    steps = {
        "its stages in a row": trainer.staged,
        "`rasterization` unpacked": partial(trainer.whole, False),
        "`rasterization` packed": partial(trainer.whole, True),
    }
    return {
        "stages": by_events(trainer.staged, warm_up, repeats),
        "whole": {way: by_clock(step, warm_up, repeats) for way, step in steps.items()},
        "psnr_between": trainer.psnr_between(),
    }
