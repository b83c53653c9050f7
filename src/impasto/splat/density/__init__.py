"""Density control: where Gaussians are added, and which are removed."""

from impasto.core.gaussians import Gaussians
from impasto.splat.density.classic import ClassicDensity
from impasto.splat.density.control import DensityControl
from impasto.splat.density.mcmc import McmcDensity
from impasto.splat.density.steep import SteepDensity

__all__ = ["DENSITY_CONTROLS", "ClassicDensity", "DensityControl", "McmcDensity", "SteepDensity"]

DENSITY_CONTROLS: dict[str, type[DensityControl[Gaussians]]] = {
    "classic": ClassicDensity,
    "mcmc": McmcDensity,
    "steep": SteepDensity,
}
