import json

import numpy as np
import pytest
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.data.read import read_capture


def write(root, file, names):
    for name in names:
        Image.new("RGB", (8, 6)).save(root / f"{name}.png")
    frames = [{"file_path": name, "transform_matrix": np.eye(4).tolist()} for name in names]
    (root / file).write_text(json.dumps({"fl_x": 10, "frames": frames}))


def split(capture):
    return tuple("".join(photo.name for photo in part) for part in (capture.train, capture.test))


def test_every_photo_trains_by_default_in_file_order(tmp_path):
    write(tmp_path, "transforms_train.json", "cab")
    write(tmp_path, "transforms_val.json", "v")
    assert split(read_capture(tmp_path)) == ("cab", "")


def test_every_nth_by_name_is_held_out(tmp_path):
    write(tmp_path, "transforms.json", "gfedcba")
    assert split(read_capture(tmp_path, test_every=3)) == ("fecb", "gda")


def test_lost_photos_draw_one_warning_and_do_not_move_the_split(tmp_path):
    write(tmp_path, "transforms.json", "abcdefg")
    (tmp_path / "a.png").unlink()
    (tmp_path / "c.png").write_text("not an image")
    capture = read_capture(tmp_path, test_every=3)
    assert split(capture) == ("bef", "dg")
    (warning,) = capture.warnings
    assert "1 missing" in warning
    assert "1 unreadable" in warning


def test_a_captures_own_split_wins(tmp_path):
    write(tmp_path, "transforms_train.json", "abc")
    write(tmp_path, "transforms_test.json", "x")
    capture = read_capture(tmp_path, test_every=2)
    assert split(capture) == ("abc", "x")
    assert "--test-every" in capture.warnings[0]


def test_photos_that_were_not_posed_do_not_move_the_split(tmp_path):
    write(tmp_path, "transforms.json", "acdefg")
    assert split(read_capture(tmp_path, 3, unlisted=["b"])) == ("cef", "adg")


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"train": "ab", "val": "c", "test": "d"}, ("ab", "d")),
        ({"train": "ab", "val": "c"}, ("ab", "c")),
        ({"test": "a"}, ("bcd", "a")),
    ],
)
def test_nerfstudios_lists_split_a_file(tmp_path, lists, expected):
    write(tmp_path, "mine.json", "abcd")
    path = tmp_path / "mine.json"
    lists = {f"{key}_filenames": [f"./{name}" for name in names] for key, names in lists.items()}
    path.write_text(json.dumps(json.loads(path.read_text()) | lists))
    capture = read_capture(path)
    assert (split(capture), capture.root) == (expected, tmp_path)


def test_accents_match_however_they_are_encoded(tmp_path):
    write(tmp_path, "transforms.json", ["caf\u00e9"])
    (tmp_path / "caf\u00e9.png").rename(tmp_path / "cafe\u0301.png")
    assert split(read_capture(tmp_path)) == ("caf\u00e9", "")


def test_no_photo_is_both_fitted_and_scored(tmp_path):
    write(tmp_path, "transforms_train.json", "aba")
    write(tmp_path, "transforms_test.json", "bx")
    capture = read_capture(tmp_path)
    assert split(capture) == ("ab", "x")
    assert "twice" in capture.warnings[0]


@pytest.mark.parametrize(("names", "test_every"), [("a", 2), ("ab", 1), ("ab", 0), ("ab", -2)])
def test_a_split_must_leave_something_to_train_on(tmp_path, names, test_every):
    write(tmp_path, "transforms.json", names)
    with pytest.raises(ImpastoError, match="to train on"):
        read_capture(tmp_path, test_every)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("", "no camera poses"), ("absent", "does not exist"), ("a.jpg", "no camera poses")],
)
def test_other_paths_are_refused(tmp_path, name, cause):
    (tmp_path / "a.jpg").touch()
    with pytest.raises(ImpastoError, match=cause):
        read_capture(tmp_path / name)
