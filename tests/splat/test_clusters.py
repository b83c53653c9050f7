import math

import numpy as np
import torch

from impasto.core.gaussians import Gaussians
from impasto.core.trim import Box, Trim
from impasto.splat.scene import SplatScene


def scene_of(*parts):
    """Each part is its means and their scale."""
    means = torch.tensor(np.concatenate([points for points, _ in parts])).float()
    scales = torch.cat([torch.full((len(points), 3), math.log(scale)) for points, scale in parts])
    count = len(means)
    model = Gaussians(
        means, scales, torch.ones(count, 4), torch.zeros(count), torch.zeros(count, 1, 3)
    )
    return SplatScene(model, None, 0.01, np.eye(3)[2])


def test_floaters_go_by_size_and_a_sparse_backdrop_stays():
    random = np.random.default_rng(0)
    ground = random.uniform(-1, 1, (3000, 3)) * [1, 1, 0], 0.02
    sky = random.normal(size=(400, 3))
    sky = 50 * sky / np.linalg.norm(sky, axis=1, keepdims=True), 4
    clump, speck = (random.normal((0, 0, 0.5), 0.01, (30, 3)), 0.01), ([[0.5, 0.5, 0.3]], 0.01)
    scene = scene_of(ground, sky, clump, speck)
    counts = [len(scene.trimmed(Trim(floaters=size)).model.means) for size in (0, 1, 29, 30, 10**6)]
    assert counts == [3431, 3430, 3430, 3400, 3000]


def test_a_crop_follows_its_own_axes():
    axes = np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])
    box = Box(np.array([1.0, 0, 0]), axes, np.array([12.0, 1, 1]))
    scene = scene_of(([[4, 4, 0], [4, -4, 0], [1, 0, 0.6]], 1))
    trim = Trim.from_json(Trim(box).to_json())
    assert scene.trimmed(trim).model.means.tolist() == [[4, 4, 0]]
