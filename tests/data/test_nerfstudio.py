import json
import shutil

import numpy as np
import torch
from PIL import Image

from impasto.data.poses.nerfstudio import write_nerfstudio_project
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews


def test_a_project_for_nerfstudio_reads_back_as_the_same_capture(capture, tmp_path):
    own = shutil.copytree(capture, tmp_path / "capture")
    (own / "masks").mkdir()
    Image.linear_gradient("L").resize((64, 48)).save(own / "masks" / "view_003.png")
    before = read_capture(own, test_every=8)
    write_nerfstudio_project(before, tmp_path / "project")
    after = read_capture(tmp_path / "project")
    assert np.array_equal(after.seeds.positions, before.seeds.positions)
    for parts in ((before.train, after.train), (before.test, after.test)):
        ours, theirs = map(PhotoViews, parts)
        assert len(ours.cameras) == len(theirs.cameras)
        for a, b in ((ours.view(n), theirs.view(n)) for n in range(len(ours.cameras))):
            assert torch.equal(a.pixels, b.pixels) and torch.equal(a.opaque(), b.opaque())
            assert np.allclose(a.camera.camera_from_world, b.camera.camera_from_world)
    frames = json.loads((tmp_path / "project" / "transforms.json").read_text())["frames"]
    assert all("mask_path" in frame for frame in frames)  # nerfstudio takes all or none
