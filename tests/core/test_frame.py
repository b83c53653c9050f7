import numpy as np
import pytest

from impasto.core.camera import Camera
from impasto.core.view import SeedPoints
from impasto.core.world_frame import WorldFrame

TURNS = np.linspace(0, 2 * np.pi, 12, endpoint=False)
RING = np.stack([2 * np.cos(TURNS), 2 * np.sin(TURNS), 0 * TURNS], axis=1)


def looking(eye, target, up=(0, 0, 1)):
    return Camera.looking_at(eye, target, up, 50, 64, 48)


def test_an_ordinary_capture_keeps_its_coordinates():
    frame = WorldFrame.around([looking(eye + 30, (30, 30, 29)) for eye in RING], None)
    assert frame.origin == (0, 0, 0)
    assert frame.near == pytest.approx(0.022)


def test_a_distant_capture_gets_a_round_origin():
    centre = np.array([512_345.6, 5_000_004.3, 12.7])
    frame = WorldFrame.around([looking(centre + eye, centre) for eye in RING], None)
    assert frame.origin == (512_350, 5_000_000, 10)


@pytest.mark.parametrize(
    "cameras",
    [
        [looking(eye, (0, 0, -1)) for eye in RING[:5]],  # part of an orbit, looking down
        [looking((x, 0, 0), (x, 1, 0)) for x in range(3)],  # facing forward
        [looking(eye, eye - (0, 0, 1), up=eye) for eye in RING],  # a drone
    ],
)
def test_up_is_found(cameras):
    assert WorldFrame.around(cameras, None).up == pytest.approx((0, 0, 1), abs=0.03)


def test_one_viewpoint_takes_its_extent_from_the_points():
    seeds = SeedPoints(np.array([[1.0, 8, 0]]), np.zeros((1, 3), np.uint8))
    assert WorldFrame.around([looking((1, 1, 0), (1, 2, 0))], seeds).extent == pytest.approx(7)
