"""camera_path.json, as our viewer, nerfstudio's or an editor saves it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from impasto import Camera, ExportOptions, ImpastoError, VideoOptions, api
from impasto.export.paths.camera_path import CameraPath, path_to_json
from impasto.export.paths.path_reader import read_path
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.file import SplatFile
from support.scenes import random_gaussians
from support.splat_files import write_splats

TRUTH = Camera.looking_at((1, -2, -4), (0, 0, 0), (0, -1, 0), 18, 64, 36)
POSE = np.vstack([np.c_[TRUTH.rotation.T * [1, -1, -1], TRUTH.eye], [0, 0, 0, 1]])
ORIENTING = np.c_[Rotation.from_rotvec([0.3, 1, -2]).as_matrix(), [1, 2, 3]]
SCALE = 0.2


@pytest.fixture(scope="module")
def opened(run):
    return OpenedScene.open(run)


def saved(folder, matrix=POSE, encoding="utf-8", **changes):
    entry = {"camera_to_world": np.ravel(matrix).tolist(), "fov": 90}
    fields = {"render_width": 64, "render_height": 36, "seconds": 0.5, "camera_path": [entry]}
    (folder / "camera_path.json").write_text(json.dumps(fields | changes), encoding)
    return folder / "camera_path.json"


def saved_by_nerfstudio(folder, recorded=ORIENTING, **changes):
    fields = {"transform": recorded.tolist(), "scale": SCALE}
    (folder / "dataparser_transforms.json").write_text(json.dumps(fields), "utf-8-sig")
    return saved(folder, ORIENTING @ POSE * [1, 1, 1, SCALE], **changes)


def assert_true(path):
    np.testing.assert_allclose(
        path.cameras[0].camera_from_world, TRUTH.camera_from_world, atol=1e-8
    )
    assert (path.cameras[0].fy, path.cameras[0].width, path.fps) == pytest.approx((18, 64, 2))


@pytest.mark.parametrize("rotation", [None, ORIENTING[:, :3]])
def test_ours_survives_its_file(opened, tmp_path, rotation):
    origin = (5e6, 0, -3e5)
    (file := tmp_path / "a.json").write_bytes(
        path_to_json(CameraPath([TRUTH], 2), origin, rotation=rotation)
    )
    assert_true(read_path(file, replace(opened, origin=origin, rotation=rotation)))


def test_a_runs_path_fits_its_upright_export(run, tmp_path):
    options = VideoOptions(path=saved(tmp_path, impasto=1))
    file = api.export(run, tmp_path / "a.ply", ExportOptions(upright=True)).path
    ours, theirs = (
        np.int16(Image.open(api.render(source, tmp_path / name, options).path / "frame_00000.png"))
        for source, name in ((run, "a"), (file, "b"))
    )
    assert np.abs(ours - theirs).mean() < 1 < 20 < ours.std()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_that_is_written_by_hand_must_say_where_it_is(opened, tmp_path, encoding):
    with pytest.raises(ImpastoError, match=r'dataparser_transforms\.json.*"impasto": 1'):
        read_path(saved(tmp_path, encoding=encoding), opened)
    assert_true(read_path(saved(tmp_path, encoding=encoding, impasto=1), opened))


@pytest.mark.parametrize("applied", [None, np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]])])
def test_nerfstudios_normalisation_is_undone(opened, tmp_path, applied):
    # nerfstudio orients the poses that it reads, and records that after the transform they had.
    recorded = ORIENTING if applied is None else ORIENTING @ np.vstack([applied, [0, 0, 0, 1]])
    run = replace(opened.run, manifest=replace(opened.run.manifest, applied_transform=applied))
    assert_true(read_path(saved_by_nerfstudio(tmp_path, recorded), replace(opened, run=run)))


def test_of_files_only_nerfstudios_own_fit_its_paths(tmp_path):
    file = write_splats(tmp_path / "a.ply", SplatFile(random_gaussians(50)))
    path = saved_by_nerfstudio(tmp_path)
    with pytest.raises(ImpastoError, match="only a run, or a PLY that nerfstudio exported"):
        read_path(path, OpenedScene.open(file))
    file.write_bytes(file.read_bytes().replace(b"element", b"comment Vertical Axis: z\nelement", 1))
    assert_true(read_path(saved(tmp_path), OpenedScene.open(file)))


def crop_round(centre, sides):
    """As nerfstudio would give a box along the capture's axes."""
    return {
        "crop_center": (SCALE * ORIENTING @ [*centre, 1]).tolist(),
        "crop_scale": (SCALE * np.array(sides)).tolist(),
        "crop_rot": Rotation.from_matrix(ORIENTING[:, :3]).as_euler("ZYX")[::-1].tolist(),
        "crop_bg_color": {"r": 0, "g": 255, "b": 51},
    }


def test_its_crop_and_background_apply(run, opened, tmp_path):
    file = saved_by_nerfstudio(tmp_path, crop=crop_round((0, -0.5, 0), (1, 2, 3)))
    box = read_path(file, opened).crop
    np.testing.assert_allclose(
        [box.centre, box.size, *box.axes], [(0, -0.5, 0), (1, 2, 3), *np.eye(3)], atol=1e-12
    )
    for background, colour in ((None, (0, 255, 51)), ("red", (255, 0, 0))):
        made = api.render(
            run, tmp_path / str(background), VideoOptions(path=file, background=background)
        )
        assert (
            0.7
            < (np.array(Image.open(made.path / "frame_00000.png")) == colour).all(axis=2).mean()
            < 0.99
        )
    file = saved_by_nerfstudio(tmp_path, crop=crop_round((0, -30, 0), (1, 1, 1)))
    with pytest.raises(ImpastoError, match=r"crop in .*camera_path\.json holds nothing"):
        api.render(run, tmp_path / "none", VideoOptions(path=file))


@pytest.mark.parametrize(
    ("matrix", "changes", "cause"),
    [
        (POSE, {"camera_type": "equirectangular"}, "equirectangular"),
        (POSE, {"camera_path": []}, "0 frames"),
        (POSE, {"camera_path": [{"fov": 50}]}, "no 'camera_to_world'"),
        (POSE, {"render_width": 10**6}, "1000000×36"),
        (POSE, {"seconds": -1}, "a second"),
        (POSE, {"seconds": "0,5"}, "'seconds' is \"0,5\", and must be a number"),
        (POSE, {"crop": {"crop_center": [0, 0]}}, "'crop_center' is .* must be 3 numbers"),
        (POSE * np.nan, {}, "must be 12 or 16 numbers"),
        (POSE.T, {}, "by columns"),
        (POSE * [1, 2, 1, 1], {}, "not a rotation"),
    ],
)
def test_bad_paths_are_refused_with_their_cause(opened, tmp_path, matrix, changes, cause):
    with pytest.raises(ImpastoError, match=f"camera_path.json.*{cause}"):
        read_path(saved(tmp_path, matrix, impasto=1, **changes), opened)


def test_a_bad_normalisation_is_refused_by_its_own_name(opened, tmp_path):
    with pytest.raises(ImpastoError, match=r"Cannot use .*dataparser_transforms\.json.*rotation"):
        read_path(saved_by_nerfstudio(tmp_path, 0 * ORIENTING), opened)
