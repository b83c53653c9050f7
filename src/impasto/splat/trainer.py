"""Trains Gaussians with Adam, whether they hold still or move."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Generic

import numpy as np
import torch
from torch import Tensor

from impasto.core.gaussians import AnyGaussians, Learned, sh_degree_of
from impasto.core.protocols import Prefetching, State, ViewRequest, ViewSource
from impasto.core.splats import BLUR, COLOUR, LossAndGradient, RasterSettings
from impasto.core.system.out_of_memory import RepeatStepError, is_out_of_memory
from impasto.core.system.readback import Readback
from impasto.core.view import Colour, View, psnr_of
from impasto.ops.setup import Setup
from impasto.splat.config import Recipe
from impasto.splat.corrections.base import POSES_FROM, Corrections, Poses
from impasto.splat.optimizer import SparseAdam, SparseGradients, mean_over_views
from impasto.splat.regularizers.overdraw import penalise_overdraw
from impasto.splat.render.balancing import LoadBalancer
from impasto.splat.row_union import RowUnion
from impasto.splat.shards import rebalance
from impasto.splat.size_limits import enforce_size_limits, set_size_limits
from impasto.splat.strategies import Strategy
from impasto.splat.strategies.floaters import find_floaters
from impasto.splat.table import GaussianTable

_DEAD_LOGIT = -20.0
_CORNERS = (0, 0), (1, 1), (0, 1), (1, 0)  # so that four epochs use every pixel once
_AHEAD = 1, 2, 3  # turns, whose views are asked for early
_FULL = "full"


@dataclass(frozen=True)
class InitialStats:
    """What was measured when the run began, and holds to its end."""

    count: int
    depth: float  # of a typical point from a camera that sees it
    antialiased: bool
    trained: bool  # whether the Gaussians came from --init


@dataclass(frozen=True)
class Pass:
    """One view, rendered and differentiated as far back as its splats."""

    photo: int
    raster: RasterSettings
    drawn: AnyGaussians
    rows: Tensor
    d_splats: Tensor
    loss: LossAndGradient  # this rank's part
    visible: int  # rows, on all ranks


def restored(
    state: State, form: type[Learned], device: torch.device
) -> tuple[GaussianTable[Learned], InitialStats, dict[str, Tensor]]:
    """The inverse of `Descent.state`: the table, the beginning and the photos' corrections."""
    corrections = {n: a for n, a in state.tensors.items() if n.startswith(Corrections.PREFIX)}
    rows = {n: a.to(device) for n, a in state.tensors.items() if n not in corrections}
    table: GaussianTable[Learned] = GaussianTable.from_tensors(rows, state.values["next_id"], form)
    table.full = state.values.get(_FULL, False)
    return table, InitialStats(**state.values["beginning"]), corrections


