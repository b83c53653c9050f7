"""The settings that every method has. Nothing here imports torch."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from impasto.core.files.schema import NonNegative, Positive
from impasto.core.options import MethodName

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
OpenFraction = Annotated[float, Meta(gt=0, lt=1)]
Beta = Annotated[float, Meta(ge=0, lt=1)]
Side = Annotated[int, Meta(ge=16, le=2**31 - 1)]  # pixels on an image's longer side


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """How photos are read and split."""

    resolution: Side = 1600
    """Photos are shrunk to this many pixels on the longer side."""

    eval_resolution: Side | None = None
    """The same for scoring. With null, photos are scored at their own size."""

    test_every: Annotated[int, Meta(ge=2)] | None = None
    """Every so many photos, one is held out of training."""

    background: tuple[Fraction, Fraction, Fraction] = (0.0, 0.0, 0.0)
    """The red, green and blue that the scene is scored over."""

    random_background: Literal["always", "alpha", "never"] = "always"
    """Which photos are trained over a random colour, so that haze cannot pass for empty space, nor
    a hole for paint. `alpha` means those that have transparency."""

    depth: bool = True
    """Whether to use the capture's depth maps, if it has any."""

    bundle_adjustment: bool | None = None
    """Whether to improve the capture's poses before training. With null, that is done only if they
    seem rough."""

    def is_background_random(self, has_alpha: bool) -> bool:
        return self.random_background in ("always", "alpha" if has_alpha else "always")


@dataclass(frozen=True, kw_only=True)
class DistractorConfig:
    """The search for passers-by. A patch is suspect if its error passes both thresholds."""

    min_error: Positive = 0.08
    """The first threshold, as a share of the range of a colour."""

    medians: Positive = 4.0
    """The second, as a multiple of the median error in that photo."""

    first_views: Count = 150
    """Views before the first search, or two epochs if that is more."""

    searches: Annotated[int, Meta(ge=1, le=20)] = 3
    """After so many, masks are only reviewed."""

    until: Fraction = 0.5
    """The progress at which the masks become final."""


@dataclass(frozen=True, kw_only=True)
class VignettingConfig:
    """How much each lens darkens its corners, which is learned along with exposure."""

    lr: Positive = 0.015
    """The learning rate of its strength, which core/vignetting.py defines."""

    decay: Positive = 0.1
    """The factor by which that rate falls over the run."""

    decide_at: Fraction = 0.3
    """The progress at which weak vignetting is given up."""

    min_strength: NonNegative = 0.4
    """Anything weaker is left in the scene, since a file cannot darken its corners again."""

    min_steps: Annotated[int, Meta(ge=0)] = 0
    """The decision also waits for this many steps, until twice `decide_at`."""


@dataclass(frozen=True, kw_only=True)
class CommonConfig:
    method: MethodName = "splat"
    """What to train: still Gaussians, moving ones, or a radiance field."""

    steps: Count | None = None
    """The length of the run. A run has either this or `time_budget`."""

    time_budget: Positive | None = None
    """The length of the run in seconds."""

    time_includes_loading: bool = True
    """If not, the budget counts from the end of the first step."""

    seed: Annotated[int, Meta(ge=0)] = 0
    """Seeds every random choice."""

    batch_size: Count = 1
    """Views in each step."""

    init: str | None = None
    """A run or a splat file to start from."""

    data: DataConfig = field(default_factory=DataConfig)
    distractors: DistractorConfig | None = field(default_factory=DistractorConfig)
    vignetting: VignettingConfig | None = field(default_factory=VignettingConfig)

    def __post_init__(self) -> None:
        if self.steps is not None and self.time_budget is not None:
            raise ValueError("`steps` and `time_budget` both set the length, so give only one")


@dataclass(frozen=True)
class Plan:
    """The settings that suit the device and the budget, unless the user chose them."""

    steps: int | None
    seconds: float | None
    resolution: int
    max_gaussians: int | None  # None is no cap, and a radiance field has 0
    background: tuple[float, float, float]
    boxes: int = 1  # of a radiance field
