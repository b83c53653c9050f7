import numpy as np
import pytest
from PIL import Image

from impasto.data.sfm.features import Detail, find_features
from impasto.data.sfm.job import IMAGES, MASKS, RawPhoto

PHOTO = RawPhoto("a.png", 640, 400, "")


def spots(project):
    """Their centres, with a pixel's own at a half."""
    random = np.random.default_rng(0)
    centres = 80 * np.argwhere(np.ones((8, 5))) + random.uniform(30, 50, (40, 2))
    y, x = np.mgrid[: PHOTO.height, : PHOTO.width] + 0.5
    widths = random.uniform(3, 7, 40)
    grey = sum(
        np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * w * w))
        for (u, v), w in zip(centres, widths, strict=True)
    )
    (project / IMAGES).mkdir()
    Image.fromarray(np.rint(40 + 180 * grey).astype("u1")).save(project / IMAGES / PHOTO.name)
    return centres


@pytest.mark.parametrize("detail", [Detail(640, 1.5, 999), Detail(1600, 1.5, 999)])
def test_features_lie_where_their_spots_are_at_any_scale(detail, tmp_path):
    centres = spots(tmp_path)
    (found,) = find_features(tmp_path, [PHOTO], detail, 1)
    misses = found.positions[None] - centres[:, None]
    misses = misses[np.arange(40), np.linalg.norm(misses, axis=2).argmin(axis=1)]
    assert np.quantile(np.abs(misses), 0.9) < 0.1  # a spot between two octaves may be missed
    assert np.linalg.norm(found.descriptors, axis=1) == pytest.approx(512, rel=0.01)


def test_a_mask_leaves_the_whole_count_to_what_it_keeps(tmp_path):
    spots(tmp_path)
    (tmp_path / MASKS).mkdir()
    kept = np.broadcast_to(np.arange(PHOTO.width) < 160, (PHOTO.height, PHOTO.width))
    Image.fromarray(kept).convert("L").save(tmp_path / MASKS / f"{PHOTO.name}.png")
    (found,) = find_features(tmp_path, [PHOTO], Detail(1600, 1.5, 8), 1)
    assert len(found.positions) == 8 and found.positions[:, 0].max() < 160


def test_a_blank_photo_has_no_features(tmp_path):
    (tmp_path / IMAGES).mkdir()
    Image.new("RGB", (PHOTO.width, PHOTO.height)).save(tmp_path / IMAGES / PHOTO.name)
    (found,) = find_features(tmp_path, [PHOTO], Detail(1600, 1.5, 8), 1)
    assert [part.shape for part in found] == [(0, 2), (0, 128), (0, 3)]
