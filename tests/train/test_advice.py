import shutil

from PIL import Image, ImageFilter

from impasto import TrainOptions, api
from support.outdoors import outdoor_capture

BRIEF = TrainOptions(steps=2)


def test_a_sound_capture_is_told_so(capture, tmp_path):
    (line,) = api.train(capture, tmp_path, BRIEF).advice
    assert line.startswith("Nothing in the capture")


def test_few_photos_are_thin_coverage(tmp_path):
    capture = outdoor_capture(tmp_path / "capture", views=5)
    assert "at most 5 photos" in api.train(capture, tmp_path / "run", BRIEF).advice[0]


def test_blurred_and_damaged_photos_are_counted(capture, tmp_path):
    copy = shutil.copytree(capture, tmp_path / "capture")
    damaged, *paths = sorted((copy / "images").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:200])
    for path in paths[::6]:
        Image.open(path).filter(ImageFilter.GaussianBlur(1.5)).save(path)
    left_out, blurred = api.train(copy, tmp_path / "run", BRIEF).advice
    assert (
        "photos could not be used" in left_out and "About 17% of the photos are blurred" in blurred
    )
    assert any(path.name in blurred for path in paths[::6])
