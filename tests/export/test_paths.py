"""Default flights, and flights through keyframes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from impasto import Camera
from impasto.core.framing import FieldOfView
from impasto.core.protocols import Render
from impasto.export.paths.camera_path import CameraPath, glide
from impasto.export.paths.clearance import cleared
from impasto.export.paths.default_path import default_path
from impasto.run.viewing.layout import Layout, analyse_layout

UP, SIZE = np.array([0.0, 0, 1]), (64, 36)


def camera(eye, target=(0, 0, 0), up=UP):
    return Camera.looking_at(eye, target, up, 50, 48, 36)


def ring(degrees, radius=4, height=1):
    return [camera((radius * np.sin(a), -radius * np.cos(a), height)) for a in np.radians(degrees)]


def looking_down(places):
    """Every other one faces back, as the rows of a drone's survey do."""
    return [camera((x, y, 4), (x, y, 0), (0, (-1) ** n, 0)) for n, (x, y) in enumerate(places)]


class Wall:
    """Four away, wherever a camera looks."""

    up = UP

    def bounds(self):
        return np.array([[-20.0] * 3, [20.0] * 3])

    def render(self, camera, options):
        alpha = torch.ones(camera.height, camera.width)
        return Render(None, alpha, 4 * alpha)


class Ornament(Wall):
    def render(self, camera, options):
        alpha = torch.zeros(camera.height, camera.width)
        alpha[4:-4, 4:-4] = 1
        return Render(None, alpha, 4 * alpha)


def eyes_of(cameras):
    return np.array([camera.eye for camera in cameras])


def flown(cameras):
    found = analyse_layout(cameras, Wall())
    lens = found.framing.camera(*SIZE, found.field_of_view)
    return found.layout, default_path(found.framing, found.layout, cameras, lens, 120, 30).cameras


def flight(cameras):
    layout, path = flown(cameras)
    steps = np.diff(eyes_of(path), axis=0)
    assert np.abs(np.diff(steps, axis=0)).max() < 0.5 * np.abs(steps).max()  # no jolt
    assert all(
        abs(camera.rotation[0] @ UP) < 1e-9 and camera.rotation[1] @ UP < 0 for camera in path
    )
    assert all(camera.fx == pytest.approx(50 * 64 / 48) for camera in path)  # as wide as a photo
    return layout, eyes_of(path)


def straying(path, cameras):
    """The furthest that it gets from any of them, and in degrees from the nearest one's aim."""
    apart = cdist(eyes_of(path), eyes_of(cameras))
    cosines = [
        c.rotation[2] @ cameras[i].rotation[2] for c, i in zip(path, apart.argmin(1), strict=True)
    ]
    return apart.min(axis=1).max(), np.degrees(np.arccos(min(cosines)))


@pytest.mark.parametrize("size", [(1280, 720), (390, 844), (500, 500)])
def test_a_first_view_is_a_photos_own_and_no_wider_either_way(size):
    cameras = [
        camera(c.eye, (0.5 * (-1) ** n, 0, 0.3)) for n, c in enumerate(ring(range(0, 360, 20)))
    ]
    found = analyse_layout(cameras, Wall())
    first = found.framing.camera(*size, found.field_of_view)
    assert max(
        first.width / first.fx / (48 / 50), first.height / first.fy / (36 / 50)
    ) == pytest.approx(1)
    assert any(np.allclose(first.camera_from_world, c.camera_from_world) for c in cameras)


def test_a_thing_with_nothing_round_it_is_shown_whole_at_any_shape():
    found = analyse_layout(ring(range(0, 360, 20)), Ornament())
    phone, screen = (found.framing.camera(*s, found.field_of_view) for s in ((39, 84), SIZE))
    assert (phone.width / phone.fx, screen.height / screen.fy) == pytest.approx((48 / 50, 36 / 50))


def test_a_photo_that_is_off_its_axis_counts_for_its_narrower_side():
    angles = FieldOfView.within([replace(camera((0, 4, 0)), cx=20)])
    assert angles.horizontal == pytest.approx(2 * np.arctan(20 / 50))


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
    reach = np.abs(eyes).max(axis=0)
    assert 0.7 < reach[0] <= 1 and reach[1] < 1e-9 and 0.03 < reach[2] <= 0.3


def test_a_curved_walk_before_a_facade_is_followed_with_its_aim():
    cameras = ring(range(-36, 37, 4), height=-0.7)
    layout, path = flown(cameras)
    distance, degrees = straying(path, cameras)
    assert layout is Layout.FACING and np.ptp(eyes_of(path)[:, 0]) > 3
    assert distance < 0.15 and degrees < 2.5


def test_an_orbit_follows_cameras_that_rise_and_come_closer():
    turns = np.arange(0, 360, 6)
    waves = np.cos(np.radians(2 * turns))
    cameras = [ring([t], 4 + w, 1.5 + w)[0] for t, w in zip(turns, waves, strict=True)]
    layout, path = flown(cameras)
    assert layout is Layout.AROUND and straying(path, cameras)[0] < 0.35


def test_a_dome_of_cameras_gets_a_steady_circle():
    turns, rises = np.random.default_rng(0).uniform([0, 0.1], [360, 1.2], (200, 2)).T
    dome = [ring([t], 4 * np.cos(r), 4 * np.sin(r))[0] for t, r in zip(turns, rises, strict=True)]
    layout, eyes = flight(dome)
    assert layout is Layout.AROUND and np.ptp(eyes[:, 2]) < 0.5 and np.ptp(eyes[:, 0]) > 5.5


