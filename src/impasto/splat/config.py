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
    """The first Gaussians, which are put on the capture's points."""

    share: Annotated[float, Meta(gt=0, le=1)] = 0.5
    """The most that there may be, as a share of `max_gaussians`."""

    opacity: OpenFraction = 0.3
    """Their opacity."""

    scale: Positive = 1.2
    """Their size, as a multiple of the RMS distance to the three nearest points."""

    scale_range: tuple[Positive, Positive] = (1e-4, 0.05)
    """The least and the greatest size, in typical depths."""

    fill_gaps: bool = True
    """Whether to add points wherever a photo has none."""

    ground: bool = False
    """Whether to keep those from going under the plane that the capture stands on."""

    orient: bool = True
    """Whether to lay each Gaussian in the plane of its neighbours."""

    def __post_init__(self) -> None:
        if self.scale_range[0] > self.scale_range[1]:
            raise ValueError("`scale_range` must rise")


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """Which pixels a step takes, and when colour may vary with direction."""

    coarse_until: tuple[Fraction, ...] = (0.12, 0.3)
    """Each of these halves the images until that progress."""

    min_side: Count = 96
    """Images are not halved below this many pixels on the longer side."""

    strided: tuple[Fraction, Fraction] = (0.3, 1.0)
    """Between these, a step takes every other pixel of every other row."""

    rough_until: Fraction = 0.95
    """Until then, the CPU skips the faintest parts of splats."""

    sh_degree_from: tuple[Fraction, ...] = (0.15, 0.3, 0.5)
    """Each of these adds one degree of spherical harmonics."""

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
    """Adam, with the names that gsplat gives its learning rates."""

    means_lr: NonNegative = 3.5e-4
    """The rate of positions, as a multiple of the `scene_scale`."""

    scales_lr: NonNegative = 2e-2
    """The rate of the logarithms of scales."""

    quats_lr: NonNegative = 1e-2
    """The rate of rotations."""

    opacities_lr: NonNegative = 0.07
    """The rate of the logits of opacities."""

    sh0_lr: NonNegative = 6e-3
    """The rate of base colours."""

    shN_lr: NonNegative = 1.7e-3
    """The rate of the colour that varies with direction."""

    scene_scale: Literal["depth", "extent"] = "depth"
    """Either the scene's typical depth, or the extent of its cameras."""

    means_decay: Positive = 0.06
    """The factor by which the rate of positions falls over the run, exponentially."""

    decay: Positive = 1.0
    """The same for the other rates."""

    visibility_power: Fraction = 0.75
    """A Gaussian that few views see takes few steps. So the rate of positions also grows as this
    power of all the Gaussians over those that a view sees."""

    cooldown: Fraction = 0.35
    """The last part of the run, in which every rate also falls linearly to zero."""

    betas: tuple[Beta, Beta] = (0.9, 0.996)
    """The decay of the first and the second moment."""

    sparse: bool = True
    """Whether to step only visible Gaussians, with no bias correction. Otherwise it is torch's
    Adam."""

    pooled_sh: bool = True
    """Whether sparse Adam gives a Gaussian's SH above degree 0 one second moment, and no momentum.
    That halves its memory."""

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

    every: Count = 120
    """Views between refinements."""

    start: Fraction = 0.02
    """The progress before which there is none."""

    stop: Fraction = 0.7
    """The progress after which there is none."""

    grow_until: Fraction = 0.4
    """The count grows in a straight line, to reach `max_gaussians` at this progress."""

    max_growth: NonNegative = 0.45
    """The most that one refinement adds, as a share of the count."""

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
    """The first three are fractions of a Gaussian's distance from the nearest camera."""

    thickness: Positive = 0.004
    """The most that its third scale may be."""

    crowded_width: Positive = 0.05
    """The limit on its other two where its neighbours are close."""

    isolated_width: Positive = 0.25
    """That limit where they are far away."""

    spacing: NonNegative = 0.6
    """Between those, the limit is this share of the mean distance to its neighbours."""

    max_aspect: Annotated[float, Meta(ge=1)] | None = 12.0
    """The most that its longest scale may be, as a multiple of the second."""

    min_pixels: NonNegative = 0.25
    """The least that those two may be, in pixels of the nearest camera."""


@dataclass(frozen=True, kw_only=True)
class FloaterConfig:
    """Large, faint Gaussians that hang in front of a surface are faded away."""

    cameras: Count = 8
    """How many each refinement looks from."""

    max_depth: Fraction = 0.9
    """A floater is nearer than this share of the depth of the surface behind it."""

    min_angle: Positive = 0.015
    """It is also larger than this on the screen, in focal lengths."""

    max_opacity: Fraction = 0.5
    """It is also fainter than this."""

    between_until: Fraction = 0.93
    """Until this progress, the way from each camera to the next is cleared too."""


@dataclass(frozen=True, kw_only=True)
class SkyConfig:
    """A distant shell of Gaussians, for sky and far land."""

    distance: Annotated[float, Meta(ge=20, le=1e3)] = 30.0
    """Its radius, in typical depths or in extents of the cameras."""

    directions: Annotated[int, Meta(ge=16, le=20_000)] = 1000
    """How many Gaussians close the sphere at the end of the run."""


