"""A page says nothing of where its scene is, on the Earth or on a disk."""

import getpass
import json
import re
import shutil

import numpy as np
import pytest

from impasto import api
from impasto.splat.formats.file import SplatFile
from support.scenes import random_gaussians
from support.splat_files import read_page, write_splats

UTM = np.array([512_300.0, 4_612_300, 100])


def assert_says_nothing(page, source):
    text = re.sub(r'<script class="splats".*', "", page.read_text())
    settings = json.loads(re.search(r'id="settings"[^>]*>([^<]*)', text)[1])
    held = read_page(page)
    places = [settings["eye"], settings["target"], held.offset, *held.gaussians.means.tolist()]
    assert np.abs(places + ([held.framing.eye] if held.framing else [])).max() < 1000
    assert np.abs(settings.pop("limits")).max() < 1000 > np.abs(settings.pop("tour")["poses"]).max()
    assert np.abs((settings.pop("filmed") or {"poses": 0})["poses"]).max() < 1000
    others = {"fieldOfView", "near", "background", "seconds", "lengths"}
    assert set(settings) == {"eye", "target", "up", *others}
    assert source.parent.name not in text and not re.search(rf"/{getpass.getuser()}\b", text)


@pytest.mark.parametrize("source", ["run", "moving_run"])
def test_of_a_run_in_map_coordinates(request, tmp_path, source):
    copy = shutil.copytree(request.getfixturevalue(source), tmp_path / "run")
    manifest = json.loads((copy / "run.json").read_text())
    manifest["frame"]["origin"] = UTM.tolist()
    for photo in manifest["train"] + manifest["test"]:
        pose = np.array(photo["camera_from_world"])
        pose[:, 3] -= pose[:, :3] @ UTM
        photo["camera_from_world"] = pose.tolist()
    (copy / "run.json").write_text(json.dumps(manifest))
    assert_says_nothing(api.export(copy, tmp_path / "a.html").path, copy)
    assert {path.name for path in tmp_path.iterdir()} == {"run", "a.html"}


def test_of_a_file_whose_own_positions_are_a_maps(tmp_path):
    gaussians = random_gaussians(500, degree=0, size=-0.5)
    gaussians.means.mul_(20).add_(gaussians.means.new_tensor(UTM))
    source = write_splats(tmp_path / "a.ply", SplatFile(gaussians))
    exported = api.export(source, tmp_path / "a.html")
    assert_says_nothing(exported.path, source)
    assert 30 < exported.psnr < 99
