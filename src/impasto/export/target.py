"""The file that an export makes, and the sidecar that leads back to the capture's coordinates."""

from collections.abc import Iterable
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.files.sidecar import CaptureTransform, sidecar_of, write_sidecar


def check_vacant(path: Path, *, overwrite: bool) -> None:
    check_absent([path, sidecar_of(path)], overwrite=overwrite)


def check_absent(paths: Iterable[Path], *, overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise already_exists(path)


def already_exists(path: Path) -> ImpastoError:
    return ImpastoError(
        f"{path} already exists. Add --overwrite to replace it, or choose another name."
    )


def nothing_to_export(name: str) -> ImpastoError:
    return ImpastoError(
        f"Nothing of {name} is left to export. If it was trimmed, widen the crop or add --no-trim."
    )


def write_with_sidecar(
    path: Path, content: bytes | Iterable[bytes], capture_transform: CaptureTransform | None
) -> Path | None:
    """Returns the sidecar, if one was needed."""
    with atomic_write(path) as stream:
        stream.writelines([content] if isinstance(content, bytes) else content)
    return write_sidecar(path, capture_transform)
