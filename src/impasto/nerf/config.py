"""The settings of a radiance field. Nothing here imports torch.

Every schedule is a function of progress in [0, 1].
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from impasto.core.config import Beta, Count, Fraction
from impasto.core.files.schema import NonNegative, Positive
from impasto.core.options import MOST_CELLS, MOST_COMPACT_BITS, MOST_HASH_BITS

_Cells = Annotated[int, Meta(ge=1, le=MOST_CELLS)]


@dataclass(frozen=True, kw_only=True)
class NerfConfig:
    """A radiance field: a hash grid, a small network, and voxels that say where to sample."""

    compact: bool = False
    """Whether to learn where to look in small tables, as Compact NGP does."""

    cells: _Cells = 1
    """How many Voronoi cells to learn, each with a network of its own."""

    boxes: _Cells = 1
    """How many boxes to cut space into, each with a whole field."""

    pilot_until: Beta = 0.1
    """The progress at which the cells' sites are learned."""

    hash_bits: Annotated[int, Meta(ge=6, le=MOST_HASH_BITS)] = 18
    """Each level has 2 to this power rows. A CPU's plan takes fewer for small photos and short
    runs."""

    levels: Literal[4, 8, 12, 16] = 8
    """How many levels the grid has."""

    coarsest: Annotated[int, Meta(ge=2, le=256)] = 16
    """Vertices along a side of the coarsest level."""

    finest: Annotated[float, Meta(gt=0, le=16)] = 1.5
    """Vertices of the finest level for each pixel at the subject."""

    hidden: Annotated[int, Meta(ge=16, le=128, multiple_of=16)] = 32
    """The width of the network's hidden layers."""

    hidden_layers: Literal[1, 2, 3] = 1
    """How many of those it has."""

    sh_degree: Literal[0, 1, 2] = 2
    """The degree of the spherical harmonics that let colour vary with direction."""

    choices: Literal[2, 4, 8, 16] = 4
    """In a compact field, how many rows a probe chooses among."""

    probes_per_row: Annotated[int, Meta(ge=1, le=64)] = 64
    """The most probes that a level has for each of its rows."""

    probes_per_square: Annotated[float, Meta(ge=1, le=1e3)] = 8.0
    """The probes that it has for each vertex of a slice through it."""

    step: Annotated[float, Meta(ge=0.1, le=100)] = 1.0
    """The distance between samples, in pixels at the subject."""

    samples: Count = 1 << 14
    """How many a step takes, which sets its number of rays."""

    first_rays: Count = 512
    """The rays of the first step."""

    max_rays: Count = 1 << 14
    """The most rays in any step."""

    table_lr: NonNegative = 3e-2
    """The learning rate of the grid."""

    network_lr: NonNegative = 1e-2
    """The learning rate of the network."""

    probe_lr: NonNegative = 3e-2
    """The learning rate of the probes."""

    weight_decay: Fraction = 0.015
    """The decay of the grid's values, as AdamW has it."""

    betas: tuple[Beta, Beta] = (0.9, 0.99)
    """The decay of Adam's first and second moment."""

    decay_from: Beta = 0.3
    """The progress at which the rates begin to fall."""

    decay: Fraction = 0.02
    """The factor by which they then fall, linearly."""

    exposure_lr: Fraction = 0.05
    """The share of a Gauss-Newton step that each photo's gains take."""

    huber_delta: Positive = 0.1
    """The error in colour beyond which the loss is linear."""

    distortion_weight: NonNegative = 3e-3
    """The weight of Mip-NeRF 360's loss, which gathers each ray's density in one place."""

    distortion_warmup: Positive = 0.3
    """That weight rises until this progress, or it would flatten the first haze anywhere."""

    min_transmittance: Beta = 2e-3
    """A ray stops when it has less of its light left than this."""

    empty_below: NonNegative = 1.0
    """A voxel with less density than this is empty."""

    sample_thickness: Positive = 0.12
    """The optical thickness that one stride through a hazy voxel may reach."""

    max_stride: Literal[1, 2, 4, 8, 16, 32, 64] = 8
    """The most steps in one stride."""

    occupancy_decay: Fraction = 0.5
    """The share of its density that a voxel remembers, each time that it is measured."""

    refresh_every: Count = 8
    """Steps between measurements of the voxels."""

    settled_after: Count = 256
    """After this many steps, they are measured less often."""

    refresh_slowing: Count = 5
    """How many times less often."""

    refresh_parts: Count = 8
    """Each refresh measures one in so many of the voxels."""

    empty_parts: Count = 2
    """It measures one in so many of the empty ones among those."""

    subdivide: bool = True
    """Whether a bounded scene's voxels are halved once they have settled."""

    clearance: Fraction = 0.6
    """No sample lies where a camera is nearer than this share of the way to the capture's
    points."""

    def __post_init__(self) -> None:
        if self.cells > 1 and self.boxes > 1:
            raise ValueError("`cells` and `boxes` both cut up space, so give only one")
        if self.compact and self.hash_bits > MOST_COMPACT_BITS:
            raise ValueError(f"a compact field has {MOST_COMPACT_BITS} `hash_bits` at most")

    def lr_factor(self, progress: float) -> float:
        decayed = max(0.0, progress - self.decay_from) / (1 - self.decay_from)
        return self.decay + (1 - self.decay) * (1 - decayed)

    def refreshes(self, steps: int) -> int:
        """How many are due in the first `steps`."""
        settled = max(0, steps - self.settled_after)
        return (steps - settled + settled // self.refresh_slowing) // self.refresh_every
