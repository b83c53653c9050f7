from impasto import TrainOptions
from impasto.nerf.config import NerfConfig


def test_a_level_has_only_the_probes_that_its_surfaces_need():
    shape = NerfConfig().grid_shape(TrainOptions(method="nerf", compact=True), 372)
    assert [level.side for level in shape.levels] == [16, 25, 38, 59, 91, 140, 217, 335]
    assert [level.probes >> 10 for level in shape.levels] == [2, 4, 8, 32, 64, 128, 128, 128]
    assert NerfConfig().grid_shape(TrainOptions(method="nerf"), 372).probes == 0
