"""The recipe follows the length of a run, which is stored with it."""

import json
from dataclasses import replace
from itertools import pairwise

from impasto import TrainOptions
from impasto.api import train
from impasto.core.plan import LONG_RUN, SHORT_RUN, Plan
from impasto.ops.backend import CPU
from impasto.splat.recipe import Recipe
from impasto.train.methods import restore, set_up
from impasto.train.run import MANIFEST, Run
from support.resuming import stopping_at


def recipe_of(views):
    return Recipe.for_plan(Plan(views, None, 1600, 1, (0, 0, 0), views=views))


def test_rates_fall_smoothly_from_a_short_runs_to_a_long_ones():
    assert recipe_of(1) == recipe_of(SHORT_RUN) == Recipe.for_still()
    assert recipe_of(LONG_RUN) == recipe_of(100 * LONG_RUN) != Recipe.for_still()
    rates = [recipe_of(views).scale_rate for views in range(SHORT_RUN, LONG_RUN + 1, 500)]
    assert all(0.9 * before < after < before for before, after in pairwise(rates))


def test_a_run_resumes_with_the_recipe_that_it_began_with(capture, tmp_path):
    def resumed():
        run = Run.open(tmp_path)
        return restore(run, set_up(run.manifest, CPU, "auto"))[0]._recipe

    options = TrainOptions(steps=LONG_RUN, max_gaussians=50, resolution=16)
    train(capture, tmp_path, options, **stopping_at(1))
    assert resumed() == recipe_of(LONG_RUN)

    fields = json.loads((tmp_path / MANIFEST).read_text())
    fields["plan"]["every_pixel"] = True  # as a GPU would have planned it
    (tmp_path / MANIFEST).write_text(json.dumps(fields))
    assert resumed() == replace(recipe_of(LONG_RUN), sparse=(0, 0), rough_until=0)

    del fields["plan"]["every_pixel"], fields["plan"]["views"]  # as 0.1.0 stored it
    (tmp_path / MANIFEST).write_text(json.dumps(fields))
    assert resumed() == Recipe.for_still()
