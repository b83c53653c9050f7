"""FlexGS's own networks beside our elastic levels, from the same run and for the same time.

    python benchmarks/flexgs.py SCENE RUN [--budget 135]

The networks are plain torch on our rasteriser, at the sizes, losses and rates that FlexGS uses.
"""

import tempfile
import time
from itertools import combinations, cycle
from pathlib import Path

import numpy as np
import torch
import tyro
from common.commands import TEST_EVERY, time_training
from common.scoring import Scorer
from common.tables import heading, row
from torch import Tensor, nn
from torch.nn.functional import grid_sample, gumbel_softmax, normalize

from impasto import api
from impasto.core.arrays.splats import RasterSettings
from impasto.core.gaussians import Gaussians, count_kept, sh_degree_of, take_rows
from impasto.core.system.process import tune_process
from impasto.core.view import View
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.ops import autograd
from impasto.ops.reference.projection import factored
from impasto.run.folder import Run
from impasto.splat.pruning.importance import ImportanceEstimator
from impasto.splat.scene import SplatScene

TRAINED, SCORED = (0.2, 0.15, 0.1, 0.05, 0.01), (0.01, 0.1)
PAIRS = list(combinations(range(4), 2))
RATES = (1.6e-5, 5e-3, 1e-3, 5e-2, 2.5e-3)  # of the Gaussians; the first is of the extent


class Networks(nn.Module):
    def __init__(self, means: Tensor) -> None:
        super().__init__()
        self.low, self.high = means.aminmax(dim=0)
        self.branches = nn.ModuleList(
            nn.Sequential(nn.Linear(n, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU())
            for n in (3, 4, 3, 1)
        )
        self.decision, self.trunk = nn.Linear(128, 2), nn.Linear(48, 64)
        self.planes = nn.ParameterList(
            torch.ones(1, 16, 150, side) if j == 3 else 0.1 + 0.4 * torch.rand(1, 16, side, side)
            for side in (64, 128, 256)
            for _, j in PAIRS
        )
        self.heads = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, n))
            for n in (3, 3, 4)
        )
        for head in self.heads:
            nn.init.zeros_(head[-1].weight), nn.init.zeros_(head[-1].bias)

    def logits(self, gaussians: Gaussians, share: float) -> Tensor:
        means, log_scales, quats, *_ = (array.detach() for array in gaussians)
        inputs = means, normalize(quats), log_scales.exp(), torch.full((1, 1), share)
        parts = (
            net(x).expand(len(means), -1) for net, x in zip(self.branches, inputs, strict=True)
        )
        return self.decision(torch.cat([*parts], dim=1))

    def transformed(self, part: Gaussians, share: float) -> Gaussians:
        places = (part.means.detach() - self.low) / (self.high - self.low)
        places = 2 * nn.functional.pad(places, (0, 1), value=share) - 1
        samples = [
            grid_sample(plane, places[None, None, :, pair], align_corners=True)[0, :, 0]
            for plane, pair in zip(self.planes, cycle(PAIRS))
        ]
        hidden = self.trunk(torch.stack(samples).unflatten(0, (3, 6)).prod(dim=1).flatten(0, 1).T)
        return Gaussians(
            *(a + head(hidden) for a, head in zip(part, self.heads, strict=False)), *part[3:]
        )

    def roughness(self) -> Tensor:
        terms = (
            (1e-3 if j == 3 else 2e-4) * plane.diff(n=2, dim=2).square().mean()
            + (1e-4 * (1 - plane).abs().mean() if j == 3 else 0)
            for plane, (_, j) in zip(self.planes, cycle(PAIRS))
        )
        return sum(terms)


