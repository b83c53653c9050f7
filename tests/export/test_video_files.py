import shutil

import av
import numpy as np
import pytest
import torch
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.export.video import check_frames, check_target, write_frames, write_video


def greys(count, level=0.2):
    return (torch.full((3, 16, 16), level) for _ in range(count))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_only_frames_that_impasto_wrote_are_replaced_or_deleted(tmp_path):
    Image.new("RGB", (16, 16)).save(tmp_path / "frame_00500.png")
    check_target(tmp_path, overwrite=False)
    write_frames(tmp_path, greys(5))
    with pytest.raises(ImpastoError, match="--overwrite"):
        check_target(tmp_path, overwrite=False)
    shutil.copy(tmp_path / "frame_00001.png", tmp_path / "frame_00600.png")
    with Image.open(tmp_path / "frame_00004.png") as frame:
        frame.rotate(10).save(tmp_path / "frame_00004.png")
    (tmp_path / ".frame_00005.png.4242.partial").touch()
    before = contents(tmp_path)
    write_frames(tmp_path, greys(2, 0.4))
    after = contents(tmp_path)
    assert sorted(after) == [f"frame_{index:05}.png" for index in (0, 1, 4, 500, 600)]
    assert all(after[name] == before[name] for name in sorted(after)[2:])
    with Image.open(tmp_path / "frame_00001.png") as frame:
        assert (np.asarray(frame) == 102).all()


def test_a_users_file_of_a_needed_name_is_refused(tmp_path):
    (tmp_path / "frame_00002.png").write_bytes(b"mine")
    check_frames(tmp_path, 2)
    with pytest.raises(ImpastoError, match=r"frame_00002\.png"):
        check_frames(tmp_path, 3)
    with pytest.raises(ImpastoError, match=r"frame_00002\.png"):
        write_frames(tmp_path, greys(3))
    assert (tmp_path / "frame_00002.png").read_bytes() == b"mine"


def test_rendered_files_hold_no_path(tmp_path):
    folder = tmp_path / "lovelace"
    write_frames(folder, greys(1))
    write_video(folder / "lovelace.mp4", greys(3), (16, 16), 29.97)
    assert not any(b"lovelace" in content for content in contents(folder).values())
    with av.open(folder / "lovelace.mp4") as container:
        assert set(container.metadata) == {
            "major_brand",
            "minor_version",
            "compatible_brands",
            "encoder",
        }
        pictures = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    np.testing.assert_allclose(pictures, np.full((3, 16, 16, 3), 51), atol=2)
