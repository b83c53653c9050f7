import pytest
import torch

from impasto.core.arrays.splats import Parameter
from support.scenes import REFERENCE, doubled, lens_for, noise, random_gaussians

BETAS = (0.9, 0.99)


@pytest.mark.parametrize(
    ("shape", "width"),
    [((), 1), ((2,), 2), ((3,), 3), ((4,), 4), ((9, 3), 27), *(((16, 3), w) for w in (3, 12, 48))],
)
def test_steps_match_the_reference_and_touch_nothing_else(kernels, shape, width):
    count = 2600
    start = Parameter(
        noise(0, count, *shape), noise(1, count, *shape) / 1e6, noise(2, count, *shape) ** 2 / 1e12
    )
    rows = (noise(3, count) > 0).nonzero()[:, 0]
    rates = torch.linspace(0.01, 0.03, width)
    actual, expected = Parameter(*(array.clone() for array in start)), doubled(start)
    for step in range(3):
        gradient = noise(10 + step, len(rows), width) / 1e6
        kernels.adam(actual, rows, gradient, rates, BETAS)
        REFERENCE.adam(expected, rows, gradient.double(), rates.double(), BETAS)

    stepped = torch.zeros_like(start.flattened()[0], dtype=torch.bool)
    stepped[rows, :width] = True
    arrays = zip(start.flattened(), actual.flattened(), expected.flattened(), strict=True)
    for before, after, right in arrays:
        assert torch.equal(after[~stepped], before[~stepped])
        assert (after - right).abs().max() < 1e-5 * right.abs().max()


def test_a_zero_gradient_leaves_a_fresh_row_alone(kernels):
    parameter = Parameter(torch.ones(5, 3), torch.zeros(5, 3), torch.zeros(5, 3))
    kernels.adam(parameter, torch.arange(5), torch.zeros(5, 3), torch.ones(3), BETAS)
    assert torch.equal(parameter.values, torch.ones(5, 3))


def test_a_parameter_that_cannot_be_changed_in_place_is_refused(kernels):
    parameter = Parameter(torch.ones(3, 5).T, torch.zeros(5, 3), torch.zeros(5, 3))
    with pytest.raises(ValueError, match=r"values must be .*contiguous"):
        kernels.adam(parameter, torch.arange(5), torch.ones(5, 3), torch.ones(3), BETAS)


@pytest.mark.parametrize(("coefficients", "width"), [(4, 12), (16, 3), (16, 27), (16, 48)])
def test_pooled_moments_match_the_reference_and_touch_nothing_else(kernels, coefficients, width):
    count = 1300
    start = Parameter(noise(0, count, coefficients, 3), noise(1, count, 4), noise(2, count, 4) ** 2)
    rows, rates = (noise(3, count) > 0).nonzero()[:, 0], torch.linspace(0.01, 0.03, width)
    actual, expected = Parameter(*(array.clone() for array in start)), doubled(start)
    for step in range(3):
        gradient = 5 * noise(10 + step, len(rows), width)
        kernels.adam(actual, rows, gradient, rates, BETAS)
        REFERENCE.adam(expected, rows, gradient.double(), rates.double(), BETAS)
    arrays = zip(start.flattened(), actual.flattened(), expected.flattened(), strict=True)
    for before, after, right in arrays:
        assert torch.equal(after == before, right == before)
        torch.testing.assert_close(after, right.float(), rtol=1e-5, atol=1e-5)


def test_pooled_columns_step_by_their_share_of_the_rms_gradient(kernels):
    parameter = Parameter(torch.zeros(2, 7), torch.zeros(2, 4), torch.zeros(2, 4))
    gradient = torch.tensor([[0.0, 0, 0, 6, 0, -8, 0], [0] * 7])
    kernels.adam(parameter, torch.arange(2), gradient, torch.ones(7), (0.9, 0.0))
    torch.testing.assert_close(parameter.values, -gradient / 5)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_the_fused_shortcut_equals_backward_then_adam(kernels, degree, pooled):
    gaussians, raster = random_gaussians(2500), lens_for(degree=degree)
    rows = kernels.project(gaussians, raster).rows
    d_splats = noise(1, len(rows), 12)
    rates = [torch.linspace(0.01, 0.02, width) for width in (3, 3, 4, 1, 3 * (degree + 1) ** 2)]
    fused, staged = (
        [Parameter(a.clone(), torch.full_like(a, 0.1), torch.ones_like(a)) for a in gaussians]
        for _ in range(2)
    )
    for parameters in (fused, staged) if pooled else ():
        parameters[-1] = Parameter(parameters[-1].values, noise(2, 2500, 4), torch.ones(2500, 4))
    kernels.project_backward_adam(fused, raster, rows, d_splats, rates, BETAS)
    gradients, _ = kernels.project_backward(gaussians, raster, rows, d_splats)
    for parameter, gradient, rate in zip(staged, gradients, rates, strict=True):
        kernels.adam(parameter, rows, gradient, rate, BETAS)
    for ours, theirs, before in zip(fused, staged, gaussians, strict=True):
        assert not torch.equal(ours.values, before)
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-6)