def photometric(
    scene: SplatScene, gaussians: Gaussians, view: View, mask: Tensor | float
) -> Tensor:
    """A number with the photometric loss's gradient."""
    kernels, camera, background = scene.kernels, view.camera, torch.rand(3)
    drawn = factored(gaussians)
    drawn = drawn._replace(opacities=drawn.opacities * mask)
    raster = RasterSettings(camera, scene.near, sh_degree_of(gaussians), scene.antialiased)
    splats = autograd.project(kernels, drawn, raster)[1]
    tiles = kernels.bin_tiles(splats.detach(), camera.width, 0, camera.height)
    colour, alpha, _ = autograd.blend(kernels, splats, tiles)
    image = colour + (1 - alpha) * background[:, None, None]
    target = view.over(tuple(background.tolist()))
    return (image * kernels.photometric_loss(image.detach(), target, 0.2).gradient).sum()


def flexgs(scene: Path, run: Path, budget: float, score: Scorer) -> tuple[int, list[float]]:
    whole, frame = api.load_scene(run, device="cpu"), Run.open(run).manifest.frame
    photos = read_capture(scene, TEST_EVERY).train
    views = PhotoViews(photos, origin=np.array(frame.origin), cache=PixelCache())
    gaussians = Gaussians._make(array.clone().requires_grad_() for array in whole.model)
    networks, count = Networks(whole.model.means), len(whole.model.means)
    small = [p for name, p in networks.named_parameters() if not name.startswith("planes")]
    groups = [[array] for array in gaussians] + [small, [*networks.planes]]
    rates = (RATES[0] * frame.extent, *RATES[1:], 1.6e-4 * frame.extent, 1.6e-3 * frame.extent)
    optimizer = torch.optim.Adam([{"params": group} for group in groups], eps=1e-15, fused=True)
    estimator = ImportanceEstimator(whole.renderer, views.cameras)
    ranks = estimator.importance(whole.model).argsort(descending=True).argsort()
    random, began, steps = np.random.default_rng(0), time.monotonic(), 0
    while (progress := (time.monotonic() - began) / budget) < 1:
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * 0.1**progress
        share, view = TRAINED[steps % len(TRAINED)], views.view(random.integers(len(photos)))
        mask = gumbel_softmax(networks.logits(gaussians, share), hard=True)[:, 1]
        rows = (mask > 0.5).nonzero()[:, 0]
        part = networks.transformed(take_rows(gaussians, rows), share)
        loss = (
            photometric(whole, part, view, mask[rows]) + photometric(whole, gaussians, view, 1.0)
        ) / 2
        loss += (mask - (ranks < share * count).float()).abs().mean()
        loss += 0.01 * (mask.mean() - share).abs() + networks.roughness()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps += 1

    @torch.no_grad()
    def at(share: float) -> float:
        rows = networks.logits(gaussians, share).diff()[:, 0].topk(count_kept(count, share)).indices
        model = networks.transformed(take_rows(gaussians, rows), share)
        return score(SplatScene(model, whole.kernels, whole.near, whole.up, whole.antialiased))

    return steps, [at(share) for share in SCORED]


def main(scene: Path, run: Path, /, budget: float = 135) -> None:
    """Compare the two, with every eighth photo held out.

    Args:
        scene: A capture folder.
        run: An ordinary run on it.
        budget: Seconds for each.
    """
    tune_process()
    results = {"FlexGS's networks": flexgs(scene, run, budget, Scorer(scene, run))}
    with tempfile.TemporaryDirectory() as folder:
        flags = "--time-budget", str(budget), "--elastic", "--init", str(run)
        time_training(scene, Path(folder), *flags)
        steps = Run.open(Path(folder)).load_shards()[1].step
        scores = [api.evaluate(folder, keep=k, sheets=False, lpips=False).psnr for k in SCORED]
        results["`--elastic`"] = steps, scores
    heading("Model", "Steps", *(f"PSNR at {share:.0%}" for share in SCORED))
    for name, (steps, scores) in results.items():
        row(name, f"{steps:,}", *(f"{psnr:.2f} dB" for psnr in scores))


if __name__ == "__main__":
    tyro.cli(main)
