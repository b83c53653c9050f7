"""A file made for sharing holds nothing that was cropped away, and no place, user name or path."""

import base64
import getpass
import gzip
import json
import re
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from impasto import ExportOptions, ImpastoError, RenderOptions, TrainOptions, api
from impasto.cli.main import run as command
from impasto.core.trim import Box, Trim
from impasto.core.view import psnr_of
from impasto.data.poses.point_cloud import read_point_cloud
from impasto.export.field_file import export_field
from impasto.export.splat_file import SUFFIXES
from impasto.nerf.scene import FieldScene
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.table import read_splat_file
from support.captures import moved_capture
from support.splat_files import read_page

pytestmark = pytest.mark.exhaustive

CROP = Box(np.zeros(3), np.eye(3), np.full(3, 1.5))
PLACE = np.array([512340.0, 5432100, 0])
SECRET = "jane-doe"
ROUNDING = 0.03


def cropped(run, folder, crop=CROP):
    shutil.copytree(run, folder)
    Run.open(folder).save_trim(Trim(crop))
    return folder


def payload_of(page):
    return base64.b64decode(re.search(rb'class="splats"[^>]*>([^<]*)', page.read_bytes())[1])


def splats_in(path):
    if path.suffix != ".html":
        return read_splat_file(path)
    return read_page(path)


def reach_of(file):
    """The largest coordinate of any Gaussian, in the capture's coordinates."""
    turn = np.eye(3) if file.rotation is None else file.rotation
    return np.abs(file.gaussians.means.numpy() @ turn.T + file.offset).max()


@pytest.fixture(scope="module")
def elastic_run(capture, run, tmp_path_factory):
    options = TrainOptions(steps=60, init=run, elastic=True, max_gaussians=3000, test_every=8)
    return api.train(capture, tmp_path_factory.mktemp("elastic"), options).folder


def assert_within_the_crop(places):
    """A page's coordinates are its own, so only shape can tell. The rest reaches far further."""
    offsets = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    assert len(places) > 50 and offsets.max() < 4 * np.median(offsets)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("kind", "keep"), [("run", None), ("elastic_run", None), ("elastic_run", 0.3)]
)
def test_no_gaussian_outside_the_crop_is_written(request, tmp_path, suffix, kind, keep):
    source = request.getfixturevalue(kind)
    assert api.load_scene(source).gaussians().means.abs().max() > 3
    made = api.export(
        cropped(source, tmp_path / "run"), tmp_path / f"a{suffix}", ExportOptions(keep=keep)
    )
    assert_within_the_crop(splats_in(made.path).gaussians.means.numpy())
    assert suffix == ".html" or reach_of(splats_in(made.path)) < 0.75 + ROUNDING


@pytest.mark.parametrize("suffix", [".i4d", ".html"])
def test_no_moving_gaussian_that_shows_only_outside_the_crop_is_written(
    moving_run, tmp_path, suffix
):
    file = splats_in(
        api.export(cropped(moving_run, tmp_path / "run"), tmp_path / f"a{suffix}").path
    )
    ages = file.motion.peaks.clamp(0, 1) - file.motion.peaks
    places = file.gaussians.means + ages[:, None] * file.motion.velocities
    assert_within_the_crop(places.numpy())
    assert suffix == ".html" or places.abs().max() < 0.75 + ROUNDING


def placed_at(run, folder, place=PLACE, **changes):
    """As if its capture had been geo-referenced."""
    shutil.copytree(run, folder)
    manifest = Run.open(folder).manifest
    photos = {
        part: tuple(
            replace(p, camera=p.camera.relative_to(-place)) for p in getattr(manifest, part)
        )
        for part in ("train", "test")
    }
    frame = replace(manifest.frame, origin=tuple(place.tolist()), **changes)
    (folder / "run.json").write_text(json.dumps(replace(manifest, frame=frame, **photos).to_json()))
    return folder


def assert_private(made, tmp_path):
    content = made.path.read_bytes()
    if made.path.suffix == ".spz":
        assert content[3:8] == bytes(5)  # gzip's flags for a name or a comment, and its time
        content = gzip.decompress(content)
    if made.path.suffix == ".sog":
        entries = zipfile.ZipFile(made.path).infolist()
        assert {(e.date_time[0], e.extra, e.comment) for e in entries} == {(1980, b"", b"")}
    if made.path.suffix == ".html":
        content = re.sub(rb'(class="splats"[^>]*>)[^<]*', rb"\1", content) + payload_of(made.path)
    for text in (SECRET, tmp_path.name, f"/{getpass.getuser()}", "view_0"):
        assert text.encode() not in content
    assert not re.search(rb"(?<![\d.])(5123\d\d|543\d{4})\b|5\.\d+e\+?0?[56]", content)
    if made.path.suffix != ".html":
        offset = json.loads(made.sidecar.read_text())["offset"]
        np.testing.assert_allclose(offset, PLACE, atol=3)
        made.sidecar.unlink()


@pytest.mark.parametrize(
    ("kind", "suffix", "upright"),
    [
        *(("run", suffix, False) for suffix in SUFFIXES),
        ("run", ".ply", True),
        ("moving_run", ".i4d", False),
        ("moving_run", ".html", False),
    ],
)
def test_splats_hold_no_place_name_or_path(request, tmp_path, kind, suffix, upright):
    source = placed_at(request.getfixturevalue(kind), tmp_path / SECRET)
    made = api.export(source, tmp_path / f"a{suffix}", ExportOptions(upright=upright))
    assert_private(made, tmp_path)
    assert reach_of(splats_in(made.path)) < 1000  # as far as the backdrop


