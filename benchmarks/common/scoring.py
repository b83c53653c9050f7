"""Scores a scene that was made from a run, as `eval` scores the run itself."""

from pathlib import Path
from statistics import fmean

import numpy as np

from common.commands import TEST_EVERY
from impasto.core.protocols import Scene
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from impasto.train.evaluation.exposure import ExposurePredictor
from impasto.train.evaluation.scores import score_views


class Scorer:
    def __init__(self, scene: Path, run: Path) -> None:
        opened, photos = OpenedScene.open(run), read_capture(scene, TEST_EVERY).test
        self._views = PhotoViews(photos, origin=np.array(opened.origin), cache=PixelCache())
        self._background, self._exposure = opened.background, ExposurePredictor.of(Run.open(run))

    def __call__(self, scene: Scene) -> float:
        scores = score_views(scene, self._views, self._background, None, exposure=self._exposure)
        return fmean(view.psnr for view in scores)
