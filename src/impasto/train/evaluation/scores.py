"""Scores any Scene against photos."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch
from torch import Tensor

from impasto.core.errors import ImpastoError
from impasto.core.protocols import RenderOptions, Scene, ViewSource
from impasto.core.view import Colour, psnr_of
from impasto.ops.reference.similarity import WINDOW_RADIUS, ssim_map
from impasto.run.pictures import comparison_sheet, save_picture, sheet_name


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


def mean_ssim(image: Tensor, photo: Tensor, counted: Tensor | None = None) -> float:
    """Over the windows about `counted` pixels that lie wholly inside the image, if any do."""
    similarity = ssim_map(image.double(), photo.double())
    counted = torch.ones(image.shape[1:], dtype=torch.bool) if counted is None else counted
    inner, within = torch.zeros_like(counted), (slice(WINDOW_RADIUS, -WINDOW_RADIUS),) * 2
    inner[within] = counted[within]
    return similarity[:, inner if inner.any() else counted].mean().item()


def score_views(
    scene: Scene, views: ViewSource, background: Colour, sheets: Path | None
) -> tuple[ViewScore, ...]:
    """Only what a view's mask leaves is scored. A view with nothing left is passed over."""
    scores = []
    for index in range(len(views.cameras)):
        view = views.view(index)
        if view.mask is not None and not view.mask.any():
            continue
        image = scene.render(view.camera, RenderOptions(background)).colour.clamp(0, 1).cpu()
        photo, size = view.target_for(image, background), (view.camera.width, view.camera.height)
        errors = (image - photo).double().square()
        psnr = psnr_of((errors if view.mask is None else errors[:, view.mask]).mean().item())
        scores.append(ViewScore(view.name, *size, psnr, mean_ssim(image, photo, view.mask)))
        if sheets is not None:
            save_picture(sheets / sheet_name(index, view.name), comparison_sheet(photo, image))
    if not scores:
        raise ImpastoError("The masks leave nothing to score. Black marks what to ignore.")
    return tuple(scores)
