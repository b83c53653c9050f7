"""NAME.offset.json, which leads from an export's coordinates back to the capture's.

For a geo-referenced capture that is a place on Earth, which is why it is not in the export itself.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from impasto.core.camera import Array
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write, writing
from impasto.core.world_frame import Vector


class CaptureTransform(NamedTuple):
    """The capture's coordinates are scale · rotation · position + offset."""

    offset: Vector
    rotation: Array | None = None  # [3, 3]
    scale: float = 1.0


def sidecar_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.offset.json")


def write_sidecar(path: Path, capture_transform: CaptureTransform | None) -> Path | None:
    """Returns the sidecar, if one was needed. One that belonged to a replaced file is removed."""
    sidecar = sidecar_of(path)
    offset, rotation, scale = capture_transform or CaptureTransform((0, 0, 0))
    if not any(offset) and rotation is None and scale == 1:
        with writing(sidecar):
            sidecar.unlink(missing_ok=True)
        return None
    turned = {} if rotation is None else {"rotation": rotation.tolist()}
    scaled = {} if scale == 1 else {"scale": scale}
    with atomic_write(sidecar) as stream:
        stream.write(json.dumps({"offset": offset, **turned, **scaled}).encode())
    return sidecar


def read_sidecar(path: Path) -> CaptureTransform | None:
    sidecar = sidecar_of(path)
    if not sidecar.is_file():
        return None
    try:
        return _parsed(json.loads(sidecar.read_bytes()))
    except (OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ImpastoError(
            f"Cannot read {path}: {sidecar.name}, beside it, is damaged ({error!s:.120}). Copy "
            "that again, or remove it to use the file's own coordinates."
        ) from error


def _parsed(fields: object) -> CaptureTransform:
    if not isinstance(fields, dict) or fields.keys() - {"rotation", "scale"} != {"offset"}:
        raise ValueError(
            'it must have an "offset", and nothing else but a "rotation" and a "scale"'
        )
    offset = np.array(fields["offset"], float)
    if offset.shape != (3,) or not np.isfinite(offset).all():
        raise ValueError("its offset is not three numbers")
    x, y, z = offset.tolist()
    if not 1e-20 < (scale := float(fields.get("scale", 1))) < 1e20:
        raise ValueError("its scale is not a number above zero")
    if "rotation" not in fields:
        return CaptureTransform((x, y, z), None, scale)
    turn = np.array(fields["rotation"], float)
    bounded = turn.shape == (3, 3) and (np.abs(turn) < 2).all()
    if not (bounded and np.allclose(turn @ turn.T, np.eye(3), atol=1e-3)):
        raise ValueError("its rotation is not a 3×3 rotation matrix")
    return CaptureTransform((x, y, z), turn, scale)
