import io
import re
import struct

import numpy as np
import pytest
from PIL import Image

from impasto.core.options import PrepareOptions
from impasto.data.capture import Mask
from impasto.data.images.decoding import UndecodableError, decode
from impasto.data.images.masks import read_mask
from impasto.data.prepare.photos import gather_photos
from impasto.data.prepare.source import find_source

SMALL = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), "u1"))
PHOTO = SMALL.resize((200, 150), Image.Resampling.BICUBIC)
CODINGS = [{}, {"optimize": True}, {"restart_marker_rows": 1}, {"progressive": True}]


def encoded(image=PHOTO, **options):
    content = io.BytesIO()
    image.save(content, "JPEG", quality=90, **options)
    return content.getvalue()


def claiming(content, width, height):
    start = re.search(rb"\xff[\xc0\xc2]\x00", content).start() + 5
    return content[:start] + struct.pack(">HH", height, width) + content[start + 4 :]


def decoded(folder, content, size=PHOTO.size):
    (folder / "a.jpg").write_bytes(content)
    return decode(folder / "a.jpg", size).permute(1, 2, 0)


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("size", [(200, 180), (260, 150), (2000, 1500)])
def test_a_header_that_claims_too_much_is_refused(tmp_path, size, mode, coding):
    with pytest.raises(UndecodableError, match=r"a\.jpg"):
        decoded(tmp_path, claiming(encoded(PHOTO.convert(mode), **coding), *size), (40, 30))


@pytest.mark.parametrize("coding", CODINGS[:3])
@pytest.mark.parametrize("size", [(200, 100), (160, 150)])
def test_a_header_that_claims_too_little_is_refused(tmp_path, size, coding):
    with pytest.raises(UndecodableError, match="more than the size in its header"):
        decoded(tmp_path, claiming(encoded(**coding), *size))


@pytest.mark.parametrize("coding", CODINGS[:3])
def test_data_that_ends_early_with_an_end_marker_is_refused(tmp_path, coding):
    content = encoded(**coding)
    with pytest.raises(UndecodableError, match="data ends before"):
        decoded(tmp_path, content[: len(content) * 9 // 10] + b"\xff\xd9")


def test_data_lost_between_restart_markers_is_refused(tmp_path):
    content = encoded(restart_marker_rows=1)
    gap = content.index(b"\xff\xd2") + 100, content.index(b"\xff\xd3")
    with pytest.raises(UndecodableError, match="data ends before"):
        decoded(tmp_path, content[: gap[0]] + content[gap[1] :])


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("top", [0, 64])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_flat_photos_padding_and_trailers_are_no_fault(tmp_path, level, top, coding):
    image = PHOTO.copy()
    image.paste((level,) * 3, (0, top, *image.size))
    content = encoded(image, **coding)
    padded = content[:-2] + bytes(4000) + content[-2:]
    for variant in (content, padded, content + encoded()):
        np.testing.assert_array_equal(decoded(tmp_path, variant), Image.open(io.BytesIO(content)))


def test_a_raw_photo_or_a_mask_with_a_false_size_is_left_out(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded())
    (tmp_path / "b.jpg").write_bytes(claiming(encoded(), 400, 300))
    files = find_source(tmp_path).photos
    (photo,), (note,) = gather_photos(files, tmp_path / "out", PrepareOptions(), float)
    assert photo.name == "a.jpg" and "b.jpg" in note
    with pytest.raises(UndecodableError, match=r"b\.jpg"):
        read_mask(Mask(tmp_path / "b.jpg"))
