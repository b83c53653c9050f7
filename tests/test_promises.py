"""What earlier versions offered and stored still works. support/storing.py made the archives."""

import json
import shutil

import numpy as np
import pytest

from impasto import VideoOptions, api
from support.promises import surface
from support.storing import STORED, capture_of, picture


@pytest.fixture(scope="module", params=sorted(STORED.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path_factory):
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("stored"), filter="data")
    return folder


def test_an_archive_is_there_to_test():
    assert (STORED / "0.1.0.tar.xz").exists()


def test_no_public_name_argument_or_flag_has_gone(stored):
    promised = json.loads((stored / "surface.json").read_text())
    assert "train --method=nerf" in promised and "impasto.api.train(out at 1)" in promised
    assert sorted(set(promised) - set(surface())) == []


def test_every_run_and_file_draws_as_it_did(stored):
    for name, expected in json.loads((stored / "pictures.json").read_text()).items():
        errors = np.abs(np.subtract(picture(stored / name), expected))
        assert np.std(expected) > 0.01 and errors.mean() < 0.003, name


def test_paths_and_language_fields_still_open(stored, tmp_path):
    assert api.query(stored / "embedded", like=("1", 0.5, 0.8), views=0).found
    assert (
        api.render(stored / "splat", tmp_path, VideoOptions(path=stored / "path.json")).frames == 2
    )


def test_every_run_can_be_finished_and_scored(stored, tmp_path):
    for manifest in stored.glob("*/run.json"):
        run, capture = (
            shutil.copytree(manifest.parent, tmp_path / manifest.parent.name),
            capture_of(stored, manifest.parent.name),
        )
        assert api.train(capture, run, resume=True).finished
        assert api.evaluate(run, data=capture, sheets=False).psnr > 8, run.name
