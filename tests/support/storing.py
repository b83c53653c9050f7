"""Makes what tests/stored holds.

    PYTHONPATH=tests:benchmarks python -m support.storing

A stored archive is a promise that every later version opens it, so one is only ever added.
"""

import importlib.metadata
import json
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

from impasto import EmbedOptions, RenderOptions, TrainOptions, api
from impasto.core.edits import Edits
from impasto.core.files.cache_folder import FOLDER_VARIABLE
from impasto.core.trim import Box, Cut, Sphere, Trim
from impasto.demo.moving_capture import make_moving_capture
from impasto.demo.still_capture import make_demo_capture
from impasto.export.paths.camera_path import CameraPath, path_to_json
from impasto.run.folder import LANGUAGE_CACHE, Run
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats import i4d
from impasto.splat.formats.file import Packing
from impasto.splat.formats.table import read_splat_file
from impasto.studio.projects import Project
from impasto.viewer.drafts import DraftStore
from support.captures import walk_capture
from support.defaults import changed_defaults
from support.promises import surface
from support.resuming import stopping_at

STORED = Path(__file__).parents[1] / "stored"
UP = (0.0, -0.8, 0.6)
SMALL = TrainOptions(steps=60, max_gaussians=60, sh_degree=1, test_every=4)
FIELD = TrainOptions(method="nerf", steps=16, hash_bits=6, test_every=4)
RUNS = {
    "splat": replace(SMALL, exposure=True, refine_poses=True),
    "mcmc": replace(SMALL, density="mcmc"),
    "steep": replace(SMALL, density="steep", antialiased=True),
    "elastic": replace(SMALL, elastic=True),
    "lm": replace(SMALL, optimizer="lm"),
    "dynamic": replace(SMALL, method="dynamic", test_every=None),
    "surface": replace(SMALL, surface=True),
    "3dgs": SMALL,
    "edited": SMALL,
    "sharded": SMALL,
    "embedded": SMALL,
    "nerf": FIELD,
    "compact": replace(FIELD, compact=True),
    "cells": replace(FIELD, cells=2),
    "boxes": replace(FIELD, boxes=2),
}


def capture_of(folder, name):
    return folder / ("moving" if name == "dynamic" else "still")


def picture(source):
    """From a place that no later change to the first view can move."""
    opened = OpenedScene.open(source)
    camera = Run.open(source.parent / "splat").manifest.train[1].camera
    colour = (
        opened.scene_to_use(True, print).render(replace(camera, time=0.4), RenderOptions()).colour
    )
    return np.round(colour.double().numpy(), 3).tolist()


def store(folder):
    from support.models import tiny_dino
    from support.segmenting import true_masks

    make_demo_capture(folder / "still", views=6, width=16, height=12)
    make_moving_capture(folder / "moving", moments=2, width=16, height=12)
    for name, options in RUNS.items():  # each is left unfinished, to be resumed
        settings = {"workers": 2} if name in ("sharded", "boxes") else {}
        settings |= {"preset": name} if name == "3dgs" else {}
        settings |= stopping_at(options.steps - 3)
        with changed_defaults({"nerf.probes_per_row": 1}):
            api.train(capture_of(folder, name), folder / name, options, **settings)
    with true_masks(folder / "embedded"), tempfile.TemporaryDirectory() as models:
        api.embed(folder / "embedded", EmbedOptions(encoder=tiny_dino(Path(models))))
    shutil.rmtree(folder / "embedded" / LANGUAGE_CACHE)
    _forget_captures(folder)
    _forget_folder(folder / "embedded")
    Run.open(folder / "mcmc").save_trim(Trim(Box(np.zeros(3), np.eye(3), np.full(3, 3.0)), 1))
    _edit(Run.open(folder / "edited"))
    api.export(folder / "dynamic", folder / "scene.i4d")
    _in_parts(folder / "scene.i4d", folder / "parts.i4d")
    api.export(folder / "steep", folder / "scene.ply")
    api.export_field(folder / "compact", folder / "compact.nerf")
    api.export_field(folder / "cells", folder / "cells.nerf")
    cameras = [photo.camera for photo in Run.open(folder / "splat").manifest.train[:2]]
    (folder / "path.json").write_bytes(path_to_json(CameraPath(cameras, 2), (0, 0, 0)))
    sources = [*RUNS, "scene.i4d", "parts.i4d", "scene.ply", "compact.nerf", "cells.nerf"]
    (folder / "pictures.json").write_text(json.dumps({s: picture(folder / s) for s in sources}))
    (folder / "surface.json").write_text(json.dumps(surface()))


