"""What the hash grid and compositing must be, whoever computes them."""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch

from impasto.core.arrays.rays import (
    Grid,
    Level,
    MarchingGrid,
    Probing,
    into_cube,
    out_of_cube,
    unwarped,
    warped,
)
from impasto.nerf.file import pack_picks, unpack_picks
from impasto.ops.backend import kernels_for
from impasto.ops.reference.fields import corners_of, soft_features, spatial_hash
from support.fields import random_grid
from support.scenes import noise

KERNELS = kernels_for()


def test_known_vertices_have_fixed_hashes():
    vertices = torch.tensor([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 5, 7]])
    last = 3 ^ (5 * 2654435761 % 2**32) ^ (7 * 805459861 % 2**32)
    assert spatial_hash(vertices).tolist() == [0, 1, 2654435761, 805459861, last]


def test_weights_sum_to_one_and_features_are_continuous_across_faces():
    points = noise(0, 200, 3).sigmoid()
    assert torch.allclose(corners_of(Level(23, 0, 256), 1, points)[0].sum(dim=1), torch.ones(200))
    points[:, 0] = torch.arange(200) % 23 / 22
    grid, nudge = random_grid(8, 64), torch.tensor([1e-6, 0, 0])
    assert (
        KERNELS.encode(grid, points + nudge) - KERNELS.encode(grid, points - nudge)
    ).abs().max() < 0.01


def test_probes_with_one_choice_are_the_plain_grid():
    points = noise(0, 200, 3).sigmoid()
    assert torch.equal(*(KERNELS.encode(random_grid(1, n), points) for n in (0, 64)))


def test_the_backward_pass_is_the_gradient_of_the_soft_lookup():
    grid, points, d = random_grid(4, 64), noise(1, 60, 3).sigmoid(), noise(2, 60, 16)
    logits = noise(3, 128, 4)
    probing = Probing(logits.softmax(dim=1), torch.zeros(128, 4))
    KERNELS.encode_backward_add(grid, points, d, probing, d_table := torch.zeros_like(grid.table))
    shares, d_shares = probing
    d_logits = shares * (d_shares - (shares * d_shares).sum(dim=1, keepdim=True))
    along = noise(4, *d_table.shape), noise(5, 128, 4)

    def loss(step):
        moved = Grid(grid.shape, grid.table + step * along[0].double(), grid.picks)
        mixed = (logits + step * along[1].double()).softmax(dim=1)
        return float((soft_features(moved, mixed, points.double()) * d).sum())

    slope = float((d_table * along[0]).sum() + (d_logits * along[1]).sum())
    assert slope == pytest.approx((loss(1e-5) - loss(-1e-5)) / 2e-5, rel=1e-3)


@pytest.mark.parametrize("choices", [1, 2, 4, 8, 16])
def test_packed_picks_take_their_bits_and_come_back(choices):
    picks = np.random.default_rng(0).integers(choices, size=1001).astype(np.uint8)
    packed = pack_picks(picks, choices)
    assert len(packed) == math.ceil(1001 * math.log2(choices) / 8)
    assert np.array_equal(unpack_picks(packed, 1001, choices), picks)
    assert pack_picks(np.array([1, 2, 7], np.uint8), 8).tolist() == [0b11_010_001, 0b1]


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("cuts", [[0.5, 1.3], [0.5, 0.61, 0.62, 1.017, 1.3]], ids=str)
def test_a_slab_has_its_opacity_and_distortion_however_it_is_cut(cuts, stride):
    marching_grid = MarchingGrid(torch.full((1, 1, 1), stride, dtype=torch.uint8), 0.001, 0.0)
    rays = torch.tensor([[-0.9, 0, 0, 1, 0, 0, 0.5, *ends] for ends in pairwise(cuts)])
    samples = KERNELS.march(rays, marching_grid, 1000).samples
    outputs = torch.zeros(len(samples.points), 16)
    outputs[:, 0] = math.log(2)
    whole, *rest = KERNELS.composite(rays, samples, outputs, 0).split(1)
    for segment in rest:
        whole = KERNELS.join(whole, segment)
    left = math.exp(-2 * 0.8)
    # ∫∫ σ²·exp(−σ(s + t))·|s − t| over a square of side L.
    distortion = (1 - left**2) / 2 - 2 * 0.8 * left
    assert whole[0, [0, 4, 6]].tolist() == pytest.approx([left, 1 - left, distortion], abs=2e-4)


def test_joining_is_associative():
    a, b, c = noise(0, 3, 50, 7)
    for segment in (a, b, c):
        segment[:, 0] = 1 - segment[:, 4]
    join = KERNELS.join
    assert torch.allclose(join(join(a, b), c), join(a, join(b, c)), atol=1e-4)


def test_space_and_distance_unwarp():
    points, distances = 5 * noise(0, 99, 3).double(), noise(1, 99).double().mul(2).exp()
    assert torch.allclose(out_of_cube(into_cube(points, 0.5), 0.5), points)
    assert ((into_cube(1e6 * points, 0.5) - 0.5).abs() < 0.5).all()
    knee = torch.tensor(2.5)
    assert torch.allclose(unwarped(warped(distances, knee), knee), distances)
