import numpy as np
import torch

from impasto import Camera
from impasto.core.gaussians import Gaussians
from impasto.ops.backend import kernels_for
from impasto.splat.config import FloaterConfig
from impasto.splat.floaters.clearance import find_in_the_way, stops_from, surface_points
from impasto.splat.floaters.haze import find_haze
from impasto.splat.model import Snapshot
from impasto.splat.render.renderer import Renderer
from support.scenes import noise


def test_only_what_is_large_faint_and_in_the_air_is_a_floater():
    rows = {  # x, depth, scale, opacity
        "wall": (0.0, 5.0, 9.0, 0.99),
        "floater": (-0.6, 3.0, 0.2, 0.2),
        "stain on the wall": (0.0, 4.9, 0.3, 0.2),
        "twig": (0.3, 3.0, 0.01, 0.2),
        "lamp": (0.9, 3.0, 0.1, 0.7),
        "out of view": (-1.7, 3.0, 0.3, 0.2),
    }
    x, depths, scales, opacities = torch.tensor(list(rows.values())).T
    gaussians = Gaussians(
        torch.stack([x, 0 * x, depths], dim=1),
        scales.log()[:, None].repeat(1, 3),
        torch.eye(4)[[0] * 6],
        opacities.logit(),
        torch.zeros(6, 1, 3),
    )
    camera = Camera.looking_at((0, 0, 0), (0, 0, 1), (0, -1, 0), 400, 400, 300)
    renderer = Renderer(kernels_for(), 0.1)
    frame = renderer.frame(gaussians, renderer.settings(camera.within(128), 0), depth=True)
    found = find_haze(frame, frame.expected_depth(), FloaterConfig())
    assert [list(rows)[row] for row in found] == ["floater"]


def test_the_way_between_two_cameras_is_cleared_unless_points_show_a_surface_there():
    cameras = [Camera.looking_at((x, 0, 0), (x, 0, 1), (0, -1, 0), 100, 100, 80) for x in (-1, 1)]
    wall = torch.cartesian_prod(
        torch.linspace(-3, 3, 20), torch.linspace(-2, 2, 20), torch.tensor([5.0])
    )
    ahead, overhead, below = [0, 0, 1.0], [0, -0.2, -0.1], [0, 0.55, 1.0]
    means = torch.cat([torch.tensor([ahead, overhead, below]), wall])
    count = len(means)
    shape = torch.full((count, 3), 0.1).log(), torch.eye(4)[[0] * count]
    snapshot = Snapshot(
        Gaussians(means, *shape, torch.full((count,), 4.0), torch.zeros(count, 1, 3))
    )
    stops, renderer = (
        stops_from(cameras, 0, 2.0, np.random.default_rng(0)),
        Renderer(kernels_for(), 0.1),
    )

    def found(points, kind=0):
        parts = find_in_the_way(renderer, snapshot, stops, 2.0, points.double().numpy())
        return {row for rows in parts for row in rows[kind].tolist()}

    assert 2 in found(wall, kind=1)
    assert found(wall) == {0, 1} and not stops_from(cameras, 0, 0.5, np.random.default_rng(0))
    snapshot.gaussians.opacity_logits[2] = 0.0
    assert 2 in found(wall)
    scatter = 0.1 * noise(0, 60, 3)
    assert found(torch.cat([wall, means[:3].repeat(20, 1) + scatter])) == set()


def test_points_count_as_a_surface_only_where_the_scene_has_kept_something():
    points = np.array([[1.01, -2.01, 5.01], [-3.01, 0.01, 1.01], [0.01, 0.01, 0.51]])
    means, opacities = torch.tensor(points[:2] + 0.005).float(), torch.tensor([0.3, 0.02])
    shape = torch.zeros(2, 3), torch.eye(4)[[0, 0]]
    gaussians = Gaussians(means, *shape, opacities.logit(), torch.zeros(2, 1, 3))
    group = Renderer(kernels_for(), 0.1).group
    assert surface_points(gaussians, points, 5.0, group).tolist() == points[:1].tolist()
