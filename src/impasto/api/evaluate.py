"""`impasto eval`."""

import json
from os import PathLike
from pathlib import Path

import numpy as np

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.options import BackendName, DeviceName, ExportOptions
from impasto.data.views import PhotoViews
from impasto.export.source import scene_keeping
from impasto.ops.backend import choose_device
from impasto.run.folder import EVALUATION, SCORES, Run
from impasto.run.sharded import ShardedScene
from impasto.run.viewing.opened import OpenedScene
from impasto.train.evaluation.scores import Evaluation, score_views
from impasto.train.events import Listener, Notice, ignore
from impasto.train.methods import scene_of
from impasto.train.startup.loading import locate_photos


def evaluate(
    run: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    resolution: int | None = None,
    keep: float | None = None,
    sheets: bool = True,
    device: DeviceName = "auto",
    backend: BackendName = "auto",
    listener: Listener = ignore,
) -> Evaluation:
    """Score a run on its held-out photos, or on its training photos if it held none out.

    `data` is where the capture is now, if it has moved. Photos are scored at their own size, unless
    `resolution` is given here or was given to train. With `sheets`, the figures and a picture for
    each view are written to the run's eval folder. `keep` scores what `export` would keep.
    """
    if resolution is not None and resolution < 1:
        raise ImpastoError(f"--resolution is {resolution}. Give a number of pixels above zero.")
    opened = Run.open(Path(run))
    manifest, chosen = opened.manifest, choose_device(device)
    sharded = ShardedScene.of(opened, chosen, backend) if keep is None else None
    scene = whole = sharded or scene_of(opened, chosen, backend)
    if keep is not None:
        scene = scene_keeping(OpenedScene.of_run(opened, lambda: whole), ExportOptions(keep=keep))
    for note in opened.notes():
        listener(Notice(note))
    photos = locate_photos(opened, data, manifest.test or manifest.train, listener)
    views = PhotoViews(
        photos,
        resolution=resolution or manifest.options.resolution,
        origin=np.array(manifest.frame.origin),
    )
    folder, gaussians = opened.folder / EVALUATION if sheets else None, scene.gaussians()
    count = None if gaussians is None else len(gaussians.means)
    evaluation = Evaluation(
        "test" if manifest.test else "train",
        score_views(scene, views, manifest.plan.background, folder),
        count if sharded is None else sum(sharded.sizes),
        folder,
    )
    if folder is not None:
        with atomic_write(folder / SCORES) as file:
            file.write(json.dumps(evaluation.to_json(), indent=1).encode())
    return evaluation
