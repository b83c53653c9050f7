"""Optical flow from each photo to the next that was taken from about the same place."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.protocols import ViewSource, view_within
from impasto.core.sampling import pixels_of, sent
from impasto.core.system.libraries import require

SIDE, LEAST_SIDE = 320, 32  # pixels on the longer side, at most, and on the shorter
MOST_PHOTOS = 400  # that get one, which bounds the time and the memory
# Between the two photos: the turn, the shift in typical depths, and the count of moments.
MOST_TURN, MOST_SHIFT, MOST_MOMENTS = np.radians(12), 0.15, 3
MOST_MISMATCH = 0.08  # of the range of grey, between a pixel and where it has flowed to


class FlowErrors(NamedTuple):
    """Of some points. All are zero for one where the flow is not known."""

    pixels: Tensor  # [N, 2]: how far past the flow's end it lands
    lengths: Tensor  # [N]: of the flow
    scales: Tensor  # [N]: the pixels that a unit of length covers there


class Flow(NamedTuple):
    camera: Camera  # these two are at the size that it was computed at
    partner: Camera
    field: Tensor  # [H / 2, W / 2, 2], and NaN where it cannot be trusted

    def errors(self, means: Tensor, moved: Tensor) -> FlowErrors:
        """For points [N, 3] at the photo's time, and at its partner's."""
        (here, _), (there, depths) = pixels_of(means, self.camera), pixels_of(moved, self.partner)
        height, width = self.field.shape[:2]
        x, y = (here / 2).nan_to_num_(-1).floor_().clamp_(-1, SIDE).long().unbind(1)
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (depths > 0)
        field = self.field.to(means.device, non_blocking=True).flatten(0, 1)
        flow = field.index_select(0, (y * width + x) * inside).float()
        errors = there - here - flow
        known = inside & errors.sum(dim=1).isfinite()
        return FlowErrors(
            errors.where(known[:, None], 0),
            torch.hypot(*flow.unbind(1)).where(known, 0),
            (self.partner.fx / depths).where(known, 0),
        )

    def in_the_world(self, shifts: Tensor) -> Tensor:
        """From [N, 2], along the axes of the partner's image."""
        return shifts @ sent(self.partner.rotation[:2], shifts)


class Flows:
    """Each is computed when it is first asked for, by DIS (Kroeger et al., 2016)."""

    def __init__(self, views: ViewSource, depth: float) -> None:
        partners = partners_of(views.cameras, depth)
        self.are_usual = are_frames(views.cameras, partners)
        if partners:
            require("cv2")
        # At random, since every Nth could always be the same camera's.
        chosen = np.random.default_rng(0).permutation([*partners])[:MOST_PHOTOS].tolist()
        self._views, self._partners = views, {photo: partners[photo] for photo in chosen}
        self._kept: dict[int, Flow] = {}

    def of(self, photo: int) -> Flow | None:
        if photo in self._partners and photo not in self._kept:
            self._kept[photo] = self._computed(photo)
        return self._kept.get(photo)

    def _computed(self, photo: int) -> Flow:
        import cv2

        views = [view_within(self._views, own, SIDE) for own in (photo, self._partners[photo])]
        greys = [view.over((0.5, 0.5, 0.5)).mean(dim=0).numpy() for view in views]
        gain = 255 / max(1e-3, *(grey.max() for grey in greys))
        first, second = ((gain * grey).astype(np.uint8) for grey in greys)
        field = np.zeros((*first.shape, 2), np.float32)
        field = np.asarray(
            cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(first, second, field)
        )
        ends = field + np.indices(first.shape, np.float32)[::-1].transpose(1, 2, 0)
        mismatch = cv2.absdiff(first, cv2.remap(second, ends, None, cv2.INTER_LINEAR))
        field[cv2.blur(mismatch, (3, 3)) > 255 * MOST_MISMATCH] = np.nan
        kept = torch.from_numpy(field[::2, ::2].astype(np.float16))
        return Flow(views[0].camera, views[1].camera, kept)


def are_frames(cameras: Sequence[Camera], partners: Mapping[int, int]) -> bool:
    """Of video, and not each taken from somewhere else."""
    return 2 * len(partners) > len(cameras)


def partners_of(cameras: Sequence[Camera], depth: float) -> dict[int, int]:
    """The nearest in space at the first later moment that has one near enough, or else earlier."""
    moments = np.unique([camera.time for camera in cameras], return_inverse=True)[1]
    eyes = np.array([camera.eye for camera in cameras])
    sights = np.array([camera.rotation[2] for camera in cameras])
    sizes = np.array([(camera.width, camera.height) for camera in cameras])
    large = sizes.min(axis=1) * np.minimum(1, SIDE / sizes.max(axis=1)) >= LEAST_SIDE
    order, partners = np.argsort(moments, kind="stable"), {}
    reach = np.add.outer(moments, [-MOST_MOMENTS, MOST_MOMENTS + 1])
    for photo, (start, end) in enumerate(np.searchsorted(moments[order], reach)):
        others = order[start:end]
        gaps = moments[others] - moments[photo]
        shifts = np.linalg.norm(eyes[others] - eyes[photo], axis=1)
        near = (shifts < MOST_SHIFT * depth) & (sights[others] @ sights[photo] > np.cos(MOST_TURN))
        usable = near & (gaps != 0) & (sizes[others] == sizes[photo]).all(axis=1)
        if large[photo] and usable.any():
            partners[photo] = int(others[np.lexsort([shifts, np.abs(gaps), gaps < 0, ~usable])[0]])
    return partners
