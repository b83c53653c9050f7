"""What limited a finished run, and how to capture better."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from impasto.core.camera import spread_indices, typical_coverage
from impasto.core.protocols import State, ViewSource
from impasto.data.checks.sharpness import sharpness
from impasto.train.distractors.method import MASKS
from impasto.train.evaluation.exposure import log_gains_in, vignetting_in

MOST_LINES = 3
THIN_COVERAGE = 15  # photos of a point
SHARPNESS_PHOTOS, BLURRED, MOST_BLURRED = 48, 0.65, 0.08  # of a sharp photo's; a share of photos
MOST_DISTRACTORS = 0.01  # of all the pixels
MOST_STOPS = 1.0  # between the darkest and the brightest photos, but for a few
_GAMMA = 2.2
_POSES, _POSE_SHIFT = "parts.corrections.pose.state", "parts.corrections.pose.shift"


def advice_on(views: ViewSource, state: State, left_out: int) -> tuple[str, ...]:
    """The most harmful first."""
    return tuple(islice(_findings(views, state, left_out), MOST_LINES)) or (
        "Nothing in the capture stood out as a limit. A longer run would add the most.",
    )


def _findings(views: ViewSource, state: State, left_out: int) -> Iterator[str]:
    photos, seeds, tensors = len(views.cameras), views.seed_points(), state.tensors
    if (
        seeds is not None
        and (seen := typical_coverage(views.cameras, seeds.positions)) < THIN_COVERAGE
    ):
        yield (
            f"Coverage is thin: a typical point is in at most {seen:.0f} photos. Take three "
            "times as many, in smaller steps and from more than one height."
        )
    if left_out:
        yield (
            f"{left_out} of the photos could not be used. Overlap each with the last by two "
            "thirds, and do not edit them after posing."
        )
    blurred, share = _blurred(views)
    if share >= MOST_BLURRED:
        yield (
            f"About {share:.0%} of the photos are blurred, such as {blurred}. Move more slowly, or "
            "use more light and a faster shutter."
        )
    if MASKS in tensors and (masks := tensors[MASKS]).float().mean() >= MOST_DISTRACTORS:
        yield (
            f"Passers-by, shadows or other changes were left out of {masks.any(dim=(1, 2)).sum()} "
            f"of {photos} photos. Wait for a clear view, and keep your own shadow out of it."
        )
    if (log_gains := log_gains_in(state)) is not None:
        stops = _GAMMA / np.log(2) * np.ptp(np.quantile(log_gains.mean(axis=1), [0.05, 0.95]))
        if stops >= MOST_STOPS:
            yield f"Exposure varies by {stops:.1f} stops. Lock it and the white balance."
    if (stops := _GAMMA * np.log2(1 + max(vignetting_in(state).strengths))) >= MOST_STOPS:
        yield (
            f"The photos' corners are {stops:.1f} stops darker than their "
            "middles, which was corrected. A smaller aperture darkens them less."
        )
    if _POSES in tensors and tensors[_POSES].any() and tensors[_POSE_SHIFT] > 0:
        yield "The poses were slightly out, and were refined. `impasto prepare` may do better."


def _blurred(views: ViewSource) -> tuple[str, float]:
    """The name of the most blurred photo, and the share that are far softer than the sharp ones."""
    sample = map(views.view, spread_indices(len(views.cameras), SHARPNESS_PHOTOS))
    found = {view.name: value for view in sample if (value := sharpness(view.pixels)) is not None}
    if not found:
        return "", 0.0
    values = np.array([*found.values()])
    return min(found, key=found.__getitem__), float(
        np.mean(values < BLURRED * np.quantile(values, 0.75))
    )
