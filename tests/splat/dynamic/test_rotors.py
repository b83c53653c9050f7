import math

import pytest
import torch

from impasto.core.gaussians import Gaussians
from impasto.ops.backend import kernels_for
from impasto.ops.reference.projection import factored, rotation_matrices
from impasto.ops.reference.slicing import normalised, rotor_matrices, slices_of
from impasto.splat.dynamic import priors
from impasto.splat.dynamic.conversion import from_motion, rotors_of, to_motion
from impasto.splat.motion import Motion
from support.scenes import REFERENCE, doubled, noise, noise_like, random_gaussians, random_moving


def covariances(factors):
    return factors @ factors.mT


def whole_covariances(moving):
    return covariances(rotor_matrices(moving.rotors) * moving.log_scales.exp()[:, None])


def test_a_rotor_gives_a_rotation_and_back():
    rotors = noise(0, 100, 8).double()
    turns = rotor_matrices(rotors)
    torch.testing.assert_close(covariances(turns), torch.eye(4).double().expand(100, 4, 4))
    torch.testing.assert_close(torch.linalg.det(turns), torch.ones(100).double())
    torch.testing.assert_close(normalised(normalised(rotors)), normalised(rotors))
    torch.testing.assert_close(rotor_matrices(rotors_of(turns)), turns)


def test_the_slice_times_its_fading_is_the_4d_density():
    moving = doubled(random_moving(100))
    offsets = 0.1 * noise(1, 100, 4).double()
    points = moving.means + offsets
    sliced = slices_of(moving, points[:, 3]).gaussians

    def falloff(covariance, offset):
        return torch.exp(-(offset * torch.linalg.solve(covariance, offset)).sum(dim=1) / 2)

    ours = sliced.opacities * falloff(covariances(sliced.factors), points[:, :3] - sliced.means)
    right = moving.opacity_logits.sigmoid() * falloff(whole_covariances(moving), offsets)
    torch.testing.assert_close(ours, right)


def test_a_rotor_of_space_alone_is_a_quaternion_that_stands_still():
    moving = doubled(random_moving(50))
    moving.rotors[:, 4:] = 0
    sliced, velocities, _ = slices_of(moving, 0.3)
    quats = moving.rotors[:, [0, 3, 2, 1]] * torch.tensor([1, -1, 1, -1])
    still = Gaussians(moving.means[:, :3], moving.log_scales[:, :3], quats, *moving[-2:])
    assert velocities.abs().max() < 1e-12
    torch.testing.assert_close(covariances(sliced.factors), covariances(factored(still).factors))


@pytest.mark.parametrize("angle", [0.3, -1.0, 2.0])
def test_a_turn_of_x_into_time_has_the_known_speed(angle):
    moving, sin, cos = doubled(random_moving(1)), math.sin(angle), math.cos(angle)
    moving.rotors.zero_()[0, 0], moving.rotors[0, 4] = math.cos(angle / 2), math.sin(angle / 2)
    xx, *_, tt = moving.log_scales[0].mul(2).exp().tolist()
    speed = sin * cos * (tt - xx) / (xx * sin**2 + tt * cos**2)
    assert slices_of(moving, 0.0).velocities[0].tolist() == pytest.approx([speed, 0, 0])


def test_gradients_match_finite_differences_for_a_loss_on_the_covariance():
    moving = doubled(random_moving(40, degree=0))
    weights, changes = noise_like(slices_of(moving, 0.2).gaussians), noise_like(moving, 7)
    d_velocities = noise(3, 40, 3).double()

    def loss(h):
        moved = moving._make(a + h * change for a, change in zip(moving, changes, strict=True))
        sliced, velocities, _ = slices_of(moved, 0.2)
        seen = sliced._replace(factors=covariances(sliced.factors))
        terms = zip((*seen, velocities), (*weights, d_velocities), strict=True)
        return sum((a * weight).sum() for a, weight in terms).item()

    d_factors = (weights.factors + weights.factors.mT) @ slices_of(moving, 0.2).gaussians.factors
    d_slices = weights._replace(factors=d_factors)
    gradients = REFERENCE.slice_backward(moving, 0.2, torch.arange(40), d_slices, d_velocities)
    slope = sum((g * change).sum() for g, change in zip(gradients, changes, strict=True)).item()
    assert slope == pytest.approx((loss(1e-7) - loss(-1e-7)) / 2e-7, rel=1e-5)


def test_motion_is_the_same_gaussians_another_way():
    moving = random_moving(200)
    peaks, motion = to_motion(moving, 2.5, (10.0, 14.0))
    now, sliced = factored(motion.applied(peaks, 11.0)), slices_of(moving, 2.5 / 4).gaussians
    torch.testing.assert_close(now.opacities, sliced.opacities, atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(now.means, sliced.means, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(covariances(now.factors), covariances(sliced.factors))
    back = from_motion(peaks, motion, 2.5)
    torch.testing.assert_close(back.means, moving.means)
    torch.testing.assert_close(*map(whole_covariances, (back, moving)), atol=1e-4, rtol=1e-3)


def test_the_priors_are_the_gradients_of_their_losses():
    logits, velocities = noise(0, 30).requires_grad_(), noise(1, 30, 3).requires_grad_()
    opacities, local = logits.sigmoid(), noise(2, 30, 3)
    entropy = -(opacities * opacities.log()).mean()
    (entropy + (velocities - local).abs().sum(dim=1).mean()).backward()
    found = priors.entropy_gradient(logits.detach(), 1 / 30)
    torch.testing.assert_close(found, logits.grad)
    found = priors.consistency_gradient(velocities.detach(), local, 1 / 30)
    torch.testing.assert_close(found, velocities.grad)


def test_velocity_is_shared_among_neighbours_in_time_that_are_not_still():
    moving, still = random_moving(24), torch.arange(24) >= 18
    moving.means.mul_(0.01)[9:18, 3] += 100
    moving.sh.zero_()
    moving.opacity_logits.zero_()
    velocities = slices_of(moving, 0.0).velocities
    shared = velocities[:18].view(2, 9, 3).mean(dim=1).repeat_interleave(9, dim=0)
    found = priors.local_velocities(kernels_for(), moving, still)
    torch.testing.assert_close(found, torch.cat([shared, velocities[18:]]), atol=1e-3, rtol=1e-3)


def test_a_round_seed_keeps_the_axis_that_lies_across_its_surface():
    seeds = random_gaussians(50)
    seeds.log_scales.fill_(-3)
    still = Motion(torch.zeros(50), torch.ones(50), torch.zeros(50, 3), (0, 1))
    normals = rotor_matrices(from_motion(seeds, still, 3.0).rotors)[:, :3, 2]
    assert (normals * rotation_matrices(seeds.quats)[:, :, 2]).sum(dim=1).abs().min() > 0.999
