import json
import math
import shutil
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch
from PIL import Image

from impasto import ExportOptions, ImpastoError, RenderOptions, TrainOptions, VideoOptions, api
from impasto.cli.main import run as impasto
from impasto.core.trim import Box, Trim
from impasto.data.poses.point_cloud import read_point_cloud
from impasto.data.read import read_capture
from impasto.nerf.training import ray_sampler as pixels
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from support.captures import blender_capture
from support.resuming import checkpoint_after_stops

pytestmark = pytest.mark.usefixtures("small_batches")
OPTIONS = TrainOptions(method="nerf", steps=250, test_every=8, hash_bits=12)
KINDS = {"compact": {"compact": True, "hash_bits": 8}, "cells": {"cells": 3}, "boxes": {"boxes": 2}}


def test_a_field_learns_an_unbounded_scene_and_its_depth(field_run, run):
    score = api.evaluate(field_run, sheets=False)
    assert score.psnr > 21 and score.gaussians is None
    camera = Run.open(run).manifest.test[1].camera
    ours, splats = (api.load_scene(r).render(camera, RenderOptions()) for r in (field_run, run))
    assert (ours.depth / splats.depth)[24:, 16:48].median() == pytest.approx(1, abs=0.06)
    assert api.load_scene(field_run).model.space.reach is None


def test_an_object_on_nothing_gets_a_box_and_leaves_the_background_alone(tmp_path):
    capture = blender_capture(tmp_path / "capture", size=32)
    folder = api.train(
        capture, tmp_path / "run", replace(OPTIONS, test_every=None, steps=150)
    ).folder
    scene, camera = api.load_scene(folder), Run.open(folder).manifest.test[0].camera
    assert scene.model.space.reach is not None and api.evaluate(folder).psnr > 22
    render = scene.render(camera, RenderOptions((0, 1, 0)))
    assert render.colour[:, 0, 0].tolist() == pytest.approx([0, 1, 0], abs=0.02)
    assert render.alpha.max() > 0.95


@pytest.mark.parametrize("changes", KINDS.values(), ids=KINDS)
@pytest.mark.exhaustive
def test_each_kind_learns_and_its_file_draws_the_same(capture, tmp_path, changes):
    folder = api.train(capture, tmp_path / "run", replace(OPTIONS, **changes)).folder
    assert (
        api.evaluate(folder, sheets=False).psnr > 18.3
    )  # each photo's mean colour scores about 15
    made, scene = api.export_field(folder, tmp_path / "a.nerf"), api.load_scene(folder)
    back, camera = OpenedScene.open(made.path).scene(), Run.open(folder).manifest.test[0].camera
    assert made.cells == changes.get("cells", changes.get("boxes", 1))
    networks = back.model.fields[0].weights[0].chunk(changes.get("cells", 1))
    assert not any(torch.equal(networks[0], other) for other in networks[1:])
    with safetensors.safe_open(made.path, "np") as file:
        assert json.loads(*file.metadata().values())["version"] == 1 + ("cells" in changes)
    assert torch.equal(back.model.fields[0].grid.picks, scene.model.fields[0].grid.picks)
    ours, theirs = (s.render(camera, RenderOptions()).colour for s in (back, scene))
    assert (ours - theirs).abs().max() < 0.01

    shape, arrays = scene.model.architecture.shape, safetensors.numpy.load_file(made.path)
    stored = arrays["0.table"].nbytes + arrays["0.picks"].nbytes
    assert stored == 2 * 4 * shape.rows + shape.probes * math.log2(shape.choices) / 8
    assert made.compact == (shape.probes > 0) == ("compact" in changes)


@pytest.mark.parametrize("changes", [{"compact": True, "hash_bits": 6}, {"cells": 2}], ids=str)
def test_a_resumed_run_ends_with_the_same_bytes(capture, tmp_path, changes, monkeypatch):
    monkeypatch.setattr(pixels, "MOST_PIXELS", 20_000)  # so that the photos take turns
    monkeypatch.setattr(pixels, "STEPS_A_POOL", 10)
    options = replace(OPTIONS, steps=30, **changes)
    whole = checkpoint_after_stops(capture, tmp_path / "whole", options)
    assert whole == checkpoint_after_stops(capture, tmp_path / "halted", options, (2, 13))


def test_what_a_mask_hides_is_never_learned(capture, tmp_path):
    checkpoints = []
    for paint in (0, 255):
        own = shutil.copytree(capture, tmp_path / f"capture{paint}")
        (own / "masks").mkdir()
        mask, photo = Image.new("L", (64, 48), 255), Image.open(own / "images/view_001.png").copy()
        mask.paste(0, (0, 0, 40, 48))
        photo.paste((paint, 0, 0), (0, 0, 36, 48))
        mask.save(own / "masks/view_001.png")
        photo.save(own / "images/view_001.png")
        checkpoints.append(checkpoint_after_stops(own, own / "run", replace(OPTIONS, steps=10)))
    assert checkpoints[0] == checkpoints[1]


