"""What two and three real processes compute, beside what one does."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn.functional import avg_pool2d

from impasto.core.distributed.group import SINGLE_PROCESS
from impasto.core.gaussians import take_rows
from impasto.core.protocols import NORMAL, VELOCITY, RenderOptions, State
from impasto.core.view import View
from impasto.data.views import PhotoViews
from impasto.nerf.training.method import FieldMethod
from impasto.nerf.training.ray_sampler import Batch
from impasto.ops.backend import CPU, kernels_for
from impasto.run.folder import Run
from impasto.run.scenes import set_up
from impasto.splat.checkpoint import model_of
from impasto.splat.losses.base import Loss, total_loss
from impasto.splat.losses.photometric import PhotometricLoss
from impasto.splat.render.balancing import (
    STRIPES,
    LoadBalancer,
    balanced_cuts,
    corrected,
    guessed_costs,
)
from impasto.splat.render.bands import Band, ShardedBand
from impasto.splat.render.renderer import Frame
from impasto.splat.sampling import Target
from impasto.splat.shards import pooled, rebalance
from impasto.splat.strategies.classic import ClassicStrategy
from impasto.splat.strategies.mcmc import McmcStrategy
from impasto.splat.table import GaussianTable
from impasto.train.config.registry import Registry
from impasto.train.config.request import Request
from impasto.train.methods import splat_method
from impasto.train.startup.locating import below
from support.defaults import SMALL_BATCHES
from support.parts import attached, step
from support.ranks import on_ranks
from support.scenes import BACKGROUND, lens_for, noise, random_gaussians

pytestmark = pytest.mark.exhaustive

HEIGHT = 53  # the last band is shorter than a halo
SHARES = {1: [[0, 1]], 2: [[0, 0.8, 1], [0, 0, 1]], 3: [[0, 0.1, 0.5, 1], [0, 0.7, 0.7, 1]]}
CUTS = {
    2: [[0, 16, 53], [0, 48, 53], [0, 53, 53]],
    3: [[0, 16, 32, 53], [0, 0, 48, 53], [0, 32, 32, 53]],
}


class WholeImageLoss(Loss):
    def forward(self, render, target):
        return (render.depth * render.alpha).std() + render.colour[:, -1].mean()


class NeighbourLoss(Loss):
    halo = 2

    def forward(self, render, target):
        return avg_pool2d(render.alpha[None], 3, 1, 1).square().mean()


class PixelLoss(Loss):
    halo = 0

    def forward(self, render, target):
        return (render.colour * target.resample(noise(5, HEIGHT, 70))).mean()


def own_rows(group, count, shares):
    return torch.arange(*(round(count * share) for share in shares[group.rank : group.rank + 2]))


def one_view(group, shares, cuts):
    kernels, raster, every = kernels_for(), lens_for(70, HEIGHT), random_gaussians(400)
    every.means[200:] = every.means[:200]  # ties in depth, across shards
    gaussians = take_rows(every, own_rows(group, 400, shares))
    pixels = (255 * noise(1, 3, HEIGHT, 70).sigmoid()).byte()
    view = View("", raster.camera, pixels, noise(2, HEIGHT, 70) > -1)
    rows, splats = kernels.project(gaussians, raster)
    band = (
        ShardedBand(kernels, group, splats, raster.camera, cuts)
        if cuts
        else Band(kernels, splats, raster.camera)
    )
    frame = Frame(raster.camera, rows, splats, band, BACKGROUND, with_depth=True)
    losses = [attached(PhotometricLoss(ssim_weight=0.5), GaussianTable.of(gaussians))]
    losses += [WholeImageLoss(), NeighbourLoss(weight=0.3), PixelLoss()]
    figures, d_layers, _ = total_loss(losses, frame, Target(0, view, raster.camera, BACKGROUND, 0))
    d_splats = frame.backward(d_layers, absgrad=True)
    gradients = kernels.project_backward(gaussians, raster, rows, d_splats)[0]
    there, back = noise(3, len(splats), 2).double(), noise(4, len(band.splats), 2).double()
    adjoint = torch.stack([(band.routed(there) * back).sum(), (there * band.returned(back)).sum()])
    whole = band.whole(frame.layers.colour), group.sum(figures), group.sum(adjoint)
    return *whole, [d_splats, *gradients], len(band.splats)


def rough_image(group, shares, rough):
    """Of so many layers that every pixel stops early, in rows that an even cut would split."""
    kernels, raster, every = kernels_for(), lens_for(70, 96), random_gaussians(6000, size=-1.8)
    splats = kernels.project(take_rows(every, own_rows(group, 6000, shares)), raster).splats
    band = LoadBalancer(kernels, group).band(0, splats, raster.camera, rough=rough)
    return band.whole(band.blend(BACKGROUND).colour)


def opened(folder, group, overrides):
    run = Run.open(folder)
    manifest = replace(
        run.manifest, config=Request.of(config=run.config, overrides=overrides).config
    )
    views = PhotoViews(
        below(manifest.capture, manifest.train), origin=np.array(manifest.frame.origin)
    )
    return run.load_shards()[0][0], views, set_up(manifest, CPU, "auto", group)


def one_step(group, folder, shares, options):
    """From no moments, so that the first moments are the gradients."""
    # Rounding can flip the gradient of L1.
    # And which rows drop out depends on their shard.
    changes = {"splat.losses.photometric.ssim_weight": 1, "splat.dropout": None}
    state, views, setup = opened(folder, group, options | changes)
    rows = own_rows(group, len(state.tensors["ids"]), shares)
    own = {n: a[rows] for n, a in state.tensors.items() if not n.startswith(("buffers", "parts"))}
    state = State(own, {**state.values, "step": 5})
    method = splat_method(
        model_of(state, setup.config.splat, setup), Registry(), setup, views, state
    )
    render = method.scene().render(views.cameras[1], RenderOptions(layers=(VELOCITY, NORMAL)))
    loss, tensors = method.step(views, 0.5, None)["loss"], method.state().tensors
    gradients = [tensors[n] for n in sorted(tensors) if n.endswith((".first", "absgrad"))]
    corrections = [
        tensors[n][1] for n in sorted(tensors) if n.endswith(".state") and tensors[n].any()
    ]
    return [render.colour, render.depth, *render.layers.values()], loss, gradients, corrections


def one_field_step(group, folder):
    state, views, setup = opened(folder, group, {})
    method = FieldMethod.from_state(state, setup.config.nerf, setup)
    scene = replace(method.scene(), least_light=0)
    image, rays = (
        scene.render(views.cameras[1], RenderOptions()).colour,
        scene.rays_of(views.cameras[2]),
    )
    sent = group.bytes_sent
    figures, _ = method.differentiate(Batch(rays, *noise(0, 2, len(rays), 3).sigmoid(), None))
    gradients = {n: [own.d_table, *own.d_weights] for n, own in method.optimizers.items()}
    return image, figures, gradients, (group.bytes_sent - sent) / len(rays)


def table_for(group, shares):
    table = GaussianTable.of(take_rows(random_gaussians(300), own_rows(group, 300, shares)), group)
    table.share(group)
    table.buffer("absgrad").copy_(table.gaussians.means[:, 0].abs())
    return table


def moved_and_grown(group, shares):
    table, grown = table_for(group, shares), {}
    before = dict(table.tensors())
    rebalance(table)
    for kind in (ClassicStrategy, McmcStrategy):
        own = table_for(group, shares)
        attached(kind(), own).refine(step(target=340))
        grown[kind.name] = own.ids
    keys = noise(group.rank, 50 * group.rank).abs().round(decimals=1) + 1  # with many ties
    return (
        before,
        table.tensors(),
        grown,
        keys,
        [group.share_of_largest(keys, n) for n in (0, 17, 999)],
    )


def everything(group, runs):
    shares, cuts = SHARES[group.size], CUTS.get(group.size, [None])
    # One process changes the exposures between a batch's views, and ranks blend those at once.
    corrections = {"pose": {"min_shift": 0}, "exposure": {"lr": 0, "weight_decay": 0}}
    corrected_batch = {"batch_size": 2, "splat.corrections": corrections}
    settings = (runs[0], {}), (runs[0], corrected_batch), (runs[1], {})
    surface = {f"splat.losses.{name}": {"every": 1} for name in ("normal", "patch", "tie_points")}
    settings += (runs[0], surface), (runs[0], {**surface, **corrected_batch})
    return {
        "views": [one_view(group, share, cut) for share in shares for cut in cuts],
        "steps": [[one_step(group, run, share, o) for share in shares] for run, o in settings],
        "rough": [rough_image(group, share, rough) for share in shares for rough in (True, False)],
        "field": one_field_step(group, runs[2]),
        "tables": [moved_and_grown(group, share) for share in shares],
    }


@pytest.fixture(scope="module")
def runs(run, moving_run, capture, tmp_path_factory):
    from impasto import TrainOptions, api

    options = TrainOptions(method="nerf", steps=40, boxes=5, hash_bits=10)
    boxes = api.train(capture, tmp_path_factory.mktemp("boxes"), options, overrides=SMALL_BATCHES)
    return run, moving_run, boxes.folder


@pytest.fixture(scope="module")
def alone(runs):
    return everything(SINGLE_PROCESS, runs)


@pytest.fixture(scope="module", params=[2, 3])
def ranks(request, runs):
    return on_ranks(request.param, everything, runs)


def assert_joined(parts, wholes):
    for *own, whole in zip(*parts, wholes, strict=True):
        assert whole.norm() > 0 and (torch.cat(own) - whole).norm() < 3e-4 * whole.norm()


def test_any_shards_and_bands_give_one_image_loss_and_gradient(ranks, alone):
    image, figures, _, gradients, visible = alone["views"][0]
    for case in zip(*(rank["views"] for rank in ranks), strict=True):
        for own_image, own_figures, adjoint, *_ in case:
            assert torch.allclose(own_image, image, atol=2e-4)
            assert torch.allclose(own_figures, figures, rtol=1e-5)
            assert float(adjoint[0]) == pytest.approx(float(adjoint[1]), rel=1e-10)
        assert_joined([own[3] for own in case], gradients)
    assert sum(rank["views"][0][4] for rank in ranks) < 0.8 * visible * len(ranks)


@pytest.mark.parametrize(
    "setting", range(5), ids=["still", "corrected batch", "moving", "surface", "surface batch"]
)
def test_a_step_is_one_processs(ranks, alone, setting):
    planes, loss, gradients, corrections = alone["steps"][setting][0]
    assert len(corrections) == 1 + (setting in (1, 4))
    for case in zip(*(rank["steps"][setting] for rank in ranks), strict=True):
        for own_planes, own_loss, _, own_corrections in case:
            assert own_loss == pytest.approx(loss, rel=1e-4)
            for ours, theirs in zip(
                own_planes + own_corrections, planes + corrections, strict=True
            ):
                assert (ours - theirs).norm() < 1e-3 * theirs.norm()
        assert_joined([own[2] for own in case], gradients)


def test_rough_tiles_stop_each_pixel_where_one_process_does(ranks, alone):
    rough, exact = alone["rough"][:2]
    assert (rough - exact).abs().max() > 2e-3
    for rank in ranks:
        assert all(torch.allclose(image, rough, atol=1e-5) for image in rank["rough"][::2])


def test_a_fields_step_is_one_processs_and_sends_only_segments(ranks, alone):
    image, figures, gradients, _ = alone["field"]
    held = {cell: arrays for rank in ranks for cell, arrays in rank["field"][2].items()}
    assert sum(len(rank["field"][2]) for rank in ranks) == len(held) == 5
    for own_image, own_figures, _, bytes_a_ray in (rank["field"] for rank in ranks):
        assert torch.allclose(own_image, image, atol=1e-5) and torch.allclose(own_figures, figures)
        assert round(bytes_a_ray) == 7 * 4 * -(-5 // len(ranks)) * (len(ranks) - 1)
    for cell, arrays in gradients.items():
        assert_joined([held[cell]], arrays)


def by_id(tables):
    joined = {name: torch.cat([table[name] for table in tables]) for name in tables[0]}
    return [joined[name][joined["ids"].argsort()] for name in sorted(joined)]


def test_rebalancing_keeps_every_row_and_growth_keeps_the_cap(ranks):
    for case in zip(*(rank["tables"] for rank in ranks), strict=True):
        before, after, grown, keys, shares = zip(*case, strict=True)
        assert all(map(torch.equal, by_id(before), by_id(after)))
        assert {len(table["ids"]) for table in after} == {300 // len(ranks)}
        for name in ("classic", "mcmc"):
            ids = torch.cat([own[name] for own in grown])
            assert len(ids) == len(ids.unique()) == 340
        for count, own in zip((0, 17, 999), zip(*shares, strict=True), strict=True):
            taken = torch.cat([k.topk(n).values for k, n in zip(keys, own, strict=True)])
            every = torch.cat(keys).sort(descending=True).values
            assert torch.equal(taken.sort(descending=True).values, every[:count])


@pytest.mark.parametrize(("saved", "size"), [(1, 3), (3, 2), (2, 1), (2, 2)])
def test_a_checkpoint_is_dealt_whole_to_any_number_of_ranks(saved, size):
    tables = [table_for(SINGLE_PROCESS, [0, 1]).tensors()]
    ends = pairwise(np.linspace(0, 300, saved + 1).astype(int))
    shards = [State({n: a[i:j] for n, a in tables[0].items()}, {"next_id": j}) for i, j in ends]
    states = [pooled(shards, replace(SINGLE_PROCESS, rank=rank, size=size)) for rank in range(size)]
    assert all(map(torch.equal, by_id(tables), by_id([state.tensors for state in states])))
    assert {(len(s.tensors["ids"]), s.values["next_id"]) for s in states} == {(300 // size, 300)}


def test_cuts_settle_where_the_times_are_equal():
    work, costs = np.exp(-np.arange(1024) / 200), np.ones(STRIPES)
    for _ in range(25):
        cuts = balanced_cuts(costs, 1024, 3)
        times = [round(1000 * work[top:bottom].sum()) for top, bottom in pairwise(cuts)]
        costs = corrected(costs, cuts, times)
    assert max(times) < 1.2 * np.mean(times) and all(cut % 16 == 0 for cut in cuts)


def test_a_new_photo_is_cut_where_its_splats_crowd():
    splats = torch.zeros(30_000, 10)
    splats[:, 1] = torch.linspace(0, 128, len(splats))
    costs = guessed_costs(SINGLE_PROCESS, splats, lens_for(20, 512).camera)
    assert balanced_cuts(costs, 512, 2) == [0, 80, 512]  # 18,750 splats and 1,600 pixels of 40,240
