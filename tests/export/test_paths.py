import json

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from impasto import Camera, ImpastoError
from impasto.core.protocols import Render
from impasto.export.camera_path import path_through, path_to_json, read_path
from impasto.export.default_path import default_path
from impasto.train.survey import Layout, survey

UP, SIZE, NO_OFFSET = np.array([0.0, 0, 1]), (64, 36), (0, 0, 0)


def camera(eye, target=(0, 0, 0), up=UP):
    return Camera.looking_at(eye, target, up, 50, *SIZE)


def ring(degrees):
    return [camera((4 * np.sin(a), -4 * np.cos(a), 1)) for a in np.radians(degrees)]


class Wall:
    """Four away, wherever a camera looks."""

    up = UP

    def render(self, camera, options):
        return Render(None, None, torch.full((camera.height, camera.width), 4.0))


def flight(cameras):
    found = survey(cameras, Wall())
    path = default_path(found.framing, found.layout, cameras, 120, 30, SIZE)
    eyes = np.array([camera.eye for camera in path.cameras])
    steps = np.diff(eyes, axis=0)
    assert np.abs(np.diff(steps, axis=0)).max() < 0.5 * np.abs(steps).max()  # no jolt
    assert all(
        abs(camera.rotation[0] @ UP) < 1e-3 and camera.rotation[1] @ UP < 0
        for camera in path.cameras
    )
    return found.layout, eyes


@pytest.mark.parametrize(("first", "last"), [(-180, 165), (100, 260)])
def test_an_orbit_keeps_to_the_arc_that_was_photographed(first, last):
    layout, eyes = flight(ring(range(first, last + 1, 15)))
    angles = (np.degrees(np.arctan2(eyes[:, 0], -eyes[:, 1])) - first) % 360
    assert layout is Layout.AROUND
    np.testing.assert_allclose(np.c_[np.hypot(*eyes.T[:2]), eyes[:, 2]] - [4, 1], 0, atol=1e-6)
    assert 0.8 * (last - first) < np.ptp(angles) < last - first + 15


def test_forward_facing_cameras_get_a_sweep_among_them():
    layout, eyes = flight(
        [camera((x, 0, z), (x, 1, z)) for x in (-1, 0, 1) for z in (-0.3, 0, 0.3)]
    )
    assert layout is Layout.FACING
    np.testing.assert_allclose(np.abs(eyes).max(axis=0), [1, 0, 0.3], atol=1e-6)


def test_a_survey_from_the_air_is_circled_at_a_slant():
    layout, eyes = flight(
        [camera((x, y, 4), (x, y, 0), (0, 1, 0)) for x in (-5, 0, 5) for y in (-5, 0, 5)]
    )
    assert layout is Layout.ABOVE
    np.testing.assert_allclose(np.degrees(np.arctan2(eyes[:, 2], np.hypot(*eyes.T[:2]))), 50)


def test_a_walk_straight_ahead_is_followed():
    layout, eyes = flight([camera((0, y, 1), (0, y + 1, 1)) for y in range(30)])
    assert layout is Layout.ROAMING and np.ptp(eyes[:, 1]) > 25


def test_cameras_that_look_outwards_are_followed():
    cameras = [camera(c.eye, c.eye * [2, 2, 1]) for c in ring(range(0, 360, 6))]
    layout, eyes = flight(cameras)
    assert layout is Layout.ROAMING
    np.testing.assert_allclose(np.hypot(*eyes.T[:2]), 4, atol=0.1)


@pytest.mark.parametrize("loop", [False, True])
def test_a_path_passes_through_its_keyframes_and_survives_its_file(tmp_path, loop):
    keys, origin = ring([0, 100, 200]), (5e6, 0, -3e5)
    path = path_through(keys, 30 if loop else 21, 24, SIZE, loop=loop)
    (tmp_path / "a.json").write_bytes(path_to_json(path, origin))
    read = read_path(tmp_path / "a.json", origin, None, pytest.fail)
    assert read.fps == pytest.approx(24)
    for ours, key in zip(read.cameras[::10], keys, strict=True):
        np.testing.assert_allclose(ours.camera_from_world, key.camera_from_world, atol=1e-8)
        assert (ours.fy, ours.width) == (pytest.approx(50), 64)


def nerfstudio_path(folder, matrix, **changes):
    entry = {"camera_to_world": np.ravel(matrix).tolist(), "fov": 90}
    fields = {"render_width": 64, "render_height": 36, "seconds": 0.5, "camera_path": [entry]}
    (folder / "camera_path.json").write_text(json.dumps(fields | changes), "utf-8-sig")
    return folder / "camera_path.json"


@pytest.mark.parametrize("applied", [None, np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]])])
def test_nerfstudios_normalisation_is_undone(tmp_path, applied):
    truth, notes = camera((1, -4, 2)), []
    pose = np.vstack([np.c_[truth.rotation.T * [1, -1, -1], truth.eye], [0, 0, 0, 1]])
    assert read_path(nerfstudio_path(tmp_path, pose), NO_OFFSET, applied, notes.append).fps == 2
    assert "dataparser_transforms.json" in notes[0]

    # nerfstudio orients the poses that it reads, and records that after the transform they had.
    orienting = np.c_[Rotation.from_rotvec([0.3, 1, -2]).as_matrix(), [1, 2, 3]]
    recorded = orienting if applied is None else orienting @ np.vstack([applied, [0, 0, 0, 1]])
    fields = {"transform": recorded.tolist(), "scale": 0.2}
    (tmp_path / "dataparser_transforms.json").write_text(json.dumps(fields))
    file = nerfstudio_path(tmp_path, orienting @ pose * [1, 1, 1, 0.2])
    (found,) = read_path(file, NO_OFFSET, applied, pytest.fail).cameras
    np.testing.assert_allclose(found.camera_from_world, truth.camera_from_world, atol=1e-12)
    assert found.fy == pytest.approx(18)


@pytest.mark.parametrize(
    ("matrix", "changes", "cause"),
    [
        (np.eye(4), {"camera_type": "equirectangular"}, "equirectangular"),
        (np.eye(4), {"camera_path": []}, "0 frames"),
        (np.eye(4), {"camera_path": [{}]}, "no 'camera_to_world'"),
        (np.eye(4), {"render_width": 10**6}, "1000000×36"),
        (np.eye(4), {"seconds": -1}, "a second"),
        (np.eye(4) * np.nan, {}, "impossible"),
        (np.eye(4) * [1, 2, 1, 1], {}, "not a rotation"),
    ],
)
def test_bad_paths_are_refused_with_their_cause(tmp_path, matrix, changes, cause):
    with pytest.raises(ImpastoError, match=f"camera_path.json.*{cause}"):
        read_path(nerfstudio_path(tmp_path, matrix, **changes), NO_OFFSET, None, print)
