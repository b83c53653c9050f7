"""`impasto export`."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from impasto.api.load import Source, as_path_or_splats
from impasto.api.unused import note_unused_in_export
from impasto.core.errors import ImpastoError
from impasto.core.options import BackendName, DeviceName, ExportOptions, UpName
from impasto.core.protocols import Scene
from impasto.core.system.libraries import require
from impasto.core.timing import moves, time_at
from impasto.export import field_file
from impasto.export.paths.camera_path import MOST_FRAMES
from impasto.export.presentation import presented, without_a_player
from impasto.export.sharded_ply import can_stream, export_sharded_ply
from impasto.export.splat_file import Exported, export_splats, holds_motion, numbered
from impasto.export.streamed import export_streamed, is_streamed
from impasto.export.surface import points
from impasto.export.target import check_vacant
from impasto.ops.backend import choose_device
from impasto.run.sharded import ShardedScene
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.reframing import contents, framed_for_a_surface
from impasto.run.viewing.selection import selected
from impasto.splat.dynamic.scene import held_at
from impasto.train.events import Listener, Notice, Working, ignore, notifier, reporter

if TYPE_CHECKING:
    from impasto.export.surface.mesh_file import ExportedMesh


def export(
    source: Source,
    out: str | PathLike[str],
    options: ExportOptions | None = None,
    *,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> Exported:
    """Write a run, a splat file or Gaussians, in the format that the end of `out`'s name says."""
    options = options or ExportOptions()
    note_unused_in_export(options, listener, source, out)
    path = Path(out)
    if is_streamed(path):
        opening = partial(_opened, source, options, up, device, backend)
        return _streamed(
            opening, path.parent, options, listener, as_site=False, overwrite=overwrite
        )
    opened = _opened(source, options, up, device, backend, partial(can_stream, path, options))
    opened, scene = _chosen(opened, options, listener)
    time = _moment(opened, scene, options, listener, may_move=holds_motion(path))
    if isinstance(scene, ShardedScene):
        without_a_player(options, has_a_view=True)
        return export_sharded_ply(opened, scene, time or 0.0, path, options, overwrite=overwrite)
    scene = scene if time is None else held_at(scene, time)
    report = partial(reporter(listener), "Fitting to the size")
    return export_splats(opened, scene, path, options, overwrite=overwrite, report=report)