class Descent(ABC, Generic[Learned]):
    """Every random choice follows from the seed and the step, so there is no generator to save."""

    def __init__(
        self,
        table: GaussianTable[Learned],
        beginning: InitialStats,
        setup: Setup,
        recipe: Recipe,
        density: Strategy[Learned],
        step: int,
        corrections: dict[str, Tensor] | None,
    ) -> None:
        self._table: GaussianTable[Learned] = table
        self._density: Strategy[Learned] = density
        self.beginning, self.steps, self._recipe = beginning, step, recipe
        self._options, self._plan, self._frame = setup.options, setup.plan, setup.frame
        self._kernels, self._readback = setup.kernels, Readback()
        self._group, self._screen = setup.group, LoadBalancer(setup.kernels, setup.group)
        self._ran_out = False  # of a GPU's memory
        table.share(setup.group)
        options, depth = setup.options, beginning.depth
        self._optimiser: SparseAdam[Learned] = SparseAdam(
            self._kernels, table, recipe, depth, options.batch_size
        )
        self._corrections = Corrections(
            options.exposure, options.refine_poses, corrections or {}, options.batch_size
        )
        self._union: RowUnion | None = None  # of the batch in hand, if it has several views

    @abstractmethod
    def _at(self, gaussians: Learned, time: float) -> tuple[AnyGaussians, Tensor | None]:
        """What to project at that time, and which of its rows, if not all."""

    @abstractmethod
    def _backward(self, view: Pass, *, pose: bool) -> tuple[Learned, Tensor | None]:
        """The gradients of the view's rows of the table, and of its pose on request."""

    def state(self) -> State:
        values = {"step": self.steps, "next_id": self._table.next_id}
        values |= {_FULL: True} if self._table.full else {}
        tensors = self._table.tensors() | self._corrections.tensors()
        return State(tensors, {**values, "beginning": asdict(self.beginning)})

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        """Once a GPU's memory has run out, density control ends for good. That is recorded only
        if it helps, since otherwise the run can go on only where there is more memory.

        A step that is repeated may have moved the Gaussians already, and so counts twice.
        """
        table, step, turns = self._table, self.steps, self._turns(views)
        refining = progress < self._recipe.refine_until and not (table.full or self._ran_out)
        on_a_gpu, alone = not table.ids.is_cpu, self._group.size == 1
        # A rank that fails alone leaves the others in mid-step, so a group asks before it grows.
        asking = on_a_gpu and not alone and refining and self._refines(progress, turns)
        if asking and not table.has_room_for(self._target(progress)):
            self._ran_out = True
            raise RepeatStepError
        try:
            figures = self._learn(views, progress, turns, refining)
            self.steps += 1
            if refining:
                self._control_density(views, progress, turns)
        except (MemoryError, RuntimeError) as error:
            if not (on_a_gpu and alone and is_out_of_memory(error)):
                raise
            self.steps, self._ran_out = step, True
            raise RepeatStepError from error
        table.full |= self._ran_out
        return figures(table.total)

    def _learn(
        self, views: ViewSource, progress: float, turns: range, refining: bool
    ) -> Callable[[int], dict[str, float]]:
        own = self._table.gaussians
        passes = [self._differentiate(own, views, turn, progress, refining) for turn in turns]
        figures = self._figures(passes)
        later = refining and self._surveys_later(progress)
        if self.steps == 0 or (self._is_due(turns) and not later):
            self._survey(views)
        self._descend(passes, progress, refining)
        enforce_size_limits(self._table)
        return figures

    def _survey(self, views: ViewSource) -> None:
        """Measure again whatever depends on a Gaussian's surroundings."""
        near, first = self._frame.near, self.beginning
        set_size_limits(self._table, views.cameras, near, first.depth, not first.trained)

    def _surveys_later(self, progress: float) -> bool:
        """Whether `_refine` will do so at the end of this step."""
        return False

    def _turns(self, views: ViewSource) -> range:
        self._corrections.attach(views.cameras, self.beginning.depth)
        size = self._options.batch_size
        return range(self.steps * size, (self.steps + 1) * size)

    def _figures(self, passes: list[Pass]) -> Callable[[int], dict[str, float]]:
        """From the count at the step's end. Until then, the ranks' parts are being added up."""
        parts = [p.loss.figures for p in passes]
        total = self._group.all_reduce_async(
            parts[0] if len(parts) == 1 else torch.stack(parts).mean(0), "SUM"
        )

        def figures(count: int) -> dict[str, float]:
            loss, error = self._readback.swap(total())
            return {"loss": loss, "psnr": psnr_of(error), "gaussians": count}

        return figures

    def _differentiate(
        self, gaussians: Learned, views: ViewSource, turn: int, progress: float, refining: bool
    ) -> Pass:
        kernels, recipe = self._kernels, self._recipe
        exposures = self._corrections.exposures
        photo, view, stride = self._view(views, turn, progress)
        degree = min(recipe.sh_degree(progress), sh_degree_of(gaussians))
        raster = self._raster(photo, view, degree, stride)
        camera, background = raster.camera, self._background(view, turn)

        drawn, candidates = self._at(gaussians, camera.time)
        rows, splats = visible = kernels.project(drawn, raster, candidates)
        band = self._screen.band(photo, splats, camera, rough=progress < recipe.rough_until)
        if (size := self._options.batch_size) > 1:
            if self._union is None or turn % size == 0:
                self._union = RowUnion(len(gaussians.means), rows.device)
            self._union.add(rows)
        if exposures is not None:  # after binning, which would count changed splats again
            exposures.expose(photo, band.splats[:, COLOUR])
        image = band.blend(background)
        loss = band.loss(image.colour, view, background, recipe.ssim_weight)
        absgrad = refining and self._density.reads_absgrad
        d_splats = band.backward(background, image, loss.gradient, absgrad=absgrad)
        if exposures is not None:
            colours = band.splats[:, COLOUR], d_splats[:, COLOUR]
            exposures.learn(photo, *colours, progress, self._group)
        d_splats = band.returned(d_splats)
        if refining:
            self._density.observe(camera, visible, d_splats)
            if recipe.overdraw_penalty:
                penalise_overdraw(kernels, camera, splats, d_splats, recipe.overdraw_penalty)
        return Pass(photo, raster, drawn, rows, d_splats, loss, band.visible)

    def _view(self, views: ViewSource, turn: int, progress: float) -> tuple[int, View, int]:
        """A photo, the pixels of it to compare with, and how far apart those are."""
        photo, downscale = self._request(views, turn, progress)
        view, epoch = views.view(photo, downscale), turn // len(views.cameras)
        if not view.pixels.is_cpu and isinstance(views, Prefetching):
            views.prefetch([self._request(views, turn + ahead, progress) for ahead in _AHEAD])
        sides = views.cameras[photo].width, views.cameras[photo].height
        stride = min(self._recipe.stride(progress, max(sides)), *sides)
        if stride > 1:
            view = view.strided(stride, *_CORNERS[(epoch + photo) % len(_CORNERS)])
        return photo, view, stride

    def _request(self, views: ViewSource, turn: int, progress: float) -> ViewRequest:
        epoch, place = divmod(turn, len(views.cameras))
        photo = _shuffled(len(views.cameras), self._options.seed, epoch)[place]
        camera = views.cameras[photo]
        return photo, self._recipe.downscale(progress, max(camera.width, camera.height))

    def _raster(self, photo: int, view: View, degree: int, stride: int = 1) -> RasterSettings:
        """Strided pixels are as sharp as the whole image's, so they keep its blur."""
        poses, antialiased = self._corrections.poses, self.beginning.antialiased
        camera = view.camera if poses is None else poses.corrected(photo, view.camera)
        return RasterSettings(camera, self._frame.near, degree, antialiased, BLUR / stride**2)

    def _background(self, view: View, turn: int) -> Colour:
        """A changing background leaves no way to fake emptiness with haze, or paint with holes.

        Only for a photo with no alpha does a colour that the user named mean "empty".
        """
        if self._options.background is not None and not view.has_alpha:
            return self._plan.background
        return tuple(np.random.default_rng([self._options.seed, turn, 1]).random(3).tolist())

    def _descend(self, passes: list[Pass], progress: float, refining: bool) -> None:
        poses, parts = self._poses_to_learn(progress), []
        for view in passes:
            gradients, d_pose = self._backward(view, pose=poses is not None)
            parts.append(SparseGradients(view.rows, gradients))
            if poses is not None and d_pose is not None:
                poses.learn(view.photo, self._group.sum(d_pose), progress)
        update = mean_over_views(parts, self._union)
        if refining:
            self._density.penalise(update)
        self._follow(update, progress, passes[0].raster.sh_degree)

    def _follow(self, update: SparseGradients[Learned], progress: float, sh_degree: int) -> None:
        self._optimiser.step(update, progress, sh_degree)

    def _poses_to_learn(self, progress: float) -> Poses | None:
        return self._corrections.poses if progress >= POSES_FROM else None

    def _is_due(self, turns: range) -> bool:
        return turns.stop // self._recipe.refine_every > turns.start // self._recipe.refine_every

    def _refines(self, progress: float, turns: range) -> bool:
        return self._is_due(turns) and progress >= self._recipe.refine_from

    def _target(self, progress: float) -> int:
        return self._recipe.target_count(progress, self.beginning.count, self._plan.max_gaussians)

    def _control_density(self, views: ViewSource, progress: float, turns: range) -> None:
        self._density.after_step(self.steps, self._optimiser.mean_rate(progress))
        if self._refines(progress, turns):
            with self._table.transaction():
                self._kill_veils(views, turns.stop // self._recipe.refine_every)
                self._refine(views, self._target(progress))
            rebalance(self._table)
            self._table.recount()

    def _refine(self, views: ViewSource, target: int) -> None:
        self._density.refine(self.steps, target, self._recipe.most_growth)

    def _kill_veils(self, views: ViewSource, refinement: int) -> None:
        """Density control then removes them. Each refinement looks from the next few cameras."""
        gaussians, count = self._table.gaussians, self._recipe.veil_cameras
        order = _shuffled(len(views.cameras), self._options.seed, 0)
        for turn in range(refinement * count, refinement * count + min(count, len(order))):
            camera = views.cameras[order[turn % len(order)]]
            drawn, candidates = self._at(gaussians, camera.time)
            veils = find_floaters(
                self._kernels, drawn, camera, self._frame.near, candidates, self._group
            )
            gaussians.opacity_logits.index_fill_(0, self._truly_faint(veils), _DEAD_LOGIT)

    def _truly_faint(self, rows: Tensor) -> Tensor:
        """Of rows whose splats were faint."""
        return rows


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, epoch]).permutation(count).tolist()
    return order
