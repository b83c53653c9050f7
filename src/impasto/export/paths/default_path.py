"""A flight that suits the capture, by staying where its cameras were and looking where they did."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist
from scipy.special import softmax

from impasto.core.camera import Array, Camera, spread_indices
from impasto.core.framing import Framing
from impasto.export.paths.camera_path import CameraPath, path_through
from impasto.run.viewing.layout import Layout

WIDEST_GAP = np.radians(75)  # in a ring of cameras, that an orbit still crosses
BANDWIDTHS = np.radians([35, 25, 17, 12])  # that an orbit may average its cameras over
LEAST_KEYFRAMES = 24  # of a route that has as many cameras
MOST_CAMERAS = 2000  # that are compared in pairs
# These are fractions of the distance to the subject.
NEAR = 0.15  # to a camera
WIDEST_SWEEP, LEAST_SWEEP = 0.6, 0.01  # radii
JUMP = 1.0  # between two cameras, counting a radian of turn as one; beyond it they share little


def default_path(
    framing: Framing,
    layout: Layout,
    cameras: Sequence[Camera],
    lens: Camera,
    frames: int,
    fps: float,
) -> CameraPath:
    """Every frame has the size and focal length of `lens`. All but a roaming flight are loops."""
    size = lens.width, lens.height
    cameras = [cameras[index] for index in spread_indices(len(cameras), MOST_CAMERAS)]
    if layout is Layout.ROAMING and len(cameras) > 1:
        keyframes = _smoothed(_longest_stretch(cameras, framing.distance), framing, lens)
        return path_through(keyframes, framing.up, frames, fps, size, loop=False)
    phase, axes = np.linspace(0, 2 * np.pi, frames, endpoint=False), framing.axes()
    taken = cameras or [framing.camera(*size)]
    # From here on the target is the origin, z is up, and the first view is one unit away.
    eyes = (np.array([camera.eye for camera in taken]) - framing.target) @ axes.T / framing.distance
    forwards = np.array([camera.rotation[2] for camera in taken]) @ axes.T
    first = (framing.eye - framing.target) @ axes.T / framing.distance
    if layout is Layout.AROUND:
        places, sights = _orbit(eyes, forwards, phase)
    else:
        places, weights = _sweep(eyes, first, phase)
        # A survey's cameras face both ways along its rows, so their mean would have no heading.
        sights = np.tile(-first, (frames, 1)) if layout is Layout.ABOVE else weights @ forwards
    places, sights = framing.target + framing.distance * places @ axes, sights @ axes
    flown = [
        Camera.looking_at(place, place + sight, framing.up, lens.fy, *size)
        for place, sight in zip(places, sights, strict=True)
    ]
    return CameraPath(flown, fps)


def _orbit(eyes: Array, forwards: Array, phase: Array) -> tuple[Array, Array]:
    """Right round, or to and fro over the arc that has cameras. Angle zero is the first view's."""
    angles = np.arctan2(eyes[:, 0], -eyes[:, 1])
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
    turn = phase
    if len(eyes) > 1 and gaps.max() > WIDEST_GAP:
        middle = ordered[gaps.argmax()] + gaps.max() / 2 + np.pi
        turn = middle + 0.9 * (np.pi - gaps.max() / 2) * np.sin(phase)
    aims = eyes - forwards * (eyes * forwards).sum(axis=1, keepdims=True)  # nearest to the target
    known = np.column_stack([np.hypot(eyes[:, 0], eyes[:, 1]), eyes[:, 2], aims])
    # Of cameras on one side, those further off show more of the subject than close-ups do.
    distances = np.linalg.norm(eyes, axis=1).clip(1e-9)
    logits = np.cos(turn[:, None] - angles) / _bandwidth(angles, known) ** 2  # a von Mises kernel
    found = softmax(logits + 2 * np.log(distances), axis=1) @ known
    radius, height = found[:, 0], found[:, 1]
    places = np.column_stack([radius * np.sin(turn), -radius * np.cos(turn), height])
    return places, found[:, 2:] - places


