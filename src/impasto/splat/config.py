"""The settings of a run of Gaussians. Nothing here imports torch.

The defaults are for a still scene on the CPU: many cheap steps at high learning rates, and a long
cooldown that averages out their noise. train/config/presets.py has what other runs change.
Every schedule is a function of progress in [0, 1].
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from impasto.core.config import Beta, Count, Fraction, OpenFraction
from impasto.core.files.schema import NonNegative, Positive

# A part's settings by its name, or None if it is off. Its class says what settings it has.
PartConfigs = Mapping[str, Mapping[str, Any] | None]


@dataclass(frozen=True, kw_only=True)
class SeedingConfig:
    share: Annotated[float, Meta(gt=0, le=1)] = 0.5  # of max_gaussians, at most
    opacity: OpenFraction = 0.3
    scale: Positive = 1.2  # of the RMS distance to the three nearest points
    scale_range: tuple[Positive, Positive] = (1e-4, 0.05)  # in typical depths
    fill_gaps: bool = True  # add points wherever a photo has none
    ground: bool = False  # and put none of those under the plane that the capture stands on
    orient: bool = True  # turn each Gaussian's third axis to the normal of its neighbours

    def __post_init__(self) -> None:
        if self.scale_range[0] > self.scale_range[1]:
            raise ValueError("`scale_range` must rise")


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    coarse_until: tuple[Fraction, ...] = (0.12, 0.3)  # each halves the images until then
    min_side: Count = 96  # pixels on the longer side, below which images are not halved
    strided: tuple[Fraction, Fraction] = (0.3, 1.0)  # when to take every other pixel and row
    rough_until: Fraction = 0.95  # until then, the CPU blends roughly: see `bin_tiles`
    sh_degree_from: tuple[Fraction, ...] = (0.15, 0.3, 0.5)  # each adds a degree

    def downscale(self, progress: float, longer_side: int) -> float:
        halvings = sum(progress < until for until in self.coarse_until)
        while halvings and longer_side >> halvings < self.min_side:
            halvings -= 1
        return float(1 << halvings)

    def stride(self, progress: float, longer_side: int) -> int:
        within = self.strided[0] <= progress < self.strided[1]
        return 2 if within and longer_side >= 2 * self.min_side else 1

    def sh_degree(self, progress: float) -> int:
        return sum(progress >= start for start in self.sh_degree_from)


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    means_lr: NonNegative = 3.5e-4  # times the scene's typical depth, or its cameras' extent
    scales_lr: NonNegative = 2e-2
    quats_lr: NonNegative = 1e-2
    opacities_lr: NonNegative = 0.07
    sh0_lr: NonNegative = 6e-3
    shN_lr: NonNegative = 1.7e-3
    scene_scale: Literal["depth", "extent"] = "depth"
    means_decay: Positive = 0.06  # the factor by which its rate falls over the run, exponentially
    decay: Positive = 1.0  # the same, for the other rates
    # A Gaussian that few views see takes few steps. So the rate of the means also grows as this
    # power of the number of Gaussians over the number that a view sees.
    visibility_power: Fraction = 0.75
    cooldown: Fraction = 0.35  # the last part of the run, in which every rate also falls to zero
    betas: tuple[Beta, Beta] = (0.9, 0.996)
    # Sparse Adam steps only visible rows, with no bias correction. Otherwise it is torch's Adam.
    sparse: bool = True
    # Whether sparse Adam gives a Gaussian's SH above degree 0 one second moment, and no momentum.
    # That halves its memory.
    pooled_sh: bool = True

    def pools(self, sh_degree: int) -> bool:
        return self.pooled_sh and self.sparse and sh_degree > 0

    def scaled(self, factor: float) -> Self:
        """With every learning rate multiplied."""
        rates: dict[str, Any] = {
            n: factor * v for n, v in asdict(self).items() if n.endswith("_lr")
        }
        return replace(self, **rates)


@dataclass(frozen=True, kw_only=True)
class RefineConfig:
    """When the strategy adds and removes Gaussians."""

    every: Count = 120  # views
    start: Fraction = 0.02
    stop: Fraction = 0.7
    grow_until: Fraction = 0.4  # the count aims at a straight line to max_gaussians
    max_growth: NonNegative = 0.45  # of the count, in one refinement

    def __post_init__(self) -> None:
        if 0 < self.stop <= self.start:
            raise ValueError("`start` must come before `stop`; a `stop` of 0 turns refinement off")

    def target_count(self, progress: float, first: int, most: int) -> int:
        if progress >= self.grow_until:
            return most
        grown = max(0.0, progress - self.start) / max(self.grow_until - self.start, 1e-9)
        return min(most, round(first + (most - first) * grown))


@dataclass(frozen=True, kw_only=True)
class SizeLimitConfig:
    """The first three are scales, as fractions of the distance from the nearest camera."""

    thickness: Positive = 0.004
    crowded_width: Positive = 0.05
    isolated_width: Positive = 0.25
    spacing: NonNegative = 0.6  # between those, of the mean distance to some near neighbours
    max_aspect: Annotated[float, Meta(ge=1)] | None = 12.0  # of the longest scale to the second
    min_pixels: NonNegative = 0.25  # the least of those two scales, as the nearest camera sees it


@dataclass(frozen=True, kw_only=True)
class FloaterConfig:
    cameras: Count = 8  # that each refinement looks from
    max_depth: Fraction = 0.9  # of the depth of the surface behind
    min_angle: Positive = 0.015  # its size on the screen, in focal lengths
    max_opacity: Fraction = 0.5
    between_until: Fraction = 0.93  # it also looks from between the cameras, unless this is 0


@dataclass(frozen=True, kw_only=True)
class SkyConfig:
    distance: Annotated[float, Meta(ge=20, le=1e3)] = 30.0  # in typical depths, or cameras' extents
    directions: Annotated[int, Meta(ge=16, le=20_000)] = 1000  # Gaussians that close the sphere


@dataclass(frozen=True, kw_only=True)
class DropoutConfig:
    max_rate: Annotated[float, Meta(ge=0, le=0.8)] = (
        0.3  # of the Gaussians that a step leaves out, by the end of the run
    )
    photos: tuple[Count, Count] = (12, 40)  # with which the rate is full, and with which it is zero

    def __post_init__(self) -> None:
        if self.photos[0] >= self.photos[1]:
            raise ValueError("`photos` must rise")

    def rate(self, photos: int, progress: float) -> float:
        few, many = self.photos
        return self.max_rate * progress * min(1.0, max(0.0, (many - photos) / (many - few)))


@dataclass(frozen=True, kw_only=True)
class DynamicConfig:
    span: Positive = 3.0  # the whole capture's time as a length, in typical depths
    # The shortest life, in gaps between moments and in photos. A Gaussian that fell between moments
    # would never be trained, and one that only one photo saw could be anywhere along its ray.
    min_life_gaps: Positive = 0.5
    min_life_photos: Positive = 4.0
    min_life_frames: Positive = 1.5  # in place of photos, if they are frames of video
    velocity_lr: NonNegative = 0.3  # times the rate of the means
    entropy_weight: NonNegative = 0.001  # these two weigh means over the visible Gaussians
    consistency_weight: NonNegative = 0.1
    flow_weight: NonNegative = 0.5  # times each splat's absgrad; with 0, no flow is computed


@dataclass(frozen=True, kw_only=True)
class LmConfig:
    adam_share: Beta = 0.7  # of the run, which holds Adam's whole schedule; none after --init
    cache_mb: Annotated[int, Meta(ge=0)] = 256
    huber_delta: Positive = 0.1
    ssim_weight: NonNegative = 0.01
    batch_views: Count = 128  # at most
    solver_steps: Count = 4
    tolerance: Fraction = 0.05
    checked_share: OpenFraction = 0.15  # of the photos, that the line search looks at
    floor: NonNegative = 0.01  # under the diagonal that damps, in means of each kind of parameter
    first_damping: Positive = 0.3
    damping_range: tuple[Positive, Positive] = (0.1, 1e4)

    def __post_init__(self) -> None:
        if self.damping_range[0] > self.damping_range[1]:
            raise ValueError("`damping_range` must rise")


@dataclass(frozen=True, kw_only=True)
class LevelOptimizerConfig(OptimizerConfig):
    means_lr: NonNegative = 3e-4
    means_decay: Positive = 0.3
    visibility_power: Fraction = 0.0
    cooldown: Fraction = 0.6
    betas: tuple[Beta, Beta] = (0.9, 0.99)


@dataclass(frozen=True, kw_only=True)
class ElasticConfig:
    whole_share: Beta = 0.5  # of the run, for the whole model; none after --init
    # The least fraction that each level serves. It serves those up to the one before, and has a row
    # for each Gaussian of that size, from the most needed.
    floors: tuple[OpenFraction, ...] = (0.5, 0.25, 0.1, 0.05, 0.02, 0.01)
    time_power: Fraction = 0.3  # a level's share of the run grows as its floor to this power
    floor_share: Beta = 0.8  # of a level's steps, at its smallest size; the rest are at any
    optimizer: LevelOptimizerConfig = field(default_factory=LevelOptimizerConfig)
    # A level's rates are those times lr_factor · floor^lr_power.
    lr_factor: NonNegative = 0.36
    lr_power: Annotated[float, Meta(ge=-2, le=2)] = -0.45

    def __post_init__(self) -> None:
        if not self.floors or any(a <= b for a, b in pairwise(self.floors)):
            raise ValueError("`floors` must have one fraction or more, and fall")

    def level_at(self, progress: float) -> tuple[int, float]:
        """From the progress of all the levels: the index of one, and its own progress."""
        shares = [floor**self.time_power for floor in self.floors]
        left = progress * sum(shares)
        for index, share in enumerate(shares):
            if left < share:
                return index, left / share
            left -= share
        return len(shares) - 1, 1.0


@dataclass(frozen=True, kw_only=True)
class SplatConfig:
    max_gaussians: Count | None = None  # None is no cap
    sh_degree: Literal[0, 1, 2, 3] = 3
    antialiased: bool = False
    seeding: SeedingConfig = field(default_factory=SeedingConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    refine: RefineConfig = field(default_factory=RefineConfig)
    strategy: Mapping[str, Any] = field(default_factory=lambda: {"name": "classic"})
    losses: PartConfigs = field(default_factory=lambda: {"photometric": {}})
    regularizers: PartConfigs = field(default_factory=lambda: {"opacity": {}, "overdraw": {}})
    corrections: PartConfigs = field(default_factory=lambda: {"exposure": {}, "pose": {}})
    size_limits: SizeLimitConfig | None = field(default_factory=SizeLimitConfig)
    floaters: FloaterConfig | None = field(default_factory=FloaterConfig)
    sky: SkyConfig | None = field(default_factory=SkyConfig)
    dropout: DropoutConfig | None = field(default_factory=DropoutConfig)
    dynamic: DynamicConfig | None = None
    lm: LmConfig | None = None
    elastic: ElasticConfig | None = None
