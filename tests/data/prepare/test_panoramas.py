import numpy as np
import pytest
from PIL import ExifTags, Image
from pillow_heif import register_heif_opener

from impasto.core.errors import ImpastoError
from impasto.core.options import PrepareOptions
from impasto.data.prepare.photos import gather_photos
from impasto.data.prepare.source import find_source
from support.panoramas import equirectangular

register_heif_opener()
SPHERE = Image.fromarray(equirectangular(256))
FLAT = SPHERE.crop((0, 64, 256, 192))
ELEMENT = b"<GPano:ProjectionType>equirectangular</GPano:ProjectionType>"


def gather(folder):
    return gather_photos(find_source(folder).photos, folder / ".out", PrepareOptions(), float)


def swept():
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.CustomRendered: 6}
    return exif


@pytest.mark.parametrize(
    ("name", "image", "options", "kind"),
    [
        ("a.jpg", FLAT, {"xmp": ELEMENT}, "equirectangular"),
        ("a.heic", FLAT, {"xmp": ELEMENT}, "equirectangular"),
        ("a.webp", FLAT, {"xmp": b'<x GPano:ProjectionType="cylindrical"/>'}, "cylindrical"),
        ("a.jpg", FLAT, {"exif": swept()}, "swept"),
        ("a.png", SPHERE, {}, "equirectangular"),
    ],
)
def test_panoramas_are_refused_by_name(tmp_path, name, image, options, kind):
    image.save(tmp_path / name, **options)
    with pytest.raises(ImpastoError, match=f"{name}: .*{kind} panoramas"):
        gather(tmp_path)


def test_a_panorama_among_wide_photos_is_left_out_and_named(tmp_path):
    backdrop = Image.new("RGB", (512, 256), "white")
    backdrop.paste(FLAT, (128, 64))
    backdrop.save(tmp_path / "backdrop.jpg")
    FLAT.save(tmp_path / "drone.jpg", xmp=b'<x xmlns:GPano="panorama"/>')
    Image.fromarray(np.hstack([FLAT, np.fliplr(FLAT)]).repeat(2, 0)).save(tmp_path / "mirror.jpg")
    SPHERE.save(tmp_path / "sphere.jpg")
    photos, notes = gather(tmp_path)
    assert [photo.name for photo in photos] == ["backdrop.jpg", "drone.jpg", "mirror.jpg"]
    assert notes == ["Skipped panoramas, which impasto cannot pose: sphere.jpg."]
