import pytest
import torch

from impasto.ops.reference.methods import packed, unpacked
from impasto.ops.reference.projection import rotation_matrices
from support.scenes import REFERENCE, assert_same_rows, lens_for, noise, random_gaussians


@pytest.mark.parametrize("count", [0, 17, 1500])
def test_splitting_matrices_match_the_reference(kernels, count):
    gaussians, raster = random_gaussians(count), lens_for()
    visible = kernels.project(gaussians, raster)
    d_splats, totals = noise(1, len(visible.rows), 12), noise(2, count, 6)
    wanted, wide = totals.double(), visible._replace(splats=visible.splats.double())
    kernels.splitting_add(gaussians.means, raster, visible, d_splats, totals)
    REFERENCE.splitting_add(gaussians.means.double(), raster, wide, d_splats.double(), wanted)
    assert_same_rows(totals, wanted)


@pytest.mark.parametrize("scale", [1.0, 1e-25, 1e25])
@pytest.mark.parametrize("values", [None, (-1, -1, 2), (-2, 1, 1), (3, 3, 3), (0, 0, 0), (0, 0, 1)])
def test_eigenpairs_match_lapacks(kernels, values, scale):
    turns = rotation_matrices(noise(0, 300, 4))
    turns[0] = torch.eye(3)
    spectra = noise(1, 300, 3) if values is None else torch.tensor([values]).float()
    matrices = packed(turns * spectra[:, None] @ turns.mT)
    pairs = kernels.least_eigenpairs(scale * matrices).double()
    least, vectors, whole = pairs[:, :1] / scale, pairs[:, 1:], unpacked(matrices.double())
    assert (least - REFERENCE.least_eigenpairs(matrices.double())[:, :1]).abs().max() < 1e-5
    assert (vectors.norm(dim=1) - 1).abs().max() < 1e-5
    assert ((whole @ vectors[..., None])[..., 0] - least * vectors).abs().max() < 1e-5
