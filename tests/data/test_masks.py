import json

import numpy as np
import pytest
from PIL import Image

from impasto import ImpastoError, api
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews

KEPT = np.tile(np.arange(32) >= 10, (24, 1))


def view_with(root, file, pixels, downscale=1, **frame):
    for name, image in (
        ("images/a.b.jpg", Image.new("RGB", (32, 24))),
        (file, Image.fromarray(pixels)),
    ):
        (root / name).parent.mkdir(exist_ok=True)
        image.save(root / name)
    frame = {"file_path": "images/a.b.jpg", "transform_matrix": np.eye(4).tolist(), **frame}
    (root / "transforms.json").write_text(json.dumps({"fl_x": 30, "frames": [frame]}))
    return PhotoViews(read_capture(root).train).view(0, downscale)


@pytest.mark.parametrize(
    ("file", "pixels"),
    [
        ("masks/a.b.jpg.png", KEPT),
        ("masks/a.b.png", KEPT.astype("u1")),
        ("masks/a.b.png", KEPT.astype("u2") * 65535),
        ("masks/a.b.jpg", KEPT.astype("u1") * 255),
        ("masks/a.b.png", np.dstack([KEPT | True] * 3 + [KEPT]).astype("u1") * 255),
        ("masks/a.b.png", KEPT.repeat(3, 0).repeat(3, 1)),
        ("masks/a.b.png", np.dstack([KEPT & False] * 3 + [KEPT]).astype("u1") * 255),
        ("mask/a.b_mask.tif", KEPT),
        ("images/dynamic_mask_a.b.png", ~KEPT),
    ],
)
def test_masks_are_found_and_read(tmp_path, file, pixels):
    view = view_with(tmp_path, file, pixels)
    assert len(view.pixels) == 3
    np.testing.assert_array_equal(view.mask, KEPT)


def test_a_shrunk_pixel_counts_only_if_all_of_it_did(tmp_path):
    view = view_with(tmp_path, "other/m.png", KEPT, 4, mask_path="other/m.png")
    assert view.mask[0].tolist() == [False] * 3 + [True] * 5


def test_masks_that_match_no_photo_or_hide_everything_are_reported(tmp_path):
    assert view_with(tmp_path, "masks/other.png", KEPT).mask is None
    assert "1 of 1 photos have no mask" in read_capture(tmp_path).warnings[0]
    view_with(tmp_path, "masks/a.b.png", KEPT & False)
    with pytest.raises(ImpastoError, match="hide everything"):
        api.train(tmp_path, tmp_path / "run")
