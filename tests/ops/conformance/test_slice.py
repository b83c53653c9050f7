import pytest
import torch

from impasto.core.gaussians import take_rows
from support.scenes import (
    REFERENCE,
    assert_same_rows,
    doubled,
    lens_for,
    noise,
    noise_like,
    random_moving,
)


def alive_in(sliced):
    alive = sliced.gaussians.opacities.nonzero()[:, 0]
    assert sliced.rows is None or torch.equal(sliced.rows, alive)
    return alive


@pytest.mark.parametrize("count", [0, 1, 17, 5000])
def test_slices_and_gradients_match_the_reference(kernels, count):
    moving = random_moving(count, degree=0)
    ours, right = kernels.slice(moving, 0.4), REFERENCE.slice(doubled(moving), 0.4)
    rows = alive_in(ours)
    assert torch.equal(rows, alive_in(right))
    assert count < 100 or 0.2 * count < len(rows) < 0.8 * count
    for actual, wanted in zip(*((*s.gaussians, s.velocities) for s in (ours, right)), strict=True):
        assert_same_rows(actual[rows], wanted[rows], 3e-4)

    d_slices, d_velocities = noise_like(take_rows(ours.gaussians, rows)), noise(9, len(rows), 3)
    gradients = kernels.slice_backward(moving, 0.4, rows, d_slices, d_velocities)
    wanted = REFERENCE.slice_backward(
        doubled(moving), 0.4, rows, doubled(d_slices), d_velocities.double()
    )
    for actual, right in zip(gradients, wanted, strict=True):
        assert_same_rows(actual, right, 2e-3)


def test_a_thin_and_lasting_mover_keeps_its_shape(kernels):
    moving = random_moving(200, degree=0)
    moving.log_scales[:] = torch.tensor([1e-3, 2e-3, 1e-4, 20]).log()
    ours, right = kernels.slice(moving, 0.0), REFERENCE.slice(doubled(moving), 0.0)
    rows = alive_in(ours)
    factors = (sliced.gaussians.factors[rows].double() for sliced in (ours, right))
    assert_same_rows(*(a @ a.mT for a in factors), 2e-2)


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf])
def test_broken_rows_are_never_drawn(kernels, poison):
    moving = random_moving(90, degree=0)
    moving.means[:20, 3], moving.rotors[20:40, 5], moving.rotors[40:50] = poison, poison, 0
    moving.means[50:60, 1] = poison
    sliced = kernels.slice(moving, 0.0)
    rows, splats = kernels.project(sliced.gaussians, lens_for(degree=0), sliced.rows)
    assert rows.min() >= 60 and splats.isfinite().all()


def test_bad_arrays_are_refused_by_name(kernels):
    moving = random_moving(20)
    with pytest.raises(ValueError, match=r"rotors must be float32 of shape \[20, 8\]"):
        kernels.slice(moving._replace(rotors=moving.rotors[:, :4]), 0.0)
