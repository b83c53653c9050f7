import pytest

from impasto.core.arrays.splats import OPACITY
from support.scenes import REFERENCE, assert_same_rows, lens_for, noise, random_gaussians


@pytest.mark.parametrize("count", [0, 17, 1500])
def test_the_overdraw_penalty_matches_the_reference(kernels, count):
    splats = REFERENCE.project(random_gaussians(count), lens_for()).splats
    splats[::5, OPACITY] = 0  # as for a splat with no colour
    d_splats = noise(1, len(splats), 12)
    wanted = d_splats.double()
    kernels.overdraw_backward_add(splats, 0.3, 2.0, d_splats)
    REFERENCE.overdraw_backward_add(splats.double(), 0.3, 2.0, wanted)
    assert_same_rows(d_splats, wanted)
