"""The training recipes. Every schedule is a function of progress in [0, 1].

docs/performance.md has the measurements behind these numbers.
"""

from dataclasses import dataclass, replace
from typing import Any

from impasto.core.plan import Plan


@dataclass(frozen=True)
class Recipe:
    """The defaults suit moving scenes, which show each moment in few photos."""

    # Coarse to fine: each entry halves the images until progress reaches it.
    coarse_until: tuple[float, ...] = (0.15, 0.45)
    least_side: int = 96  # pixels on the longer side, below which images are not halved
    # From the first up to the second, a step takes every other pixel of every other row.
    sparse: tuple[float, float] = (0.0, 0.0)
    rough_until: float = 0.0  # see `Kernels.bin_tiles`
    sh_degree_from: tuple[float, ...] = (0.1, 0.2, 0.3)
    ssim_weight: float = 0.2
    overdraw_penalty: float = 0.0  # see overdraw.py

    mean_rate: float = 6e-4  # of the typical depth
    scale_rate: float = 1e-2
    quat_rate: float = 2e-3
    opacity_rate: float = 5e-2
    colour_rate: float = 5e-3
    varying_colour_rate: float = 5e-4
    final_mean_rate: float = 0.02  # these two are fractions of the rates above
    final_other_rates: float = 0.3
    cooling: float = 0.0  # the last part of the run, in which every rate falls to zero
    betas: tuple[float, float] = (0.9, 0.999)

    refine_every: int = 100  # views
    refine_from: float = 0.02
    grow_until: float = 0.6
    refine_until: float = 0.85
    most_growth: float = 0.3  # of the count, in one refinement
    veil_cameras: int = 8  # that each refinement looks for veils from

    @classmethod
    def for_still(cls) -> "Recipe":
        """Many cheap, bold steps, and a long cooling that averages out their noise."""
        return cls(
            coarse_until=(0.12, 0.3),
            sparse=(0.3, 1.0),
            rough_until=0.85,
            overdraw_penalty=2e-5,
            mean_rate=5e-4,
            scale_rate=2.5e-2,
            quat_rate=1e-2,
            opacity_rate=0.1,
            colour_rate=6e-3,
            varying_colour_rate=1.7e-3,
            cooling=0.4,
            betas=(0.9, 0.996),
            refine_every=120,
            grow_until=0.5,
            refine_until=0.7,
            most_growth=0.45,
        )

    @classmethod
    def for_plan(cls, plan: Plan) -> "Recipe":
        """For a still scene. The rates suit a long run too: gentler ones end lower."""
        recipe = cls.for_still()
        return replace(recipe, sparse=(0.0, 0.0), rough_until=0.0) if plan.every_pixel else recipe

    @classmethod
    def for_trained(cls) -> "Recipe":
        """For Gaussians that are already fitted, which coarse images or large steps would undo."""
        return cls(coarse_until=(), sh_degree_from=(0, 0, 0), mean_rate=1e-4, final_mean_rate=0.1)

    def bolder(self, factor: float) -> "Recipe":
        """With every learning rate multiplied."""
        names = [name for name in vars(self) if name.endswith("_rate") and "final" not in name]
        rates: dict[str, Any] = {name: factor * getattr(self, name) for name in names}
        return replace(self, **rates)

    def downscale(self, progress: float, longer_side: int) -> float:
        halvings = sum(progress < until for until in self.coarse_until)
        while halvings and longer_side >> halvings < self.least_side:
            halvings -= 1
        return float(1 << halvings)

    def stride(self, progress: float, longer_side: int) -> int:
        within = self.sparse[0] <= progress < self.sparse[1]
        return 2 if within and longer_side >= 2 * self.least_side else 1

    def sh_degree(self, progress: float) -> int:
        return sum(progress >= start for start in self.sh_degree_from)

    def target_count(self, progress: float, first: int, most: int) -> int:
        grown = (progress - self.refine_from) / (self.grow_until - self.refine_from)
        return min(most, round(first + (most - first) * min(1.0, max(0.0, grown))))
