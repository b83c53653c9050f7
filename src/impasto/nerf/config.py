"""How fields are sized and trained. Every schedule is a function of progress in [0, 1]."""

import math
from dataclasses import dataclass, replace

from impasto.core.options import TrainOptions
from impasto.core.rays import FEATURES, GridShape, Level

COMPACT_BITS = 11


@dataclass(frozen=True)
class NerfConfig:
    hash_bits: int = 16  # unless the field is compact, or the user says
    levels: int = 8
    coarsest: int = 16
    finest: float = 0.9  # vertices to a pixel, at the subject
    hidden: int = 32
    most_degree: int = 2
    choices: int = 4  # of a probe
    probes_a_row: int = 64
    probes_a_square: float = 8.0  # of a level's side: only vertices near a surface need one
    step: float = 1.0  # between samples, in pixels at the subject

    samples: int = 1 << 14  # in a step, which sets its number of rays
    first_rays: int = 512
    most_rays: int = 1 << 14
    table_rate: float = 3e-2
    network_rate: float = 1e-2
    probe_rate: float = 3e-2
    betas: tuple[float, float] = (0.9, 0.99)
    steady_until: float = 0.3
    final_rate: float = 0.02
    knee: float = 0.1  # of the Huber loss
    distortion: float = 3e-3
    distortion_by: float = 0.3  # it rises from nothing, or it would flatten the first haze anywhere
    least_light: float = 2e-3  # a ray stops below this transmittance

    empty_below: float = 1.0  # density
    sample_thickness: float = 0.15  # that a stride may reach
    longest_stride: int = 8
    forgetting: float = 0.7  # of a voxel's density, each time that it is measured
    refresh_every: int = 8  # steps
    refresh_parts: int = 8  # each refresh measures one
    empty_parts: int = 8  # and one of these, of the empty voxels in that

    pilot_until: float = 0.1  # with --cells, when the sites are learned

    def for_a_gpu(self) -> "NerfConfig":
        """With Instant-NGP's sizes. Its 2,048 vertices across come to about two for each pixel."""
        return replace(self, hash_bits=19, finest=2.0, hidden=64)

    def decay(self, progress: float) -> float:
        cooled = max(0.0, progress - self.steady_until) / (1 - self.steady_until)
        return self.final_rate + (1 - self.final_rate) * (1 - cooled)

    def grid_shape(self, options: TrainOptions, pixels_across: float) -> GridShape:
        """`pixels_across` is the side of the unit cube, in pixels at the subject."""
        # Cells share what one field would have. A box adds to it: that is what boxes are for.
        usual = COMPACT_BITS if options.compact else self.hash_bits
        rows = 1 << max(6, (options.hash_bits or usual) - int(math.log2(options.cells)))
        finest = max(2 * self.coarsest, self.finest * pixels_across)
        growth = (finest / self.coarsest) ** (1 / (self.levels - 1))
        levels, first, first_probe = [], 0, 0
        for index in range(self.levels):
            side = round(self.coarsest * growth**index)
            wanted = min(self.probes_a_row * rows, self.probes_a_square * side**2)
            probes = 1 << round(math.log2(wanted)) if options.compact else 0
            # A level is dense if that takes no more of a file, in which a row is four halves.
            room = rows + probes * math.log2(self.choices) / (16 * FEATURES)
            own_rows, own_probes = (side**3, 0) if side**3 <= room else (rows, probes)
            levels.append(Level(side, first, own_rows, first_probe, own_probes))
            first, first_probe = first + own_rows, first_probe + own_probes
        return GridShape(tuple(levels), self.choices if options.compact else 1)
