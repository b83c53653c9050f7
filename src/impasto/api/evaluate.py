"""`impasto eval`."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from impasto.api.load import Source, load_capture, load_scene
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.gaussians import Gaussians
from impasto.core.options import BackendName, DeviceName, ExportOptions, SpzAxes
from impasto.core.protocols import Scene
from impasto.core.view import parse_colour
from impasto.data.capture import Photo
from impasto.data.views import PhotoViews
from impasto.export.source import scene_keeping
from impasto.ops.backend import choose_device
from impasto.run.folder import EVALUATION, SCORES, Run
from impasto.run.scenes import is_splat_file, scene_of
from impasto.run.sharded import ShardedScene
from impasto.run.viewing.opened import OpenedScene
from impasto.train.evaluation.exposure import ExposurePredictor
from impasto.train.evaluation.lpips import load_lpips
from impasto.train.evaluation.scores import Evaluation, score_views
from impasto.train.events import Listener, Notice, ignore
from impasto.train.startup.dataset import Dataset
from impasto.train.startup.locating import locate_photos


def evaluate(
    run: Source,
    *,
    data: str | PathLike[str] | Dataset | None = None,
    test_every: int | None = None,
    resolution: int | None = None,
    background: str | None = None,
    keep: float | None = None,
    sheets: bool = True,
    lpips: bool | None = None,
    spz_axes: SpzAxes = "rub",
    device: DeviceName = "auto",
    backend: BackendName = "auto",
    refine_poses: bool = True,
    listener: Listener = ignore,
) -> Evaluation:
    """Score a run on its held-out photos, or on its training photos if it held none out.

    `data` is where the capture is now, if it has moved. Photos are scored at their own size, unless
    `resolution` is given here or was given to train. With `sheets`, the figures and a picture for
    each view are written to the run's eval folder. `keep` scores what `export` would keep.

    A file, Gaussians or a Scene are scored on `data`, split by `test_every`. Nothing is written.
    LPIPS is added if its weights are here, and `lpips=True` downloads them.
    """
    if resolution is not None and resolution < 1:
        raise ImpastoError(f"--resolution is {resolution}. Give a number of pixels above zero.")
    colour, chosen = background and parse_colour(background), choose_device(device)
    if (
        isinstance(run, str | PathLike)
        and (Path(run).is_dir() or data is None)
        and not _is_file(run)
    ):
        if test_every is not None or isinstance(data, Dataset):
            raise ImpastoError(
                f"{run} is scored on its own split. Leave out --test-every, and give the capture "
                "only as a path."
            )
        opened = Run.open(Path(run))
        manifest, (scene, count) = opened.manifest, scene_to_score(opened, chosen, backend, keep)
        for note in opened.notes():
            listener(Notice(note))
        views = views_of(opened, data, manifest.test or manifest.train, resolution, listener)
        held_out, colour = bool(manifest.test), colour or opened.config.data.background
        folder = opened.folder / EVALUATION if sheets else None
        exposure = ExposurePredictor.of(opened)
    else:
        capture = _capture(data, test_every, resolution, keep, listener, refine_poses=refine_poses)
        if isinstance(run, str | PathLike | Gaussians):
            run = load_scene(
                run, capture=capture, spz_axes=spz_axes, device=device, backend=backend
            )
        scene, count, folder, exposure = run, _count(run), None, None
        views, held_out = capture.test or capture.train, bool(capture.test)
        colour = colour or capture.background
    scores = score_views(scene, views, colour, folder, load_lpips(chosen, lpips), exposure)
    evaluation = Evaluation("test" if held_out else "train", scores, count, folder)
    if folder is not None:
        with atomic_write(folder / SCORES) as file:
            file.write(json.dumps(evaluation.to_json(), indent=1).encode())
    return evaluation


def scene_to_score(
    run: Run, device: torch.device, backend: BackendName, keep: float | None = None
) -> tuple[Scene, int | None]:
    """With its number of Gaussians, if it has any."""
    if keep is None and (sharded := ShardedScene.of(run, device, backend)):
        return sharded, sum(sharded.sizes)
    scene = whole = scene_of(run, device, backend)
    if keep is not None:
        scene = scene_keeping(OpenedScene.of_run(run, lambda: whole), ExportOptions(keep=keep))
    return scene, _count(scene)


def views_of(
    run: Run,
    data: str | PathLike[str] | None,
    photos: Sequence[Photo],
    resolution: int | None,
    listener: Listener,
) -> PhotoViews:
    return PhotoViews(
        locate_photos(run, data, photos, listener),
        resolution=resolution or run.config.data.eval_resolution,
        origin=np.array(run.manifest.frame.origin),
    )


def _is_file(source: str | PathLike[str]) -> bool:
    return Path(source).exists() and is_splat_file(Path(source))


def _capture(
    data: str | PathLike[str] | Dataset | None,
    test_every: int | None,
    resolution: int | None,
    keep: float | None,
    listener: Listener,
    *,
    refine_poses: bool,
) -> Dataset:
    if data is None:
        raise ImpastoError("Only a run knows its photos. Give the capture to score on with --data.")
    if keep is not None:
        raise ImpastoError("--keep is for a run. Export the file with it, and score that.")
    if not isinstance(data, Dataset):
        return load_capture(
            data,
            test_every=test_every,
            resolution=resolution,
            refine_poses=refine_poses,
            listener=listener,
        )
    if test_every is not None or resolution is not None:
        raise ImpastoError("Give `test_every` and `resolution` to `load_capture`, and not here.")
    return data


def _count(scene: Scene) -> int | None:
    gaussians = scene.gaussians()
    return None if gaussians is None else len(gaussians.means)
