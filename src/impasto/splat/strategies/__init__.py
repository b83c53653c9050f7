"""Density control: where Gaussians are added, and which are removed."""

from impasto.core.gaussians import Gaussians
from impasto.splat.strategies.base import Strategy
from impasto.splat.strategies.classic import ClassicStrategy
from impasto.splat.strategies.mcmc import McmcStrategy
from impasto.splat.strategies.steep import SteepStrategy

__all__ = ["DENSITY_CONTROLS", "ClassicStrategy", "McmcStrategy", "SteepStrategy", "Strategy"]

DENSITY_CONTROLS: dict[str, type[Strategy[Gaussians]]] = {
    "classic": ClassicStrategy,
    "mcmc": McmcStrategy,
    "steep": SteepStrategy,
}
