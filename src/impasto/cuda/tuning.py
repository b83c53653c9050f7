"""Which of two kernels for the same job a GPU uses. Only a measurement on that GPU can tell."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.files.cache_folder import cache_folder
from impasto.core.files.schema import convert
from impasto.cuda.sources import headers, programs


@dataclass(frozen=True)
class Tuning:
    """The defaults are for a GPU that has not been measured."""

    segment: int = 256  # a tile's entries to each block of the backward pass, or 0 for all
    fused_mlp: bool = False  # in place of cuBLAS

    def __post_init__(self) -> None:
        if self.segment < 0:
            raise ValueError("segment must not be negative")


def tuning_for(gpu: str) -> Tuning:
    """What was last measured on a GPU of this name, with these very kernels."""
    path = _path(gpu)
    if path is None or not path.exists():
        return Tuning()
    try:
        return convert(json.loads(path.read_bytes()), Tuning)
    except (OSError, ValueError) as error:
        raise ImpastoError(f"Cannot read {path} ({error}). Delete it.") from error


def save_tuning(gpu: str, tuning: Tuning) -> None:
    if (path := _path(gpu)) is None:
        raise ImpastoError("There is no cache folder to keep the tuning in. Set IMPASTO_CACHE.")
    with atomic_write(path) as file:
        file.write(json.dumps(asdict(tuning)).encode())


def _path(gpu: str) -> Path | None:
    digest = hashlib.sha256(repr([gpu, programs(), headers()]).encode()).hexdigest()
    return None if (folder := cache_folder()) is None else folder / f"{digest}.tuning.json"
