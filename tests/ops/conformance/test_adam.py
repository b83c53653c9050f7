import pytest
import torch

from impasto.core.splats import Parameter
from support.scenes import REFERENCE, doubled, noise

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
    with pytest.raises(ValueError, match="values must be a contiguous"):
        kernels.adam(parameter, torch.arange(5), torch.ones(5, 3), torch.ones(3), BETAS)