@pytest.mark.parametrize("suffix", [".ply", ".sog"])
def test_a_scene_in_the_earths_axes_is_levelled(run, tmp_path, suffix):
    up = np.array([0.36, -0.8, 0.48])
    source = placed_at(run, tmp_path / "run", 6.37e6 * up, up=tuple(up), level=True)
    made = api.export(source, tmp_path / f"a{suffix}")
    back = json.loads(made.sidecar.read_text())
    np.testing.assert_allclose(np.array(back["rotation"]) @ [0, -1, 0], up, atol=1e-6)
    made.sidecar.unlink()
    np.testing.assert_allclose(api.load_scene(made.path).up, [0, -1, 0], atol=1e-6)


def test_a_field_and_points_hold_no_place_name_or_path(field_run, tmp_path):
    source = placed_at(field_run, tmp_path / SECRET)
    field = api.export_field(source, tmp_path / "a.nerf")
    assert OpenedScene.open(field.path).origin == tuple(PLACE)
    points = api.export_points(source, tmp_path / "a.ply", ExportOptions(mesh_detail=20))
    for made in (field, points):
        assert_private(made, tmp_path)
    assert OpenedScene.open(field.path).origin == (0, 0, 0)
    assert np.abs(read_point_cloud(points.path).positions).max() < 100


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".glb"])
def test_a_mesh_holds_no_place_name_or_path(run, tmp_path, suffix):
    source = placed_at(run, tmp_path / SECRET)
    made = api.export_mesh(source, tmp_path / f"a{suffix}", ExportOptions(mesh_detail=30))
    assert_private(made, tmp_path)


def test_the_command_says_that_the_sidecar_reveals_the_place(capture, tmp_path, capsys):
    moved = moved_capture(capture, tmp_path / "capture", 1, PLACE)
    api.train(moved, tmp_path / "run", TrainOptions(steps=2))
    assert command(["export", str(tmp_path / "run"), str(tmp_path / "a.ply")]) == 0
    said = capsys.readouterr().out
    assert "a.ply.offset.json" in said and "reveals the place" in said and "5432" not in said


def test_an_old_field_files_offset_is_read(field_run, tmp_path):
    path = api.export_field(field_run, tmp_path / "a.nerf").path
    with safetensors.safe_open(path, "np") as file:
        header = json.loads(file.metadata()["impasto field"]) | {"offset": [5e6, 1, 2]}
    arrays = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(arrays, tmp_path / "b.nerf", {"impasto field": json.dumps(header)})
    assert OpenedScene.open(tmp_path / "b.nerf").origin == (5e6, 1, 2)


def with_fields(scene, change):
    fields = {cell: change(field) for cell, field in scene.model.fields.items()}
    return replace(scene, model=replace(scene.model, fields=fields))


def test_what_was_cropped_from_a_field_cannot_be_drawn(field_run, tmp_path):
    made = api.export_field(cropped(field_run, tmp_path / "run"), tmp_path / "a.nerf")
    whole, shared = api.load_scene(field_run), OpenedScene.open(made.path).scene()
    assert isinstance(whole, FieldScene) and made.psnr > 38
    # Even someone who knew where the surfaces were.
    strides = whole.model.fields[0].strides
    prised = with_fields(replace(shared, crops=()), lambda field: replace(field, strides=strides))
    scenes = whole, whole.trimmed(Trim(CROP)), shared, replace(shared, crops=()), prised
    camera = Run.open(field_run).manifest.test[0].camera
    everything, inside, copy, uncropped, guess = (s.render(camera, RenderOptions()) for s in scenes)
    assert psnr_of((copy.colour - inside.colour).square().mean().item()) > 36
    assert uncropped.alpha[:, :8].max() == 0 < everything.alpha[:, :8].min()
    truth, guessed = (render.colour[:, inside.alpha == 0] for render in (everything, guess))
    flat = truth.mean(dim=1, keepdim=True)
    assert (guessed - truth).square().mean() > 0.8 * (flat - truth).square().mean()


def test_a_cropped_fields_file_does_not_depend_on_what_was_outside(
    field_run, tmp_path, monkeypatch
):
    monkeypatch.setattr("impasto.nerf.distillation.SAMPLES_A_ROW", 0)
    monkeypatch.setattr("impasto.nerf.distillation.FEWEST_STEPS", 8)
    opened = OpenedScene.open(field_run)
    scene = opened.scene().trimmed(Trim(CROP))

    def scribbled(field):
        """The first rows are the coarsest level's lowest slices, which lie far outside."""
        table, strides = field.grid.table.clone(), field.strides.clone()
        table[: 2 * field.grid.shape.levels[0].side ** 2], strides[:2] = 7, 1
        return replace(field, grid=field.grid._replace(table=table), strides=strides)

    first, second = (
        export_field(opened, s, tmp_path / f"{n}.nerf", ExportOptions(), overwrite=False).path
        for n, s in enumerate((scene, with_fields(scene, scribbled)))
    )
    assert first.read_bytes() == second.read_bytes()


def test_a_field_with_nothing_in_its_crop_is_refused(field_run, tmp_path):
    opened = OpenedScene.open(field_run)
    scene = with_fields(opened.scene(), lambda field: replace(field, strides=0 * field.strides))
    with pytest.raises(ImpastoError, match="Nothing of"):
        export_field(
            opened,
            scene.trimmed(Trim(CROP)),
            tmp_path / "a.nerf",
            ExportOptions(),
            overwrite=False,
        )
