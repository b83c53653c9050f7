"""Agisoft Metashape's and PhotoScan's cameras XML.

A camera's transform is chunk-from-camera, with x right, y down and z forward. The chunk's own
transform leads on to metres, which are geocentric if the chunk is georeferenced.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from msgspec import Struct

from impasto.core.camera import Array, eyes_of
from impasto.core.world_frame import Vector, as_vector
from impasto.data.lenses import Lens
from impasto.data.poses.listing import Listing
from impasto.data.poses.tools.optics import Pinhole, brown, require_negligible, unusable
from impasto.data.poses.tools.parsing import (
    Number,
    Scale,
    Side,
    checked,
    damaged,
    numbers,
    read_xml,
)
from impasto.data.poses.tools.seeds import with_cloud
from impasto.data.poses.tools.shots import Shot, fixed, largest_note, listing_of, pose_of

_EARTH_AXES = np.array([6_378_137.0, 6_378_137.0, 6_356_752.3])  # of WGS 84, in metres
_FISHEYES = ("fisheye", "equidistant_fisheye")
_OFF = ("false", "0")


class _Size(Struct):
    width: Side
    height: Side


class _Calibration(Struct):
    """u = w/2 + cx + (f + b1) x + b2 y and v = h/2 + cy + f y, for distorted x and y."""

    f: Scale | None = None
    fx: Scale | None = None  # PhotoScan's older form, in which cx and cy start from the corner
    fy: Scale | None = None
    cx: Number = 0.0
    cy: Number = 0.0
    b1: Number = 0.0
    b2: Number = 0.0
    skew: Number = 0.0
    k1: Number = 0.0
    k2: Number = 0.0
    k3: Number = 0.0
    k4: Number = 0.0
    p1: Number = 0.0
    p2: Number = 0.0
    p3: Number = 0.0
    p4: Number = 0.0


def read_metashape(path: Path, root: Path) -> Listing:
    document = read_xml(path)
    components: defaultdict[tuple[Element, str | None], list[Element]] = defaultdict(list)
    labels: dict[Element, str] = {}
    for chunk in document.iter("chunk"):
        # A group is often a folder, which tells apart photos of one name.
        folders = {c: f"{g.get('label', '')}/" for g in chunk.iter("group") for c in g}
        for camera in chunk.iterfind("cameras//camera"):
            if camera.get("type") != "keyframe":
                labels[camera] = folders.get(camera, "") + camera.get("label", "")
                if camera.findtext("transform") and camera.get("enabled") not in _OFF:
                    components[chunk, camera.get("component_id")].append(camera)
    if not components:
        return listing_of(path, root, [], ())
    chunk, component = max(components, key=lambda key: len(components[key]))
    transform = _transform_of(chunk, component)
    shots = _shots(path, chunk, components[chunk, component], labels, transform)
    rest = [c for c in chunk.iterfind("cameras//camera") if c in labels and c not in shots]
    notes = largest_note(path, [len(c) for c in components.values()], "chunks or components")
    if slaves := sum(c.get("master_id") is not None and not c.findtext("transform") for c in rest):
        notes += (
            f"{path} poses {slaves} photos only by their place in a rig, which impasto does not "
            "read. To use them, export the cameras in COLMAP's format.",
        )
    listing = listing_of(path, root, [*shots.values(), *(Shot(labels[c]) for c in rest)], notes)
    if transform is not None:
        up = _vertical(chunk, [shot.camera_from_world for shot in shots.values()])
        is_metric = up is not None or (transform.find("scale") is not None and _is_surveyed(chunk))
        listing = replace(listing, metres=1.0 if is_metric else None, up=up)
    return with_cloud(listing, path.parent)


def _transform_of(chunk: Element, component: str | None) -> Element | None:
    """The chunk's transform is that of its active component."""
    for group in chunk.iterfind("components"):
        for one in group:
            if one.get("id") == component != group.get("active_id", component):
                return one.find("transform")
            if one.get("id") == component and chunk.find("transform") is None:
                return one.find("transform")
    return chunk.find("transform")


def _array(parent: Element | None, tag: str, default: Array, where: str) -> Array:
    text = None if parent is None else parent.findtext(tag)
    if text is None:
        return default
    values = numbers(text, where)
    if len(values) != default.size:
        raise damaged(where, f"<{tag}> has {len(values)} numbers, not {default.size}")
    return np.reshape(values, default.shape)