def _bandwidth(angles: Array, known: Array) -> float:
    """By cross-validation: the widest at which the others say nearly best where each camera is.

    So one walk round the subject is followed closely, and a dome of cameras gets a steady circle.
    """
    nearness = np.cos(angles[:, None] - angles) - 1e9 * np.eye(len(angles))
    guesses = np.array([softmax(nearness / width**2, axis=1) @ known for width in BANDWIDTHS])
    errors = np.median(np.linalg.norm(guesses - known, axis=2), axis=1)
    return float(BANDWIDTHS[np.argmax(errors <= 1.2 * errors.min() + 1e-6)])


def _sweep(eyes: Array, first: Array, phase: Array) -> tuple[Array, Array]:
    """An ellipse round the first view that keeps among the cameras, and their weights along it."""
    offsets = eyes - eyes.mean(axis=0)
    plane = np.linalg.eigh(offsets.T @ offsets)[1].T[[2, 1]]
    flat, circle = (eyes - first) @ plane.T, np.c_[np.sin(phase), np.cos(phase)]
    low, high = np.quantile(flat, [0.1, 0.9], axis=0)
    radii = np.minimum((high - low) / 2, WIDEST_SWEEP)
    outline = np.c_[np.sin(angles := np.linspace(0, 2 * np.pi, 64)), np.cos(angles)]
    while (gap := cdist(radii * outline, flat).min(axis=1).max()) > 2 * NEAR and radii.max() > NEAR:
        radii *= 0.9
    bandwidth = max(0.7 * gap, 0.25 * radii.max(), LEAST_SWEEP)
    weights = softmax(-cdist(radii * circle, flat, "sqeuclidean") / (2 * bandwidth**2), axis=1)
    # Cameras that stood in one place still get some parallax.
    across = np.array([[1, 0, 0], np.cross(first, [1, 0, 0])])
    return weights @ eyes + max(0, LEAST_SWEEP - radii.max()) * circle @ across, weights


def _longest_stretch(cameras: Sequence[Camera], distance: float) -> list[Camera]:
    """With no jump in it: in their own order, or from each to its nearest if that is no route."""
    poses = np.array([[*camera.eye / distance, *camera.rotation[2]] for camera in cameras])
    apart = cdist(poses, poses)
    given, nearest, free = list(range(len(cameras))), [0], apart.copy()
    for _ in given[1:]:
        free[:, nearest[-1]] = np.inf
        nearest.append(int(free[nearest[-1]].argmin()))
    steps, shortest = (apart[order[:-1], order[1:]] for order in (given, nearest))
    order, steps = (nearest, shortest) if steps.sum() > 3 * shortest.sum() else (given, steps)
    jumps = np.flatnonzero(steps > max(JUMP, 3 * np.median(steps)))
    return [cameras[index] for index in max(np.split(np.array(order), jumps + 1), key=len)]


def _smoothed(cameras: Sequence[Camera], framing: Framing, lens: Camera) -> list[Camera]:
    """Some of them, without the shake of the hand that held them, and enough to cut no corner."""
    taken, count = np.array([camera.eye for camera in cameras]), LEAST_KEYFRAMES
    while True:
        width = max(0.3, len(cameras) / count / 2)
        eyes = gaussian_filter1d(taken, width, axis=0, mode="nearest")
        if count >= len(cameras) or cdist(eyes, taken).min(axis=1).max() < NEAR * framing.distance:
            break
        count *= 2
    axes = gaussian_filter1d([camera.rotation for camera in cameras], width, axis=0, mode="nearest")
    chosen = np.linspace(0, len(cameras) - 1, min(count, len(cameras))).round().astype(int)
    view = lens.fy, lens.width, lens.height
    return [Camera.looking_at(eyes[i], eyes[i] + axes[i, 2], -axes[i, 1], *view) for i in chosen]
