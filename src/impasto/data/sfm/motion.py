"""Tells what stands still in a clip from what moves, by the matches between its frames."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree

from impasto.data.sfm.features import Features
from impasto.data.sfm.job import RawPhoto
from impasto.data.sfm.pairs import Pair

Matches = Mapping[Pair, NDArray[np.uint32]]

TOLERANCE, SLACK = 1.2e-3, 0.015  # of the longer side and of its length, by which a match may miss
CELLS = 24  # along that side
# A feature moves if its neighbours' matches miss this much more often than the frame's usually do.
NEIGHBOURS, MOST_MISSES = 12, 0.2
# Of a frame's more detailed blocks, the share that correlate: in a poor frame and a usual one.
LEAST_CORRELATION, LEAST_STAYED = 0.7, (0.15, 0.4)
MOST_FALSE = 0.35  # of the cells, whose match misses, in a pair that counts
_SIDE, _BLOCK = 640, 20  # pixels
_FEWEST = 16


def tolerance_of(photo: RawPhoto) -> float:
    return max(0.7, TOLERANCE * max(photo.width, photo.height))


def spread_out(positions: NDArray[np.float32], photo: RawPhoto) -> NDArray[np.intp]:
    """One from each cell, so that the background outvotes a subject with more texture."""
    cells = (positions * CELLS / max(photo.width, photo.height)).astype(int)
    return np.unique(cells[:, 0] * (CELLS + 1) + cells[:, 1], return_index=True)[1]


def is_fixed(frames: Sequence[Path]) -> bool:
    """Whether most of these frames have most of their detail just where their median has it.

    Pixels say this where a plain floor would give too few features.
    """
    details = np.array([_detail_of(path) for path in frames])
    median = np.median(details, axis=0)

    def by_block(image: NDArray[np.float32]) -> NDArray[np.float32]:
        size = tuple(max(1, side // _BLOCK) for side in image.shape[::-1])
        return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.float32).ravel()

    energies, stayed = by_block(median**2), []
    for detail in details:
        own = by_block(detail**2)
        correlations = by_block(detail * median) / np.sqrt(own * energies + 1e-6)
        stayed.append(np.mean(correlations[own >= np.median(own)] > LEAST_CORRELATION))
    return bool((np.quantile(stayed, [0.1, 0.5]) > LEAST_STAYED).all())


def _detail_of(path: Path) -> NDArray[np.float32]:
    with Image.open(path) as file:
        (small := file.convert("L")).thumbnail((_SIDE, _SIDE))
    grey = np.asarray(small, np.float32)
    return np.asarray(
        cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 2), np.float32
    )


def moving_features(
    photos: Sequence[RawPhoto], features: Sequence[Features], matches: Matches
) -> list[NDArray[np.bool_]]:
    """Those among matches that no epipolar geometry explains.

    Part of a moving thing always happens to follow the epipolar lines, and would pass for still.
    So a feature is judged along with its neighbours.
    """
    tried, missed = ([np.zeros(len(own.positions)) for own in features] for _ in range(2))
    for pair, rows in matches.items():
        ends = [features[index].positions[own] for index, own in zip(pair, rows.T, strict=True)]
        if (misses := _misses(ends[0], ends[1], photos[pair[0]])) is not None:
            for index, own in zip(pair, rows.T, strict=True):
                tried[index][own] += 1
                missed[index][own] += misses
    return [*map(_among_misses, photos, features, tried, missed)]


def _misses(
    first: NDArray[np.float32], second: NDArray[np.float32], photo: RawPhoto
) -> NDArray[np.bool_] | None:
    rows, tolerance = spread_out(first, photo), tolerance_of(photo)
    if len(rows) < _FEWEST or photo.panorama:
        return None
    fundamental, _ = cv2.findFundamentalMat(first[rows], second[rows], cv2.FM_RANSAC, tolerance)
    if fundamental is None or len(fundamental) != 3:
        return None
    lines = cv2.computeCorrespondEpilines(first, 1, fundamental)[:, 0]
    # A feature that has come a long way has also changed, and is placed less well.
    allowed = tolerance + SLACK * np.linalg.norm(first - second, axis=1)
    far: NDArray[np.bool_] = np.abs((lines[:, :2] * second).sum(axis=1) + lines[:, 2]) > allowed
    # Frames that are too far apart have mostly false matches, which say nothing of motion.
    return far if far[rows].mean() < MOST_FALSE else None


def _among_misses(
    photo: RawPhoto, features: Features, tried: NDArray[np.float64], missed: NDArray[np.float64]
) -> NDArray[np.bool_]:
    if len(matched := np.flatnonzero(tried)) <= NEIGHBOURS:
        return np.zeros(len(tried), bool)
    near = matched[KDTree(features.positions[matched]).query(features.positions, NEIGHBOURS)[1]]
    rates = missed[near].sum(axis=1) / tried[near].sum(axis=1)
    usual = np.median(rates[spread_out(features.positions, photo)])
    moving: NDArray[np.bool_] = rates > usual + MOST_MISSES
    return moving
