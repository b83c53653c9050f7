"""Exports and renders of a scene that a crop or a selection has cut down."""

import numpy as np
import pytest
import torch
from PIL import Image

from impasto import ExportOptions, ImpastoError, RenderOptions, TrainOptions, VideoOptions, api
from impasto.core.trim import Box, Trim
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.reframing import reframed
from support.cropping import NOWHERE, aside, cropped


@pytest.fixture(scope="module")
def sharded_run(capture, tmp_path_factory):
    options = TrainOptions(steps=60, max_gaussians=3000)
    return api.train(capture, tmp_path_factory.mktemp("sharded"), options, workers=2).folder


def assert_framed(file):
    """It fills a good part of the middle of its first view, and little of the edges."""
    opened = OpenedScene.open(file)
    alpha = opened.scene().render(opened.framing.camera(64, 64), RenderOptions()).alpha
    assert alpha[16:48, 16:48].mean() > 0.1
    assert torch.cat([alpha[[0, -1]], alpha.T[[0, -1]]]).mean() < 0.6 * alpha[16:48, 16:48].mean()


@pytest.mark.parametrize(
    ("source", "make", "name"),
    [
        ("run", api.export, "a.ply"),
        ("run", api.export, "a.html"),
        ("run", api.export_points, "a.ply"),
        ("run", api.export_mesh, "a.obj"),
        ("run", api.render, "a.mp4"),
        ("moving_run", api.export, "a.i4d"),
        ("moving_run", lambda *names: api.export_sequence(*names, 2), "a.spz"),
        ("sharded_run", api.export, "a.ply"),
        ("field_run", api.export_field, "a.nerf"),
        ("field_run", api.render, "a.mp4"),
    ],
)
def test_a_crop_that_holds_nothing_is_refused(request, tmp_path, source, make, name):
    copy = cropped(request.getfixturevalue(source), tmp_path, NOWHERE)
    with pytest.raises(ImpastoError, match=r"Nothing is left of cropped.*--no-trim"):
        make(copy, tmp_path / name)
    assert list(tmp_path.iterdir()) == [copy]


def test_so_is_a_search_of_one(embedded_run, tmp_path):
    copy, like = cropped(embedded_run, tmp_path, NOWHERE), ("1", 0.5, 0.5)
    with pytest.raises(ImpastoError, match="Nothing is left"):
        api.query(copy, like=like)
    with pytest.raises(ImpastoError, match="Nothing is left"):
        api.export(copy, tmp_path / "a.ply", ExportOptions(select_like=like))


@pytest.mark.parametrize(
    ("source", "name", "upright"),
    [
        ("run", "a.ply", False),
        ("run", "a.compressed.ply", True),
        ("moving_run", "a.i4d", False),
        ("sharded_run", "a.ply", False),
    ],
)
def test_a_file_opens_on_what_is_left(request, tmp_path, source, name, upright):
    run = request.getfixturevalue(source)
    copy = cropped(run, tmp_path, aside(run))
    assert_framed(api.export(copy, tmp_path / name, ExportOptions(upright=upright)).path)


def test_a_field_is_framed_by_its_renders(field_run):
    opened, box = OpenedScene.open(field_run), aside(field_run)
    framing = reframed(opened, opened.scene().trimmed(Trim(box)), box).framing
    assert box.contains(torch.from_numpy(framing.target[None])) and 0.7 < framing.distance < 2


def test_a_selection_is_framed(embedded_run, tmp_path):
    options = ExportOptions(select_like=("1", 0.5, 0.4))
    opened = OpenedScene.open(api.export(embedded_run, tmp_path / "a.ply", options).path)
    middle = np.median(opened.scene().gaussians().means.numpy(), axis=0)
    np.testing.assert_allclose(opened.framing.target, middle, atol=0.02)


def test_a_tiny_crop_is_seen_from_beyond_the_near_plane(run):
    opened = OpenedScene.open(run)
    model = opened.scene().gaussians()
    row = model.opacity_logits.argmax()
    model.log_scales[row] = -7
    box = Box(model.means[row].double().numpy(), np.eye(3), np.full(3, 1e-4))
    left = opened.scene().trimmed(Trim(box))
    camera = reframed(opened, left, box).first_view(256, 256)
    assert left.render(camera, RenderOptions()).alpha[127:129, 127:129].min() > 0.3


def test_the_default_flight_circles_what_is_left(run, tmp_path):
    copy = cropped(run, tmp_path, aside(run))
    api.render(copy, tmp_path / "frames", VideoOptions(seconds=1, fps=8, resolution=64))
    frames = np.array([Image.open(path) for path in (tmp_path / "frames").glob("*.png")])
    assert (frames[:, 9:27, 23:41].max(axis=3) > 20).mean(axis=(1, 2)).min() > 0.2


def test_a_crop_that_leaves_the_photos_full_leaves_their_view(run, tmp_path):
    copy = cropped(run, tmp_path, Box(np.zeros(3), np.eye(3), np.full(3, 12.0)))
    exported = api.export(copy, tmp_path / "a.ply")
    ours, theirs = (OpenedScene.open(source).framing.eye for source in (exported.path, run))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_points_and_splats_stand_upright_in_the_same_place(run, tmp_path):
    copy, options = cropped(run, tmp_path, aside(run)), ExportOptions(upright=True, mesh_detail=32)
    points = api.export_points(copy, tmp_path / "points.ply", options)
    splats = api.export(copy, tmp_path / "a.ply", ExportOptions(upright=True))
    assert points.offset == pytest.approx(splats.offset)
    assert Run.open(copy).load_trim().crop.contains(torch.tensor([splats.offset]))
