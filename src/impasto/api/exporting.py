"""`impasto export`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from impasto.core.errors import ImpastoError
from impasto.core.libraries import require
from impasto.core.options import BackendName, DeviceName, ExportOptions, UpName
from impasto.core.protocols import Scene
from impasto.core.timing import moves, time_at
from impasto.export import field_file, points
from impasto.export.camera_path import MOST_FRAMES
from impasto.export.sharded_ply import can_stream, export_sharded_ply
from impasto.export.splat_file import Exported, export_splats, holds_motion, numbered
from impasto.export.target import check_vacant
from impasto.ops.backend import choose_device
from impasto.splat.dynamic.scene import held_at
from impasto.splat.language.scene import QueriedScene
from impasto.train.events import Listener, Notice, Working, ignore, notifier, reporter
from impasto.train.reframing import contents, reframed
from impasto.train.searching import Search
from impasto.train.sharded import ShardedScene
from impasto.train.subject import Subject

if TYPE_CHECKING:
    from impasto.export.mesh_file import ExportedMesh


def export(
    source: str | PathLike[str],
    out: str | PathLike[str],
    options: ExportOptions | None = None,
    *,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> Exported:
    """Write a run, or a splat file, in the format that the end of `out`'s name says."""
    options = options or ExportOptions()
    path = Path(out)
    subject = _opened(source, options, up, device, backend, partial(can_stream, path, options))
    subject, scene = _chosen(subject, options, listener)
    time = _moment(subject, scene, options, listener, may_move=holds_motion(path))
    if isinstance(scene, ShardedScene):
        return export_sharded_ply(subject, scene, time or 0.0, path, options, overwrite=overwrite)
    scene = scene if time is None else held_at(scene, time)
    return export_splats(subject, scene, path, options, overwrite=overwrite)


