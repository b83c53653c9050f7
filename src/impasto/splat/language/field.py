"""A run's language field, and its file."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import safetensors
import safetensors.torch
import torch
from msgspec import Struct
from torch import Tensor

from impasto.core.arrays.codes import CODE_WIDTH, MOST_ATOMS, Codes
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.files.schema import convert, to_builtins
from impasto.core.gaussians import Gaussians
from impasto.splat.language.linking import SIGNATURE
from impasto.splat.language.segmenting import LEVELS

VERSION = 1
_KEY = "impasto language"
_AGAIN = "Make it again with `impasto embed --overwrite`."


class _Header(Struct):
    version: int
    encoder: str
    reads_text: bool
    segmenter: str
    geometry: str


class LanguageLevel(NamedTuple):
    dictionary: Tensor  # [K, F + SIGNATURE]: an encoder's feature, then a signature
    support: Tensor  # [K]: how many other views agreed with each atom's masks
    codes: Codes

    @property
    def meanings(self) -> Tensor:
        return self.dictionary[:, :-SIGNATURE]


@dataclass(frozen=True)
class LanguageField:
    levels: tuple[LanguageLevel, ...]  # as in LEVELS
    encoder: str
    reads_text: bool
    segmenter: str
    geometry: str  # see `fingerprint`

    def of_rows(self, rows: Tensor) -> LanguageField:
        levels = (level._replace(codes=level.codes.of_rows(rows)) for level in self.levels)
        return replace(self, levels=tuple(levels))

    def save(self, path: Path) -> None:
        header = _Header(VERSION, self.encoder, self.reads_text, self.segmenter, self.geometry)
        tensors = {
            f"{name}.{part}": array.cpu().contiguous()
            for name, level in zip(LEVELS, self.levels, strict=True)
            for part, array in zip(_PARTS, (*level[:2], *level.codes), strict=True)
        }
        with atomic_write(path) as file:
            text = json.dumps(to_builtins(header))
            file.write(safetensors.torch.save(tensors, {_KEY: text}))

    @classmethod
    def load(cls, path: Path, gaussians: Gaussians) -> LanguageField:
        try:
            with safetensors.safe_open(path, "pt") as file:
                stored = json.loads((file.metadata() or {})[_KEY])
                if stored["version"] > VERSION:
                    raise ImpastoError(f"{path} is from a later impasto. Upgrade impasto.")
                header = convert(stored, _Header)
                if header.geometry != fingerprint(gaussians):
                    raise ImpastoError(f"The run has been trained since {path} was made. {_AGAIN}")
                arrays = [[file.get_tensor(f"{n}.{part}") for part in _PARTS] for n in LEVELS]
            levels = tuple(_level(gaussians, *parts) for parts in arrays)
            return cls(levels, header.encoder, header.reads_text, header.segmenter, header.geometry)
        except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            raise ImpastoError(f"Cannot read {path}: {error}. {_AGAIN}") from error


_PARTS = "dictionary", "support", "indices", "weights"


def fingerprint(gaussians: Gaussians) -> str:
    return hashlib.blake2s(gaussians.means.numpy(force=True).tobytes(), digest_size=12).hexdigest()


def _level(gaussians: Gaussians, *arrays: Tensor) -> LanguageLevel:
    dictionary, support, indices, weights = arrays
    atoms, size = len(dictionary), (len(gaussians.means), CODE_WIDTH)
    shaped = indices.shape == weights.shape == size and support.shape == (atoms,)
    named = indices.dtype == torch.int16 and bool(((indices >= 0) & (indices < atoms)).all())
    if not (shaped and named and atoms <= MOST_ATOMS and dictionary.ndim == 2):
        raise ValueError("its arrays do not fit together")
    device = gaussians.means.device
    codes = Codes(indices.to(device), weights.float().to(device))
    return LanguageLevel(dictionary.float().to(device), support.float().to(device), codes)
