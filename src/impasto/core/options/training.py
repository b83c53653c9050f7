"""The options of the commands that make a scene."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from impasto.core.errors import ImpastoError
from impasto.core.options.checks import (
    MOST_COMPACT_BITS,
    check_fields,
)
from impasto.core.options.choices import (
    MethodName,
)

WORKER_TIMEOUT = 60.0  # seconds


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """The commonest settings of a run. `--set` reaches all the others."""

    method: MethodName = "splat"
    """What to train: Gaussians that hold still, Gaussians that move, or a radiance field."""

    time_budget: float | None = None
    """Seconds for the whole command, less any posing. With neither this nor --steps, 300 on the
    CPU, and on a GPU from 15 to 300, to suit the capture."""

    steps: int | None = None
    """Train for this many steps instead. In one process on the CPU, a run then repeats exactly."""

    test_every: int | None = None
    """Hold out every Nth photo by name, starting with the first, for `impasto eval`."""

    seed: int = 0
    """Seeds every random choice."""

    resolution: int | None = None
    """Shrink photos to this many pixels on the longer side. By default it suits the budget."""

    background: str | None = None
    """A colour name or #rrggbb. By default black, or white if most photos have alpha."""

    init: Path | None = None
    """Start from this run or splat file, instead of the capture's points."""

    max_gaussians: int | None = None
    """The count of Gaussians grows to this, and never passes it. By default it suits the budget."""

    sh_degree: Literal[0, 1, 2, 3] = 3
    """Degree of the spherical harmonics that give view-dependent colour."""

    density: Literal["classic", "mcmc", "steep", "vanilla"] = "classic"
    """How Gaussians are added and removed."""

    optimizer: Literal["adam", "lm"] = "adam"
    """With lm, Levenberg-Marquardt takes over from Adam once the scene has grown."""

    lm_cache: int = 256
    """Megabytes of projected views that lm may keep. It computes the others again."""

    antialiased: bool = False
    """Fade splats that are smaller than a pixel, as Mip-Splatting does."""

    elastic: bool = False
    """Spend the later part of the run on smaller sizes, so that any --keep looks good."""

    surface: bool = False
    """Make the Gaussians flat and lay them on the surfaces, for a far better --mesh."""

    exposure: bool = True
    """Learn each photo's exposure and white balance, so that they stay out of the scene. For
    photos with alpha, that is done only if they need it, or if --exposure is given."""

    depth: bool = True
    """Use the capture's depth maps, if it has any, for seed points and as a loss."""

    refine_poses: bool = False
    """Learn a small correction to each photo's pose. By default, only if the poses need it.
    --no-refine-poses turns off both that and bundle adjustment."""

    batch_size: int = 1
    """Views whose gradients are added up in each step. For nerf, a multiple of its rays."""

    compact: bool = False
    """For nerf: learn where to look in small tables, for a much smaller file."""

    cells: int = 1
    """For nerf: learn this many Voronoi cells of equal work, each with a small network."""

    boxes: int | None = None
    """For nerf: cut space into this many boxes, each with a whole field. By default, one for
    each worker."""

    hash_bits: int | None = None
    """For nerf: each level of a field has 2 to this power rows. By default up to 18, 19 on a GPU,
    or 11 if compact."""

    def __post_init__(self) -> None:
        if self.time_budget is not None and self.steps is not None:
            raise ImpastoError("--time-budget and --steps both set the length. Give only one.")
        if self.time_budget is not None and not 0 < self.time_budget < math.inf:
            raise ImpastoError(f"--time-budget is {self.time_budget}. Give seconds above zero.")
        if self.cells > 1 and self.boxes is not None:
            raise ImpastoError("--cells and --boxes both cut up space. Give only one.")
        if self.compact and (self.hash_bits or 0) > MOST_COMPACT_BITS:
            raise ImpastoError(f"With --compact, use --hash-bits {MOST_COMPACT_BITS} or less.")
        check_fields(self)

    def given(self) -> dict[str, Any]:
        """Those that overrule a preset or a config file."""
        usual = vars(TrainOptions())
        return {name: getattr(self, name) for name in usual if getattr(self, name) != usual[name]}


@dataclass(frozen=True, kw_only=True)
class PrepareOptions:
    resolution: int = 1600
    """Shrink photos to this many pixels on the longer side."""

    frames: int | None = None
    """The most frames to take from video. By default two a second, from 120 to 400."""

    dynamic: bool = False
    """Take frames evenly in time, ten a second within those counts, for --method dynamic."""

    keep_gps: bool = False
    """List each photo's latitude and longitude in prepared.json. The photos never carry them."""

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True, kw_only=True)
class EmbedOptions:
    encoder: str = "google/siglip2-base-patch16-224"
    """An image encoder's hub name or folder. One with no text side answers only to examples."""

    segmenter: str = "facebook/sam2.1-hiera-tiny"
    """A SAM 2 model's hub name or folder."""

    views: int | None = None
    """How many photos to use. By default 20, or 120 on a GPU."""

    prompts: int | None = None
    """Points to segment from in each. By default 192, or 1024 on a GPU."""

    def __post_init__(self) -> None:
        check_fields(self)
