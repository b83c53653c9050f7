import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from impasto.core.camera import Camera, distinct_poses, spread_cameras
from impasto.core.view import View
from support.scenes import lens_for

CAMERA = lens_for(70, 45).camera
POINTS = np.random.default_rng(0).normal(size=(50, 3)) / 2


def test_x_is_right_and_y_is_down():
    camera = Camera.looking_at((0, -2, 0), (0, 0, 0), (0, 0, 1), 100, 60, 40)
    pixels, depths, inside = camera.pixels_of(np.array([[0.2, 0, 0.1], [0, -3, 0], [1, 0, 0]]))
    assert pixels[0] == pytest.approx([40, 15]) and depths[0] == pytest.approx(2)
    assert inside.tolist() == [True, False, False]


def test_rays_lead_back_to_the_points():
    pixels, depths, _ = CAMERA.pixels_of(POINTS)
    assert CAMERA.eye + CAMERA.rays_through(pixels) * depths[:, None] == pytest.approx(POINTS)


@pytest.mark.parametrize(("left", "top"), [(0, 0), (1, 0), (2, 2)])
def test_a_strided_view_keeps_each_pixel_on_its_ray(left, top):
    places = torch.stack(torch.meshgrid(torch.arange(70), torch.arange(45), indexing="xy"))
    view = View("", CAMERA, places, places[0] > 9).strided(3, left, top)
    assert view.pixels.shape[1:] == (view.camera.height, view.camera.width)
    assert torch.equal(view.mask, view.pixels[0] > 9)
    own, whole = np.array([[5.5, 7.5]]), view.pixels[None, :, 7, 5].numpy() + 0.5
    assert view.camera.rays_through(own) == pytest.approx(CAMERA.rays_through(whole))


def test_resizing_scales_each_axis_by_its_own_ratio():
    small = CAMERA.within(20)
    assert (small.width, small.height) == (20, 13)
    expected = CAMERA.pixels_of(POINTS)[0] * [20 / 70, 13 / 45]
    assert small.pixels_of(POINTS)[0] == pytest.approx(expected)
    assert CAMERA.within(500).width == 70


def test_a_moved_origin_and_json_change_no_pixel():
    origin = np.array([3.0, -4, 5])
    moved = Camera.from_json(json.loads(json.dumps(CAMERA.relative_to(origin).to_json())))
    assert moved.pixels_of(POINTS - origin)[0] == pytest.approx(CAMERA.pixels_of(POINTS)[0])


def test_a_few_of_a_rigs_photos_cover_its_times_and_its_cameras():
    rig = [Camera.looking_at((x, 0, -4), (0, 0, 0), (0, -1, 0), 9, 9, 9) for x in range(8)]
    photos = [replace(camera, time=time) for camera in rig for time in range(16)]
    chosen = spread_cameras(photos, 8)
    assert [camera.time for camera in chosen] == list(range(0, 16, 2))
    assert len(distinct_poses(photos)) == 8 and len(distinct_poses(chosen)) > 3
