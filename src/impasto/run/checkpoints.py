"""A run's checkpoint: one file, or one that names a folder with a file from each worker."""

import json
import re
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from impasto.core.distributed.group import Group
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write, remove_own
from impasto.core.protocols import State
from impasto.run import migration
from impasto.run.manifest import FORMAT_VERSION

SHARDS = "shards"
FAULTS = (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError)

_SHARD = re.compile(r"\d+\.safetensors|\.\d+\.safetensors\.\d+\.partial")
_HEADER_KEY = "impasto"
# safetensors' names, in the order that it stores them: the widest first, so that all are aligned.
_KINDS = {
    torch.int64: "I64",
    torch.float64: "F64",
    torch.float32: "F32",
    torch.int32: "I32",
    torch.float16: "F16",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


@dataclass(frozen=True)
class Position:
    step: int = 0
    progress: float = 0.0

    @property
    def finished(self) -> bool:
        return self.progress >= 1


def save(path: Path, state: State, position: Position, group: Group) -> None:
    """One rename commits it, once every rank's part is on the disk."""
    header = {"position": asdict(position), "values": state.values, "version": FORMAT_VERSION}
    current = None
    if group.size == 1:
        _write(path, state.tensors, header)
    else:
        current, failure = _folder(path, position.step, group.size), None
        try:
            _write(current / f"{group.rank}.safetensors", state.tensors, header)
        except ImpastoError as error:
            failure = error
        if group.total(failure is not None):
            if group.is_leader and _committed(path) != current:  # or each failure would leave more
                _remove(current)
            raise failure or ImpastoError(f"Another worker cannot write its part of {current}.")
        if group.is_leader:
            _write(path, {}, {"position": asdict(position), SHARDS: group.size})
    if group.is_leader:
        remove_shards(path, keep=current)


def remove_shards(path: Path, keep: Path | None = None) -> None:
    for folder in list((path.parent / SHARDS).glob("*-of-*")):
        if folder != keep and re.fullmatch(r"\d+-of-\d+", folder.name):
            _remove(folder)


def _remove(shards: Path) -> None:
    with suppress(OSError, ImpastoError):  # the next checkpoint tries again
        files = (path.name for path in list(shards.iterdir()))
        own = [f"{SHARDS}/{shards.name}/{name}" for name in files if _SHARD.fullmatch(name)]
        remove_own(shards.parents[1], own)
        shards.rmdir()


def load(path: Path) -> tuple[list[State], Position]:
    """Tensors are mapped from their files, and take memory only as they are read."""
    # A run in training may commit at any time. That removes the old shards, and can even come
    # between safetensors' reading a file's header and its mapping the file of that name.
    while True:
        before = _identity(path)
        try:
            loaded = _load(path)
        except (RuntimeError, *FAULTS):
            if _identity(path) == before:
                raise
        else:
            if _identity(path) == before:
                return loaded


def position_of(path: Path) -> Position:
    return Position(**_header_of(path)["position"])


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def _load(path: Path) -> tuple[list[State], Position]:
    parts = [_read(path)]
    header = parts[0][1]
    position = Position(**header["position"])
    if SHARDS in header:
        folder = _folder(path, position.step, header[SHARDS])
        parts = [_read(folder / f"{rank}.safetensors") for rank in range(max(1, header[SHARDS]))]
    states = [State(tensors, own["values"]) for tensors, own in parts]
    return states if "version" in parts[0][1] else [*map(migration.state_from_1, states)], position


def _committed(path: Path) -> Path | None:
    with suppress(*FAULTS):
        header = _header_of(path)
        return _folder(path, header["position"]["step"], header[SHARDS])
    return None


def _folder(path: Path, step: int, size: int) -> Path:
    return path.parent / SHARDS / f"{step:d}-of-{size:d}"


def _write(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    """The bytes of `safetensors.torch.save`, a tensor at a time.

    That function holds two copies of them all. `save_file` copies all of a GPU's tensors to the
    host at once, and refuses ones that share memory. Nor can it fill our locked partial file: it
    puts a file of its own in that one's place, which only its owner can read.
    """
    names = sorted(tensors, key=lambda name: ([*_KINDS].index(tensors[name].dtype), name))
    index: dict[str, Any] = {"__metadata__": {_HEADER_KEY: json.dumps(header, sort_keys=True)}}
    end = 0
    for name in names:
        tensor = tensors[name]
        span = end, (end := end + tensor.nbytes)
        index[name] = {"dtype": _KINDS[tensor.dtype], "shape": tensor.shape, "data_offsets": span}
    text = json.dumps(index, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with atomic_write(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(tensors[name].contiguous().numpy(force=True).data)


def _header_of(path: Path) -> dict[str, Any]:
    with safetensors.safe_open(path, "pt") as file:
        return dict(json.loads(file.metadata()[_HEADER_KEY]))


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if sys.platform == "win32":  # they map the file, which could then not be replaced
            tensors = {name: tensor.clone() for name, tensor in tensors.items()}
        return tensors, json.loads(file.metadata()[_HEADER_KEY])
