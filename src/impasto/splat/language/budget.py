"""How much of the pretrained models' work a device can afford."""

from dataclasses import dataclass, replace

import torch

from impasto.core.options import EmbedOptions


@dataclass(frozen=True)
class EmbedBudget:
    views: int
    prompts: int  # points given to the segmenter, in each view
    masks: int  # the most that are kept of a view
    segmenter_side: int  # pixels of the square that it sees
    resolution: int  # of photos and masks, on the longer side

    @classmethod
    def of(cls, options: EmbedOptions, device: torch.device) -> "EmbedBudget":
        usual = ON_A_CPU if device.type == "cpu" else ON_A_GPU
        return replace(
            usual, views=options.views or usual.views, prompts=options.prompts or usual.prompts
        )


ON_A_CPU = EmbedBudget(views=20, prompts=192, masks=40, segmenter_side=512, resolution=512)
ON_A_GPU = EmbedBudget(views=120, prompts=1024, masks=160, segmenter_side=1024, resolution=1024)
