"""Makes the method that a new dynamic run starts with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from impasto.core.camera import Camera
from impasto.core.gaussians import MovingGaussians
from impasto.core.protocols import ViewSource
from impasto.core.view import SeedPoints, View
from impasto.ops.setup import Setup
from impasto.splat.dynamic.conversion import from_motion
from impasto.splat.dynamic.model import DynamicMethod
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.formats.file import SplatFile
from impasto.splat.motion import Motion
from impasto.splat.seeding.start import first_gaussians
from impasto.splat.table import GaussianTable
from impasto.splat.trainer import InitialStats

FIRST_LIFE = 1.0  # of the whole time range


def start_dynamic(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> DynamicMethod:
    """Gaussians that come with no motion stand still, and last throughout."""
    first, depth = first_gaussians(_Viewpoints.of(views), init, setup, notify)
    timeline, count = Timeline.of(views.cameras, depth), len(first.gaussians.means)
    lasting = torch.full((count,), 0.5), torch.full((count,), FIRST_LIFE), torch.zeros(count, 3)
    motion = first.motion or Motion(*lasting, timeline.time_range)
    moving = from_motion(first.gaussians, motion, timeline.span)
    own = MovingGaussians._make(array.to(setup.device) for array in moving)
    table = GaussianTable.of(own, setup.group)
    beginning = InitialStats(
        setup.group.total(count), depth, first.antialiased, trained=init is not None
    )
    return DynamicMethod(table, beginning, timeline, setup)


@dataclass(frozen=True)
class _Viewpoints:
    """The first photo from each place. A camera's later ones say nothing more about depth."""

    views: ViewSource
    photos: Sequence[int]
    cameras: Sequence[Camera]

    @classmethod
    def of(cls, views: ViewSource) -> "_Viewpoints":
        firsts: dict[bytes, int] = {}
        for photo, camera in sorted(enumerate(views.cameras), key=lambda pair: pair[1].time):
            firsts.setdefault(camera.camera_from_world.tobytes(), photo)
        return cls(views, [*firsts.values()], [views.cameras[i] for i in firsts.values()])

    def view(self, index: int, downscale: float = 1.0) -> View:
        return self.views.view(self.photos[index], downscale)

    def seed_points(self) -> SeedPoints | None:
        return self.views.seed_points()
