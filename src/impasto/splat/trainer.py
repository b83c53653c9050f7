"""Trains Gaussians with Adam. A step is

model.at(time) → renderer → corrections → losses → backward → regularizers → optimizer → strategy
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic

import torch
from torch import Tensor

from impasto.core.arrays.splats import RasterSettings
from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.core.gaussians import Gaussians, Learned, sh_degree_of
from impasto.core.protocols import Scene, State, ViewSource
from impasto.core.system.out_of_memory import RepeatStepError, is_out_of_memory
from impasto.core.system.readback import Readback
from impasto.core.view import psnr_of
from impasto.ops.setup import Setup
from impasto.splat import checkpoint
from impasto.splat.config import OptimizerConfig
from impasto.splat.corrections.base import Correction
from impasto.splat.corrections.views import CorrectedViews
from impasto.splat.dropout import Dropout
from impasto.splat.floaters.fading import FloaterFader
from impasto.splat.gradients import RowUnion, SparseGradients, mean_from_splats, mean_over_views
from impasto.splat.losses.base import Loss, total_loss
from impasto.splat.model import Model, Snapshot, SplatGradients, StillModel
from impasto.splat.optimizer import Adam
from impasto.splat.part import Context, Part
from impasto.splat.regularizers.base import Regularizer, SplatRegularizer
from impasto.splat.render.whole_views import views_at_once
from impasto.splat.sampling import Target, ViewSampler
from impasto.splat.shards import rebalance
from impasto.splat.size_limits import enforce_size_limits
from impasto.splat.sky.backdrop import backdrop
from impasto.splat.strategies.base import Step, Strategy
from impasto.splat.table import GaussianTable


@dataclass(frozen=True)
class Parts:
    strategy: Strategy
    losses: Sequence[Loss]
    regularizers: Sequence[Regularizer]
    corrections: Sequence[Correction]

    def items(self) -> Iterator[tuple[str, Part]]:
        """Each with its key in a checkpoint."""
        yield "strategy", self.strategy
        for kind in ("losses", "regularizers", "corrections"):
            yield from ((f"{kind}.{part.name}", part) for part in getattr(self, kind))


@dataclass(frozen=True)
class _Batch:
    """A step's views, differentiated as far back as their splats."""

    views: Sequence[SplatGradients]
    union: RowUnion | None  # if there are several
    figures: Tensor  # this rank's part

    @property
    def only_splats(self) -> bool:
        """Whether no gradient reaches the Gaussians through their planes."""
        return all(view.d_planes is None for view in self.views)


