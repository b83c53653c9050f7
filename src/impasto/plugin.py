"""What a plugin is written with. It is experimental, and may change in any release.

docs/plugins.md has the examples.
"""

from impasto.core.gaussians import Gaussians
from impasto.core.protocols import Render
from impasto.splat.losses.base import Loss
from impasto.splat.regularizers.base import Regularizer
from impasto.splat.render.renderer import Frame
from impasto.splat.sampling import Target
from impasto.splat.strategies.base import Step, Strategy

__all__ = ["Frame", "Gaussians", "Loss", "Regularizer", "Render", "Step", "Strategy", "Target"]
