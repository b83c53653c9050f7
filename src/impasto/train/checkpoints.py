"""A run's checkpoint: one file, or one that names a folder with a file from each worker."""

import json
import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from impasto.core.atomic import atomic_write
from impasto.core.errors import ImpastoError
from impasto.core.group import Group
from impasto.core.protocols import State
from impasto.train.budget import Position

SHARDS = "shards"
FAULTS = (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError)

_HEADER_KEY = "impasto"


def save(path: Path, state: State, position: Position, group: Group) -> None:
    """One rename commits it, once every rank's part is on the disk."""
    header, current = {"position": asdict(position), "values": state.values}, None
    if group.size == 1:
        _write(path, state.tensors, header)
    else:
        current, failure = _folder(path, position.step, group.size), None
        try:
            _write(current / f"{group.rank}.safetensors", state.tensors, header)
        except ImpastoError as error:
            failure = error
        if group.total(failure is not None):
            if group.leads and _committed(path) != current:  # or each failure would leave more
                shutil.rmtree(current, ignore_errors=True)
            raise failure or ImpastoError(f"Another worker cannot write its part of {current}.")
        if group.leads:
            _write(path, {}, {"position": asdict(position), SHARDS: group.size})
    if group.leads:
        for folder in (path.parent / SHARDS).glob("*-of-*"):
            if folder != current:
                shutil.rmtree(folder, ignore_errors=True)


def load(path: Path) -> tuple[list[State], Position]:
    """Tensors are mapped from their files, and take memory only as they are read."""
    with suppress(FileNotFoundError):  # a run in training may have moved on to its next checkpoint
        return _load(path)
    return _load(path)


def _load(path: Path) -> tuple[list[State], Position]:
    parts = [_read(path)]
    header = parts[0][1]
    position = Position(**header["position"])
    if SHARDS in header:
        folder = _folder(path, position.step, header[SHARDS])
        parts = [_read(folder / f"{rank}.safetensors") for rank in range(max(1, header[SHARDS]))]
    return [State(tensors, own["values"]) for tensors, own in parts], position


def _committed(path: Path) -> Path | None:
    with suppress(*FAULTS):
        header = _read(path)[1]
        return _folder(path, header["position"]["step"], header[SHARDS])
    return None


def _folder(path: Path, step: int, size: int) -> Path:
    return path.parent / SHARDS / f"{step:d}-of-{size:d}"


def _write(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    on_host = {name: tensor.cpu() for name, tensor in tensors.items()}
    with atomic_write(path) as file:
        file.write(
            safetensors.torch.save(on_host, {_HEADER_KEY: json.dumps(header, sort_keys=True)})
        )


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return tensors, json.loads(file.metadata()[_HEADER_KEY])
