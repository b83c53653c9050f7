"""Density control in space and time.

Where a view's gradient moves all of a splat's pixels the same way, it is in the wrong place for
that moment, and is split in time. Where its pixels disagree, it is split in space. A still Gaussian
needs more cause, since a split in time sets it free: in a video, the optical flow must leave it.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from impasto.core.arrays.splats import CENTRE
from impasto.core.config import Count, Fraction
from impasto.core.files.schema import Positive
from impasto.core.gaussians import MovingGaussians
from impasto.ops.reference.slicing import rotor_matrices
from impasto.splat.dynamic.model import FLOW_MISSED, FLOW_SEEN, DynamicModel
from impasto.splat.dynamic.spawning import Spawner
from impasto.splat.render.renderer import Frame
from impasto.splat.strategies.base import Step
from impasto.splat.strategies.classic import ClassicStrategy, longest_axes


class DynamicStrategy(ClassicStrategy):
    """Splits in space or in time, and adds Gaussians for what a photo shows and the scene lacks."""

    name = "dynamic"
    needs = frozenset({"absgrad", "cap", "moving"})

    coherence: Fraction = 0.6
    """A Gaussian is split in time if its gradient is over this share of its absgrad."""

    still_coherence: Fraction = 0.75
    """The same for a still one, if the photos have no flow."""

    missed_flow: Fraction = 0.25
    """If they do, a still one is split in time when this share of its absgrad is from photos whose
    flow it did not follow."""

    moving_priority: Positive = 2.0
    """The absgrad of one that is not still counts this many times."""

    max_split_life: Positive = 0.4
    """A longer life is cut to this share of the span before it is halved."""

    spawn_photos: Count = 8
    """How many photos each refinement looks at for what is missing."""

    spawn_life: Positive = 1.5
    """The life of what it adds, as a multiple of the shortest."""

    def setup(self) -> None:
        assert isinstance(self.context.model, DynamicModel)
        self._model, self._timeline = self.context.model, self.context.model.timeline

    def observe(self, frame: Frame, d_splats: Tensor) -> None:
        side = max(frame.camera.width, frame.camera.height)
        norms = torch.hypot(*d_splats[:, CENTRE].unbind(1)).mul_(side)
        self.table.buffer("grad2d").index_add_(0, frame.rows, norms)
        super().observe(frame, d_splats)

    def refine(self, step: Step) -> None:
        """Spawned Gaussians come first, and take at most half of the room."""
        config, group, views = self.context.setup.config, self.table.group, step.views
        random = np.random.default_rng([config.seed, step.number, 4])
        photos = random.permutation(len(views.cameras))[: self.spawn_photos].tolist()
        life = self.spawn_life * self._timeline.shortest_life
        spawner = Spawner(views, self.context.depth, config.data.background, self._model.flows)
        found = spawner.missing_from(self._model.scene(), photos, life, config.seed, step.number)
        # Every rank finds the same.
        own = slice(group.rank, self.room(step, self._alive()) // 2, group.size)
        spawned = MovingGaussians._make(array[own] for array in found)
        super().refine(replace(step, target=step.target - group.total(len(spawned.means))))
        self.table.append(spawned)

    def _opacities(self) -> Tensor:
        """At the best moment within the span."""
        means, log_scales, *_ = self.table.gaussians
        times = means[:, 3]
        outside = (times - times.clamp(0, self._timeline.span)) / log_scales[:, 3].exp()
        return super()._opacities() * torch.exp(-outside.square() / 2)

    def _proposals(self) -> tuple[Tensor, Tensor]:
        log_scales, gradients = self.table.gaussians.log_scales, self.table.buffer("grad2d")
        absgrad, still = self._take_absgrad(), self._model.is_still(log_scales[:, 3])
        long_enough = log_scales[:, 3] > math.log(2 * self._timeline.shortest_life)
        misplaced = (gradients > self.coherence * absgrad) & long_enough
        in_time = self._seen_to_move(gradients, absgrad).where(still, misplaced)[:, None]
        gradients.zero_()
        weights = absgrad.where(still, self.moving_priority * absgrad).square()
        return weights, torch.cat([longest_axes(log_scales[:, :3]) * ~in_time, in_time], 1)

    def _seen_to_move(self, gradients: Tensor, absgrad: Tensor) -> Tensor:
        if self._model.flows is None or not self._model.flows.are_usual:
            return gradients > self.still_coherence * absgrad
        missed, seen = self.table.buffer(FLOW_MISSED), self.table.buffer(FLOW_SEEN)
        left = missed > self.missed_flow * seen
        missed.zero_()
        seen.zero_()
        return left

    def _rotations(self, rows: Tensor) -> Tensor:
        return rotor_matrices(self.table.gaussians.rotors[rows])

    def _halve(self, parents: Tensor, directions: Tensor) -> Tensor:
        log_scales = self.table.gaussians.log_scales
        lives, longest = log_scales[parents, 3], math.log(self.max_split_life * self._timeline.span)
        log_scales[parents, 3] = torch.where(directions[:, 3] > 0, lives.clamp(max=longest), lives)
        return super()._halve(parents, directions)

    def _shrinkage(self, directions: Tensor) -> Tensor:
        """A split in time leaves the shape alone, and one in space the life."""
        of_time = torch.arange(4, device=directions.device) == 3
        return torch.where(of_time == (directions[:, 3:] > 0), super()._shrinkage(directions), 1)
