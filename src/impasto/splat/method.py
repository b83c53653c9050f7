"""Trains static Gaussians."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from impasto.core.gaussians import Gaussians, sh_degree_of
from impasto.core.protocols import State, ViewSource
from impasto.core.readback import Readback
from impasto.core.splats import COLOUR, Lens, Loss, Planes
from impasto.core.view import Colour, View, psnr_of
from impasto.ops.setup import Setup
from impasto.splat.corrections import POSES_FROM, Corrections
from impasto.splat.density import DENSITY_CONTROLS
from impasto.splat.optimiser import Optimiser, RowGradients, mean_over_views
from impasto.splat.recipe import Recipe
from impasto.splat.scene import SplatScene
from impasto.splat.size_limit import enforce_size_limits, set_size_limits
from impasto.splat.table import RowTable
from impasto.splat.veils import find_veils

_DEAD_LOGIT = -20.0
_ELASTIC_COOLING = 0.15


@dataclass(frozen=True)
class Beginning:
    """What was measured when the run began, and holds to its end."""

    count: int
    depth: float  # of a typical point from a camera that sees it
    antialiased: bool
    trained: bool  # whether the Gaussians came from --init


@dataclass(frozen=True)
class _Pass:
    """One view, rendered and differentiated as far back as its splats."""

    photo: int
    lens: Lens
    rows: Tensor
    d_splats: Tensor
    loss: Loss


class SplatMethod:
    """Every random choice follows from the seed and the step, so there is no generator to save."""

    def __init__(
        self,
        table: RowTable,
        beginning: Beginning,
        setup: Setup,
        step: int = 0,
        corrections: dict[str, Tensor] | None = None,
    ) -> None:
        self._table, self.beginning, self.steps = table, beginning, step
        self._options, self._plan, self._frame = setup.options, setup.plan, setup.frame
        self._kernels, self._readback = setup.kernels, Readback()
        self._recipe = Recipe.for_trained() if beginning.trained else Recipe()
        if setup.options.elastic:  # or its first level, which settles further, would outscore it
            self._recipe = replace(self._recipe, cooling=_ELASTIC_COOLING)
        options, depth = setup.options, beginning.depth
        self._optimiser = Optimiser(self._kernels, table, self._recipe, depth, options.batch_size)
        self._density = DENSITY_CONTROLS[options.density](table, options.seed, depth)
        self._corrections = Corrections(options.exposure, options.refine_poses, corrections or {})

    @classmethod
    def from_state(cls, state: State, setup: Setup) -> SplatMethod:
        values = state.values
        corrections = {n: a for n, a in state.tensors.items() if n.startswith(Corrections.PREFIX)}
        rows = {n: a.to(setup.device) for n, a in state.tensors.items() if n not in corrections}
        table = RowTable.from_tensors(rows, values["next_id"])
        return cls(table, Beginning(**values["beginning"]), setup, values["step"], corrections)

    def state(self) -> State:
        values = {"step": self.steps, "next_id": self._table.next_id}
        tensors = self._table.tensors() | self._corrections.tensors()
        return State(tensors, {**values, "beginning": asdict(self.beginning)})

    def scene(self) -> SplatScene:
        up = np.array(self._frame.up)
        return SplatScene(
            self._table.gaussians, self._kernels, self._frame.near, up, self.beginning.antialiased
        )

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        refining, turns = progress < self._recipe.refine_until, self._turns(views)
        own = self._table.gaussians
        passes = [self._differentiate(own, views, turn, progress, refining) for turn in turns]
        if self.steps == 0 or self._is_due(turns):
            near, first = self._frame.near, self.beginning
            set_size_limits(self._table, views.cameras, near, first.depth, not first.trained)
        self._descend(passes, progress, refining)
        enforce_size_limits(self._table)
        self.steps += 1
        if refining:
            self._control_density(views, progress, turns)
        return self._figures(passes, len(self._table))

    def gradients_of(
        self, others: Gaussians, views: ViewSource
    ) -> tuple[RowGradients, dict[str, float]]:
        """Spend a step's views on other Gaussians, as at the end of training, and learn nothing."""
        passes = [self._differentiate(others, views, turn, 1, False) for turn in self._turns(views)]
        self.steps += 1
        backward = self._kernels.project_backward
        parts = [
            RowGradients(p.rows, backward(others, p.lens, p.rows, p.d_splats)[0]) for p in passes
        ]
        return mean_over_views(parts), self._figures(passes, len(others.means))

    def _turns(self, views: ViewSource) -> range:
        self._corrections.attach(views.cameras, self.beginning.depth)
        size = self._options.batch_size
        return range(self.steps * size, (self.steps + 1) * size)

    def _figures(self, passes: list[_Pass], count: int) -> dict[str, float]:
        loss, error = self._readback.swap(torch.stack([p.loss.figures for p in passes]).mean(0))
        return {"loss": loss, "psnr": psnr_of(error), "gaussians": count}

    def _differentiate(
        self, gaussians: Gaussians, views: ViewSource, turn: int, progress: float, refining: bool
    ) -> _Pass:
        kernels, recipe = self._kernels, self._recipe
        exposures, poses = self._corrections.exposures, self._corrections.poses
        photo, view = self._view(views, turn, progress)
        camera = view.camera if poses is None else poses.corrected(photo, view.camera)
        background = self._background(view, turn)
        degree = min(recipe.sh_degree(progress), sh_degree_of(gaussians))
        lens = Lens(camera, self._frame.near, degree, self.beginning.antialiased)

        rows, splats = visible = kernels.project(gaussians, lens)
        tiles = kernels.bin_tiles(splats, camera.width, 0, camera.height)
        if exposures is not None:  # after binning, which would count changed splats again
            exposures.expose(photo, splats[:, COLOUR])
        image = kernels.blend(splats, tiles, background)
        target = view.target_for(image.colour, background)
        loss = kernels.photometric_loss(image.colour, target, recipe.ssim_weight)
        if view.mask is not None:
            loss.gradient.mul_(view.mask)  # SSIM's windows reach over the mask's edge
        absgrad = refining and self._density.reads_absgrad
        d_splats = kernels.blend_backward(
            splats, tiles, background, image, Planes(loss.gradient), absgrad=absgrad
        )
        if exposures is not None:
            exposures.learn(photo, splats[:, COLOUR], d_splats[:, COLOUR], progress)
        if refining:
            self._density.observe(camera, visible, d_splats)
        return _Pass(photo, lens, rows, d_splats, loss)

    def _view(self, views: ViewSource, turn: int, progress: float) -> tuple[int, View]:
        epoch, place = divmod(turn, len(views.cameras))
        photo = _shuffled(len(views.cameras), self._options.seed, epoch)[place]
        side = max(views.cameras[photo].width, views.cameras[photo].height)
        return photo, views.view(photo, self._recipe.downscale(progress, side))

    def _background(self, view: View, turn: int) -> Colour:
        """A changing background leaves no way to fake emptiness with haze, or paint with holes.

        Only for a photo with no alpha does a colour that the user named mean "empty".
        """
        if self._options.background is not None and not view.has_alpha:
            return self._plan.background
        return tuple(np.random.default_rng([self._options.seed, turn, 1]).random(3).tolist())

    def _descend(self, passes: list[_Pass], progress: float, refining: bool) -> None:
        penalised = refining and self._density.penalises_parameters
        first, poses = passes[0], self._corrections.poses if progress >= POSES_FROM else None
        if len(passes) == 1 and not penalised and poses is None:
            self._optimiser.step_from_splats(first.lens, first.rows, first.d_splats, progress)
            return
        parts = []
        for view in passes:
            gradients, d_pose = self._kernels.project_backward(
                self._table.gaussians, view.lens, view.rows, view.d_splats, pose=poses is not None
            )
            parts.append(RowGradients(view.rows, gradients))
            if poses is not None and d_pose is not None:
                # In a batch, no projection comes between two of these for a Readback to rely on.
                poses.learn(view.photo, d_pose if len(passes) == 1 else d_pose.cpu(), progress)
        update = mean_over_views(parts)
        if penalised:
            self._density.penalise(update)
        self._optimiser.step(update, progress, first.lens.sh_degree)

    def _is_due(self, turns: range) -> bool:
        return turns.stop // self._recipe.refine_every > turns.start // self._recipe.refine_every

    def _control_density(self, views: ViewSource, progress: float, turns: range) -> None:
        recipe = self._recipe
        self._density.after_step(self.steps, self._optimiser.mean_rate(progress))
        if self._is_due(turns) and progress >= recipe.refine_from:
            self._kill_veils(views, turns.stop // recipe.refine_every)
            target = recipe.target_count(progress, self.beginning.count, self._plan.max_gaussians)
            self._density.refine(self.steps, target, recipe.most_growth)

    def _kill_veils(self, views: ViewSource, refinement: int) -> None:
        """Density control then removes them. Each refinement looks from the next few cameras."""
        gaussians, count = self._table.gaussians, self._recipe.veil_cameras
        order = _shuffled(len(views.cameras), self._options.seed, 0)
        for turn in range(refinement * count, refinement * count + min(count, len(order))):
            camera = views.cameras[order[turn % len(order)]]
            veils = find_veils(self._kernels, gaussians, camera, self._frame.near)
            gaussians.opacity_logits.index_fill_(0, veils, _DEAD_LOGIT)


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, epoch]).permutation(count).tolist()
    return order
