import numpy as np
import pytest
import torch

import impasto
from impasto.ops import rasterize as module
from support.scenes import (
    BACKGROUND,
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

LENSES = [lens_for(40, 30), lens_for(40, 30, eye=(-2.0, 1.0, -2.5))]


def arguments(**changes):
    g = FORMS["activated"](random_gaussians(80))
    cameras = [raster.camera for raster in LENSES]
    poses = np.array([np.vstack([c.camera_from_world, [0, 0, 0, 1]]) for c in cameras])
    return {
        "means": g.means,
        "quats": g.quats,
        "scales": g.scales,
        "opacities": g.opacities,
        "colors": g.sh,
        "viewmats": torch.tensor(poses).float(),
        "Ks": torch.tensor([[[c.fx, 0, c.cx], [0, c.fy, c.cy], [0, 0, 1]] for c in cameras]),
        "width": 40,
        "height": 30,
        "near_plane": 0.2,
        "sh_degree": 3,
        "backgrounds": torch.tensor([BACKGROUND] * 2),
    } | changes


def test_each_camera_gets_its_own_image():
    images, alphas, seen = impasto.rasterize(**arguments(render_mode="RGB+D"))
    assert images.shape == (2, 30, 40, 4) and alphas.shape == (2, 30, 40, 1) and len(seen) == 2
    for image, alpha, raster in zip(images, alphas, LENSES, strict=True):
        expected = render(REFERENCE, doubled(random_gaussians(80)), raster)
        assert_same_image(image[..., :3].permute(2, 0, 1), expected.colour)
        assert_same_image(image[..., 3], expected.depth, scale=5)
        assert_same_image(alpha[..., 0], expected.alpha)


def test_expected_depth_is_depth_over_alpha():
    depths, alphas, _ = impasto.rasterize(**arguments(render_mode="D"))
    expected_depths, _, _ = impasto.rasterize(**arguments(render_mode="ED"))
    assert depths.shape == (2, 30, 40, 1)
    torch.testing.assert_close(expected_depths * alphas, depths)


def test_any_number_of_plain_channels_blend_linearly():
    values = noise(0, 80, 7)
    values[:, 6] = -1
    images, alphas, _ = impasto.rasterize(
        **arguments(colors=values, sh_degree=None, backgrounds=None)
    )
    torch.testing.assert_close(images[..., 6:], -alphas)
    one, _, _ = impasto.rasterize(
        **arguments(colors=values[:, 4:5], sh_degree=None, backgrounds=None)
    )
    torch.testing.assert_close(images[..., 4:5], one)


@pytest.mark.parametrize(
    "changes",
    [
        {"sh_degree": 1, "rasterize_mode": "antialiased", "render_mode": "RGB+D"},
        {"sh_degree": None, "colors": noise(0, 80, 4), "backgrounds": noise(1, 2, 4)},
    ],
)
def test_gradients_match_the_reference(monkeypatch, changes):
    def gradients():
        given = arguments(**changes)
        leaves = {k: v.clone().requires_grad_() for k, v in given.items() if torch.is_tensor(v)}
        del leaves["Ks"]
        images, alphas, seen = impasto.rasterize(**given | leaves, absgrad=True)
        ((images * noise(2, *images.shape)).sum() + alphas.square().sum()).backward()
        return [leaf.grad for leaf in leaves.values()] + [seen[1].splats.grad, seen[1].absgrad]

    ours = gradients()
    monkeypatch.setattr(module, "kernels_for", lambda device: REFERENCE)
    for actual, expected in zip(ours, gradients(), strict=True):
        assert expected.any()
        assert_same_rows(actual, expected.double(), 1e-2)


def test_a_torch_optimizer_can_fit_an_image():
    target, _, _ = impasto.rasterize(**arguments())
    means = (arguments()["means"] + noise(9, 80, 3) / 30).requires_grad_()
    optimizer, losses = torch.optim.Adam([means], lr=3e-3), []
    for _ in range(60):
        optimizer.zero_grad()
        losses.append((impasto.rasterize(**arguments(means=means))[0] - target).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scales": torch.ones(80)}, r"scales must be float32 of shape \[80, 3\]"),
        ({"means": torch.ones(80, 3).double()}, "means must be float32"),
        ({"viewmats": torch.eye(4)}, "viewmats must be"),
        ({"colors": torch.ones(80, 4, 3)}, r"colors must be float32 of shape \[80, 16, 3\]"),
        ({"sh_degree": None}, "colors must be"),
        ({"sh_degree": 4}, "sh_degree is 4"),
        ({"render_mode": "rgb"}, "render_mode is 'rgb'"),
        ({"width": 0}, "sides must be from 1"),
        ({"Ks": torch.ones(2, 3, 3, requires_grad=True)}, "Ks cannot take a gradient"),
    ],
)
def test_bad_arguments_are_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        impasto.rasterize(**arguments(**changes))
