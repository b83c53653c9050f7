"""Scores any Scene against photos."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from torch import Tensor

from impasto.core.protocols import RenderOptions, Scene, ViewSource
from impasto.core.view import Colour, psnr_of
from impasto.ops.reference.similarity import WINDOW_RADIUS, ssim_map
from impasto.train.pictures import comparison_sheet, save_picture, sheet_name


@dataclass(frozen=True)
class ViewScore:
    name: str
    width: int
    height: int
    psnr: float
    ssim: float


@dataclass(frozen=True)
class Evaluation:
    split: Literal["test", "train"]
    per_view: tuple[ViewScore, ...]
    gaussians: int | None  # for a scene that is made of them
    sheets: Path | None

    @property
    def psnr(self) -> float:
        return fmean(view.psnr for view in self.per_view)

    @property
    def ssim(self) -> float:
        return fmean(view.ssim for view in self.per_view)

    def to_json(self) -> dict[str, Any]:
        return {
            "psnr": self.psnr,
            "ssim": self.ssim,
            "views": len(self.per_view),
            "split": self.split,
            **({} if self.gaussians is None else {"gaussians": self.gaussians}),
            "per_view": [vars(view) for view in self.per_view],
        }


def mean_ssim(image: Tensor, photo: Tensor) -> float:
    """Over the windows that lie wholly inside the image, if there are any."""
    similarity = ssim_map(image.double(), photo.double())
    inner = similarity[:, WINDOW_RADIUS:-WINDOW_RADIUS, WINDOW_RADIUS:-WINDOW_RADIUS]
    return (inner if math.prod(inner.shape) else similarity).mean().item()


def score_views(
    scene: Scene, views: ViewSource, background: Colour, sheets: Path | None
) -> tuple[ViewScore, ...]:
    scores = []
    for index in range(len(views.cameras)):
        view = views.view(index)
        camera, photo = view.camera, view.over(background)
        image = scene.render(camera, RenderOptions(background)).colour.clamp(0, 1).cpu()
        psnr = psnr_of((image - photo).double().square().mean().item())
        scores.append(
            ViewScore(view.name, camera.width, camera.height, psnr, mean_ssim(image, photo))
        )
        if sheets is not None:
            save_picture(sheets / sheet_name(index, view.name), comparison_sheet(photo, image))
    return tuple(scores)
