from dataclasses import replace

import pytest
import torch

from impasto.core.arrays.splats import CENTRE, COLOUR, DEPTH, OPACITY, WHITENING
from impasto.core.gaussians import FactoredGaussians
from support.scenes import (
    FORMS,
    REFERENCE,
    assert_same_image,
    assert_same_rows,
    doubled,
    lens_for,
    noise,
    random_gaussians,
    render,
)


def assert_matches_reference(kernels, gaussians, raster, candidates=None):
    rows, splats = kernels.project(gaussians, raster, candidates)
    expected = REFERENCE.project(doubled(gaussians), raster, candidates)
    assert rows.tolist() == expected.rows.tolist()
    for columns in (CENTRE, WHITENING, OPACITY, COLOUR, DEPTH):
        assert_same_rows(splats[:, columns], expected.splats[:, columns], 1e-4)

    d_splats = noise(1, len(rows), 12)
    gradients, d_pose = kernels.project_backward(gaussians, raster, rows, d_splats, pose=True)
    wanted, wanted_pose = REFERENCE.project_backward(
        doubled(gaussians), raster, rows, d_splats.double(), pose=True
    )
    assert type(gradients) is type(gaussians)
    for actual, right in zip(gradients, wanted, strict=True):
        assert_same_rows(actual, right)
    assert_same_rows(d_pose, wanted_pose)
    return rows


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_splats_and_gradients_match_the_reference(kernels, degree, form, antialiased):
    raster = lens_for(degree=degree, antialiased=antialiased)
    rows = assert_matches_reference(kernels, FORMS[form](random_gaussians(301)), raster)
    assert 100 < len(rows) < 290


@pytest.mark.parametrize("count", [0, 1, 15, 17, 2500])
def test_any_number_of_rows(kernels, count):
    assert_matches_reference(kernels, random_gaussians(count, seed=3, degree=1), lens_for(degree=1))


@pytest.mark.parametrize("antialiased", [False, True])
def test_a_strided_camera_with_less_blur_draws_the_same_pixels(kernels, antialiased):
    gaussians, whole = random_gaussians(200, size=-4), lens_for(72, 48, antialiased=antialiased)
    raster = replace(whole, camera=whole.camera.strided(2, 1, 0), blur=whole.blur / 4)
    assert_matches_reference(kernels, gaussians, raster)
    wanted = render(REFERENCE, gaussians, whole).colour[:, 0::2, 1::2]
    assert_same_image(render(kernels, gaussians, raster).colour, wanted)


def test_only_the_given_rows_are_projected(kernels):
    candidates = torch.arange(2, 300, 3)
    rows = assert_matches_reference(kernels, random_gaussians(300), lens_for(), candidates)
    assert len(rows) > 30
    assert set(rows.tolist()) < set(candidates.tolist())


def test_a_factor_need_not_be_a_scaled_rotation(kernels):
    g = random_gaussians(200)
    sheared = FactoredGaussians(g.means, noise(5, 200, 3, 3) / 9, g.opacity_logits.sigmoid(), g.sh)
    assert_matches_reference(kernels, sheared, lens_for(antialiased=True))


def test_the_pose_gradient_comes_only_on_request(kernels):
    gaussians, raster = random_gaussians(20), lens_for()
    rows = kernels.project(gaussians, raster).rows
    assert kernels.project_backward(gaussians, raster, rows, noise(0, len(rows), 12))[1] is None


@pytest.mark.parametrize("rows", [[-1], [20], [3, 3], [5, 2], [0, 2**62, 4], [1, -(2**63), 5]])
def test_bad_rows_are_refused(kernels, rows):
    with pytest.raises(ValueError, match="in range and strictly increasing"):
        kernels.project(random_gaussians(20), lens_for(), torch.tensor(rows))


def test_bad_arrays_are_refused_by_name(kernels):
    gaussians = random_gaussians(20)
    with pytest.raises(ValueError, match=r"quats must be float32 of shape \[20, 4\]"):
        kernels.project(gaussians._replace(quats=gaussians.quats[:19]), lens_for())
    with pytest.raises(ValueError, match="means must be float32"):
        kernels.project(gaussians._replace(means=gaussians.means.double()), lens_for())
    with pytest.raises(ValueError, match="too few coefficients"):
        kernels.project(random_gaussians(20, degree=1), lens_for(degree=2))