def _shots(
    path: Path,
    chunk: Element,
    cameras: list[Element],
    labels: dict[Element, str],
    transform: Element | None,
) -> dict[Element, Shot]:
    where = f"{path}, the chunk's transform"
    turn = _array(transform, "rotation", np.eye(3), where)
    shift = _array(transform, "translation", np.zeros(3), where)
    scale = checked(_array(transform, "scale", np.ones(1), where).item(), Scale, where)
    sensors = {sensor.get("id"): sensor for sensor in chunk.iterfind("sensors/sensor")}
    lenses, shots = {}, {}
    for camera in cameras:
        where, key = f"{path}, camera {labels[camera]}", camera.get("sensor_id")
        if key not in sensors:
            raise damaged(where, f"there is no sensor {key}")
        if key not in lenses:
            lenses[key] = fixed(_lens(sensors[key], f"{path}: sensor {key}"))
        matrix = turn @ _array(camera, "transform", np.eye(4), where)[:3]
        pose = pose_of(matrix[:, :3], scale * matrix[:, 3] + shift, where)
        shots[camera] = Shot(labels[camera], pose, lenses[key])
    return shots


def _lens(sensor: Element, where: str) -> Lens:
    calibrations = sorted(
        sensor.iterfind("calibration"), key=lambda c: c.get("class") != "adjusted"
    )
    calibration = calibrations[0] if calibrations else Element("calibration")
    resolutions = [*calibration.iterfind("resolution"), *sensor.iterfind("resolution")]
    size = checked(resolutions[0].attrib if resolutions else {}, _Size, where)
    kind = calibration.get("type") or sensor.get("type", "frame")
    if kind == "spherical":
        return Lens.panorama(size.width, size.height)
    if kind != "frame" and kind not in _FISHEYES:
        raise unusable(where, f"the camera type {kind:.40}")
    if calibration.find("corrections") is not None:
        raise unusable(where, '"additional corrections"')
    c = checked({term.tag: (term.text or "").strip() for term in calibration}, _Calibration, where)
    if c.fx and c.fy:
        pinhole = Pinhole(size.width, size.height, c.fx, c.fy, c.cx, c.cy)
    else:
        f = c.f or _nominal_focal(sensor, where)
        centre = size.width / 2 + c.cx, size.height / 2 + c.cy
        pinhole = Pinhole(size.width, size.height, checked(f + c.b1, Scale, where), f, *centre)
    require_negligible(abs(c.b2 + c.skew) * pinhole.reach[1], where, "a skew (b2)")
    # Older versions multiply the tangential shift, at most 3 |p| r², by 1 + p3 r² + p4 r⁴.
    r2 = np.hypot(*pinhole.reach) ** 2
    shift = 3 * np.hypot(c.p1, c.p2) * r2 * pinhole.fx
    require_negligible(shift * abs(c.p3 * r2 + c.p4 * r2**2), where, "terms p3 and p4")
    # Metashape's p1 is OpenCV's p2.
    return brown(pinhole, (c.k1, c.k2, c.k3, c.k4), (c.p2, c.p1), where, fisheye=kind in _FISHEYES)


def _nominal_focal(sensor: Element, where: str) -> float:
    """In pixels, for a sensor whose calibration was held at what EXIF says."""
    known = {p.get("name"): p.get("value") for p in sensor.iterfind("property")}
    if not {"focal_length", "pixel_width"} <= known.keys():
        raise damaged(where, "there is no focal length")
    millimetres, pixel = (checked(known[k], Scale, where) for k in ("focal_length", "pixel_width"))
    return float(millimetres / pixel)


def _vertical(chunk: Element, poses: list[Array | None]) -> Vector | None:
    """The ellipsoid's normal at the cameras, if they are on the Earth."""
    eye = eyes_of([pose for pose in poses if pose is not None]).mean(axis=0)
    is_local = chunk.findtext("reference", "").strip().startswith("LOCAL_CS")
    if is_local or abs(np.linalg.norm(eye / _EARTH_AXES) - 1) > 0.01:
        return None
    normal = eye / _EARTH_AXES**2
    return as_vector(normal / np.linalg.norm(normal))


def _is_surveyed(chunk: Element) -> bool:
    """Whether measurements gave the scale, which may also have been dragged by hand."""

    def count(place: str, key: str) -> int:
        references = chunk.iterfind(f"{place}/reference[@{key}]")
        return sum(reference.get("enabled") not in _OFF for reference in references)

    places = count("markers//marker", "x") + count("cameras//camera", "x")
    return count("scalebars//scalebar", "d") > 0 or places >= 3