def export_site(
    source: Source,
    out: str | PathLike[str],
    options: ExportOptions | None = None,
    *,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> Exported:
    """Write a folder for any static host: a streamed SOG, and SuperSplat Viewer to show it."""
    options = options or ExportOptions()
    note_unused_in_export(options, listener, source, out)
    opening = partial(_opened, source, options, up, device, backend)
    return _streamed(opening, Path(out), options, listener, as_site=True, overwrite=overwrite)


def export_sequence(
    source: Source,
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
    note_unused_in_export(options, listener, source, out)
    if options.time is not None:
        raise ImpastoError("--time and --sequence both choose the moments. Give only one.")
    if not 2 <= frames <= MOST_FRAMES:
        raise ImpastoError(f"--sequence is {frames}. Give from 2 to {MOST_FRAMES:,} frames.")
    opened = _opened(source, options, up, device, backend)
    opened, scene = _chosen(opened, options, listener)
    if not moves(scene.time_range):
        raise ImpastoError(f"{opened.name} does not move. Leave out --sequence.")
    paths = [numbered(Path(out), index, frames) for index in range(frames)]
    times = [time_at(scene.time_range, index / (frames - 1)) for index in range(frames)]
    for path, time in zip(paths, times, strict=True):
        check_vacant(path, overwrite=overwrite)
        _check_moment(opened, scene, time)
    made = []
    for path, time in zip(paths, times, strict=True):
        held = held_at(scene, time)
        made.append(export_splats(opened, held, path, options, overwrite=overwrite))
        listener(Working("Exporting", len(made) / frames))
    return made


def export_mesh(
    source: Source,
    out: str | PathLike[str],
    options: ExportOptions | None = None,
    *,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> "ExportedMesh":
    """Write the surface of a run, or of a splat file, as OBJ, PLY or GLB."""
    require("trimesh")
    from impasto.export.surface import mesh_file  # splats should not wait for trimesh

    options = options or ExportOptions()
    note_unused_in_export(options, listener, source, out, of_surface=True)
    without_a_player(options).check_suit_a_mesh()
    opened = _opened(source, options, up, device, backend, as_mesh=True)
    opened, scene = _for_a_surface(opened, options, listener)
    return mesh_file.export_mesh(
        opened, scene, Path(out), options, overwrite=overwrite, report=reporter(listener)
    )


def export_points(
    source: Source,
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
    note_unused_in_export(options, listener, source, out, of_surface=True)
    without_a_player(options).check_suit_a_mesh()
    opened = _opened(source, options, up, device, backend)
    opened, scene = _for_a_surface(opened, options, listener)
    report = partial(reporter(listener), "Finding the surface")
    return points.export_points(
        opened, scene, Path(out), options, overwrite=overwrite, report=report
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
    note_unused_in_export(options, listener, source, out)
    opened = _opened(source, options, up, device, backend)
    opened, scene = _chosen(opened, options, listener)
    report = partial(reporter(listener), "Fitting the field to its crop")
    return field_file.export_field(
        opened, scene, Path(out), options, overwrite=overwrite, report=report
    )


def _opened(
    source: Source,
    options: ExportOptions,
    up: UpName | None,
    device: DeviceName,
    backend: BackendName,
    streaming: Callable[[ShardedScene], bool] | None = None,
    *,
    as_mesh: bool = False,
) -> OpenedScene:
    if not as_mesh and (options.texture or options.faces is not None):
        raise ImpastoError("--texture and --faces are for a mesh. Add --mesh, or leave them out.")
    chosen = choose_device(device)
    return OpenedScene.open(
        as_path_or_splats(source), chosen, backend, up, options.spz_axes, streaming
    )


def _chosen(
    opened: OpenedScene, options: ExportOptions, listener: Listener
) -> tuple[OpenedScene, Scene]:
    opened, scene = selected(opened, options, notifier(listener))
    return presented(opened, scene, options), scene


def _streamed(
    opening: Callable[[], OpenedScene],
    folder: Path,
    options: ExportOptions,
    listener: Listener,
    *,
    as_site: bool,
    overwrite: bool,
) -> Exported:
    def choose() -> tuple[OpenedScene, Scene]:
        opened, scene = _chosen(opening(), options, listener)
        time = _moment(opened, scene, options, listener, may_move=False)
        return opened, scene if time is None else held_at(scene, time)

    report = partial(reporter(listener), "Making levels of detail")
    return export_streamed(
        choose, folder, options, as_site=as_site, overwrite=overwrite, report=report
    )


def _for_a_surface(
    opened: OpenedScene, options: ExportOptions, listener: Listener
) -> tuple[OpenedScene, Scene]:
    """Held still."""
    framed, scene = _chosen(opened, options, listener)
    time = _moment(opened, scene, options, listener, may_move=False)
    opened = framed_for_a_surface(opened, framed, scene)
    return opened, scene if time is None else held_at(scene, time)


def _moment(
    opened: OpenedScene, scene: Scene, options: ExportOptions, listener: Listener, *, may_move: bool
) -> float | None:
    """The time to hold the scene at, if any."""
    time = options.time
    if time is not None:
        opened.check_time(time)
    elif moves(scene.time_range) and not may_move:
        time = time_at(scene.time_range, 0.5)
        text = f"This format holds one moment, so it gets the middle one, --time {time:g}."
        listener(Notice(f"{text} To keep the motion, export .i4d or .html, or add --sequence."))
    if time is not None:
        _check_moment(opened, scene, time)
    return time


def _check_moment(opened: OpenedScene, scene: Scene, time: float) -> None:
    """What moves can leave a crop."""
    if scene is not opened.scene():
        contents(opened, scene, None, time)
