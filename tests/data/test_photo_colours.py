"""Posed photos and raw ones get the same sRGB, whatever their files hold."""

import numpy as np
import pytest
from PIL import Image
from pillow_heif import register_heif_opener

from impasto.core.options import PrepareOptions
from impasto.data.capture import Mask
from impasto.data.images import png
from impasto.data.images.decoding import decode
from impasto.data.images.masks import read_mask
from impasto.data.prepare.photos import gather_photos
from impasto.data.prepare.source import find_source
from support import colours
from support.colours import ORANGE, ORANGE_IN_BT2020, ORANGE_IN_P3

register_heif_opener()
ANDROID = {"icc_profile": colours.rgb_profile("Display P3 Gamut with sRGB Transfer", colours.P3)}
LINEAR_GREY = {"icc_profile": colours.linear_grey_profile()}
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), "u1"))


def chunks(**contents):
    return {"chunks": contents}


def save(image, path, chunks=None, **options):
    """Pillow leaves out some PNG chunks that it is given, so they are put in after the header."""
    image.save(path, quality=100, **options)
    for kind, data in (chunks or {}).items():
        packed = data if isinstance(data, bytes) else np.array(data, ">u4").tobytes()
        content = path.read_bytes()
        path.write_bytes(content[:33] + png.chunk(kind.encode(), packed) + content[33:])


def nclx(primaries, transfer):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    return codes | {"matrix_coefficients": 6, "full_range_flag": 1, "save_nclx_profile": True}


def both_ways(path, size):
    project = path.parent / ".project"
    (photo,), _ = gather_photos(find_source(path.parent).photos, project, PrepareOptions(), float)
    return [decode(file, size).permute(1, 2, 0) for file in (path, project / "images" / photo.name)]


P3_CHROMATICITIES = [31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000]
CASES = {
    **{
        f"p3.{end}": ("RGB", ORANGE_IN_P3, ANDROID, ORANGE) for end in ("jpg", "png", "webp", "tif")
    },
    "p3.heic": ("RGB", ORANGE_IN_P3, ANDROID, ORANGE),
    "alpha.png": ("RGBA", (*ORANGE_IN_P3, 99), ANDROID, (*ORANGE, 99)),
    "nclx-p3.heic": ("RGB", ORANGE_IN_P3, nclx(12, 13), ORANGE),
    "nclx-2020.heic": ("RGB", ORANGE_IN_BT2020, nclx(9, 1), ORANGE),
    "cicp.png": ("RGB", ORANGE_IN_P3, chunks(cICP=bytes([12, 13, 0, 1])), ORANGE),
    "narrow.png": ("RGB", (16, 235, 89), chunks(cICP=bytes([1, 13, 0, 0])), (0, 255, 85)),
    "chrm.png": ("RGB", ORANGE_IN_P3, chunks(cHRM=P3_CHROMATICITIES, gAMA=[45455]), ORANGE),
    # A fifth of white's light is 124 in sRGB, and L* of 50 is 119.
    "gama.png": ("RGB", (51,) * 3, chunks(gAMA=[100_000]), (124,) * 3),
    "grey.jpg": ("L", 51, LINEAR_GREY, (124,) * 3),
    "grey16.png": ("I;16", 51 * 257, LINEAR_GREY, (124,) * 3),
    "ink.jpg": ("CMYK", (200, 0, 0, 127), {"icc_profile": colours.grey_ink_profile()}, (119,) * 3),
    # ITU-R BT.2408's signals for a grey card, and for diffuse white.
    "pq.heic": ("RGB", (97,) * 3, nclx(9, 16), (100,) * 3),
    "hlg.heic": ("RGB", (191,) * 3, nclx(9, 18), (231,) * 3),
    "pq.png": ("RGB", (148,) * 3, chunks(cICP=bytes([9, 16, 0, 1])), (231,) * 3),
}


@pytest.mark.parametrize("name", CASES)
def test_colours_become_srgb(tmp_path, name):
    mode, stored, options, expected = CASES[name]
    save(Image.new(mode, (64, 48), stored), tmp_path / name, **options)
    for pixels in both_ways(tmp_path / name, (32, 24)):
        np.testing.assert_allclose(pixels[9, 9], expected, atol=3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"icc_profile": colours.rgb_profile("c2", colours.SRGB)},
        {"icc_profile": b"not a profile"},
        LINEAR_GREY,
        chunks(gAMA=[45455], cHRM=[31269, 32899, 63999, 33001, 30000, 60000, 15000, 5999]),
        chunks(sRGB=b"\0", gAMA=[100_000]),
        chunks(cICP=bytes([1, 13, 0, 1])) | ANDROID,
    ],
)
def test_srgb_does_not_change_by_a_bit(tmp_path, options):
    save(NOISE, tmp_path / "a.png", **options)
    for pixels in both_ways(tmp_path / "a.png", NOISE.size):
        np.testing.assert_array_equal(pixels, NOISE)


def test_masks_are_not_converted(tmp_path):
    Image.fromarray(np.uint8([[0, 100, 255]])).save(tmp_path / "a.png", **LINEAR_GREY)
    assert np.asarray(read_mask(Mask(tmp_path / "a.png"))).tolist() == [[0, 0, 255]]
