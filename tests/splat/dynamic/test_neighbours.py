import pytest
import torch
from scipy.spatial import KDTree

from impasto.splat.dynamic.neighbours import near_neighbours
from support.scenes import noise


def assert_distinct_others(found):
    with_self = torch.cat([torch.arange(len(found))[:, None], found], dim=1)
    assert (with_self.sort().values.diff() > 0).all()


def test_most_are_the_nearest_however_far_the_strays_and_the_origin():
    points = noise(0, 5000, 4)
    points[:50] *= 1e6
    points += 1000
    found = near_neighbours(points, 8)
    nearest = torch.from_numpy(KDTree(points).query(points, range(2, 10))[1])
    assert_distinct_others(found)
    assert (found[:, :, None] == nearest[:, None]).any(dim=2).float().mean() > 0.85


@pytest.mark.parametrize("scale", [0, 1, 1e30])
@pytest.mark.parametrize("length", [2, 9, 100])
def test_few_equal_or_vast_points_still_get_distinct_others(length, scale):
    assert_distinct_others(near_neighbours(scale * noise(0, length, 4), min(8, length - 1)))