def scores(folder):
    """Each run's PSNR as it was stored, and once this version has finished it, in place."""
    return {name: _before_and_after(folder / name, capture_of(folder, name)) for name in RUNS}


def _before_and_after(run, capture):
    before = api.evaluate(run, data=capture, sheets=False).psnr
    api.train(capture, run, resume=True)
    return [round(psnr, 4) for psnr in (before, api.evaluate(run, data=capture).psnr)]


def store_raw(folder):
    """A run from photos with no poses, whose cache is not kept."""
    photos, run = folder / "photos", folder / "run"
    photos.mkdir()
    with tempfile.TemporaryDirectory() as work:
        for path in (walk_capture(Path(work), 6) / "images").iterdir():
            Image.open(path).save(photos / f"{path.stem}.jpg", quality=85)
        with mock.patch.dict(os.environ, {FOLDER_VARIABLE: f"{work}/cache"}):
            options = replace(SMALL, steps=100, resolution=64, max_gaussians=200, sh_degree=0)
            api.train(photos, run, options, **stopping_at(97))
            _forget_captures(folder)
            both = _before_and_after(shutil.copytree(run, Path(work, "copy")), photos)
    (folder / "scores.json").write_text(json.dumps(both))


def _edit(run):
    """As the viewer and the studio would."""
    ball = Cut.of_box(Sphere.of(np.zeros(3), 1))
    run.save_edits(Edits(cuts=(ball,), up=UP, metres=2, first_view=((0, -2, -4), (0, 0, 0))))
    DraftStore(run).change(keyframes=tuple(p.camera for p in run.manifest.train[:2]), seconds=3)
    project = Project(run.folder.parent, run.folder.name)
    project.change(title="Café", source="still", seconds=60, kind="surface", notes=("A note.",))


def _in_parts(source, path):
    """Only a large scene has parts by itself, and so is in version 2."""
    file = read_splat_file(source)
    peaks = torch.linspace(0, 1, len(file.motion.peaks))
    motion = replace(file.motion, peaks=peaks, lives=torch.full_like(peaks, 0.15))
    with mock.patch.object(i4d, "PART_ROWS", 5):
        path.write_bytes(i4d.encode(replace(file, motion=motion), Packing()))
    assert len(i4d.part_ends(path.read_bytes())) > 2


def _forget_captures(folder):
    for path in folder.glob("*/run.json"):  # it names where the capture was
        fields = json.loads(path.read_text())
        path.write_text(json.dumps({**fields, "capture": Path(fields["capture"]).name}))


def _forget_folder(run):
    from impasto.splat.language.field import LanguageField

    path = run / "language.safetensors"
    replace(LanguageField.load(path, api.load_scene(run).model), encoder="tiny").save(path)


if __name__ == "__main__":
    archive = STORED / importlib.metadata.version("impasto")
    assert not Path(f"{archive}.tar.xz").exists(), "raise the version first"
    with tempfile.TemporaryDirectory() as work:
        store(Path(work))
        shutil.make_archive(str(archive), "xztar", work, owner="root", group="root")
        Path(f"{archive}.scores.json").write_text(json.dumps(scores(Path(work))))
    with tempfile.TemporaryDirectory() as work:
        store_raw(Path(work))
        raw = str(STORED / "raw" / archive.name)
        shutil.make_archive(raw, "xztar", work, owner="root", group="root")
