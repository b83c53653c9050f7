"""Which pixels a run takes is stored with it."""

import json
from dataclasses import replace

from impasto import TrainOptions
from impasto.api import train
from impasto.ops.backend import CPU
from impasto.run.folder import MANIFEST, Run
from impasto.splat.config import Recipe
from impasto.train.methods import restore, set_up
from support.resuming import stopping_at


def test_a_run_resumes_with_the_recipe_that_it_began_with(capture, tmp_path):
    def resumed():
        run = Run.open(tmp_path)
        return restore(run, set_up(run.manifest, CPU, "auto"))[0]._recipe

    options = TrainOptions(steps=30_000, max_gaussians=50, resolution=16)
    train(capture, tmp_path, options, **stopping_at(1))
    assert resumed() == Recipe.for_still()

    fields = json.loads((tmp_path / MANIFEST).read_text())
    fields["plan"]["every_pixel"] = True  # as a GPU would have planned it
    (tmp_path / MANIFEST).write_text(json.dumps(fields))
    assert resumed() == replace(Recipe.for_still(), sparse=(0, 0), rough_until=0)

    del fields["plan"]["every_pixel"]  # as 0.1.0 stored it
    (tmp_path / MANIFEST).write_text(json.dumps(fields))
    assert resumed() == Recipe.for_still()
