import numpy as np
import pytest
from PIL import Image

from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.data.read import read_capture

CAMERAS = [Camera.looking_at((x, 1, 4), (0, 0, 0), (0, 1, 0), 50, 80, 60) for x in (-1, 0, 2)]


def rows():
    blocks = [
        np.column_stack([c.rotation[1], c.rotation[0], -c.rotation[2], c.eye, (60, 80, 50)])
        for c in CAMERAS
    ]
    return np.array([[*block.ravel(), 1, 9] for block in blocks])


@pytest.fixture
def root(tmp_path):
    (tmp_path / "images_4").mkdir()
    for name in ("c.JPG", "a.JPG", "b.JPG", ".a.JPG"):
        Image.new("RGB", (20, 15)).save(tmp_path / "images_4" / name)
    np.save(tmp_path / "poses_bounds.npy", rows())
    return tmp_path


def test_rows_follow_the_sorted_names(root):
    photos = read_capture(root).train
    assert [photo.name for photo in photos] == ["a.JPG", "b.JPG", "c.JPG"]
    for photo, camera in zip(photos, CAMERAS, strict=True):
        np.testing.assert_allclose(
            photo.camera.camera_from_world, camera.camera_from_world, 0, 1e-12
        )
        assert (photo.camera.fx, photo.camera.cx, photo.camera.cy) == (12.5, 10, 7.5)


def test_a_nan_pose_is_skipped(root):
    np.save(root / "poses_bounds.npy", rows() * [[1], [np.nan], [1]])
    assert [photo.name for photo in read_capture(root).train] == ["a.JPG", "c.JPG"]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (rows()[:2], "has 2 poses"),
        (rows()[:, :15], "not rows of 17"),
        (rows() * 0, "impossible camera"),
        (rows().astype(object), "damaged"),
    ],
)
def test_other_arrays_are_refused(root, array, cause):
    np.save(root / "poses_bounds.npy", array)
    with pytest.raises(ImpastoError, match=cause):
        read_capture(root)


def test_damage_is_refused(root):
    whole = (root / "poses_bounds.npy").read_bytes()
    vast = whole.replace(b"(3, 17), }" + b" " * 11, b"(300000000000, 17), }")
    for content in (vast, b"", whole[:40], whole[:-8], whole.replace(b"}", b"(")):
        (root / "poses_bounds.npy").write_bytes(content)
        with pytest.raises(ImpastoError, match="damaged"):
            read_capture(root)
