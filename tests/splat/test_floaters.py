import torch

from impasto import Camera
from impasto.core.gaussians import Gaussians
from impasto.ops.backend import kernels_for
from impasto.splat.config import FloaterConfig
from impasto.splat.model import Snapshot
from impasto.splat.render.renderer import Renderer
from impasto.splat.strategies.floaters import find_floaters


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
    found = find_floaters(
        Renderer(kernels_for(), 0.1), Snapshot(gaussians), camera, FloaterConfig()
    )
    assert [list(rows)[row] for row in found] == ["floater"]
