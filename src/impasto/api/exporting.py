"""`impasto export`."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from impasto.core.options import BackendName, DeviceName, ExportOptions, UpName
from impasto.export.splat_file import Exported, export_splats
from impasto.ops.backend import choose_device
from impasto.train.events import Listener, Working, ignore, notifier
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
    subject = Subject.open(Path(source), choose_device(device), backend, up, options.spz_axes)
    scene = subject.scene_to_use(options.trim, notifier(listener))
    return export_splats(subject, scene, Path(out), options, overwrite=overwrite)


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
    from impasto.export import mesh_file  # it brings trimesh, which splats should not wait for

    options = options or ExportOptions()
    options.check_suit_a_mesh()
    subject = Subject.open(Path(source), choose_device(device), backend, up, options.spz_axes)
    return mesh_file.export_mesh(
        subject,
        subject.scene_to_use(options.trim, notifier(listener)),
        Path(out),
        options,
        overwrite=overwrite,
        report=lambda done: listener(Working("Fusing depth", done)),
    )
