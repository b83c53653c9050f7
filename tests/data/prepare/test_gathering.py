import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from impasto.core.errors import ImpastoError
from impasto.core.options import PrepareOptions
from impasto.data.prepare.photos import gather_photos, project_names
from impasto.data.prepare.source import find_source

TAG = ExifTags.Base
register_heif_opener()


def save(path, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    small = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (3, 4, 3), "u1"))
    image = small.resize((128, 96), Image.Resampling.BICUBIC)
    image.save(path, quality=95, **options)
    return image


def gather(root, **settings):
    options = PrepareOptions(**settings)
    return gather_photos(find_source(root / "in").photos, root / "out", options, lambda _: None)


def test_only_photos_are_taken(tmp_path):
    wanted = ["A.JPG", "día 1/a.b c.tiff", "green thumb 1.png", "images/x.webp"]
    wanted += ["ring/a.jpg", "ring_2/a.jpg"]
    clutter = ["._A.JPG", ".cache/a.jpg", "__MACOSX/a.jpg", "Thumbnails/A.jpg", "A_thumb.jpg"]
    clutter += ["masks/z.png", "images_4/x.webp", "run/thumbnails/t.jpg", "run/eval/e.png"]
    for seed, name in enumerate(wanted + clutter):
        save(tmp_path / name, seed)
    save(tmp_path / "copy of A.jpg")
    for name in ("run/run.json", "Thumbs.db", "A.MOV"):
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    source = find_source(tmp_path)
    assert [file.name for file in source.photos] == wanted
    assert "A.MOV" in source.notes[0] and "copy of A.jpg" in source.notes[-1]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_raw_photos_are_turned_upright(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[TAG.Orientation] = orientation
    image = save(tmp_path / f"in/a.{suffix}", exif=exif.tobytes()).copy()
    image.info["exif"] = exif.tobytes()
    (photo,), _ = gather(tmp_path)
    with Image.open(tmp_path / "out/images" / photo.name) as found:
        assert found.size == (photo.width, photo.height)
        assert found.getexif().get(TAG.Orientation, 1) == 1
        assert np.abs(np.int16(found) - ImageOps.exif_transpose(image)).mean() < 4


def test_exif_gives_the_lens_the_time_and_the_place(tmp_path):
    exif = Image.Exif()
    exif[TAG.Model] = "X1"
    exif[ExifTags.IFD.Exif] = {
        TAG.FocalLengthIn35mmFilm: 26,
        TAG.DateTimeOriginal: "1970:01:02 00:00:05",
    }
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (151.0, 0.0, 36.0)}
    save(tmp_path / "in/a.jpg", exif=exif)
    exif[ExifTags.IFD.Exif] = {TAG.FocalLengthIn35mmFilm: 0, TAG.DateTimeOriginal: "0000:00:00"}
    exif[ExifTags.IFD.GPSInfo] = {2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}
    save(tmp_path / "in/b.jpg", exif=exif)
    (good, bad), _ = gather(tmp_path, resolution=64, keep_gps=True)
    assert (good.width, good.height, good.device, good.taken) == (64, 48, "X1", 86_405)
    assert good.focal == pytest.approx(26 / 43.27 * 80, 1e-3)
    assert good.place == pytest.approx([-33.5, 151.01])
    assert (bad.focal, bad.taken, bad.place) == (None, None, None)


def test_suitable_photos_are_copied_and_damaged_ones_skipped(tmp_path):
    for seed, name in enumerate("abc"):
        save(tmp_path / f"in/{name}.jpg", seed)
    (tmp_path / "in/b.jpg").write_bytes((tmp_path / "in/b.jpg").read_bytes()[:-500])
    (tmp_path / "in/c.jpg").write_bytes(b"")
    (tmp_path / "in/d.jpg").symlink_to("absent")
    (photo,), (note,) = gather(tmp_path)
    assert (tmp_path / "out/images" / photo.name).read_bytes() == (
        tmp_path / "in/a.jpg"
    ).read_bytes()
    assert "b.jpg, c.jpg, d.jpg" in note


def test_masks_and_alpha_come_along(tmp_path):
    image = save(tmp_path / "in/images/a.webp")
    image.putalpha(100)
    image.save(tmp_path / "in/images/a.webp")
    (tmp_path / "in/masks").mkdir()
    Image.fromarray(np.tile(np.arange(128) >= 32, (96, 1))).save(tmp_path / "in/masks/a.png")
    gather(tmp_path, resolution=16)
    with (
        Image.open(tmp_path / "out/images/a.png") as photo,
        Image.open(tmp_path / "out/masks/a.png.png") as mask,
    ):
        assert photo.getpixel((3, 3))[3] == 100
        assert np.asarray(mask)[0].tolist() == [0] * 4 + [255] * 12


def test_names_stay_distinct_and_storable():
    names = ["a.HEIC", "a.jpg", "a-2.png", "b\\c\n\udce9.JPEG"]
    assert project_names(names, [False] * 4) == ["a.jpg", "a-2.jpg", "a-2-2.png", "b_c__.JPEG"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("", "no photos"), ("absent", "does not exist"), (".a.jpg", "1 usable photo")],
)
def test_other_paths_are_refused(tmp_path, name, cause):
    save(tmp_path / ".a.jpg")
    with pytest.raises(ImpastoError, match=cause):
        find_source(tmp_path / name)
