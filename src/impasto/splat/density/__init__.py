"""Density control: where Gaussians are added, and which are removed."""

from impasto.splat.density.classic import ClassicDensity
from impasto.splat.density.control import DensityControl
from impasto.splat.density.mcmc import McmcDensity

DENSITY_CONTROLS: dict[str, type[DensityControl]] = {"classic": ClassicDensity, "mcmc": McmcDensity}
