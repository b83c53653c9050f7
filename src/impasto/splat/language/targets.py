"""Each view's masks and their features, kept on disk as they are made."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.files.atomic import atomic_write
from impasto.core.view import Colour, View
from impasto.splat.language.budget import EmbedBudget
from impasto.splat.language.encoding import Encoder
from impasto.splat.language.hub import REVISIONS
from impasto.splat.language.segmenting import NONE, Segmenter


class ViewMasks(NamedTuple):
    camera: Camera
    numbers: Tensor  # int16 [levels, H, W]
    features: Tensor  # [masks, F]


class MaskCache:
    """A file's name is a digest of all that went into it, so nothing stale is ever found, and
    another encoder finds the same masks."""

    def __init__(
        self, folder: Path, segmenter: str, encoder: str, budget: EmbedBudget, device: torch.device
    ) -> None:
        self._folder, self._budget, self._device = folder, budget, device
        self._segmenter_name, self.encoder = segmenter, Encoder(encoder, device)

    def of(self, view: View, background: Colour) -> ViewMasks:
        image, settings = view.over(background), astuple(replace(self._budget, views=0))
        numbers = self._kept(
            self._segmenter_name, [image], settings, lambda: self._segmenter.masks(image)
        )
        if view.mask is not None:
            numbers = numbers.where(view.mask, NONE)
        if view.has_alpha:
            numbers = numbers.where(view.opaque(), NONE)
        features = self._kept(
            self.encoder.name, [image, numbers], (), lambda: self.encoder.of_masks(image, numbers)
        )
        return ViewMasks(view.camera, numbers, features)

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self._segmenter_name, self._budget, self._device)

    def _kept(
        self, model: str, arrays: list[Tensor], settings: object, make: Callable[[], Tensor]
    ) -> Tensor:
        weights = sorted((p.name, p.stat().st_mtime_ns) for p in Path(model).glob("*.safetensors"))
        version = weights or REVISIONS.get(model, [])
        digest = hashlib.blake2s(repr((model, version, settings)).encode(), digest_size=12)
        for array in arrays:
            digest.update(repr(array.shape).encode() + array.numpy().tobytes())
        path = self._folder / f"{digest.hexdigest()}.safetensors"
        with suppress(OSError, KeyError, safetensors.SafetensorError):
            return safetensors.torch.load(path.read_bytes())["values"]
        made = make().contiguous()
        with atomic_write(path) as file:
            file.write(safetensors.torch.save({"values": made}))
        return made
