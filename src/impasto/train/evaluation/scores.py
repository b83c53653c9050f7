"""Scores any Scene against photos."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import pad

from impasto.core.errors import ImpastoError
from impasto.core.protocols import RenderOptions, Scene, ViewSource
from impasto.core.view import Colour, psnr_of
from impasto.ops.reference.similarity import WINDOW_RADIUS, ssim_map
from impasto.run.pictures import comparison_sheet, save_picture, sheet_name
from impasto.train.evaluation.exposure import ExposurePredictor
from impasto.train.evaluation.lpips import MIN_SIDE, Lpips


@dataclass(frozen=True)
class ViewScore:
    name: str
    width: int
    height: int
    psnr: float
    ssim: float
    psnr_corrected: float  # after the affine change of colours that best fits the photo
    lpips: float | None = None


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

    @property
    def psnr_corrected(self) -> float:
        return fmean(view.psnr_corrected for view in self.per_view)

    @property
    def lpips(self) -> float | None:
        values = [view.lpips for view in self.per_view if view.lpips is not None]
        return fmean(values) if len(values) == len(self.per_view) else None

    def to_json(self) -> dict[str, Any]:
        return {
            "psnr": self.psnr,
            "ssim": self.ssim,
            "psnr_corrected": self.psnr_corrected,
            **({} if self.lpips is None else {"lpips": self.lpips}),
            "views": len(self.per_view),
            "split": self.split,
            **({} if self.gaussians is None else {"gaussians": self.gaussians}),
            "per_view": [
                {n: v for n, v in vars(view).items() if v is not None} for view in self.per_view
            ],
        }


def mean_ssim(image: Tensor, photo: Tensor, counted: Tensor | None = None) -> float:
    """Over the windows about `counted` pixels that lie wholly inside the image, if any do."""
    similarity = ssim_map(image.double(), photo.double())
    counted = torch.ones(image.shape[1:], dtype=torch.bool) if counted is None else counted
    inner, within = torch.zeros_like(counted), (slice(WINDOW_RADIUS, -WINDOW_RADIUS),) * 2
    inner[within] = counted[within]
    return similarity[:, inner if inner.any() else counted].mean().item()


def colour_corrected(pixels: Tensor, wanted: Tensor) -> Tensor:
    """Pixels [3, N] under the affine map that brings them nearest to `wanted`, and clipped."""
    inputs = pad(pixels, (0, 0, 0, 1), value=1)
    matrix: Tensor = wanted @ inputs.T @ torch.linalg.pinv(inputs @ inputs.T, hermitian=True)
    return (matrix @ inputs).clamp_(0, 1)


def score_views(
    scene: Scene,
    views: ViewSource,
    background: Colour,
    sheets: Path | None,
    lpips: Lpips | None = None,
    exposure: ExposurePredictor | None = None,
) -> tuple[ViewScore, ...]:
    """Only what a view's mask leaves is scored. A view with nothing left is passed over."""
    scores = []
    for index in range(len(views.cameras)):
        view = views.view(index)
        if view.mask is not None and not view.mask.any():
            continue
        render = scene.render(view.camera, RenderOptions(background))
        image = (
            render.colour if exposure is None else exposure.exposed(render, view.camera, background)
        )
        image = image.clamp(0, 1).cpu()
        photo, size = view.target_for(image, background), (view.camera.width, view.camera.height)
        ours, theirs = (
            (a.flatten(1) if view.mask is None else a[:, view.mask]).double()
            for a in (image, photo)
        )
        psnr, corrected = (
            psnr_of((a - theirs).square_().mean().item())
            for a in (ours, colour_corrected(ours, theirs))
        )
        distance = lpips(image, photo, view.mask) if lpips and min(size) >= MIN_SIDE else None
        ssim = mean_ssim(image, photo, view.mask)
        scores.append(ViewScore(view.name, *size, psnr, ssim, corrected, distance))
        if sheets is not None:
            save_picture(sheets / sheet_name(index, view.name), comparison_sheet(photo, image))
    if not scores:
        raise ImpastoError("The masks leave nothing to score. Black marks what to ignore.")
    return tuple(scores)
