"""Writes a radiance field as a .nerf file."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path

from impasto.core.camera import spread_cameras
from impasto.core.errors import ImpastoError
from impasto.core.files.sidecar import CaptureTransform
from impasto.core.framing import unit
from impasto.core.options import ExportOptions, flag
from impasto.core.protocols import RenderOptions, Scene
from impasto.core.world_frame import Vector, is_geocentric
from impasto.export.fidelity import COMPARED_VIEWS, mean_psnr
from impasto.export.target import check_vacant, nothing_to_export, write_with_sidecar
from impasto.nerf import file as nerf
from impasto.nerf.distillation import distilled, within_crops
from impasto.nerf.scene import FieldScene
from impasto.run.viewing.opened import OpenedScene

_COMPARED_SIDE = 192  # pixels

_APPLYING = ("trim", "box", "sphere", "subject", "first_view")


@dataclass(frozen=True)
class ExportedField:
    path: Path
    cells: int
    compact: bool
    size: int  # in bytes
    offset: Vector  # these two are as for splats
    sidecar: Path | None = None
    psnr: float | None = None  # if it was cropped, of its renders against those of the original


def export_field(
    opened: OpenedScene,
    scene: Scene,
    path: Path,
    options: ExportOptions,
    *,
    overwrite: bool,
    report: Callable[[float], None] = lambda _: None,
) -> ExportedField:
    if not isinstance(scene, FieldScene):
        raise ImpastoError(
            f"{opened.name} is made of Gaussians, and {nerf.SUFFIX} holds a radiance field. "
            "Export it as .spz or .sog, or train with --method nerf."
        )
    if not nerf.is_field_file(path):
        raise ImpastoError(f"Cannot export a field to {path}: its name must end in {nerf.SUFFIX}.")
    for field in fields(options):
        if field.name not in _APPLYING and getattr(options, field.name) != field.default:
            raise ImpastoError(
                f"{flag(field.name)} does not apply to {nerf.SUFFIX}, which holds a field as it "
                "was trained. For a smaller one, train with --compact or a lower --hash-bits."
            )
    check_vacant(path, overwrite=overwrite)
    if scene.crops:
        scene = within_crops(scene)
    if not any(field.strides.any() for field in scene.model.fields.values()):
        raise nothing_to_export(opened.name)
    model, psnr = scene.model, None
    if scene.crops:
        model = distilled(scene, [camera.eye for camera in opened.sample_cameras()], report)
        psnr = _psnr(replace(scene, model=model), scene, opened)
    framing = opened.framing
    if is_geocentric(opened.origin, framing.up):  # a field cannot be turned; this leaves 60 km
        framing = replace(framing, up=unit(framing.up.round(2)))
    place = framing, opened.origin, opened.background
    content = nerf.encode(nerf.FieldFile(model, *place, scene.crops))
    sidecar = write_with_sidecar(path, content, CaptureTransform(opened.origin))
    cells = len(model.partition) * model.architecture.networks
    kind = cells, model.architecture.shape.probes > 0
    return ExportedField(path, *kind, len(content), opened.origin, sidecar, psnr)


def _psnr(copy: Scene, original: Scene, opened: OpenedScene) -> float:
    cameras = spread_cameras(opened.sample_cameras(), COMPARED_VIEWS)
    options = RenderOptions(opened.background)
    ours, theirs = (
        [scene.render(camera.within(_COMPARED_SIDE), options).colour for camera in cameras]
        for scene in (copy, original)
    )
    return mean_psnr(ours, theirs)