def export_sequence(
    source: str | PathLike[str],
    out: str | PathLike[str],
    frames: int,
    options: ExportOptions | None = None,
    *,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> list[Exported]:
    """Write a moving scene at evenly spaced times: scene.spz as scene_0000.spz and so on."""
    options = options or ExportOptions()
    if options.time is not None:
        raise ImpastoError("--time and --sequence both choose the moments. Give only one.")
    if not 2 <= frames <= MOST_FRAMES:
        raise ImpastoError(f"--sequence is {frames}. Give from 2 to {MOST_FRAMES:,} frames.")
    subject = _opened(source, options, up, device, backend)
    subject, scene = _chosen(subject, options, listener)
    if not moves(scene.time_range):
        raise ImpastoError(f"{subject.name} does not move. Leave out --sequence.")
    paths = [numbered(Path(out), index, frames) for index in range(frames)]
    times = [time_at(scene.time_range, index / (frames - 1)) for index in range(frames)]
    for path, time in zip(paths, times, strict=True):
        check_vacant(path, overwrite=overwrite)
        _check_moment(subject, scene, time)
    made = []
    for path, time in zip(paths, times, strict=True):
        held = held_at(scene, time)
        made.append(export_splats(subject, held, path, options, overwrite=overwrite))
        listener(Working("Exporting", len(made) / frames))
    return made


def export_mesh(
    source: str | PathLike[str],
    out: str | PathLike[str],
    options: ExportOptions | None = None,
    *,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> "ExportedMesh":
    """Write the surface of a run, or of a splat file, as OBJ, PLY or GLB. It needs Open3D."""
    require("trimesh")
    from impasto.export import mesh_file  # it brings trimesh, which splats should not wait for

    options = options or ExportOptions()
    options.check_suit_a_mesh()
    subject = _opened(source, options, up, device, backend)
    subject, scene = _for_a_surface(subject, options, listener)
    report = partial(reporter(listener), "Fusing depth")
    return mesh_file.export_mesh(
        subject, scene, Path(out), options, overwrite=overwrite, report=report
    )


def export_points(
    source: str | PathLike[str],
    out: str | PathLike[str],
    options: ExportOptions | None = None,
    *,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> points.ExportedPoints:
    """Write coloured points on the surface of a run or a file, as a PLY."""
    options = options or ExportOptions()
    options.check_suit_a_mesh()
    subject = _opened(source, options, up, device, backend)
    subject, scene = _for_a_surface(subject, options, listener)
    report = partial(reporter(listener), "Finding the surface")
    return points.export_points(
        subject, scene, Path(out), options, overwrite=overwrite, report=report
    )


def export_field(
    source: str | PathLike[str],
    out: str | PathLike[str],
    options: ExportOptions | None = None,
    *,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> field_file.ExportedField:
    """Write a run of `--method nerf` as a .nerf file, which `view` and `render` open."""
    options = options or ExportOptions()
    subject = _opened(source, options, up, device, backend)
    scene = subject.scene_to_use(options.trim, notifier(listener))
    subject = reframed(subject, scene, subject.crop_to_use(options.trim))
    report = partial(reporter(listener), "Fitting the field to its crop")
    return field_file.export_field(
        subject, scene, Path(out), options, overwrite=overwrite, report=report
    )


def _opened(
    source: str | PathLike[str],
    options: ExportOptions,
    up: UpName | None,
    device: DeviceName,
    backend: BackendName,
    streaming: Callable[[ShardedScene], bool] | None = None,
) -> Subject:
    chosen = choose_device(device)
    return Subject.open(Path(source), chosen, backend, up, options.spz_axes, streaming)


def _chosen(subject: Subject, options: ExportOptions, listener: Listener) -> tuple[Subject, Scene]:
    """What is left by the trim and by any search, and the subject with a first view of that."""
    scene, crop = (
        subject.scene_to_use(options.trim, notifier(listener)),
        subject.crop_to_use(options.trim),
    )
    if options.wanted is not None:
        search = Search(subject, trim=options.trim)
        contents(subject, scene, crop)
        answer = search.asked(options.wanted, options.level)
        scene = _part(
            subject, answer.trimmed(subject.saved_trim()) if options.trim else answer, options
        )
    return reframed(subject, scene, crop), scene


def _part(subject: Subject, asked: QueriedScene, options: ExportOptions) -> Scene:
    """Only what was asked for, or all but that."""
    keeping = options.select is not None or options.select_like is not None
    found = (asked.selected if keeping else asked.matching)(subject.onlookers())
    if not found.any():
        raise ImpastoError(
            f"{options.wanted!r} was not found in {subject.name}. Try other words with `impasto "
            "query`, or point at it."
        )
    if found.all() and not keeping:
        raise ImpastoError(
            f"Nothing is left of {subject.name} without {options.wanted!r}. Choose a smaller "
            "--level, or widen any crop."
        )
    return asked.part(found if keeping else ~found)


def _for_a_surface(
    subject: Subject, options: ExportOptions, listener: Listener
) -> tuple[Subject, Scene]:
    """Held still. The first view keeps the photos' distance, which sets a surface's detail."""
    framed, scene = _chosen(subject, options, listener)
    time = _moment(subject, scene, options, listener, may_move=False)
    subject = replace(subject, framing=framed.framing.at(subject.framing.distance))
    return subject, scene if time is None else held_at(scene, time)


def _moment(
    subject: Subject, scene: Scene, options: ExportOptions, listener: Listener, *, may_move: bool
) -> float | None:
    """The time to hold the scene at, if any."""
    time = options.time
    if time is not None:
        subject.check_time(time)
    elif moves(scene.time_range) and not may_move:
        time = time_at(scene.time_range, 0.5)
        text = f"This format holds one moment, so it gets the middle one, --time {time:g}."
        listener(Notice(f"{text} To keep the motion, export .i4d or .html, or add --sequence."))
    if time is not None:
        _check_moment(subject, scene, time)
    return time


def _check_moment(subject: Subject, scene: Scene, time: float) -> None:
    """What moves can leave a crop."""
    if scene is not subject.scene():
        contents(subject, scene, None, time)
