"""What stored JSON may hold."""

import json
import math

import numpy as np
import pytest

from impasto import Camera
from impasto.core.trim import Box, Trim
from impasto.data.sfm.job import Contents, RawPhoto

CAMERA = Camera(np.eye(3, 4), np.float64(2), np.float32(3), 4.0, 5.0, np.int64(8), 10)


def test_a_camera_of_numpys_numbers_survives_json():
    fields = json.loads(json.dumps(CAMERA.to_json()))
    numbers = {"fx": 2, "fy": 3, "cx": 4, "cy": 5, "width": 8, "height": 10, "time": 0}
    assert fields == {"camera_from_world": np.eye(3, 4).tolist(), **numbers}
    assert Camera.from_json(fields).to_json() == fields


@pytest.mark.parametrize(
    ("key", "value"), [("fx", "wide"), ("fx", 10**400), ("width", 1.5), ("Time", 1)]
)
def test_a_cameras_bad_field_is_named(key, value):
    with pytest.raises((ValueError, TypeError), match=key):
        Camera.from_json(CAMERA.to_json() | {key: value})


def test_a_trims_box_is_checked():
    fields = Trim(Box(np.zeros(3), np.eye(3), np.ones(3)), 2).to_json()
    assert Trim.from_json(fields).to_json() == fields
    fields["crop"]["size"][0] = math.nan
    with pytest.raises(ValueError, match="finite"):
        Trim.from_json(fields)


def test_a_name_that_is_not_utf8_survives(tmp_path):
    photos = [RawPhoto("caf\udce9.jpg", 4, 3, "phone")]
    Contents(photos, []).write(tmp_path)
    assert Contents.read(tmp_path).photos == photos
