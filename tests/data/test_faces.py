"""Panoramas and fisheye photos, as the pinhole faces that are trained on."""

import json
from dataclasses import replace

import numpy as np
import pytest

from impasto.data.faces import DOWN, faces_of
from impasto.data.images.tripod import with_tripods
from impasto.data.lens_projection import project
from impasto.data.lenses import LENS_MODELS, Lens
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from support import room
from support.other_tools import colmap_camera

CAMERA = room.walk(2)[1]
FISHEYES = [model for model in LENS_MODELS if model.n_focals and not model.perspective]
RAYS = np.random.default_rng(0).normal(size=(4000, 3))
RAYS /= np.linalg.norm(RAYS, axis=1, keepdims=True)


def capture_of(folder, cameras, pictures, **fields):
    frames = []
    for index, (camera, picture) in enumerate(zip(cameras, pictures, strict=True)):
        room.save(folder / f"{index}.png", picture)
        pose = np.linalg.inv(np.vstack([camera.camera_from_world, [0, 0, 0, 1]])) * [1, -1, -1, 1]
        frames.append({"file_path": f"{index}.png", "transform_matrix": pose.tolist()})
    (folder / "transforms.json").write_text(json.dumps({"frames": frames, **fields}))
    return read_capture(folder)


def views_of(capture, **options):
    return list(map(PhotoViews(capture.train, **options).view, range(len(capture.train))))


def error_of(view):
    errors = np.abs(view.pixels.permute(1, 2, 0).numpy() - 1.0 * room.photograph(view.camera)[0])
    return errors[view.opaque().numpy()].mean()


def shown(views):
    """Which of RAYS, in the axes of CAMERA, fall on a pixel that is not masked."""
    found = np.zeros(len(RAYS), bool)
    for view in views:
        pixels, _, inside = view.camera.pixels_of(CAMERA.eye + RAYS @ CAMERA.rotation)
        x, y = pixels[inside].astype(int).T
        found[inside] |= view.opaque().numpy()[y, x]
    return found


@pytest.mark.parametrize("resolution", [None, 100])
def test_a_panorama_keeps_all_but_its_nadir(tmp_path, resolution):
    capture = capture_of(
        tmp_path, [CAMERA], [room.panorama(CAMERA, 256)], camera_model="EQUIRECTANGULAR"
    )
    views = views_of(capture, resolution=resolution)
    assert len({view.name for view in views}) == 6 and max(map(error_of, views)) < 2.5
    from_below, found = np.degrees(np.arccos(RAYS[:, 1])), shown(views)
    assert found[from_below > 34].all() and not found[from_below < 29].any()


@pytest.mark.parametrize("degrees", [100, 150, 200])
def test_a_fisheye_keeps_its_whole_circle_and_nothing_beyond(tmp_path, degrees):
    picture, focal = room.fisheye(CAMERA, 320, degrees), 320 / np.radians(degrees)
    views = views_of(
        capture_of(tmp_path, [CAMERA], [picture], camera_model="OPENCV_FISHEYE", fl_x=focal)
    )
    assert max(map(error_of, views)) < 2.5
    share, found = np.degrees(np.arccos(RAYS[:, 2])) / (degrees / 2), shown(views)
    assert found[share < 0.93].mean() > 0.99 and not found[share > 1].any()


@pytest.mark.parametrize("model", FISHEYES, ids=lambda model: model.name)
def test_the_faces_of_each_model_cover_its_photo(model):
    terms = [0.5, 1.0] if model.name == "EUCM" else [0.02, *[0.001] * 11]
    parameters = [*[110, 113][: model.n_focals], 111, 97, *terms][: model.n_parameters]
    lens = Lens(model, 240, 180, tuple(parameters))
    pixels = np.random.default_rng(0).uniform(1, (239, 179), (2000, 2))
    rays = np.column_stack([colmap_camera(lens).cam_from_img(pixels), np.ones(len(pixels))])
    np.testing.assert_allclose(project(lens, rays), pixels, atol=1e-3)
    covered = np.any([camera.pixels_of(rays)[2] for _, camera in faces_of(lens)], axis=0)
    assert covered.mean() > 0.99


def test_a_hand_that_reaches_past_the_nadir_is_masked_on_its_own_side(tmp_path):
    cameras = room.walk(6)
    pictures = [room.panorama(camera, 180) for camera in cameras]
    for picture in pictures:
        picture[130:, 60:100] = 250
    capture = with_tripods(capture_of(tmp_path, cameras, pictures, latlong=True))
    outline = np.array(next(p for p in capture.train if p.face.name == DOWN).tripod)
    assert (outline[12:20] > 50).all() and outline[30:].max() < 40
    assert max(map(error_of, views_of(replace(capture, train=capture.train[:6])))) < 4