def test_a_steep_ring_is_still_orbited():
    layout, eyes = flight(ring(range(0, 360, 15), 1.5, 3.7))
    assert layout is Layout.AROUND
    np.testing.assert_allclose(np.ptp(eyes, axis=0), [3, 3, 0], atol=0.01)


GRID = [(x, y) for x in range(-5, 6) for y in range(-5, 6)]


@pytest.mark.parametrize("places", [GRID, [(x, y) for x, y in GRID if min(x, y) < -3]])
def test_a_survey_from_the_air_is_swept_from_among_its_cameras(places):
    cameras = looking_down(places)
    layout, eyes = flight(cameras)
    distance, degrees = straying(flown(cameras)[1], cameras)
    assert layout is Layout.ABOVE and np.ptp(eyes, axis=0).max() > 1
    assert distance < 0.75 and degrees == pytest.approx(5)
    np.testing.assert_allclose(eyes[:, 2], 4)


def test_an_orbit_eases_out_of_a_wall():
    class Room(Wall):
        def render(self, camera, options):
            """From beyond x = 3.5 there is only the back of a wall."""
            alpha = torch.ones(camera.height, camera.width)
            return Render(
                None,
                alpha,
                alpha * (0.1 if camera.eye[0] > 3.5 else 2 + np.linalg.norm(camera.eye)),
            )

    path = CameraPath(ring(np.arange(0, 360, 1.5), height=0), 30)
    eyes = eyes_of(cleared(path, Room(), np.zeros(3)).cameras)
    assert eyes[:, 0].max() < 3.5 and eyes[:, 0].min() == pytest.approx(-4)
    assert np.abs(np.diff(eyes, 2, axis=0)).max() < 0.01


def test_a_walk_straight_ahead_is_followed():
    layout, eyes = flight([camera((0, y, 1), (0, y + 1, 1)) for y in range(30)])
    assert layout is Layout.ROAMING and np.ptp(eyes[:, 1]) > 25


def test_cameras_that_look_outwards_are_followed():
    cameras = [camera(c.eye, c.eye * [2, 2, 1]) for c in ring(range(0, 360, 6))]
    layout, eyes = flight(cameras)
    assert layout is Layout.ROAMING
    np.testing.assert_allclose(np.hypot(*eyes.T[:2]), 4, atol=0.1)


def test_photos_in_no_order_are_put_in_one():
    cameras = [camera(c.eye, c.eye * [2, 2, 1]) for c in ring(range(0, 360, 3))]
    shuffled = [cameras[i] for i in np.random.default_rng(0).permutation(len(cameras))]
    path = flown(shuffled)[1]
    assert straying(path, cameras)[0] < 0.15 and np.ptp(eyes_of(path)[:, 0]) > 7


def test_a_flight_does_not_cross_from_one_walk_to_another():
    cameras = [camera((x, y, 1), (x, y + 1, 1)) for x, n in ((0, 10), (30, 40)) for y in range(n)]
    eyes = flight(cameras)[1]
    np.testing.assert_allclose(eyes[:, 0], 30)
    assert np.ptp(eyes[:, 1]) > 35


def rolled(key, degrees):
    turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    return replace(key, camera_from_world=turn @ key.camera_from_world)


LEVEL = [ring([turn], 4, height)[0] for turn, height in ((0, 0), (100, 5), (200, -1), (290, 8))]
DOWN = camera((0, 0, 4), up=(1, 1, 0))


def glided(keys, loop=False, up=UP):
    """Its rotations, 100 to a keyframe, once it is seen to meet each key with no jolt."""
    flight, steps = glide(keys, up, loop), 100 * (len(keys) - (not loop))
    path = [flight(share, 48, 36) for share in np.linspace(0, 1, steps + 1)]
    for ours, key in zip(path[::100], keys + keys[:loop], strict=True):
        np.testing.assert_allclose(ours.camera_from_world, key.camera_from_world, atol=1e-7)
    rotations = np.array([camera.rotation for camera in path])
    assert np.abs(np.diff(rotations, axis=0)).max() < 0.06
    assert np.abs(np.diff(rotations, 2, axis=0)).max() < 0.004
    return rotations


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize("keys", [LEVEL, [LEVEL[0], DOWN, LEVEL[2]]])
def test_a_glide_through_level_keyframes_stays_level(keys, loop):
    turn = Rotation.from_rotvec([0.3, 1, -2]).as_matrix()
    rotations = glided([key.moved(turn, np.zeros(3)) for key in keys], loop, turn @ UP)
    assert np.abs(rotations[:, 0] @ turn @ UP).max() < 1e-7


@pytest.mark.parametrize("degrees", [25, 90, 170])
def test_a_rolled_keyframe_is_met_and_rolls_only_its_own_stretches(degrees):
    rotations = glided([*LEVEL[:3], rolled(LEVEL[0], degrees)])
    assert np.abs(rotations[:201, 0] @ UP).max() < 1e-9


def test_a_barrel_roll_keeps_turning_one_way():
    ahead = [camera((0, y, 0), (0, y + 1, 0)) for y in range(4)]
    rotations = glided([rolled(key, 120 * n) for n, key in enumerate(ahead)])
    np.testing.assert_allclose(rotations[150], rolled(ahead[0], 180).rotation, atol=1e-9)
