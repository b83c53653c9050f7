"""The adaptive density control of 3D Gaussian Splatting (Kerbl et al., 2023), section 5.2."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from impasto.core.arrays.splats import CENTRE
from impasto.core.config import Fraction, OpenFraction
from impasto.core.files.schema import Positive
from impasto.splat.optimizer import moment_names
from impasto.splat.render.renderer import Frame
from impasto.splat.strategies.base import Step, Strategy


class VanillaStrategy(Strategy):
    """The original 3DGS's, named as in gsplat. Scales are in extents of the cameras."""

    name = "vanilla"
    needs = frozenset({"still"})
    implies = {
        "splat.regularizers": {"opacity": None, "mcmc": None},
        "splat.schedule.rough_until": 0,
    }

    grow_grad2d: Positive = 2e-4
    """Gaussians grow above this mean gradient, in normalised device coordinates."""

    grow_scale3d: Positive = 0.01
    """Smaller ones are cloned, and larger ones are split."""

    split_shrink: Positive = 1.6
    """A split divides scales by this."""

    prune_opacity: Fraction = 0.005
    """Fainter Gaussians are removed."""

    prune_scale3d: Positive = 0.1
    """So are larger ones, after the first reset."""

    reset_every: Positive = 0.1
    """The part of the run between resets of opacity."""

    reset_opacity: OpenFraction = 0.01
    """What a reset lowers opacities to."""

    def setup(self) -> None:
        self._resets = 0

    def state_dict(self) -> Mapping[str, Tensor]:
        return {"resets": torch.tensor(self._resets)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._resets = int(state["resets"])

    def observe(self, frame: Frame, d_splats: Tensor) -> None:
        (x, y), camera = d_splats[:, CENTRE].unbind(1), frame.camera
        norms = torch.hypot(x * (camera.width / 2), y * (camera.height / 2))
        self.table.buffer("grad2d").index_add_(0, frame.rows, norms)
        self.table.buffer("count").index_add_(0, frame.rows, torch.ones_like(norms))

    def refine(self, step: Step) -> None:
        # The paper counts a step once it is taken, and does not refine at the last one.
        progress = step.progress * step.number / max(1, step.number - 1) + 1e-9
        if progress >= self.context.model.config.refine.stop:
            return
        table, extent = self.table, self.context.setup.frame.extent
        gradients = self._priorities(table.buffer("count").clamp(min=1))
        table.buffer("grad2d").zero_()
        table.buffer("count").zero_()
        sizes = table.gaussians.log_scales.amax(dim=1).exp() / extent
        alive = table.gaussians.opacity_logits.sigmoid() >= self.prune_opacity
        largest = self.prune_scale3d if self._resets else math.inf
        # The paper prunes after it grows, so a split can save one that is a little too large.
        wanted = alive & (gradients >= self.grow_grad2d) & (sizes <= self.split_shrink * largest)
        growing = self.top(
            gradients * wanted, self.room(step, alive & (wanted | (sizes <= largest)))
        )
        self._grow(step, growing, sizes[growing] <= self.grow_scale3d, alive & (sizes <= largest))
        if (due := math.floor(progress / self.reset_every)) > self._resets:
            self._resets = due
            self._reset_opacities()

    def _priorities(self, views: Tensor) -> Tensor:
        """What is held against `grow_grad2d`, given how many views have seen each row."""
        return self.table.buffer("grad2d") / views

    def _grow(self, step: Step, rows: Tensor, small: Tensor, staying: Tensor) -> None:
        """Make two of each of `rows`, and remove any others that are not `staying`."""
        cloned, split = rows[small], rows[~small]
        shifts = self.sample_children(split, step, self.split_shrink)
        kept = staying.index_fill_(0, split, False).nonzero()[:, 0]
        shifts = torch.cat([shifts.new_zeros(len(cloned), 3), shifts])
        self.rebuild(kept, torch.cat([cloned, split, split]), shifts)

    def _reset_opacities(self) -> None:
        logit = math.log(self.reset_opacity / (1 - self.reset_opacity))
        self.table.gaussians.opacity_logits.clamp_(max=logit)
        for name in moment_names("opacity_logits"):
            self.table.buffer(name).zero_()
