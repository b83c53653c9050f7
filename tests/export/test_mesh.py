import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

from impasto import Camera, ExportOptions, ImpastoError, api
from impasto.cli.main import run as command
from impasto.core import srgb
from impasto.core.protocols import Render
from impasto.data.poses.point_cloud import read_point_cloud
from impasto.demo.still_life import still_life
from impasto.export.surface.fusion import fuse
from impasto.splat.formats.file import SplatFile
from support.scenes import random_gaussians
from support.splat_files import write_splats

CENTRE = np.array([5e6, 0, 0])
ROUGH = ExportOptions(mesh_detail=50)


class Ball:
    """Any Scene will do. This one has radius 1, and is red where z is above zero."""

    def render(self, camera, options):
        pixels = np.indices((camera.width, camera.height)).T.reshape(-1, 2) + 0.5
        rays, eye = camera.rays_through(pixels), camera.eye - CENTRE
        a, b = np.square(rays).sum(axis=1), rays @ eye
        inside = b**2 - a * (eye @ eye - 1)
        depth = np.where(inside > 0, (-b - np.sqrt(inside.clip(0))) / a, 0)
        planes = [(eye[2] + depth * rays[:, 2] > 0), 0 * a, 0 * a, depth > 0, depth]
        planes = torch.tensor(np.array(planes)).float().reshape(5, camera.height, camera.width)
        return Render(planes[:3], planes[3], planes[4])


@pytest.mark.exhaustive
def test_a_ball_far_from_the_origin_comes_out_round_and_coloured():
    eyes = np.random.default_rng(0).normal(size=(24, 3))
    eyes *= 4 / np.linalg.norm(eyes, axis=1, keepdims=True)
    cameras = [Camera.looking_at(CENTRE + eye, CENTRE, (0, 0, 1), 70, 64, 48) for eye in eyes]
    vertices, faces, colours = fuse(Ball(), cameras, CENTRE, 4, 100, lambda _: None)
    offsets = vertices - CENTRE
    assert np.abs(np.linalg.norm(offsets, axis=1) - 1).mean() < 0.01
    assert np.abs(offsets.mean(axis=0)).max() < 0.05
    assert trimesh.Trimesh(offsets, faces).volume == pytest.approx(4.19, rel=0.1)  # so it faces out
    assert colours[offsets[:, 2] > 0.2, 0].min() > 0.9 and colours[offsets[:, 2] < -0.2].max() < 0.1


@pytest.mark.exhaustive
def test_a_backdrop_is_fused_if_the_whole_is_asked_for():
    """The cameras take their subject to be 0.1 away, so the ball lies 30 times as far."""
    eyes = [CENTRE + np.array([4, y, 0]) for y in (-0.1, 0, 0.1)]
    cameras = [Camera.looking_at(eye, CENTRE, (0, 0, 1), 140, 128, 96) for eye in eyes]
    near, whole = (
        fuse(Ball(), cameras, eyes[1], 0.1, 50, lambda _: None, whole=w) for w in (False, True)
    )
    assert len(near.faces) == 0 and len(whole.faces) > 1000
    assert np.abs(np.linalg.norm(whole.vertices - CENTRE, axis=1) - 1).mean() < 0.03


@pytest.mark.exhaustive
def test_a_mesh_with_no_trim_is_whole(run, tmp_path):
    usual, whole = (
        trimesh.load(api.export_mesh(run, tmp_path / f"{t}.ply", replace(ROUGH, trim=t)).path)
        for t in (True, False)
    )
    assert np.linalg.norm(whole.extents) > 1.5 * np.linalg.norm(usual.extents)


def test_points_with_no_trim_reach_the_backdrop(run, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "impasto.export.surface.points.REACH", 1.1
    )  # as the demo's backdrop is close
    usual, whole = (
        read_point_cloud(api.export_points(run, tmp_path / f"{t}.ply", replace(ROUGH, trim=t)).path)
        for t in (True, False)
    )
    assert np.abs(whole.positions).max() > 1.5 * np.abs(usual.positions).max()


@pytest.mark.exhaustive
def test_the_three_formats_hold_one_mesh_near_the_true_surfaces(run, tmp_path):
    assert (
        command(
            [
                "export",
                str(run),
                str(tmp_path / "a.ply"),
                "--mesh",
                "--mesh-detail",
                "50",
                "--up",
                "x",
            ]
        )
        == 0
    )
    api.export_mesh(run, tmp_path / "a.obj", ROUGH, up="x")
    back = json.loads(api.export_mesh(run, tmp_path / "a.glb", ROUGH, up="x").sidecar.read_text())
    from_gltf = np.array(back["rotation"]) * [-1, -1, 1]
    assert (from_gltf @ [0, 1, 0]).tolist() == [1, 0, 0]
    ply, obj, glb = (
        trimesh.load(tmp_path / f"a.{k}", force="mesh", process=False)
        for k in ("ply", "obj", "glb")
    )
    assert np.median(np.abs(still_life().distance(np.float32(ply.vertices.T)))) < 0.15
    with pytest.raises(ImpastoError, match="it is a mesh"):
        api.export(tmp_path / "a.ply", tmp_path / "b.spz")
    colours = ply.visual.vertex_colors[:, :3] / 255
    for mesh, turn, curve in ((obj, np.eye(3), np.asarray), (glb, from_gltf, srgb.to_light)):
        # Open3D's threads list the vertices in a different order each time.
        gaps, rows = KDTree(mesh.vertices @ turn.T).query(ply.vertices)
        errors = np.abs(mesh.visual.vertex_colors[rows, :3] / 255 - curve(colours))
        assert np.quantile(gaps, 0.99) < 1e-4 and np.quantile(errors, 0.99) < 0.01
    assert colours.std() > 0.1


@pytest.mark.exhaustive
def test_an_empty_mesh_is_an_error(tmp_path):
    faint = random_gaussians(20)._replace(opacity_logits=torch.full((20,), -4.0))
    source = write_splats(tmp_path / "a.ply", SplatFile(faint))
    with pytest.raises(ImpastoError, match="mesh is empty"):
        api.export_mesh(source, tmp_path / "a.obj", ROUGH)
    assert not (tmp_path / "a.obj").exists()


def test_what_is_missing_is_named(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    with pytest.raises(ImpastoError, match="pip install open3d"):
        api.export_mesh(run, tmp_path / "a.obj")
    monkeypatch.delitem(sys.modules, "open3d")
    (tmp_path / "open3d.py").write_text("raise ImportError('libEGL.so.1: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImpastoError, match=r"libEGL.*apt install"):
        api.export_mesh(run, tmp_path / "a.obj")
    with pytest.raises(ImpastoError, match=r"\.obj, \.ply or \.glb"):
        api.export_mesh(run, tmp_path / "a.spz")