def test_points_lie_on_the_surface_and_a_crop_goes_into_the_file(field_run, capture, tmp_path):
    made = api.export_points(field_run, tmp_path / "a.ply", ExportOptions(mesh_detail=40))
    cloud, seeds = read_point_cloud(made.path), read_capture(capture).seeds
    assert len(cloud.positions) == made.points > 1000 and cloud.colours.std() > 20
    on_table = cloud.positions[np.linalg.norm(cloud.positions, axis=1) < 2][::20]
    gaps = np.linalg.norm(on_table[:, None] - seeds.positions, axis=2).min(axis=1)
    assert np.median(gaps) < 0.12

    run = Run.open(shutil.copytree(field_run, tmp_path / "run"))
    run.save_trim(Trim(Box(np.zeros(3), np.eye(3), np.full(3, 1.5)), floaters=3))
    path = api.export_field(run.folder, tmp_path / "a.nerf").path
    alpha = (
        OpenedScene.open(path).scene().render(run.manifest.test[0].camera, RenderOptions()).alpha
    )
    assert alpha[:, :8].max() == 0 and alpha.max() > 0.9
    video = VideoOptions(seconds=1, fps=2, resolution=32)
    assert api.render(path, tmp_path / "frames", video).frames == 2


def test_the_wrong_kind_of_file_is_refused_with_what_is_possible(field_run, run, capture, tmp_path):
    with pytest.raises(ImpastoError, match=r"\.nerf.*--mesh or --points"):
        api.export(field_run, tmp_path / "a.spz")
    with pytest.raises(ImpastoError, match="made of Gaussians"):
        api.export_field(run, tmp_path / "a.nerf")
    with pytest.raises(ImpastoError, match="--hash-bits"):
        api.export_field(field_run, tmp_path / "a.nerf", ExportOptions(max_size="1MB"))
    with pytest.raises(ImpastoError, match="radiance field"):
        api.train(capture, tmp_path / "run", TrainOptions(init=field_run))
    assert not any(tmp_path.iterdir())


def test_a_damaged_file_is_named(field_run, tmp_path):
    path = api.export_field(field_run, tmp_path / "a.nerf").path
    whole, arrays = path.read_bytes(), safetensors.numpy.load_file(path)
    with safetensors.safe_open(path, "np") as file:
        ((key, text),) = file.metadata().items()
    header, spoilt = json.loads(text), [b"", whole[:-9], safetensors.numpy.save(arrays)]
    for part, fields in header.items():
        for name in fields if isinstance(fields, dict) else ():
            for value in ("x", -1, math.nan):
                changed = {**header, part: {**fields, name: value}}
                spoilt.append(safetensors.numpy.save(arrays, {key: json.dumps(changed)}))
    for name, array in arrays.items():
        spoilt.append(
            safetensors.numpy.save(
                {**arrays, name: array[1:] if len(array) else np.ones(3, "u1")}, {key: text}
            )
        )
    for content in spoilt:
        (tmp_path / "b.nerf").unlink(missing_ok=True)
        (tmp_path / "b.nerf").write_bytes(content)
        with pytest.raises(ImpastoError, match=r"Cannot read .*b\.nerf"):
            OpenedScene.open(tmp_path / "b.nerf")


def test_photos_with_an_alpha_that_hides_nothing_are_unbounded(capture, tmp_path):
    own = shutil.copytree(capture, tmp_path / "capture")
    for path in (own / "images").iterdir():
        photo = Image.open(path).convert("RGBA")
        photo.paste((0, 0, 0, 0), (0, 0, 64, 6))
        photo.save(path)
    folder = api.train(own, tmp_path / "run", replace(OPTIONS, steps=1)).folder
    assert api.load_scene(folder).model.space.reach is None


@pytest.mark.exhaustive
def test_a_field_has_a_mesh(field_run, tmp_path, monkeypatch):
    monkeypatch.setattr("impasto.export.surface.mesh_file.SIDE", 96)
    assert (
        api.export_mesh(field_run, tmp_path / "a.obj", ExportOptions(mesh_detail=40)).triangles
        > 500
    )


def test_the_demo_trains_scores_and_exports_a_field(tmp_path, capsys, monkeypatch):
    def by_steps(**options):
        """A busy machine can spend a short budget on loading alone."""
        return TrainOptions(**options | {"time_budget": None, "steps": 20})

    monkeypatch.setattr(import_module("impasto.api.demo"), "TrainOptions", by_steps)
    flags = ["--method", "nerf", "--resolution", "32", "--no-view"]
    assert impasto(["demo", "--out", str(tmp_path), *flags]) == 0
    assert "demo.nerf: a radiance field" in capsys.readouterr().out
    assert OpenedScene.open(tmp_path / "demo.nerf").scene().gaussians() is None
