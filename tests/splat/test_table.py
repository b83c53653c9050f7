import torch

from impasto.splat.morton import morton_order
from impasto.splat.table import GaussianTable
from support.scenes import noise, random_gaussians


def test_rearranging_moves_every_array_and_gives_offspring_fresh_ids():
    gaussians = random_gaussians(5)
    table = GaussianTable.of(gaussians)
    table.attributes["label"] = torch.tensor([10, 11, 12, 13, 14])
    table.buffer("moment", 2).copy_(torch.arange(1.0, 6)[:, None])

    sources = torch.tensor([4, 1, 1, 0, 3])
    table.reindex(sources, torch.tensor([False, False, True, False, True]))
    assert table.ids.tolist() == [4, 1, 5, 0, 6]
    assert table.attributes["label"].tolist() == [14, 11, 11, 10, 13]
    assert table.buffer("moment")[:, 1].tolist() == [5, 2, 0, 1, 0]
    assert all(torch.equal(a, b[sources]) for a, b in zip(table.gaussians, gaussians, strict=True))


def test_the_id_of_a_removed_row_is_not_reused_even_after_a_checkpoint():
    table = GaussianTable.of(random_gaussians(3))
    table.buffer("moment").fill_(7)
    table.reindex(torch.tensor([0]))
    table = GaussianTable.from_tensors(table.tensors(), table.next_id)
    table.reindex(torch.tensor([0, 0]), torch.tensor([False, True]))
    assert table.ids.tolist() == [0, 3]
    assert table.buffer("moment").tolist() == [7, 0]


def test_morton_order_keeps_neighbours_together_despite_outliers():
    points = noise(0, 8000, 3)
    points[:5] *= 1e6
    order = morton_order(points)
    assert sorted(order.tolist()) == list(range(8000))
    assert points[order].diff(dim=0).norm(dim=1).median() < 0.3
