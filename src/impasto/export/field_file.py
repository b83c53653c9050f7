"""Writes a radiance field as a .nerf file."""

from dataclasses import dataclass, fields
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.frame import Vector
from impasto.core.options import ExportOptions, flag
from impasto.core.protocols import Scene
from impasto.export.target import check_vacant, write_with_sidecar
from impasto.nerf import file as nerf
from impasto.nerf.scene import FieldScene
from impasto.train.subject import Subject


@dataclass(frozen=True)
class ExportedField:
    path: Path
    cells: int
    compact: bool
    size: int  # in bytes
    offset: Vector  # the file records it, so there is no sidecar
    sidecar: None = None


def export_field(
    subject: Subject, scene: Scene, path: Path, options: ExportOptions, *, overwrite: bool
) -> ExportedField:
    if not isinstance(scene, FieldScene):
        raise ImpastoError(
            f"{subject.name} is made of Gaussians, and {nerf.SUFFIX} holds a radiance field. "
            "Export it as .spz or .sog, or train with --method nerf."
        )
    if not nerf.is_field_file(path):
        raise ImpastoError(f"Cannot export a field to {path}: its name must end in {nerf.SUFFIX}.")
    for field in fields(options):
        if field.name != "trim" and getattr(options, field.name) != field.default:
            raise ImpastoError(
                f"{flag(field.name)} does not apply to {nerf.SUFFIX}, which holds a field as it "
                "was trained. For a smaller one, train with --compact or a lower --hash-bits."
            )
    check_vacant(path, overwrite=overwrite)
    model, place = scene.model, (subject.framing, subject.origin, subject.background)
    content = nerf.encode(nerf.FieldFile(model, *place, scene.crops))
    write_with_sidecar(path, content, None)
    compact = model.design.shape.probes > 0
    return ExportedField(path, len(model.partition), compact, len(content), subject.origin)
