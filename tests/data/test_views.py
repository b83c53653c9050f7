import struct

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from pillow_heif import register_heif_opener

from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.core.view import SeedPoints
from impasto.data.capture import Photo
from impasto.data.images.decoding import read_header
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.views import PhotoViews


def photo_of(image, path, **options):
    image.save(path, **options)
    camera = Camera.looking_at([1, 2, 3], [0, 0, 0], [0, -1, 0], 50, *read_header(path).size)
    return Photo(path.name, path, camera)


def noise(seed=0, channels=3):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (24, 32, channels), "u1"))


def noisy_photos(folder, count):
    return [photo_of(noise(seed), folder / f"{seed}.png") for seed in range(count)]


def as_rows(view):
    return view.pixels.permute(1, 2, 0).numpy()


@pytest.mark.parametrize("channels", [3, 4])
def test_full_size_pixels_are_the_files(tmp_path, channels):
    view = PhotoViews([photo_of(noise(0, channels), tmp_path / "a.png")]).view(0)
    assert (view.name, view.pixels.dtype) == ("a.png", torch.uint8)
    assert view.pixels.is_contiguous()
    np.testing.assert_array_equal(as_rows(view), noise(0, channels))


def test_resolution_and_origin_apply_to_cameras_and_seeds(tmp_path):
    seeds = SeedPoints(np.array([[1.0, 1, 1]]), np.zeros((1, 3), np.uint8))
    views = PhotoViews(
        noisy_photos(tmp_path, 1), seeds, resolution=16, origin=np.array([1.0, 0, 2])
    )
    np.testing.assert_allclose(views.cameras[0].eye, [0, 2, 1], atol=1e-12)
    assert views.seed_points().positions.tolist() == [[0, 1, -1]]
    assert views.view(0).pixels.shape == (3, 12, 16)
    assert views.view(0, 2).pixels.shape == (3, 6, 8)
    assert views.view(0, 2).camera.fx == 12.5


def test_shrinking_averages_fine_detail(tmp_path):
    checks = Image.fromarray((np.indices((48, 48)).sum(axis=0) % 2 * 255).astype(np.uint8))
    view = PhotoViews([photo_of(checks, tmp_path / "a.png")]).view(0, 3)
    np.testing.assert_allclose(as_rows(view), 127.5, atol=4)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_shrinking_does_not_shift_the_picture(tmp_path, name):
    ramp = Image.fromarray(np.tile(np.arange(249, dtype=np.uint8), (249, 1)))
    view = PhotoViews([photo_of(ramp, tmp_path / name, quality=100)], resolution=15).view(0)
    centres = (np.arange(15) + 0.5) * 249 / 15 - 0.5
    np.testing.assert_allclose(as_rows(view)[7, 3:-3, 0], centres[3:-3], atol=1)


@pytest.mark.parametrize(("resolution", "downscale"), [(8, 1), (None, 3)])
def test_hidden_colours_do_not_bleed(tmp_path, resolution, downscale):
    image = Image.new("RGBA", (24, 24), (0, 255, 0, 0))
    image.paste((255, 0, 0, 255), (0, 0, 11, 24))
    views = PhotoViews([photo_of(image, tmp_path / "a.png")], resolution=resolution)
    red, green, _, alpha = as_rows(views.view(0, downscale))[4, 3]
    assert (red, green) == (255, 0)
    assert 150 < alpha < 190


def palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("image", "options", "expected"),
    [
        (Image.new("L", (4, 4), 77), {}, [77, 77, 77]),
        (Image.new("1", (4, 4), 1), {}, [255, 255, 255]),
        (Image.new("LA", (4, 4), (77, 9)), {}, [77, 77, 77, 9]),
        (Image.new("I;16", (4, 4), 77 * 257), {}, [77, 77, 77]),
        (Image.new("I;16", (4, 4), 77 * 257), {"transparency": 77 * 257}, [77, 77, 77, 0]),
        (palette(), {}, [10, 20, 30]),
        (palette(), {"transparency": bytes([255, 40])}, [10, 20, 30, 40]),
    ],
)
def test_png_modes(tmp_path, image, options, expected):
    photo = photo_of(image, tmp_path / "a.png", **options)
    assert as_rows(PhotoViews([photo]).view(0))[0, 0].tolist() == expected
    assert read_header(photo.path).has_alpha == (len(expected) == 4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation_is_ignored(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    plain = photo_of(noise(), tmp_path / f"plain.{suffix}")
    views = PhotoViews([plain, photo_of(noise(), tmp_path / f"tagged.{suffix}", exif=exif)])
    assert torch.equal(views.view(0).pixels, views.view(1).pixels)


def test_pixels_do_not_depend_on_the_cache(tmp_path):
    photos = noisy_photos(tmp_path, 3)
    caches = None, PixelCache(0), PixelCache(1500), PixelCache()
    sources = [PhotoViews(photos, resolution=20, cache=cache) for cache in caches]
    sources[-1].preload()
    for index, downscale in [(0, 2), (0, 4), (1, 1), (0, 1), (2, 4), (0, 4), (1, 2)]:
        first, *others = (views.view(index, downscale).pixels for views in sources)
        assert all(torch.equal(first, other) for other in others)


def test_photos_decode_once_and_memory_stays_within_its_limit(tmp_path):
    photos, limit = noisy_photos(tmp_path, 10), 6000
    cache = PixelCache(limit)
    views = PhotoViews(photos, cache=cache)
    assert views.preload() == {}
    for photo in photos:
        photo.path.unlink()
    for index in (*range(10), 3, 0):
        assert views.view(index, 2).pixels.shape == (3, 12, 16)
        np.testing.assert_array_equal(as_rows(views.view(index)), noise(index))
        assert 0 < sum(pixels.nbytes for pixels in cache._in_memory.values()) <= limit


def test_a_full_disk_draws_one_note_and_changes_no_pixel(tmp_path, monkeypatch):
    monkeypatch.setattr("impasto.data.images.pixel_cache.DISK_LEFT_FREE", 10**18)
    notes = []
    views = PhotoViews(noisy_photos(tmp_path, 3), cache=PixelCache(0, notes.append))
    for index in (0, 1, 0):
        np.testing.assert_array_equal(as_rows(views.view(index)), noise(index))
    assert len(notes) == 1


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "heic"])
def test_each_format_decodes_and_is_named_when_cut_short(tmp_path, suffix):
    register_heif_opener()
    photo = photo_of(noise().resize((128, 96)), tmp_path / f"a.{suffix}", quality=100)
    views = PhotoViews([photo], cache=PixelCache())
    assert (
        np.abs(as_rows(PhotoViews([photo]).view(0)) - np.int16(noise().resize((128, 96)))).mean()
        < 15
    )
    photo.path.write_bytes(photo.path.read_bytes()[:-2000])
    assert f"a.{suffix}" in str(views.preload()[0])


@pytest.mark.parametrize("side", [21_000, 60_000])
def test_a_vast_image_is_refused_from_its_header(tmp_path, side):
    noise().save(tmp_path / "a.bmp")
    content = bytearray((tmp_path / "a.bmp").read_bytes())
    struct.pack_into("<ii", content, 18, side, side)
    (tmp_path / "a.bmp").write_bytes(content)
    with pytest.raises(ImpastoError, match="more than 400,000,000 pixels"):
        read_header(tmp_path / "a.bmp")
