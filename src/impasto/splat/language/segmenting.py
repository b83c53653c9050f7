"""Cuts a photo into masks at three granularities, with SAM 2."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from impasto.splat.language.effort import Effort
from impasto.splat.language.models import loading, pretrained

LEVELS = ("subpart", "part", "whole")
NONE = -1  # in an image of mask numbers

LEAST_QUALITY = 0.6  # the overlap with the truth that SAM predicts
LEAST_STABILITY = 0.8  # the area at a logit of +1, over that at −1
SAME_MASK = 0.8  # overlap
LEAST_AREA = 6e-4  # of the photo

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PROMPTS_AT_ONCE = 16


class Segmenter:
    def __init__(self, name: str, effort: Effort, device: torch.device) -> None:
        self._effort, self._device = effort, device
        with loading(name, "segmenter") as transformers:
            stored = transformers.PreTrainedConfig.get_config_dict(name)[0]
            if not str(stored.get("model_type")).startswith("sam2"):
                raise ValueError("it is not a SAM 2 model")
            config, side = transformers.Sam2Config.from_pretrained(name), effort.segmenter_side
            config.prompt_encoder_config.image_size = side
            config.vision_config.backbone_feature_sizes = [[side // n] * 2 for n in (4, 8, 16)]
            self._model = pretrained(transformers.Sam2Model, name, device, config=config)

    def masks(self, image: Tensor) -> Tensor:
        """From [3, H, W] in [0, 1] to int16 [3 levels, H, W]. A mask has one number in them all."""
        logits, qualities = map(torch.cat, zip(*self._proposals(image), strict=True))
        return numbered(logits, qualities, (image.shape[1], image.shape[2]), self._effort.masks)

    def _proposals(self, image: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Three masks' logits [P, 3, h, w] and qualities [P, 3] for each point of a grid."""
        side, (height, width) = self._effort.segmenter_side, image.shape[1:]
        mean, deviation = (torch.tensor(n)[:, None, None] for n in (_MEAN, _DEVIATION))
        square = interpolate(image[None], (side, side), mode="bilinear", antialias=True)
        embeddings = self._model.get_image_embeddings(
            ((square - mean) / deviation).to(self._device)
        )
        spacing = math.sqrt(width * height / self._effort.prompts)
        counts = (max(1, round(length / spacing)) for length in (width, height))
        grid = torch.cartesian_prod(*((torch.arange(n) + 0.5) * side / n for n in counts))
        for points in grid.to(self._device).split(_PROMPTS_AT_ONCE):
            found = self._model(input_points=points[None, :, None], image_embeddings=embeddings)
            yield found.pred_masks[0], found.iou_scores[0]


def numbered(logits: Tensor, qualities: Tensor, size: tuple[int, int], most: int) -> Tensor:
    """A point's smallest good mask is a subpart, its largest a whole, and its best a part."""
    areas = (logits > 0).float().mean(dim=(2, 3))
    stability = (logits > 1).sum(dim=(2, 3)) / (logits > -1).sum(dim=(2, 3)).clamp(min=1)
    good = (qualities > LEAST_QUALITY) & (stability > LEAST_STABILITY) & (areas > LEAST_AREA)
    scores = qualities * stability * good
    choices = [areas.where(good, 2).argmin(1), scores.argmax(1), areas.where(good, 0).argmax(1)]
    chosen = (torch.stack(choices) + 3 * torch.arange(len(good)).to(choices[0]))[:, good.any(dim=1)]
    logits, areas = logits.flatten(0, 1), areas.flatten()
    stands_for = _without_repeats(logits > 0, scores.flatten(), chosen.unique(), most)

    numbers = {mask: n for n, mask in enumerate(sorted(set(stands_for.values())))}
    images = torch.full((len(LEVELS), *size), NONE, dtype=torch.int16, device=logits.device)
    for level, (image, own) in enumerate(zip(images, chosen.tolist(), strict=True)):
        kept = {stands_for[mask] for mask in own if mask in stands_for}
        # Where masks overlap, the whole level shows the larger and the others the smaller.
        for mask in sorted(kept, key=lambda m: float(areas[m]), reverse=level < len(LEVELS) - 1):
            inside = interpolate(logits[mask][None, None], size, mode="bilinear")[0, 0] > 0
            image.masked_fill_(inside, numbers[mask])
    return images.cpu()


def _without_repeats(masks: Tensor, scores: Tensor, chosen: Tensor, most: int) -> dict[int, int]:
    """For each of the chosen, the best mask that is nearly the same, among the `most` best."""
    chosen = chosen[scores[chosen].argsort(descending=True, stable=True)]
    flat = masks[chosen].flatten(1).float()
    shared, sizes = flat @ flat.T, flat.sum(dim=1)
    same = (shared > SAME_MASK * (sizes[:, None] + sizes - shared)).tolist()
    kept: list[int] = []
    stands_for, names = {}, chosen.tolist()
    for place, name in enumerate(names):
        twin = next((other for other in kept if same[place][other]), None)
        if twin is None and len(kept) < most:
            kept.append(twin := place)
        if twin is not None:
            stands_for[name] = names[twin]
    return stands_for
