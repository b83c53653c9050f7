"""Turns masked parts of photos, and text if the model can, into unit vectors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from impasto.splat.language.models import FILES_ONLY, loading, pretrained

USUAL_SIDE = 224
MARGIN = 0.1  # around a mask, of its longer side
SURROUNDINGS = 0.5  # the grey that replaces all else
LEAST_LOGIT = -5.0  # a cut-out and a few words score far below a photo and its caption
_CROPS_AT_ONCE = 8


class Encoder:
    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self._device = name, device
        with loading(name, "encoder", with_processor=True) as (transformers, folder):
            self._model = pretrained(transformers.AutoModel, folder, device)
            if self._model.main_input_name != "pixel_values" and not self.reads_text:
                raise ValueError("it does not encode images")
            processor = transformers.ImageProcessingMixin
            settings = processor.get_image_processor_dict(folder, **FILES_ONLY)[0]
            self._mean, self._deviation = (
                torch.tensor(settings[key])[:, None, None] for key in ("image_mean", "image_std")
            )
            size = settings.get("crop_size") or settings.get("size") or USUAL_SIDE
            self._side = size if isinstance(size, int) else size.get("height") or USUAL_SIDE
            self.width = self._of_images(torch.zeros(1, 3, self._side, self._side)).shape[1]
            if self.reads_text:  # so that a fault shows before the long work, and not after it
                self._tokeniser = transformers.AutoTokenizer.from_pretrained(folder, **FILES_ONLY)
                self.of_texts(["a"])

    @property
    def reads_text(self) -> bool:
        return all(hasattr(self._model, f"get_{kind}_features") for kind in ("text", "image"))

    @property
    def least_cosine(self) -> float:
        """That a match must have. SigLIP scores a pair by itself; CLIP only against others."""
        if getattr(self._model, "logit_bias", None) is None:
            return -1.0
        return float((LEAST_LOGIT - self._model.logit_bias) / self._model.logit_scale.exp())

    def of_masks(self, image: Tensor, numbers: Tensor) -> Tensor:
        """[M, F] on the host, for the masks that `numbers` [levels, H, W] counts from zero."""
        masks = ((numbers == number).any(dim=0) for number in range(int(numbers.max()) + 1))
        crops = [cropped(image, mask, self._side) for mask in masks] or [image[:, :1, :1]]
        batches = torch.stack([c.expand(3, self._side, self._side) for c in crops])
        features = [self._of_images(part) for part in batches.split(_CROPS_AT_ONCE)]
        return torch.cat(features)[: int(numbers.max()) + 1]

    def of_texts(self, texts: Sequence[str]) -> Tensor:
        """[T, F] on the host."""
        # SigLIP reads its last position, and learned with all of them filled.
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._tokeniser(
            [text.lower() for text in texts],
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        return _unit(self._model.get_text_features(input_ids=tokens["input_ids"].to(self._device)))

    def _of_images(self, images: Tensor) -> Tensor:
        encode = self._model.get_image_features if self.reads_text else self._model
        return _unit(
            encode(pixel_values=((images - self._mean) / self._deviation).to(self._device))
        )


def cropped(image: Tensor, mask: Tensor, side: int) -> Tensor:
    """What the mask holds, in the middle of a plain square."""
    if not mask.any():
        return torch.full((3, side, side), SURROUNDINGS)
    places = mask.nonzero()
    (top, left), (bottom, right) = places.amin(0).tolist(), (places.amax(0) + 1).tolist()
    part = image.where(mask, SURROUNDINGS)[:, top:bottom, left:right]
    length = round((1 + 2 * MARGIN) * max(part.shape[1:]))
    across, down = length - part.shape[2], length - part.shape[1]
    square = pad(part, (across // 2, -(-across // 2), down // 2, -(-down // 2)), value=SURROUNDINGS)
    scaled: Tensor = interpolate(square[None], (side, side), mode="bicubic", antialias=True)
    return scaled[0].clamp_(0, 1)


def _unit(output: Any) -> Tensor:
    if not isinstance(output, Tensor):
        pooled = getattr(output, "pooler_output", None)
        output = output.last_hidden_state[:, 0] if pooled is None else pooled
    return normalize(output.flatten(1).float(), dim=1).cpu()
