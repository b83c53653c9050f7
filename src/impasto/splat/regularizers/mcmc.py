"""The penalties of 3DGS-MCMC, which make useless Gaussians die."""

from impasto.core.files.schema import NonNegative
from impasto.core.gaussians import Gaussians
from impasto.splat.gradients import SparseGradients
from impasto.splat.regularizers.base import Regularizer


class McmcRegularizer(Regularizer):
    """The penalties of 3DGS as Markov chain Monte Carlo."""

    name = "mcmc"
    only_while_refining = True

    opacity_reg: NonNegative = 0.003
    """The weight of the mean opacity."""

    scale_reg: NonNegative = 0.01
    """The weight of the mean scale, in typical depths."""

    def add_gradient(self, gaussians: Gaussians, update: SparseGradients[Gaussians]) -> None:
        count, depth = max(1, self.context.table.total), self.context.depth
        opacities = gaussians.opacity_logits[update.rows].sigmoid()
        scales = gaussians.log_scales.index_select(0, update.rows).exp()
        on_opacity, on_scale = self.weight * self.opacity_reg, self.weight * self.scale_reg
        update.gradients.opacity_logits.addcmul_(opacities, 1 - opacities, value=on_opacity / count)
        update.gradients.log_scales.add_(scales, alpha=on_scale / (3 * count * depth))
