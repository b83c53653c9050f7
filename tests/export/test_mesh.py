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
from impasto.core.framing import unit
from impasto.core.protocols import Render
from impasto.data.poses.point_cloud import read_point_cloud
from impasto.demo.still_life import still_life
from impasto.export.surface import encoding
from impasto.export.surface.baking import Baker
from impasto.export.surface.depth_maps import DepthMap, chosen_views
from impasto.export.surface.fusion import fuse
from impasto.export.surface.mesh import Mesh, simplified
from impasto.export.surface.sky import with_sky_mended
from impasto.export.surface.unwrapping import unwrapped
from impasto.splat.formats.file import SplatFile
from support.other_tools import gltf_faults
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


def around_the_ball():
    eyes = np.random.default_rng(0).normal(size=(24, 3))
    eyes *= 4 / np.linalg.norm(eyes, axis=1, keepdims=True)
    cameras = [Camera.looking_at(CENTRE + eye, CENTRE, (0, 0, 1), 140, 128, 96) for eye in eyes]
    return cameras, [DepthMap.rendered(Ball(), camera) for camera in cameras]


def test_a_ball_far_from_the_origin_comes_out_round_closed_and_coloured():
    cameras, maps = around_the_ball()
    mesh = fuse(maps, 4, 60, lambda _: None)
    offsets, colours = (
        mesh.vertices - CENTRE,
        Baker(Ball(), cameras, maps, mesh).vertex_colours(print),
    )
    assert np.abs(np.linalg.norm(offsets, axis=1) - 1).mean() < 0.005
    solid = trimesh.Trimesh(offsets, mesh.faces)
    assert not (np.bincount(solid.edges_unique_inverse) % 2).any()
    assert solid.volume == pytest.approx(4.19, rel=0.02)  # so it faces out
    assert colours[offsets[:, 2] > 0.2, 0].min() > 0.9 and colours[offsets[:, 2] < -0.2].max() < 0.1


@pytest.mark.parametrize("suffix", [".glb", ".obj"])
def test_a_texture_lies_where_it_belongs(tmp_path, suffix):
    cameras, maps = around_the_ball()
    mesh = simplified(fuse(maps, 4, 60, lambda _: None), 300, 4 / 60)
    texture = Baker(Ball(), cameras, maps, mesh).texture(atlas := unwrapped(mesh, 256), print)
    path = tmp_path / f"my ball #1{suffix}"
    contents = encoding.textured(
        path, mesh._replace(vertices=mesh.vertices - CENTRE), atlas, texture
    )
    for file, content in zip([path, *encoding.companions_of(path)], contents, strict=True):
        file.write_bytes(content)
    back = trimesh.load(path, force="mesh", process=False)
    assert 250 < len(back.faces) <= 300 and back.volume == pytest.approx(4.19, rel=0.05)
    reds = back.visual.material.to_color(back.visual.uv[back.faces].mean(axis=1))[:, 0]
    heights = back.triangles_center[:, 2]
    assert reds[heights > 0.1].min() > 220 and reds[heights < -0.1].max() < 35


def test_a_mesh_that_resists_collapse_stays_whole_at_few_faces():
    """A sheet with 400 holes, each of whose rims must keep some vertices."""
    corners = np.arange(61 * 61).reshape(61, 61)[:-1, :-1][
        (np.indices((60, 60)) % 3 != 1).any(axis=0)
    ]
    faces = (corners[:, None] + [0, 1, 62, 0, 62, 61]).reshape(-1, 3)
    sheet = Mesh(np.indices((61, 61, 1)).reshape(3, -1).T.astype(float), faces)
    few = simplified(sheet, 100, 1.0)
    assert len(few.faces) <= 100 and np.abs(few.face_normals()).sum() / 2 > 0.7 * 3600


