"""RealityCapture's and RealityScan's XMP sidecars, and their CSV of camera parameters.

Neither holds the photos' size. The focal length is in 36ths of the longer side, and the principal
point is in longer sides from the centre.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from impasto.core.camera import OPENGL_SIGNS, Array, rotation_of
from impasto.data.files import files_under, read_text
from impasto.data.lenses import Lens
from impasto.data.poses.listing import Listing
from impasto.data.poses.tools.optics import Pinhole, brown, require_negligible, unusable
from impasto.data.poses.tools.parsing import (
    Nine,
    Number,
    Scale,
    Triple,
    checked,
    damaged,
    numbers,
    read_xml,
)
from impasto.data.poses.tools.seeds import with_cloud
from impasto.data.poses.tools.shots import Shot, largest_note, listing_of, pose_of

# A line that names a place, an angle and a lens, in any order. Flight logs name no lens.
TABLE_HEADER = (
    r"(?im)^(?=.*(#name|\balt\b))(?=.*\b(heading|yaw|roll)\b)"
    r"(?=.*\b(roll\W+f|f_35mm|px_norm|k1|px\W+py)\b).*"
)

_LISTS = ("Rotation", "Position", "DistortionCoeficients")  # the format's own spelling
_MODELS = ("perspective", "brown3", "brown4", "brown3t2", "brown4t2")
_COLUMNS = ("x", "y", "alt", "heading", "pitch", "roll", "f", "px", "py")
_TERMS = ("k1", "k2", "k3", "k4", "t1", "t2")
_NEWER_NAMES = {"yaw": "heading", "f_35mm": "f", "px_norm": "px", "py_norm": "py"}


class _Calibration(Struct, rename="pascal"):
    focal_length: Scale = field(name="FocalLength35mm")
    principal_point_u: Number = 0.0
    principal_point_v: Number = 0.0
    distortion_coeficients: Annotated[list[Number], Meta(max_length=6)] = []
    distortion_model: str = "brown4t2"
    aspect_ratio: Scale = 1.0
    skew: Number = 0.0


class _Pose(Struct, rename="pascal"):
    rotation: Nine  # camera from world, by rows
    position: Triple
    component_id: str = ""


def _lens(c: _Calibration, where: str, width: int, height: int) -> Lens:
    k1, k2, k3, k4, t1, t2 = (*c.distortion_coeficients, *[0.0] * 6)[:6]
    if c.distortion_model not in _MODELS and any(c.distortion_coeficients):
        raise unusable(where, f"the {c.distortion_model:.40} distortion model")
    side = max(width, height)
    f = c.focal_length * side / 36
    centre = width / 2 + c.principal_point_u * side, height / 2 + c.principal_point_v * side
    pinhole = Pinhole(width, height, f, f * c.aspect_ratio, *centre)
    require_negligible(abs(c.skew) * side * pinhole.reach[1], where, "a skew")
    return brown(pinhole, (k1, k2, k3, k4), (t2, t1), where)  # its t1 is OpenCV's p2


def read_sidecars(path: Path, root: Path) -> Listing:
    """Read every sidecar under `root`, of which `path` is one."""
    components: defaultdict[str, list[Shot]] = defaultdict(list)
    for name in files_under(root, (".xmp",)):
        sidecar = root / name
        text = read_text(sidecar)
        if "xcr:" not in text and re.search(r"</(x:xmpmeta|rdf:RDF)>", text):
            continue  # a photo editor's
        fields = _xcr_fields(sidecar)
        if "Rotation" in fields or "Position" in fields:
            pose, calibration = (
                checked(fields, _Pose, sidecar),
                checked(fields, _Calibration, sidecar),
            )
            axes = np.reshape(pose.rotation, (3, 3)).T
            matrix = pose_of(axes, np.array(pose.position), sidecar)
            shot = Shot(name[:-4], matrix, partial(_lens, calibration, str(sidecar)))
            components[pose.component_id].append(shot)
    largest, *others = sorted(components.values(), key=len, reverse=True) or [[]]
    notes = largest_note(root, [len(shots) for shots in components.values()], "components")
    unposed = [Shot(shot.label) for shots in others for shot in shots]
    return with_cloud(listing_of(path, root, largest + unposed, notes), root)


def _xcr_fields(path: Path) -> dict[str, object]:
    """One export writes a field now as an attribute and now as an element."""
    fields: dict[str, object] = {}
    for element in read_xml(path).iter():
        for key, text in (*element.attrib.items(), (element.tag, element.text or "")):
            space, _, name = key.partition("}")
            if "capturingreality.com" in space:
                fields[name] = numbers(text, path) if name in _LISTS else text.strip()
    return fields


def read_table(path: Path, root: Path) -> Listing:
    """Read "Internal/External camera parameters"."""
    shots, eyes = [], []
    for where, name, row in _rows(path):
        terms = [row.get(term, 0.0) for term in _TERMS]
        # The table does not name its model, and only the division model has a single term.
        model = "division" if terms[0] and not any(terms[1:]) else "brown4t2"
        focal = checked(row["f"], Scale, f"{where}, column f")
        calibration = _Calibration(focal, row["px"], row["py"], terms, model)
        eyes.append(np.array([row["x"], row["y"], row["alt"]]))
        # With no angles, the camera looks down and its top is to the north, which is +y.
        axes = _turn(2, -row["heading"]) @ _turn(0, row["pitch"]) @ _turn(1, row["roll"])
        pose = pose_of(axes * OPENGL_SIGNS, eyes[-1], where)
        shots.append(Shot(name, pose, partial(_lens, calibration, where)))
    if eyes and _are_degrees(np.array(eyes)):
        remedy = "Export it again in a local or projected coordinate system."
        raise damaged(path, "x and y seem to be longitude and latitude", remedy)
    return with_cloud(listing_of(path, root, shots, ()), path.parent)


def _rows(path: Path) -> Iterator[tuple[str, str, dict[str, float]]]:
    """Each row's place for messages, its name and its numbers."""
    text = re.sub(r"\r\n?", "\n", read_text(path))
    start = re.search(TABLE_HEADER, text)
    if start is None:
        raise damaged(path, "there is no header")
    lines = io.StringIO(text[start.start() :])
    delimiter = max(",;\t", key=start[0].count)
    table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = [cell.strip("# ").lower() for cell in next(table)]
        header = [_NEWER_NAMES.get(column, column) for column in header]
        needed = ("name", *_COLUMNS, *(_TERMS if set(_TERMS) & set(header) else ()))
        if missing := [column for column in needed if column not in header]:
            raise damaged(path, f"the header lacks {', '.join(missing)}")
        skipped = text.count("\n", 0, start.start())
        for cells in table:
            where = f"{path}, line {skipped + table.line_num}"
            if not "".join(cells).strip():
                continue
            if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
                raise damaged(where, f"it has {len(cells)} fields, and the header {len(header)}")
            named = zip(header, cells, strict=False)
            row = {key: _cell(cell, key, where) for key, cell in named if key in _COLUMNS + _TERMS}
            yield where, cells[header.index("name")], row
    except csv.Error as error:
        raise damaged(path, f"the table is cut short or damaged ({error})") from error


def _cell(text: str, column: str, where: str) -> float:
    if re.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*", text):
        cause = f"cannot tell whether {text} has a decimal comma or a thousands separator"
        raise damaged(where, cause, "Write every number with a decimal point, and no separators.")
    values = numbers(text if "." in text else text.replace(",", ".", 1), where)
    if len(values) != 1:
        raise damaged(where, f"{column} should be a number, but is {text!r:.40}")
    return values[0]


def _turn(axis: int, degrees: float) -> Array:
    half = np.radians(degrees) / 2
    return rotation_of(np.array([np.cos(half), *np.sin(half) * np.eye(3)[axis]]))


def _are_degrees(eyes: Array) -> bool:
    """In degrees, a site is a speck far from the origin, and much taller than it is wide."""
    across, tall = np.ptp(eyes[:, :2], axis=0).max(), np.ptp(eyes[:, 2])
    is_on_the_globe = (np.abs(eyes[:, :2]) <= [180, 90]).all()
    is_speck = 0 < across < min(0.1, np.abs(eyes[:, :2]).max() / 100)
    return bool(is_on_the_globe and is_speck and tall > 10 * across)
