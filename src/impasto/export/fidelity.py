"""How like its original an export looks."""

from collections.abc import Sequence
from statistics import fmean

from torch import Tensor

from impasto.core.view import psnr_of

COMPARED_VIEWS = 8


def mean_psnr(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> float:
    """Over the views that differ at all, since one that shows nothing would score as perfect."""
    errors = [(a - b).square().mean().item() for a, b in zip(ours, theirs, strict=True)]
    return fmean([psnr_of(error) for error in errors if error] or [psnr_of(0)])
