"""Writing pinhole cameras and seed points as a COLMAP text model, without tracks."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from impasto.core.camera import Camera, wxyz_of
from impasto.core.files.atomic import atomic_write
from impasto.core.view import SeedPoints


def write_text_model(folder: Path, cameras: Mapping[str, Camera], seeds: SeedPoints) -> None:
    """`cameras` are keyed by the names of their images."""
    lens_ids: dict[str, int] = {}
    image_lines = []
    for image_id, (name, camera) in enumerate(cameras.items(), start=1):
        lens = _words([camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy])
        lens_id = lens_ids.setdefault(lens, len(lens_ids) + 1)
        pose = *wxyz_of(camera.rotation), *camera.camera_from_world[:, 3]
        image_lines += [_words([image_id, *pose, lens_id, name]), ""]
    rows = zip(seeds.positions.round(5).tolist(), seeds.colours.tolist(), strict=True)
    points = [_words([number, *xyz, *rgb, 0]) for number, (xyz, rgb) in enumerate(rows, start=1)]
    lenses = [f"{lens_id} PINHOLE {lens}" for lens, lens_id in lens_ids.items()]

    _write(folder / "points3D.txt", "POINT3D_ID X Y Z R G B ERROR", points)
    _write(folder / "images.txt", "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME", image_lines)
    # Readers recognise a model by this file, so it comes last.
    _write(folder / "cameras.txt", "CAMERA_ID MODEL WIDTH HEIGHT FX FY CX CY", lenses)


def _words(values: Iterable[object]) -> str:
    return " ".join(map(str, values))


def _write(path: Path, heading: str, lines: Iterable[str]) -> None:
    with atomic_write(path) as file:
        file.write("\n".join([f"# {heading}", *lines, ""]).encode())
