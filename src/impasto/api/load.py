"""Opens captures, runs, files and Gaussians for a user's own code."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from impasto.core.arrays.splats import check_array
from impasto.core.errors import ImpastoError
from impasto.core.gaussians import MAX_SH_DEGREE, Gaussians, on_device, sh_count
from impasto.core.options import BackendName, DeviceName, SpzAxes, TrainOptions
from impasto.core.protocols import Scene
from impasto.nerf.file import is_field_file
from impasto.ops.backend import CPU, choose_device, kernels_for
from impasto.run.config import Config
from impasto.run.folder import Run
from impasto.run.scenes import is_splat_file, scene_of, splats_in
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.dynamic.scene import MovingScene
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import read_splat_file
from impasto.splat.scene import SplatScene
from impasto.train.events import Listener, ignore
from impasto.train.startup.dataset import Dataset, load_dataset

Source = str | PathLike[str] | Gaussians | Scene


def load_capture(
    data: str | PathLike[str],
    *,
    test_every: int | None = None,
    resolution: int | None = None,
    refine_poses: bool = True,
    listener: Listener = ignore,
) -> Dataset:
    """Anything that `train` takes, posed if need be, and split and undistorted as it would be.

    With no `refine_poses`, rough poses get no bundle adjustment.
    """
    TrainOptions(test_every=test_every, resolution=resolution)  # which checks them
    return load_dataset(Path(data), test_every, resolution, listener, refine_poses=refine_poses)


def load_config(run: str | PathLike[str]) -> Config:
    """The settings that a run began with."""
    return Run.open(Path(run)).config


def load_scene(
    run: str | PathLike[str] | Gaussians,
    *,
    capture: Dataset | None = None,
    spz_axes: SpzAxes = "rub",
    device: DeviceName = "auto",
    backend: BackendName = "auto",
) -> Scene:
    """A run's last checkpoint, a file, or Gaussians in memory.

    A run is in the capture's coordinates less the origin in its run.json. A file is in its own,
    unless `capture` is given: then its sidecar brings it back to that capture's cameras.
    """
    source, chosen = as_path_or_splats(run), choose_device(device)
    if isinstance(source, Path) and not is_splat_file(source):
        opened = Run.open(source)
        _require_origin(source, opened.manifest.frame.origin, capture)
        return scene_of(opened, chosen, backend)
    if capture is None or (isinstance(source, Path) and is_field_file(source)):
        alone = OpenedScene.open(source, chosen, backend, spz_axes=spz_axes)
        _require_origin(source, alone.origin, capture)
        return alone.scene()
    frame = capture.frame
    if isinstance(source, Path):
        source = read_splat_file(source, spz_axes).sound().relative_to(frame.origin)
    gaussians = on_device(source.gaussians, chosen)
    kernels = kernels_for(chosen, backend)
    scene = SplatScene(gaussians, kernels, frame.near, np.array(frame.up), source.antialiased)
    return scene if source.motion is None else MovingScene.of(scene, source.motion)


def as_path_or_splats(source: Source) -> Path | SplatFile:
    """What was in memory comes back on the host, and apart from any autograd graph."""
    if isinstance(source, str | PathLike):
        return Path(source)
    file = (
        SplatFile(source)
        if isinstance(source, Gaussians)
        else replace(splats_in(source), up=source.up)
    )
    gaussians = Gaussians._make(array.detach().to(CPU).contiguous() for array in file.gaussians)
    counts = [sh_count(degree) for degree in range(MAX_SH_DEGREE + 1)]
    terms = next((count for count in counts if gaussians.sh.shape[1:2] == (count,)), counts[-1])
    try:
        for (name, array), row in zip(
            gaussians._asdict().items(), [(3,), (3,), (4,), (), (terms, 3)], strict=True
        ):
            check_array(name, array, len(gaussians.means), *row)
    except ValueError as error:
        raise ImpastoError(f"These are not Gaussians: {error}.") from error
    return replace(file, gaussians=gaussians, motion=file.motion and file.motion.to(CPU))


def _require_origin(source: object, origin: tuple[float, ...], capture: Dataset | None) -> None:
    if capture is not None and origin != capture.frame.origin:
        raise ImpastoError(f"{source} has another origin than the capture. Load it by itself.")