class Trainer(Generic[Learned]):
    """Every random choice follows from the seed and the step, so there is no generator to save."""

    def __init__(
        self,
        model: Model[Learned],
        parts: Parts,
        setup: Setup,
        views: ViewSource,
        saved: State | None = None,
    ) -> None:
        self.model: Model[Learned] = model
        self.parts, self.setup, self.config = parts, setup, model.config
        self.steps: int = 0 if saved is None else saved.values["step"]
        self.sampler = ViewSampler(setup.config, self.config.schedule)
        self.optimizer: Adam[Learned] = self.optimizer_for(model.table, self.config.optimizer)
        self._readback, self._photos = Readback(), len(views.cameras)
        self._ran_out = False  # of a GPU's memory
        model.table.share(setup.group)
        model.setup(views)
        floaters, seed = self.config.floaters, setup.config.seed
        self._floaters = None if floaters is None else FloaterFader(model, views, floaters, seed)
        for key, part in parts.items():
            part.context = Context(setup, model, views, self._corrected_camera)
            part.setup()
            if saved is not None:
                part.load_state_dict(checkpoint.part_state(saved, key))
            elif isinstance(part, Correction):
                part.initialise()

    def scene(self) -> Scene:
        return self.model.scene()

    def state(self) -> State:
        parts = {key: part.state_dict() for key, part in self.parts.items()}
        return checkpoint.state_of(self.model, parts, self.steps)

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        """Once a GPU's memory has run out, refinement ends for good. That is recorded only if it
        helps, since otherwise the run can go on only where there is more memory.

        A step that is repeated may have moved the Gaussians already, and so counts twice.
        """
        table, step, refine = self.model.table, self.steps, self.config.refine
        refining = progress < refine.stop and not (table.out_of_memory or self._ran_out)
        turns = self._turns()
        due = turns.stop // refine.every > turns.start // refine.every
        growing = refining and due and progress >= refine.start
        on_a_gpu, alone = not table.ids.is_cpu, self.setup.group.size == 1
        # A rank that fails alone leaves the others in mid-step, so a group asks before it grows.
        if on_a_gpu and not alone and growing:
            most = min(self._target_count(progress), (1 + refine.max_growth) * table.total)
            if not table.has_room_for(math.ceil(most)):
                self._ran_out = True
                raise RepeatStepError
        try:
            batch = self._differentiate(table.gaussians, views, progress, refining)
            figures = self.setup.group.all_reduce_async(batch.figures, "SUM")
            if step == 0 or (due and not (growing and self.model.updates_after_refining)):
                self.model.update_constraints(views.cameras)
            posing = [c for c in self.parts.corrections if c.learns_pose(progress)]
            terms = self._regularizers(refining), posing
            self._optimize(table.gaussians, self.optimizer, batch, *terms, progress)
            enforce_size_limits(table)
            del batch  # a refinement needs its memory
            self.steps += 1
            for correction in self.parts.corrections if due else ():
                correction.review(views, progress)
            if refining:
                self._apply_strategy(views, progress, growing)
            elif due and self._floaters is not None:
                self._floaters.clear_ways(turns.stop // refine.every, progress)
        except (MemoryError, RuntimeError) as error:
            if not (on_a_gpu and alone and is_out_of_memory(error)):
                raise
            self.steps, self._ran_out = step, True
            raise RepeatStepError from error
        table.out_of_memory |= self._ran_out
        return self._logged(figures(), table.total)

    def finish(self, views: ViewSource) -> None:
        """Add the backdrop, once. A GPU that has no room for it must still save the run."""
        model, group, shell = self.model, self.setup.group, self.model.initial.shell
        if shell and shell.count and model.table.has_room_for(model.table.total + shell.count):
            with suppress(*[torch.OutOfMemoryError] * (group.size == 1)), model.table.transaction():
                every = backdrop(shell, model.scene(), views, self.config.sh_degree)
                model.append(Gaussians._make(array[group.rank :: group.size] for array in every))
                model.initial = replace(model.initial, shell=replace(shell, count=0))
            model.table.recount()

    def fit(
        self, others: Learned, optimizer: Adam[Learned], views: ViewSource, progress: float
    ) -> dict[str, float]:
        """Spend a step on other Gaussians, with whole photos and the corrections as they ended.

        `progress` is their own, for their rates and for the end of rough blending.
        """
        schedule = self.config.schedule
        late = max(progress, schedule.strided[0], *schedule.coarse_until)
        batch = self._differentiate(others, views, 1.0, refining=False, pixels_at=late)
        self._optimize(others, optimizer, batch, self._regularizers(refining=False), [], progress)
        self.steps += 1
        return self._logged(batch.figures, len(others.means))

    def optimizer_for(
        self, table: GaussianTable[Learned], config: OptimizerConfig
    ) -> Adam[Learned]:
        setup = self.setup
        scale = self.model.initial.depth if config.scene_scale == "depth" else setup.frame.extent
        return Adam(setup.kernels, table, config, scale, setup.config.batch_size)

    def corrected(self, target: Target, sh_degree: int) -> tuple[RasterSettings, Target]:
        """How a photo is rendered, and what that is compared with, as learned so far."""
        camera = self._corrected_camera(target.photo, target.view.camera)
        for correction in self.parts.corrections:
            target = replace(target, view=correction.view(target))
        return self.model.renderer.settings(camera, sh_degree, target.stride), target

    def _corrected_camera(self, photo: int, camera: Camera) -> Camera:
        for correction in self.parts.corrections:
            camera = correction.camera(photo, camera)
        return camera

    def _turns(self) -> range:
        size = self.setup.config.batch_size
        return range(self.steps * size, (self.steps + 1) * size)

    def _regularizers(self, refining: bool) -> list[Regularizer]:
        return [r for r in self.parts.regularizers if refining or not r.only_while_refining]

    def _differentiate(
        self,
        gaussians: Learned,
        views: ViewSource,
        progress: float,
        refining: bool,
        pixels_at: float | None = None,
    ) -> _Batch:
        """`pixels_at` is the progress that says how cheap a step it is, if that is another."""
        pixels_at = progress if pixels_at is None else pixels_at
        turns, gradients, figures = self._turns(), [], []
        union = RowUnion(len(gaussians.means), gaussians.means.device) if len(turns) > 1 else None
        together = views_at_once(len(turns), self.setup.group.size)
        for first in turns[::together]:
            passes = [
                self._differentiate_view(
                    gaussians,
                    replace(
                        self.sampler.target(views, first + place, pixels_at), progress=progress
                    ),
                    first + place,
                    place if together > 1 else None,
                    union,
                    refining,
                    pixels_at < self.config.schedule.rough_until,
                )
                for place in range(together)
            ]
            *_, results = zip(*passes, strict=True)  # each stage of every view, and then the next
            for view, own in filter(None, results):
                gradients.append(view)
                figures.append(own)
        return _Batch(gradients, union, own if union is None else torch.stack(figures).mean(0))

    def _differentiate_view(
        self,
        gaussians: Learned,
        target: Target,
        turn: int,
        owner: int | None,
        union: RowUnion | None,
        refining: bool,
        rough: bool,
    ) -> Iterator[tuple[SplatGradients, Tensor] | None]:
        """`owner` is the rank that blends it, or None if all do.

        It yields None at each point where messages are on their way, and then its result.
        """
        parts, schedule, progress = self.parts, self.config.schedule, target.progress
        degree = min(schedule.sh_degree(progress), sh_degree_of(gaussians))
        raster, target = self.corrected(target, degree)
        snapshot = self.model.at(gaussians, raster.camera.time)
        dropout = self._dropout(snapshot, turn, progress)
        candidates = dropout.rows(gaussians.means) if dropout else snapshot.candidates
        losses = [loss for loss in parts.losses if loss.is_due(turn, progress)]
        needs = {need for loss in losses for need in loss.needs}
        receive = self.model.renderer.start_training_frame(
            target.photo,
            self.setup.kernels.project(snapshot.gaussians, raster, candidates),
            raster.camera,
            target.background,
            depth=bool(needs & {"depth", "normals"}),
            rough=rough,
            owner=owner,
        )
        yield None

        frame = receive()
        if union is not None:
            union.add(frame.rows)
        if dropout:  # after binning, which would count changed splats again
            dropout.compensate(frame.band.splats)
        surface, d_planes = None, None
        if "normals" in needs:
            surface = self.model.renderer.planes(snapshot.gaussians, raster, frame)
        figures, d_layers, d_surface = total_loss(losses, frame, target, surface)
        absgrad = refining and "absgrad" in parts.strategy.needs
        d_band = frame.band_backward(d_layers, absgrad=absgrad)
        if surface is not None:
            through_planes, d_planes = surface.backward(*d_surface)
            d_band, d_planes = d_band.add_(through_planes), frame.band.returned(d_planes)
        returned = frame.band.returning(d_band)
        yield None

        d_splats = returned()
        for correction in parts.corrections:
            correction.observe(frame, target, d_splats)
        if refining:
            parts.strategy.observe(frame, d_splats)
        for regularizer in self._regularizers(refining):
            if isinstance(regularizer, SplatRegularizer):
                regularizer.add_splat_gradient(frame, d_splats)
        found = frame.rows, d_splats, frame.band.visible, d_planes, absgrad
        yield SplatGradients(target.photo, snapshot, raster, *found), figures

    def _dropout(self, snapshot: Snapshot, turn: int, progress: float) -> Dropout | None:
        config = self.config.dropout
        if config is None or snapshot.candidates is not None or progress >= 1:
            return None
        rate = config.rate(self._photos, progress)
        return Dropout.drawn(rate, self.setup.config.seed, turn) if rate else None

    def _backward(
        self,
        gaussians: Learned,
        batch: _Batch,
        regularizers: Sequence[Regularizer],
        posing: Sequence[Correction],
        progress: float,
    ) -> SparseGradients[Learned]:
        update: SparseGradients[Any]
        if (
            isinstance(gaussians, Gaussians)
            and batch.union is not None
            and batch.only_splats
            and not posing
        ):
            seen = [(view.raster, view.rows, view.d_splats) for view in batch.views]
            update = mean_from_splats(self.setup.kernels, gaussians, seen, batch.union)
        else:
            parts = [self._backward_view(view, posing, progress) for view in batch.views]
            update = mean_over_views(parts, batch.union)
        for regularizer in regularizers:
            if not isinstance(regularizer, SplatRegularizer):
                regularizer.add_gradient(gaussians, update)
        return update

    def _backward_view(
        self, view: SplatGradients, posing: Sequence[Correction], progress: float
    ) -> SparseGradients[Learned]:
        gradients, d_pose = self.model.backward(view, pose=bool(posing))
        for correction in posing:
            assert d_pose is not None
            correction.learn_pose(view.photo, self.setup.group.sum(d_pose), progress)
        return SparseGradients(view.rows, gradients)

    def _optimize(
        self,
        gaussians: Learned,
        optimizer: Adam[Learned],
        batch: _Batch,
        regularizers: Sequence[Regularizer],
        posing: Sequence[Correction],
        progress: float,
    ) -> None:
        model, first = self.model, batch.views[0]
        plain = isinstance(model, StillModel) and batch.union is None and not posing
        on_splats = all(isinstance(regularizer, SplatRegularizer) for regularizer in regularizers)
        if plain and on_splats and batch.only_splats:
            optimizer.step_from_splats(
                first.raster, first.rows, first.d_splats, progress, self.steps, first.visible
            )
        else:
            update = self._backward(gaussians, batch, regularizers, posing, progress)
            with model.constraining(update.rows, optimizer, progress):
                optimizer.step(update, progress, first.raster.sh_degree, self.steps, first.visible)

    def _target_count(self, progress: float) -> float:
        if (most := self.config.max_gaussians) is None:
            return math.inf
        initial = self.model.initial
        backdrop_rows = 0 if initial.shell is None else initial.shell.count
        return self.config.refine.target_count(progress, initial.count, most - backdrop_rows)

    def _apply_strategy(self, views: ViewSource, progress: float, growing: bool) -> None:
        model, strategy = self.model, self.parts.strategy
        means_lr = self.optimizer.means_lr(progress)
        corrected = CorrectedViews(views, self.parts.corrections, progress)
        step = Step(self.steps, progress, corrected, means_lr, self._target_count(progress))
        strategy.after_step(step)
        if not growing:
            return
        with model.table.transaction():
            if self._floaters is not None:
                self._floaters.fade(self._turns().start // self.config.refine.every)
            strategy.refine(step)
            if model.updates_after_refining:
                model.update_constraints(views.cameras)
        rebalance(model.table)
        model.table.recount()
        if model.table.total > (self.config.max_gaussians or math.inf):
            raise ImpastoError(
                f"The strategy {strategy.name} made {model.table.total:,} Gaussians, past the cap "
                f"of {self.config.max_gaussians:,}. Keep within `room`, or raise --max-gaussians."
            )

    def _logged(self, figures: Tensor, count: int) -> dict[str, float]:
        loss, error = self._readback.swap(figures)
        return {"loss": loss, "psnr": psnr_of(error), "gaussians": count}
