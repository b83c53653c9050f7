"""Cuts a photo into masks at three granularities, with SAM 2."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from impasto.splat.language.budget import EmbedBudget
from impasto.splat.language.models import FILES_ONLY, loading, pretrained

LEVELS = ("subpart", "part", "whole")
NONE = -1  # in an image of mask numbers

LEAST_QUALITY = 0.6  # the overlap with the truth that SAM predicts
LEAST_STABILITY = 0.77  # the area at a logit of +1, over that at −1
SAME_MASK = 0.8  # overlap
LEAST_AREA = 6e-4  # of the photo
BOX_COST = 10  # there is a box for every so many points
BOX_ROUNDS, BOX_MARGIN = 2, 0.06

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PROMPTS_AT_ONCE = 16


@dataclass(frozen=True)
class Proposals:
    logits: Tensor  # [..., h, w]
    qualities: Tensor  # [...]

    @cached_property
    def areas(self) -> Tensor:
        return (self.logits > 0).float().mean(dim=(-2, -1))

    @cached_property
    def stabilities(self) -> Tensor:
        sure, possible = ((self.logits > level).sum(dim=(-2, -1)) for level in (1, -1))
        return sure / possible.clamp(min=1)

    @property
    def scores(self) -> Tensor:
        return self.qualities * self.stabilities

    @property
    def good(self) -> Tensor:
        sound = (self.qualities > LEAST_QUALITY) & (self.stabilities > LEAST_STABILITY)
        return sound & (self.areas > LEAST_AREA)


class Segmenter:
    def __init__(self, name: str, budget: EmbedBudget, device: torch.device) -> None:
        self._budget, self._device = budget, device
        with loading(name, "segmenter") as (transformers, folder):
            stored = transformers.PreTrainedConfig.get_config_dict(folder, **FILES_ONLY)[0]
            if not str(stored.get("model_type")).startswith("sam2"):
                raise ValueError("it is not a SAM 2 model")
            config = transformers.Sam2Config.from_pretrained(folder, **FILES_ONLY)
            side = budget.segmenter_side
            config.prompt_encoder_config.image_size = side
            config.vision_config.backbone_feature_sizes = [[side // n] * 2 for n in (4, 8, 16)]
            self._model = pretrained(transformers.Sam2Model, folder, device, config=config)

    def masks(self, image: Tensor) -> Tensor:
        """From [3, H, W] in [0, 1] to int16 [3 levels, H, W]. A mask has one number in them all."""
        side, (height, width) = self._budget.segmenter_side, image.shape[1:]
        mean, deviation = (torch.tensor(n)[:, None, None] for n in (_MEAN, _DEVIATION))
        square = interpolate(image[None], (side, side), mode="bilinear", antialias=True)
        seen = self._model.get_image_embeddings(((square - mean) / deviation).to(self._device))
        spacing = math.sqrt(width * height / self._budget.prompts)
        counts = (max(1, round(length / spacing)) for length in (width, height))
        grid = torch.cartesian_prod(*((torch.arange(n) + 0.5) * side / n for n in counts))
        points = self._prompted(seen, "input_points", grid[:, None].to(self._device))
        return numbered(points, self._wholes(seen, points), (height, width), self._budget.masks)

    def _wholes(self, seen: list[Tensor], points: Proposals) -> Proposals:
        """From one point, a thing of many parts comes out large but ragged. The box around that
        brings it out clean."""
        masks = points.logits[~points.good] > -1
        distinct = _without_repeats(masks, masks.sum(dim=(1, 2)), self._budget.prompts // BOX_COST)
        masks = masks[sorted(set(distinct.values()))]
        if len(masks) == 0:
            return Proposals(points.logits[:0, 0], points.qualities[:0, 0])
        for _ in range(BOX_ROUNDS):
            found = self._prompted(seen, "input_boxes", self._budget.segmenter_side * _boxes(masks))
            best = torch.arange(len(masks), device=masks.device), found.scores.argmax(dim=1)
            wholes = Proposals(found.logits[best], found.qualities[best])
            masks = wholes.logits > 0
        return wholes

    def _prompted(self, seen: list[Tensor], kind: str, prompts: Tensor) -> Proposals:
        """Three masks for each prompt."""
        parts = prompts.split(_PROMPTS_AT_ONCE)
        found = [self._model(**{kind: part[None]}, image_embeddings=seen) for part in parts]
        logits = torch.cat([own.pred_masks[0] for own in found])
        return Proposals(logits, torch.cat([own.iou_scores[0] for own in found]))


def _boxes(masks: Tensor) -> Tensor:
    """[N, 4]: left, top, right and bottom as fractions, a little outside all but stray pixels."""
    ends = []
    for profile in (masks.sum(dim=1), masks.sum(dim=2)):
        passed = profile.cumsum(dim=1) / profile.sum(dim=1, keepdim=True).clamp(min=1)
        low, high = ((passed < share).float().mean(dim=1) for share in (0.005, 0.995))
        margin = BOX_MARGIN * (high - low)
        ends.append(torch.stack([low - margin, high + margin + 1 / profile.shape[1]], dim=1))
    return torch.stack(ends, dim=2).flatten(1).clamp(0, 1)


def numbered(points: Proposals, wholes: Proposals, size: tuple[int, int], most: int) -> Tensor:
    """A point's smallest good mask is a subpart, its largest a whole, and its best a part."""
    good, areas = points.good, points.areas
    choices = [areas.where(good, 2), -points.scores * good, -areas * good]
    chosen = torch.stack(choices).argmin(dim=2) + 3 * torch.arange(len(good), device=good.device)
    levels = chosen[:, good.any(dim=1)].tolist()
    levels[-1] += (good.numel() + wholes.good.nonzero()[:, 0]).tolist()
    logits = torch.cat([points.logits.flatten(0, 1), wholes.logits])
    areas = torch.cat([areas.flatten(), wholes.areas])
    # When there are too many, the small ones go first.
    priority = torch.cat([points.scores.flatten(), wholes.scores]) + areas
    names = sorted({mask for level in levels for mask in level})
    twins = _without_repeats(logits[names] > 0, priority[names], most)
    stands_for = {names[place]: names[twin] for place, twin in twins.items()}

    numbers = {mask: n for n, mask in enumerate(sorted(set(stands_for.values())))}
    images = torch.full((len(LEVELS), *size), NONE, dtype=torch.int16, device=logits.device)
    for level, (image, own) in enumerate(zip(images, levels, strict=True)):
        kept = {stands_for[mask] for mask in own if mask in stands_for}
        # Where masks overlap, the whole level shows the larger and the others the smaller.
        for mask in sorted(kept, key=lambda m: float(areas[m]), reverse=level < len(LEVELS) - 1):
            inside = interpolate(logits[mask][None, None], size, mode="bilinear")[0, 0] > 0
            image.masked_fill_(inside, numbers[mask])
    return images.cpu()


def _without_repeats(masks: Tensor, priority: Tensor, most: int) -> dict[int, int]:
    """For each mask, the best-ranked that is nearly the same, if it is among the first `most`."""
    flat = masks.flatten(1).float()
    shared, sizes = flat @ flat.T, flat.sum(dim=1)
    same = (shared > SAME_MASK * (sizes[:, None] + sizes - shared)).tolist()
    kept: list[int] = []
    stands_for = {}
    for mask in priority.argsort(descending=True, stable=True).tolist():
        twin = next((other for other in kept if same[mask][other]), None)
        if twin is None and len(kept) < most:
            kept.append(twin := mask)
        if twin is not None:
            stands_for[mask] = twin
    return stands_for
