"""Makes the model that a new dynamic run starts with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from impasto.core.callbacks import Notify
from impasto.core.camera import Camera
from impasto.core.gaussians import on_device
from impasto.core.protocols import ViewSource
from impasto.core.view import SeedPoints, View
from impasto.ops.setup import Setup
from impasto.splat.checkpoint import make_model
from impasto.splat.config import SplatConfig
from impasto.splat.dynamic.conversion import from_motion
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.formats.file import SplatFile
from impasto.splat.model import Model
from impasto.splat.seeding.start import first_gaussians
from impasto.splat.table import GaussianTable


def start_dynamic(
    views: ViewSource,
    init: SplatFile | None,
    config: SplatConfig,
    setup: Setup,
    notify: Notify,
) -> Model[Any]:
    """Gaussians that come with no motion stand still, and last throughout."""
    assert config.dynamic is not None
    first, initial = first_gaussians(_Viewpoints.of(views), init, config, setup, notify)
    timeline = Timeline.of(views.cameras, initial.depth, config.dynamic)
    motion = first.motion or timeline.still(len(first.gaussians.means), initial.depth)
    moving = from_motion(first.gaussians, motion, timeline.span)
    own = on_device(moving, setup.device)
    return make_model(GaussianTable.of(own, setup.group), initial, config, setup, timeline)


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
