import pytest
import torch

from impasto.core.gaussians import Gaussians, take_rows
from impasto.ops.reference.projection import factored, rotation_matrices
from support.scenes import REFERENCE, assert_same_rows, lens_for, noise, random_gaussians


def wide(gaussians):
    return type(gaussians)._make(array.double() for array in gaussians)


@pytest.mark.parametrize("count", [0, 17, 700])
def test_planes_and_their_gradients_match_the_reference(kernels, count):
    gaussians, raster = random_gaussians(count), lens_for()
    rows = kernels.project(gaussians, raster).rows
    for form in (gaussians, factored(gaussians)):
        wanted = REFERENCE.project_planes(wide(form), raster, rows)
        assert_same_rows(kernels.project_planes(form, raster, rows), wanted)
    d_planes = noise(1, len(rows), 4)
    totals = Gaussians._make(noise(2, *array.shape) for array in take_rows(gaussians, rows))
    wanted = wide(totals)
    kernels.project_planes_backward_add(gaussians, raster, rows, d_planes, totals)
    REFERENCE.project_planes_backward_add(wide(gaussians), raster, rows, d_planes.double(), wanted)
    for ours, theirs in zip(totals, wanted, strict=True):
        assert_same_rows(ours, theirs)


@pytest.mark.parametrize("thickness", [-9.0, -200.0])
def test_a_flat_gaussian_lies_in_its_plane(kernels, thickness):
    gaussians, raster = random_gaussians(60), lens_for()
    gaussians.log_scales[:] = torch.tensor([-2, -2.5, thickness])
    rows, pose = kernels.project(gaussians, raster).rows, raster.camera.camera_from_world
    normals, distances = kernels.project_planes(gaussians, raster, rows).split([3, 1], dim=1)
    turn, shift = torch.from_numpy(pose).float().split([3, 1], dim=1)
    axes = rotation_matrices(gaussians.quats[rows])[:, :, 2] @ turn.T
    assert len(rows) > 9 and (normals * axes).sum(dim=1).abs().min() > 0.999
    points = gaussians.means[rows] @ turn.T + shift.T
    assert ((normals * points).sum(dim=1) + distances[:, 0]).abs().max() < 1e-4
    assert distances.min() >= 0


@pytest.mark.parametrize("count", [0, 40, 900])
def test_median_splats_match_the_reference(kernels, count):
    raster = lens_for()
    splats, band = (
        kernels.project(random_gaussians(count), raster).splats,
        (raster.camera.width, 16, 40),
    )
    found = kernels.median_splats(splats, kernels.bin_tiles(splats, *band))
    wanted = REFERENCE.median_splats(splats, REFERENCE.bin_tiles(splats, *band))
    assert (found != wanted).sum() <= 2
    assert bool((wanted >= 0).any()) == (count > 0)


def test_splats_keep_the_order_that_they_were_binned_in(kernels):
    raster = lens_for()
    splats = kernels.project(random_gaussians(200), raster).splats
    tiles = kernels.bin_tiles(splats, raster.camera.width, 0, raster.camera.height)
    before = kernels.blend(splats, tiles, (0, 0, 0)).colour
    splats[:, 9] *= -1
    assert torch.equal(kernels.blend(splats, tiles, (0, 0, 0)).colour, before)
