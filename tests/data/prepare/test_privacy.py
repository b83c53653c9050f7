"""A project holds nothing that says who took its photos, or where."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from pillow_heif import register_heif_opener

from impasto.core.options import PrepareOptions
from impasto.data.prepare.photos import gather_photos
from impasto.data.prepare.source import find_source
from impasto.data.sfm.job import Contents
from support import colours

register_heif_opener()
SECRET = b"Ada Lovelace"
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), "u1"))


def exif_at(north=0.0, west=0.0, altitude=1000.0):
    """The first two are seconds of arc from 60° N, 116° W."""
    exif, tag = Image.Exif(), ExifTags.Base
    exif[tag.Artist], exif[tag.Model] = SECRET.decode(), "X1"
    exif[ExifTags.IFD.Exif] = {tag.BodySerialNumber: SECRET.decode()}
    gps = {1: "N", 2: (60.0, 0.0, north), 3: "W", 4: (116.0, 0.0, west)}
    height = {} if altitude is None else {5: bytes([altitude < 0]), 6: abs(altitude)}
    exif[ExifTags.IFD.GPSInfo] = gps | height
    return exif.tobytes()


def save_with_secrets(path, **options):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", SECRET.decode())
    text.add(b"prVt", SECRET, after_idat=True)
    profile = colours.rgb_profile(SECRET.decode(), colours.SRGB)
    iptc = b"\xff\xed" + (2 + len(SECRET)).to_bytes(2) + SECRET
    options |= {"xmp": SECRET, "comment": SECRET, "icc_profile": profile, "extra": iptc}
    NOISE.save(path, exif=exif_at(), pnginfo=text, **options)
    if path.suffix in (".jpg", ".png"):  # where a motion photo keeps its video
        path.write_bytes(path.read_bytes() + b"\0\0\0\x18ftypmp42" + SECRET)


def project_of(folder, **settings):
    project, files = folder / "project", find_source(folder).photos
    Contents(*gather_photos(files, project, PrepareOptions(**settings), float)).write(project)
    return project


@pytest.mark.parametrize("resolution", [1600, 32])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
def test_no_metadata_reaches_a_project(tmp_path, suffix, resolution):
    save_with_secrets(tmp_path / f"a.{suffix}")
    project = project_of(tmp_path, resolution=resolution, keep_gps=True)
    (photo,) = (project / "images").iterdir()
    with Image.open(photo) as image:
        image.load()
        assert not [key for key in image.info if not key.startswith("jfif")]
    for content in (photo.read_bytes(), (project / "prepared.json").read_bytes()):
        assert SECRET not in content and bytes(tmp_path) not in content


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.png", {}),
        ("a.png", {"transparency": NOISE.getpixel((0, 0))}),
        ("a.jpg", {}),
        ("a.jpg", {"progressive": True}),
        ("a.jpg", {"restart_marker_rows": 1}),
        ("a.jpg", {"keep_rgb": True}),
        ("a.jpg", {"format": "MPO", "save_all": True, "append_images": [NOISE]}),
    ],
)
def test_copies_lose_no_pixel(tmp_path, name, options):
    save_with_secrets(tmp_path / name, **options)
    copy = project_of(tmp_path) / "images" / name
    with Image.open(tmp_path / name) as original, Image.open(copy) as image:
        np.testing.assert_array_equal(image.convert("RGBA"), original.convert("RGBA"))
    assert SECRET not in copy.read_bytes() and b"MPF" not in copy.read_bytes()


def test_positions_are_offsets_in_metres_unless_gps_is_kept(tmp_path):
    for name, place in {"a": (), "b": (1.0, 2.0, -5.0), "c": (2.0, 0.0, None)}.items():
        NOISE.save(tmp_path / f"{name}.jpg", exif=exif_at(*place))
    NOISE.save(tmp_path / "d.jpg")
    *placed, unplaced = Contents.read(project_of(tmp_path)).photos
    # At 60°, a second of latitude is 30.95 m, and one of longitude is 15.50 m.
    assert [photo.offset for photo in placed] == [[0, 0, 0], [-31, 30.95, -1005], [0, 61.9]]
    assert [photo.place for photo in placed] == [None] * 3 and unplaced.offset is None
    kept = Contents.read(project_of(tmp_path, keep_gps=True)).photos
    assert kept[0].place == [60, -116, 1000] and kept[1].offset == placed[1].offset


def test_a_list_with_places_and_no_offsets_is_still_read(tmp_path):
    common = {"width": 4, "height": 3, "device": "", "focal": None, "taken": None, "time": None}
    photos = [common | {"name": "a", "place": [north, 9.0]} for north in (60, 60 + 1 / 3600)]
    (tmp_path / "prepared.json").write_text(json.dumps({"photos": photos, "notes": []}))
    assert [photo.offset for photo in Contents.read(tmp_path).photos] == [[0, 0], [0, 30.95]]