@dataclass(frozen=True, kw_only=True)
class DropoutConfig:
    """With few photos, each step leaves out some Gaussians."""

    max_rate: Annotated[float, Meta(ge=0, le=0.8)] = 0.3
    """The share that is left out by the end of the run."""

    photos: tuple[Count, Count] = (12, 40)
    """The number of photos with which the rate is full, and that with which it is zero."""

    def __post_init__(self) -> None:
        if self.photos[0] >= self.photos[1]:
            raise ValueError("`photos` must rise")

    def rate(self, photos: int, progress: float) -> float:
        few, many = self.photos
        return self.max_rate * progress * min(1.0, max(0.0, (many - photos) / (many - few)))


@dataclass(frozen=True, kw_only=True)
class DynamicConfig:
    """Gaussians that move. A life is a standard deviation in time."""

    span: Positive = 3.0
    """The whole capture's time as a length, in typical depths."""

    min_life_gaps: Positive = 0.5
    """The shortest life, in gaps between moments. A Gaussian that fell between two would never be
    trained."""

    min_life_photos: Positive = 4.0
    """The shortest life, in photos. A Gaussian that only one saw could be anywhere along its
    ray."""

    min_life_frames: Positive = 1.5
    """This takes the place of `min_life_photos` if the photos are frames of video."""

    velocity_lr: NonNegative = 0.3
    """The learning rate of velocities, as a multiple of that of positions."""

    entropy_weight: NonNegative = 0.001
    """The weight of a loss that makes visible Gaussians either solid or clear."""

    consistency_weight: NonNegative = 0.1
    """The weight of a loss that makes them move as their neighbours do."""

    flow_weight: NonNegative = 0.5
    """How hard optical flow pulls a splat, as a multiple of its absgrad. With 0, no flow is
    computed."""


@dataclass(frozen=True, kw_only=True)
class LmConfig:
    """Levenberg-Marquardt, which takes over from Adam."""

    adam_share: Beta = 0.7
    """The part of the run that holds Adam's whole schedule. After `--init` it has none."""

    cache_mb: Annotated[int, Meta(ge=0)] = 256
    """Megabytes of projected views to keep. The others are computed again."""

    huber_delta: Positive = 0.1
    """The error in colour beyond which the loss is linear."""

    ssim_weight: NonNegative = 0.01
    """The weight of 1 − SSIM beside that loss."""

    batch_views: Count = 128
    """The most views that are solved for together."""

    solver_steps: Count = 4
    """The most steps of conjugate gradients in one solve."""

    tolerance: Fraction = 0.05
    """A solve ends early once its residual has fallen to this share."""

    checked_share: OpenFraction = 0.15
    """The share of the photos that the line search looks at."""

    floor: NonNegative = 0.01
    """Added to the diagonal that damps, as a share of its mean for that kind of parameter."""

    first_damping: Positive = 0.3
    """The damping, λ, of the first iteration."""

    damping_range: tuple[Positive, Positive] = (0.1, 1e4)
    """The least and the most that it may become."""

    def __post_init__(self) -> None:
        if self.damping_range[0] > self.damping_range[1]:
            raise ValueError("`damping_range` must rise")


@dataclass(frozen=True, kw_only=True)
class LevelOptimizerConfig(OptimizerConfig):
    """Adam, for the levels of an elastic run."""

    means_lr: NonNegative = 3e-4
    means_decay: Positive = 0.3
    visibility_power: Fraction = 0.0
    cooldown: Fraction = 0.6
    betas: tuple[Beta, Beta] = (0.9, 0.99)


@dataclass(frozen=True, kw_only=True)
class ElasticConfig:
    """Smaller sizes of the model, which are trained in levels from the largest down."""

    whole_share: Beta = 0.5
    """The part of the run that goes to the whole model. After `--init` it has none."""

    floors: tuple[OpenFraction, ...] = (0.5, 0.25, 0.1, 0.05, 0.02, 0.01)
    """The least fraction of the Gaussians that each level serves. It serves those up to the floor
    before it."""

    time_power: Fraction = 0.3
    """A level's share of the run grows as its floor to this power."""

    floor_share: Beta = 0.8
    """The share of a level's steps that are at its smallest size. The rest are at any."""

    optimizer: LevelOptimizerConfig = field(default_factory=LevelOptimizerConfig)
    lr_factor: NonNegative = 0.36
    """A level's rates are those of `optimizer`, times `lr_factor` · floor^`lr_power`."""

    lr_power: Annotated[float, Meta(ge=-2, le=2)] = -0.45
    """The exponent in that product."""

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
    """Gaussians, still or moving."""

    max_gaussians: Count | None = None
    """The cap on their count. With null there is none."""

    sh_degree: Literal[0, 1, 2, 3] = 3
    """The degree of the spherical harmonics that let colour vary with direction."""

    antialiased: bool = False
    """Whether splats that are smaller than a pixel fade, as in Mip-Splatting."""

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
