"""Writes a scene's Gaussians as a file for other programs."""

import json
from dataclasses import dataclass
from pathlib import Path

from impasto.core.atomic import atomic_write
from impasto.core.errors import ImpastoError
from impasto.core.frame import Vector
from impasto.splat.ply import SplatFile, write_ply

# By suffix. Each returns how many Gaussians it wrote.
WRITERS = {".ply": write_ply}


@dataclass(frozen=True)
class Exported:
    path: Path
    gaussians: int
    dropped: int  # rows with a NaN, an infinity or a zero quaternion
    size: int  # in bytes
    offset: Vector  # add it to the file's positions to get the capture's coordinates
    sidecar: Path | None  # the file that records an offset other than zero


def export_splats(file: SplatFile, path: Path, *, overwrite: bool) -> Exported:
    if path.suffix.lower() not in WRITERS:
        raise ImpastoError(f"Cannot export to {path}: its name must end in {' or '.join(WRITERS)}.")
    sidecar = path.with_name(f"{path.name}.offset.json") if any(file.offset) else None
    for target in (path, sidecar):
        if target is not None and target.exists() and not overwrite:
            raise ImpastoError(
                f"{target} already exists. Add --overwrite to replace it, or choose another name."
            )
    written = WRITERS[path.suffix.lower()](path, file)
    if sidecar is not None:
        with atomic_write(sidecar) as stream:
            stream.write(json.dumps({"offset": file.offset}).encode())
    dropped = len(file.gaussians.means) - written
    return Exported(path, written, dropped, path.stat().st_size, file.offset, sidecar)
