"""Default views of what a crop or a selection has left of a scene."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import scipy

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.framing import FieldOfView, Framing, focal_for, unit
from impasto.core.gaussians import Gaussians
from impasto.core.protocols import Scene
from impasto.core.trim import Box
from impasto.core.world_frame import NEAR_PLANE
from impasto.run.sharded import ShardedScene
from impasto.run.viewing.layout import Layout, core_of, small_renders, stands_alone
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.dynamic.scene import held_at

LEAST_KEPT = 0.5  # of each photo's alpha, for the photos' own views to suit what is left
LEAST_SHOWN = 0.02  # of a first view that the user chose, for it to stay
LEAST_OPACITY = 1 / 255  # of a Gaussian that is ever drawn
LEAST_ALPHA = 0.1  # of a pixel that shows something
_MOST_POINTS = 100_000  # from one shard
_WIDEST = np.radians(120)


def reframed(opened: OpenedScene, left: Scene, crop: Box | None) -> OpenedScene:
    """With default views that show `left`, which is part of its scene. It must not be empty.

    They stay the photos' own if those still show enough. Otherwise they look at what is left from
    the directions that the photos did, and from as far off as makes it fit.
    """
    whole = opened.scene()
    if left is whole:
        return opened
    points, size = contents(opened, left, crop)
    if opened.edits.first_view is not None:
        if next(small_renders(left, [opened.first_view(1, 1)]))[1].alpha.mean() > LEAST_SHOWN:
            return opened
        opened = replace(opened.without_first_view(), background=opened.background)
    kept = (
        bool(after.alpha.sum() >= LEAST_KEPT * before.alpha.sum())
        for cameras in ([opened.first_view(1, 1)], opened.route)
        for (_, before), (_, after) in zip(
            small_renders(whole, cameras), small_renders(left, cameras), strict=True
        )
    )
    if all(kept):
        alone = stands_alone(left, opened.route or [opened.first_view(1, 1)])
        angles = opened.field_of_view
        return replace(opened, field_of_view=replace(angles, contain=angles.contain or alone))
    centre, radius = core_of(points)
    old, first = opened.framing, opened.first_view(1, 1)
    near = NEAR_PLANE * old.distance if opened.run is None else opened.run.manifest.frame.near
    distance = max(Framing.of_ball(centre, radius + size, old.up).distance, radius + 2 * near)

    def facing(camera: Camera) -> Framing:
        aimed = Framing.along(_aimed(camera, centre, camera.fy), distance, old.up)
        return Framing(centre - (aimed.target - aimed.eye), centre, old.up)

    seeing = [camera for camera in opened.route if camera.pixels_of(centre[None])[2][0]]
    views = [facing(camera) for camera in seeing or opened.route]
    # The usual side is the one that the most photos were taken from, or else the old view's.
    sights = np.array([unit(view.target - view.eye) for view in views]).reshape(-1, 3)
    usual = sights.sum(axis=0) + first.rotation[2]
    framing = views[(sights @ usual).argmax()] if views else facing(first)
    route = tuple(view.camera(first.width, first.height) for view in views)
    return replace(
        opened, framing=framing, layout=Layout.AROUND, field_of_view=FieldOfView(), route=route
    )


def framed_for_a_surface(opened: OpenedScene, framed: OpenedScene, left: Scene) -> OpenedScene:
    """`framed`'s view of the subject, from the photos' distance, which sets a mesh's detail."""
    chosen = (
        reframed(opened.without_first_view(), left, None) if framed.edits.first_view else framed
    )
    framing = replace(chosen.framing.at(opened.photo_distance), up=opened.framing.up)
    return replace(opened, framing=framing)


def contents(
    opened: OpenedScene, left: Scene, crop: Box | None, time: float | None = None
) -> tuple[Array, float]:
    """Points [N, 3] on what is left, at that time or any, and how far it reaches past them.

    It raises NothingLeftError if there are none.
    """
    left = left if time is None else held_at(left, time)
    if isinstance(left, ShardedScene):
        times = np.unique(np.linspace(*left.time_range, 5)).tolist() if time is None else [time]
        points, size = _of_gaussians(part.model for t in times for part in left.parts(t))
    elif (gaussians := left.gaussians()) is not None:
        points, size = _of_gaussians([gaussians])
    else:
        points, size = _on_surface(opened, left, crop), 0.0
    if len(points) == 0:
        raise NothingLeftError(opened.name)
    return points, size


class NothingLeftError(ImpastoError):
    """Its remedy is for a run's trim on the command line. Other callers give their own."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"Nothing is left of {name} once it is trimmed. In `impasto view`, move or widen its "
            "crop, or lower Floaters; or add --no-trim to use all of it."
        )


def _of_gaussians(models: Iterable[Gaussians]) -> tuple[Array, float]:
    found = []
    for model in models:
        rows = (model.opacity_logits.sigmoid() >= LEAST_OPACITY).nonzero()[:, 0]
        rows = rows[:: 1 + len(rows) // _MOST_POINTS]
        columns = model.means[rows], model.log_scales[rows].amax(dim=1).exp()
        found.append(np.column_stack([column.double().numpy(force=True) for column in columns]))
    table = np.concatenate(found)
    table = table[np.isfinite(table).all(axis=1)]
    return table[:, :3], 2 * float(np.median(table[:, 3])) if len(table) else 0.0


def _on_surface(opened: OpenedScene, left: Scene, crop: Box | None) -> Array:
    """As the cameras see it; and zoomed in on the crop, which could lie between their pixels."""
    cameras = opened.sample_cameras()
    groups, found = [cameras], []
    if crop is not None:
        radius = float(np.linalg.norm(crop.size)) / 2
        distances = (float(np.linalg.norm(crop.centre - camera.eye)) for camera in cameras)
        angles = (np.clip(2 * np.arctan2(radius, d), 1e-6, _WIDEST) for d in distances)
        groups.append(
            [_aimed(c, crop.centre, focal_for(a, 1)) for c, a in zip(cameras, angles, strict=True)]
        )
    for camera, render in (pair for group in groups for pair in small_renders(left, group)):
        y, x = (render.alpha > LEAST_ALPHA).numpy(force=True).nonzero()
        depths = render.depth.numpy(force=True)[y, x, None]
        found.append(camera.eye + depths * camera.rays_through(np.column_stack([x, y]) + 0.5))
    return np.concatenate(found)


def _aimed(camera: Camera, point: Array, focal: float) -> Camera:
    """A camera of one pixel in the same place, turned by the shortest way to face the point."""
    turn, _ = scipy.spatial.transform.Rotation.align_vectors(
        point - camera.eye if (point != camera.eye).any() else camera.rotation[2],
        camera.rotation[2],
    )
    _, down, forward = turn.apply(camera.rotation.copy())
    aimed = Camera.looking_at(camera.eye, camera.eye + forward, -down, focal, 1, 1)
    return replace(aimed, time=camera.time)