def test_a_backdrop_is_fused_if_the_whole_is_asked_for():
    """The cameras take their subject to be 0.1 away, so the ball lies 30 times as far."""
    eyes = [CENTRE + np.array([4, y, 0]) for y in (-0.1, 0, 0.1)]
    cameras = [Camera.looking_at(eye, CENTRE, (0, 0, 1), 140, 128, 96) for eye in eyes]
    maps = [DepthMap.rendered(Ball(), camera) for camera in cameras]
    near, whole = (fuse(maps, 0.1, 50, lambda _: None, whole=w) for w in (False, True))
    assert len(near.faces) == 0 and len(whole.faces) > 1000
    assert np.abs(np.linalg.norm(whole.vertices - CENTRE, axis=1) - 1).mean() < 0.03


def wall_maps(patch):
    """Of a wall at z = 1. The inverse depth of a square in its middle is `patch`."""
    for x in (-0.1, 0, 0.1):
        camera = Camera.looking_at((x, 0, 0), (x, 0, 1), (0, -1, 0), 80, 80, 80)
        points = camera.eye + camera.rays_through(camera.pixel_centres())
        planes = torch.ones(2, 80, 80)
        planes[0, np.abs(points[:, :2]).max(axis=1).reshape(80, 80) < 0.15] = patch
        yield DepthMap(camera, planes)


@pytest.mark.parametrize(
    ("patch", "filled"), [(torch.nan, True), (0.01, False), (0, False), (0.6, False)]
)
def test_a_hole_is_filled_unless_the_cameras_see_through_it(patch, filled):
    mesh = fuse([*wall_maps(patch)], 1, 50, lambda _: None)
    mesh = mesh.of_faces(mesh.vertices[mesh.faces, 2].max(axis=1) < 1.5)
    assert np.abs(mesh.vertices[:, 2] - 1).max() < 0.01 and (mesh.face_normals()[:, 2] <= 0).all()
    assert (np.abs(mesh.vertices[:, :2]).max(axis=1).min() < 0.05) == filled


def test_views_are_chosen_from_every_face_of_many_panoramas():
    faces = [
        Camera.looking_at((n, 0, 0), (n, 0, 1), (0, 1, 0), 1 + n % 6, 4, 4) for n in range(720)
    ]
    assert len({camera.fx for camera in chosen_views(faces, 120)}) == 6


def test_a_fringe_goes_back_to_the_sky_and_sky_inside_a_wall_has_no_depth():
    camera, planes = next(wall_maps(0.01))
    planes[0, :10], colours = 0.01, torch.full((3, 80, 80), 0.5)
    colours[:, :10], colours[:, 10, :40] = 1, 1
    mended = with_sky_mended(DepthMap(camera, planes), colours, 1).planes[0]
    assert mended[40, 48].isnan() and mended[10:12, :40].max() < 0.1
    assert (mended[12:20] == 1).all() and (mended[11, 45:] == 1).all()


@pytest.mark.exhaustive
def test_a_textured_glb_stands_upright_and_passes_the_validator(run, tmp_path):
    words = f"export {run} {tmp_path}/a.glb --mesh --texture --faces 3000 --mesh-detail 50"
    assert command(words.split()) == 0
    assert gltf_faults(tmp_path / "a.glb") == []
    mesh = trimesh.load(tmp_path / "a.glb", force="mesh")
    # Most of it is the table's top.
    assert len(mesh.faces) <= 3000 and unit(mesh.area_faces @ mesh.face_normals)[1] > 0.95


def test_an_objs_texture_replaces_nothing_unasked(run, tmp_path):
    (tmp_path / "a.mtl").write_text("mine")
    with pytest.raises(ImpastoError, match=r"a\.mtl already exists"):
        api.export_mesh(run, tmp_path / "a.obj", replace(ROUGH, texture=True))
    assert [*tmp_path.iterdir()] == [tmp_path / "a.mtl"]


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
    monkeypatch.setitem(sys.modules, "xatlas", None)
    with pytest.raises(ImpastoError, match=r"xatlas.*impasto\[mesh\]"):
        api.export_mesh(run, tmp_path / "a.obj", ExportOptions(texture=True))
    with pytest.raises(ImpastoError, match=r"texture.*\.obj or \.glb"):
        api.export_mesh(run, tmp_path / "a.ply", ExportOptions(texture=True))
    with pytest.raises(ImpastoError, match=r"\.obj, \.ply or \.glb"):
        api.export_mesh(run, tmp_path / "a.spz")
