"""The .nerf file: radiance fields with half-precision features and packed probes.

docs/formats.md describes it.
"""

import json
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch
import zstandard
from msgspec import Struct
from numpy.typing import NDArray

from impasto.core.errors import ImpastoError, cause_of
from impasto.core.files.schema import Finite3, Finite3x3, convert
from impasto.core.files.sidecar import read_sidecar
from impasto.core.framing import Framing, unit
from impasto.core.view import Colour
from impasto.core.world_frame import Vector
from impasto.nerf.field import Architecture, Field
from impasto.nerf.partition import Faces, Region, partition_from_json
from impasto.nerf.scene import FieldModel
from impasto.nerf.space import Space

SUFFIX = ".nerf"
VERSION = 2  # which adds sites; a field with none is still written as version 1
_KEY = "impasto field"
_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class FieldFile:
    model: FieldModel
    framing: Framing
    offset: Vector  # add it to get the capture's coordinates; `encode` leaves it to the sidecar
    background: Colour
    crops: tuple[Region, ...] = ()


class _Header(Struct):
    space: Space
    design: dict[str, Any]
    cells: dict[str, Any]
    crops: list[Faces]
    framing: Finite3x3
    offset: Finite3
    background: Finite3


def pack_picks(picks: NDArray[np.uint8], choices: int) -> NDArray[np.uint8]:
    """log₂(choices) bits each, from the lowest bit of the first byte."""
    bits = np.unpackbits(picks[:, None], axis=1, count=choices.bit_length() - 1, bitorder="little")
    return np.packbits(bits, bitorder="little")


def unpack_picks(packed: NDArray[np.uint8], count: int, choices: int) -> NDArray[np.uint8]:
    width = choices.bit_length() - 1
    bits = np.unpackbits(packed, count=count * width, bitorder="little").reshape(count, width)
    picks: NDArray[np.uint8] = bits @ (1 << np.arange(width)).astype(np.uint8)
    return picks


def encode(file: FieldFile) -> bytes:
    model, arrays = file.model, {}
    for cell, field in model.fields.items():
        own = {name: array.numpy(force=True) for name, array in field.tensors().items()}
        strides = zstandard.compress(own.pop("strides").tobytes(), 15)
        arrays[f"{cell}.strides"] = np.frombuffer(strides, np.uint8)
        arrays[f"{cell}.picks"] = pack_picks(own.pop("picks"), model.architecture.shape.choices)
        for name, array in own.items():
            arrays[f"{cell}.{name}"] = array.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)
    header = {
        "version": VERSION if model.architecture.sites else 1,
        "space": model.space.to_json(),
        "design": model.architecture.to_json(),
        "cells": model.partition.to_json(),
        "crops": [crop.faces.tolist() for crop in file.crops],
        "framing": np.array(astuple(file.framing)).tolist(),
        "offset": (0, 0, 0),  # version 1 requires the key
        "background": file.background,
    }
    return safetensors.numpy.save(arrays, {_KEY: json.dumps(header, separators=(",", ":"))})


def is_field_file(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not path.is_dir()


def read(path: Path, device: torch.device) -> FieldFile:
    try:
        with safetensors.safe_open(path, "np") as file:
            stored = json.loads((file.metadata() or {})[_KEY])
            if stored["version"] > VERSION:
                raise ImpastoError(
                    f"{path} is in format version {stored['version']}, and this impasto reads up "
                    f"to {VERSION}. Upgrade impasto."
                )
            header = convert(stored, _Header)
            architecture = Architecture.from_json(header.design)
            partition = partition_from_json(header.cells)
            fields = {n: _field(file, n, architecture, device) for n in range(len(partition))}
        model = FieldModel(header.space, architecture, partition, fields)
        eye, target, up = np.array(header.framing)
        if not Framing(eye, target, up).is_sound:
            raise ValueError("its first view is impossible")
        offset = (read_sidecar(path) or header).offset
        crops = tuple(Region(np.reshape(faces, (-1, 4))) for faces in header.crops)
        return FieldFile(model, Framing(eye, target, unit(up)), offset, header.background, crops)
    except (
        safetensors.SafetensorError,
        zstandard.ZstdError,
        OSError,
        ValueError,
        KeyError,
        TypeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = cause_of(error)
        raise ImpastoError(f"Cannot read {path}: {cause}. Copy it or export it again.") from error


def _field(file: Any, cell: int, architecture: Architecture, device: torch.device) -> Field:
    shape, side = architecture.shape, architecture.voxels

    def stored(name: str, kind: type, *size: int) -> NDArray[Any]:
        array: NDArray[Any] = file.get_tensor(f"{cell}.{name}")
        if array.dtype != kind or (size and array.shape != size) or not np.isfinite(array).all():
            raise ValueError(f"its array {cell}.{name} is damaged")
        return array

    arrays: dict[str, NDArray[Any]] = {
        name: stored(name, np.float16, *size).astype(np.float32)
        for name, size in architecture.parameter_sizes.items()
    }
    packed = stored("picks", np.uint8, -(-shape.probes * (shape.choices.bit_length() - 1) // 8))
    arrays["picks"] = unpack_picks(packed, shape.probes, shape.choices)
    stream = zstandard.ZstdDecompressor().stream_reader(stored("strides", np.uint8).tobytes())
    arrays["strides"] = np.frombuffer(stream.read(side**3 + 1), np.uint8).reshape((side,) * 3)
    return Field.from_tensors(
        architecture, {n: torch.tensor(a).to(device) for n, a in arrays.items()}
    )
