"""The file that an export makes, and the sidecar that leads back to the capture's coordinates."""

import json
from collections.abc import Iterable
from pathlib import Path

from impasto.core.atomic import atomic_write, writing
from impasto.core.errors import ImpastoError
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import sidecar_of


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


def write_with_sidecar(
    path: Path, content: bytes | Iterable[bytes], placement: SplatFile | None
) -> Path | None:
    """Returns the sidecar, if one was needed. One that belonged to a replaced file is removed."""
    with atomic_write(path) as stream:
        stream.writelines([content] if isinstance(content, bytes) else content)
    sidecar = sidecar_of(path)
    if placement is None or (placement.rotation is None and not any(placement.offset)):
        with writing(sidecar):
            sidecar.unlink(missing_ok=True)
        return None
    turned = {} if placement.rotation is None else {"rotation": placement.rotation.tolist()}
    with atomic_write(sidecar) as stream:
        stream.write(json.dumps({"offset": placement.offset, **turned}).encode())
    return sidecar
