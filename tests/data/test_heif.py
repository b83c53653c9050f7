import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from impasto.core.options import PrepareOptions
from impasto.data.images.decoding import decode, read_header
from impasto.data.prepare.photos import gather_photos
from impasto.data.prepare.source import find_source

register_heif_opener()
SMALL = Image.fromarray(np.random.default_rng(0).integers(0, 256, (3, 4, 3), "u1"))
STORED = SMALL.resize((101, 75), Image.Resampling.BICUBIC)


def saved(path, orientation):
    """Returns the picture as a viewer shows it."""
    exif, image = Image.Exif(), STORED.copy()
    exif[ExifTags.Base.Orientation] = orientation
    image.info["exif"] = exif.tobytes()
    STORED.save(path, quality=95, exif=exif.tobytes())
    return ImageOps.exif_transpose(image)


def error(path, expected):
    return np.abs(decode(path, expected.size).permute(1, 2, 0).numpy() - np.int16(expected)).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_posed_pixels_are_the_stored_ones(tmp_path, orientation):
    saved(tmp_path / "a.heic", orientation)
    assert read_header(tmp_path / "a.heic").size == STORED.size
    assert error(tmp_path / "a.heic", STORED) < 4


@pytest.mark.parametrize("orientation", range(5, 9))
def test_a_camera_of_the_upright_shape_gets_the_upright_picture(tmp_path, orientation):
    shown = saved(tmp_path / "a.heic", orientation)
    assert read_header(tmp_path / "a.heic").size_like((30, 40)) == shown.size
    assert error(tmp_path / "a.heic", shown) < 4


def test_the_files_own_turn_counts_and_not_its_exif(tmp_path):
    shown = saved(path := tmp_path / "a.heic", 6)
    tag = b"\x01\x12\x00\x03\x00\x00\x00\x01\x00"
    assert tag + b"\x06" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(tag + b"\x06", tag + b"\x03"))
    assert error(path, STORED) < 4
    gather_photos(find_source(tmp_path).photos, tmp_path / "out", PrepareOptions(), float)
    assert error(tmp_path / "out/images/a.jpg", shown) < 4
