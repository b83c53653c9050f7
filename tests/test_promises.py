"""What earlier versions offered and stored still works. support/storing.py made the archives."""

import importlib.metadata
import json
import re
import shutil
from dataclasses import fields

import numpy as np
import pytest

from impasto import Camera, VideoOptions, api
from impasto.core.config import Plan
from impasto.core.protocols import Render
from impasto.run.folder import Run
from impasto.run.manifest import FORMAT_VERSION
from impasto.studio.projects import projects_in
from impasto.train import events
from impasto.viewer.drafts import DraftStore
from support.defaults import changed_defaults
from support.promises import surface
from support.storing import STORED, UP, capture_of, picture


@pytest.fixture(scope="module", params=sorted(STORED.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path_factory):
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("stored"), filter="data")
    shutil.copy(str(request.param).replace(".tar.xz", ".scores.json"), folder / "scores.json")
    return folder


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0", importlib.metadata.version("impasto")])
def test_each_version_has_its_archives(version):
    assert all((folder / f"{version}.tar.xz").exists() for folder in (STORED, STORED / "raw"))


def test_no_public_name_argument_or_flag_has_gone(stored):
    promised = json.loads((stored / "surface.json").read_text())
    assert "train --method=nerf" in promised and "impasto.api.train(out at 1)" in promised
    # That list also has every member of each class, and most of those were never documented.
    members = {line for line in promised if re.fullmatch(r"impasto\.[A-Z]\w+\.\w+", line)}
    assert sorted(set(promised) - members - set(surface())) == []
    assert callable(Camera.looking_at)


def test_the_documented_events_and_layers_keep_their_fields():
    promised = {
        events.Notice: "text",
        events.Working: "stage progress",
        events.Started: "plan kernels train_views test_views width height step workers",
        events.Stepped: "step progress seconds_left figures",
        events.Serving: "address",
        Plan: "steps seconds resolution max_gaussians background boxes",
        Render: "colour alpha depth layers",
    }
    for kind, names in promised.items():
        assert [field.name for field in fields(kind)][: len(names.split())] == names.split()


def test_every_run_and_file_draws_as_it_did(stored):
    for name, expected in json.loads((stored / "pictures.json").read_text()).items():
        errors = np.abs(np.subtract(picture(stored / name), expected))
        assert np.std(expected) > 0.01 and errors.mean() < 0.003, name


def test_paths_and_language_fields_still_open(stored, tmp_path):
    assert api.query(stored / "embedded", like=("1", 0.5, 0.8), views=0).found
    assert (
        api.render(stored / "splat", tmp_path, VideoOptions(path=stored / "path.json")).frames == 2
    )


def test_what_the_viewer_and_the_studio_stored_is_whole(tmp_path):
    for archive in set(STORED.glob("*.tar.xz")) - {STORED / "0.1.0.tar.xz"}:  # which had neither
        shutil.unpack_archive(archive, folder := tmp_path / archive.name, filter="data")
        run = Run.open(folder / "edited")
        edits, drafts = run.load_edits(), DraftStore(run).now
        assert ([cut.shape for cut in edits.cuts], edits.up, edits.metres) == (["sphere"], UP, 2)
        assert edits.first_view == ((0, -2, -4), (0, 0, 0))
        assert (len(drafts.keyframes), drafts.seconds) == (2, 3)
        record = (project := projects_in(folder)["edited"]).record()
        assert (record.title, record.kind, record.notes) == ("Café", "surface", ("A note.",))
        assert project.capture() == folder / "still" and record.error is None


def test_every_run_scores_and_finishes_as_the_version_that_stored_it_did(stored, tmp_path):
    """Under other defaults, which a stored run must not take up."""
    scores = json.loads((stored / "scores.json").read_text())
    assert len(scores) == len(list(stored.glob("*/run.json"))) >= 12
    for name, (before, after) in scores.items():
        run, capture = shutil.copytree(stored / name, tmp_path / name), capture_of(stored, name)
        assert api.evaluate(run, data=capture).psnr == pytest.approx(before, abs=0.002), name
        config = Run.open(run).config
        with changed_defaults({"splat.optimizer.sh0_lr": 9, "nerf.table_lr": 9}):
            assert api.train(capture, run, resume=True).finished
        assert api.evaluate(run, data=capture).psnr == pytest.approx(after, abs=0.02), name
        assert Run.open(run).config == config
        assert json.loads((run / "run.json").read_text())["version"] == FORMAT_VERSION


@pytest.mark.parametrize("archive", sorted(STORED.glob("raw/*.tar.xz")), ids=lambda path: path.name)
def test_a_run_from_raw_photos_scores_and_finishes_with_no_cache(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    run, photos = tmp_path / "run", tmp_path / "photos"
    before, after = json.loads((tmp_path / "scores.json").read_text())
    assert api.evaluate(run, data=photos).psnr == pytest.approx(before, abs=0.01)
    assert api.train(photos, run, resume=True).finished
    assert api.evaluate(run, data=photos).psnr == pytest.approx(after, abs=0.03)
