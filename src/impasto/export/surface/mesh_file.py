"""Writes a scene's surface as OBJ, PLY or GLB, with vertex colours or a texture."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from impasto.core.callbacks import Report
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.options import ExportOptions
from impasto.core.protocols import Scene
from impasto.core.system.libraries import require
from impasto.core.trim import Box, Trim
from impasto.core.world_frame import Vector
from impasto.export.placement import placed, way_back
from impasto.export.surface import encoding
from impasto.export.surface.baking import Baker
from impasto.export.surface.depth_maps import SURFACE, DepthMap, chosen_views, surface_colours
from impasto.export.surface.fusion import fuse, is_whole
from impasto.export.surface.mesh import Mesh, simplified
from impasto.export.surface.sky import with_sky_mended
from impasto.export.surface.unwrapping import unwrapped
from impasto.export.target import check_absent, check_vacant, write_with_sidecar
from impasto.run.viewing.layout import Layout, small_renders
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.gltf_writer import HALF_TURN

SIDE, MOST_VIEWS = 800, 120  # of the depth maps
TEXTURED_FACES = 200_000  # unless the user says
KINDS = ("obj", "ply", "glb")
LEAST_SUBJECT = 0.7  # of the middles of the pictures
SUBJECT_SIDE = 1.4  # of the box around a subject, in the cameras' distances from it


@dataclass(frozen=True)
class ExportedMesh:
    path: Path
    vertices: int
    triangles: int
    size: int  # in bytes
    offset: Vector  # these two are as for splats
    sidecar: Path | None
    texture_side: int | None = None
    companions: tuple[Path, ...] = ()  # an OBJ's material and texture


def export_mesh(
    opened: OpenedScene,
    scene: Scene,
    path: Path,
    options: ExportOptions,
    *,
    overwrite: bool,
    report: Report,
) -> ExportedMesh:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in KINDS:
        raise ImpastoError(
            f"Cannot export a mesh to {path}: its name must end in .obj, .ply or .glb."
        )
    if options.texture and kind == "ply":
        raise ImpastoError(f"Cannot export a texture to {path}: its name must end in .obj or .glb.")
    companions = encoding.companions_of(path) if options.texture else []
    check_vacant(path, overwrite=overwrite)
    check_absent(companions, overwrite=overwrite)
    most = options.faces or (TEXTURED_FACES if options.texture else None)
    require(*["fast_simplification"] * bool(most), *["xatlas", "cv2"] * options.texture)
    move, placement = placed(opened, options, format_has_up=kind == "glb")
    mesh, baker = _surface(opened, scene, options, most, report)
    vertices = (mesh.vertices if move is None else move.of_points(mesh.vertices)) / placement.unit
    stored, side = Mesh(vertices @ HALF_TURN if kind == "glb" else vertices, mesh.faces), None
    if options.texture:
        report("Unwrapping", 0)
        atlas = unwrapped(mesh, side := baker.texture_side())
        texture = baker.texture(atlas, partial(report, "Baking the texture"))
        contents = encoding.textured(path, stored, atlas, texture)
    else:
        contents = [
            encoding.coloured(path, stored, baker.vertex_colours(partial(report, "Colouring")))
        ]
    for companion, content in zip(companions, contents[1:], strict=True):
        with atomic_write(companion) as file:
            file.write(content)
    sidecar = write_with_sidecar(path, contents[0], way_back(placement))
    figures = len(vertices), len(mesh.faces), sum(map(len, contents))
    return ExportedMesh(path, *figures, placement.offset, sidecar, side, tuple(companions))


def _surface(
    opened: OpenedScene,
    scene: Scene,
    options: ExportOptions,
    most: int | None,
    report: Report,
) -> tuple[Mesh, Baker]:
    framing, whole = opened.framing, is_whole(options, opened.saved_trim())
    box = None if whole else _subject(opened, scene)
    if box is not None and scene.gaussians() is None:
        scene = scene.trimmed(Trim(box))  # what shows through a field would dent its mean depth
    cameras, maps = chosen_views(opened.sample_cameras(), MOST_VIEWS), []
    for camera in cameras:
        small = camera.downscaled(max(camera.width, camera.height) / SIDE)
        render = scene.render(small, SURFACE)
        own = DepthMap.of(small, render)
        maps.append(
            own if whole else with_sky_mended(own, surface_colours(render), framing.distance)
        )
        report("Rendering depth", len(maps) / len(cameras))
    fusing = partial(report, "Fusing depth")
    mesh = fuse(maps, framing.distance, options.mesh_detail, fusing, whole=whole, box=box)
    if most is not None:
        report("Simplifying", 0)
        mesh = simplified(mesh, most, framing.distance / options.mesh_detail)
    if len(mesh.faces) == 0:
        raise ImpastoError(
            f"{opened.name} has no solid surface that several cameras agree on, so its mesh is "
            "empty. Widen any crop, train it for longer, or lower --mesh-detail."
        )
    return mesh, Baker(scene, cameras, maps, mesh)


def _subject(opened: OpenedScene, scene: Scene) -> Box | None:
    """A box round what the cameras circle, since its backdrop is seen too poorly to mesh. Cameras
    also circle the middle of a yard or a room, but then their pictures are mostly of the walls."""
    if opened.layout is not Layout.AROUND:
        return None
    framing, inside = opened.framing, []
    box = Box(framing.target, framing.axes(), np.full(3, SUBJECT_SIDE * framing.distance))
    for camera, render in small_renders(scene, opened.sample_cameras()):
        points = DepthMap.of(camera, render).points(0, np.inf)[0]
        off_centre = np.abs(camera.pixels_of(points)[0] / camera.width - 0.5).max(axis=1)
        inside += box.contains(torch.from_numpy(points[off_centre < 0.25])).tolist()
    return box if sum(inside) >= LEAST_SUBJECT * len(inside) else None
