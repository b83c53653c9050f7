"""A scene's Gaussians on their way to a file: in the file's coordinates, at any size."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property

from torch import Tensor

from impasto.core.camera import Camera, spread_cameras
from impasto.core.distributed.group import SINGLE_PROCESS
from impasto.core.edits import Edits
from impasto.core.errors import ImpastoError
from impasto.core.gaussians import Gaussians, count_kept, on_device, sh_degree_of
from impasto.core.options import ExportOptions
from impasto.core.protocols import KEEP, RenderOptions, Scene
from impasto.export.fidelity import COMPARED_VIEWS, mean_psnr
from impasto.export.placement import placed
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.compression.finetune import finetuned
from impasto.splat.compression.merging import merged
from impasto.splat.compression.teacher import Teacher
from impasto.splat.dynamic.scene import MovingScene, plain
from impasto.splat.elastic.scene import ElasticScene
from impasto.splat.formats.file import SplatFile
from impasto.splat.motion import Motion
from impasto.splat.pruning.importance import SIDE, ImportanceEstimator, ShUsage, pruning_scores_of
from impasto.splat.scene import SplatScene
from impasto.splat.transform import transformed

_NEARLY = 0.95
_MOST_ROW_STEPS, _FEWEST_STEPS = 100_000_000, 30  # large scenes get fewer steps
LazyUsage = Callable[[], ShUsage]


class ExportSource:
    def __init__(
        self,
        opened: OpenedScene,
        scene: Scene,
        controls: Mapping[str, float],
        options: ExportOptions,
        *,
        format_has_up: bool = False,
    ) -> None:
        scene = plain(scene)
        if not isinstance(scene, SplatScene):
            raise ImpastoError(
                f"{opened.name} is a radiance field, which has no Gaussians for a splat format. "
                "Export it as .nerf, which `view` and `render` open, or with --mesh or --points. "
                "For splats, train the capture again without --method nerf."
            )
        self.opened, self.scene, self._controls = opened, scene, controls
        self._elastic = isinstance(scene, ElasticScene) and bool(scene.levels)
        self._transform, placement = placed(opened, options, format_has_up=format_has_up)
        motion = scene.motion if isinstance(scene, MovingScene) else None
        found = SplatFile(scene.gaussians(controls), motion=motion)
        sound = self._placed(found)
        self.dropped = len(found.gaussians.means) - len(sound.gaussians.means) + opened.unsound
        if sound.motion is not None:
            sound = sound.of_rows(sound.motion.ever_shows(sound.gaussians))
        self._all, self.whole, self.motion = sound, sound.gaussians, sound.motion
        self.cameras = [*map(self.moved, opened.sample_cameras())]
        renderer = replace(scene.renderer, group=SINGLE_PROCESS)
        self.estimator = ImportanceEstimator(renderer, self.cameras, sound.motion)
        self.near, self.framing = scene.near, placement.framing or opened.framing
        self._finetuned: dict[tuple[int, int], Gaussians] = {}  # the last, by its degree and steps
        self.placement = replace(
            placement, antialiased=scene.antialiased, background=opened.background
        )

    def moved(self, camera: Camera) -> Camera:
        """From the scene's coordinates to the file's."""
        return camera if self._transform is None else camera.moved(*self._transform)

    @cached_property
    def whole_scene(self) -> SplatScene:
        return self.scene_of(self.whole, self.motion)

    @cached_property
    def teacher(self) -> Teacher:
        distance = self.opened.photo_distance
        return Teacher(self.estimator.renderer, self.whole, self.cameras, distance)

    def keeping(self, fraction: float, degree: int) -> tuple[SplatFile, LazyUsage]:
        """An elastic model at that size, or the most important Gaussians of any other."""
        # What shows only briefly adds little to the pixels, but would be missed.
        still = self._all.motion is None
        part, usage = self._part(
            fraction, lambda: self._by_importance if still else self._ranking[0]
        )
        return self._file(part, usage, degree), usage

    def reduced(self, fraction: float, degree: int) -> tuple[SplatFile, LazyUsage]:
        """The same, but by pruning score. If they hold still, the rest are merged into them."""
        part, usage = self._part(fraction, lambda: self._ranking[0])
        if fraction < 1 and not self._elastic and self.motion is None:
            order, importance = self._ranking
            part = SplatFile(merged(self.whole, order[: len(part.gaussians.means)], importance))
        return self._file(part, usage, degree), usage

    def best_of(self, fraction: float, degree: int, steps: int) -> tuple[SplatFile, LazyUsage]:
        """Reduced, and then fine-tuned for `steps` if they hold still."""
        file, usage = self.reduced(fraction, degree)
        count, lowered = len(file.gaussians.means), degree < sh_degree_of(self.whole)
        pruned = fraction < 1 and not self._elastic
        if file.motion is not None or not (count and steps and (lowered or pruned)):
            return file, usage
        # Rows come best first, so a size just below the last one needs no more fine-tuning.
        last = self._finetuned.get((degree, steps)) if pruned else None
        if last is None or not _NEARLY * len(last.means) <= count <= len(last.means):
            affordable = min(steps, max(_FEWEST_STEPS, _MOST_ROW_STEPS // count))
            last = finetuned(self.scene_of(file.gaussians).model, self.teacher, affordable)
            self._finetuned = {(degree, steps): last} if pruned else {}
        gaussians = Gaussians._make(array[:count].cpu() for array in last)
        return replace(self.placement, gaussians=gaussians), usage

    def _part(self, fraction: float, ranking: Callable[[], Tensor]) -> tuple[SplatFile, LazyUsage]:
        if fraction == 1:
            return self._all, lambda: self._usage
        if self._elastic:
            controls = {**self._controls, KEEP: fraction}
            sized = self._placed(SplatFile(self.scene.gaussians(controls)))
            return sized, cache(lambda: self.estimator.usage(sized.gaussians))
        rows = ranking()[: count_kept(len(self.whole.means), fraction)]
        return self._all.of_rows(rows), lambda: self._usage.of_rows(rows.cpu())

    def _file(self, part: SplatFile, usage: LazyUsage, degree: int) -> SplatFile:
        rows = on_device(part.gaussians, "cpu")
        rows = usage().lowered(rows, degree) if degree < sh_degree_of(rows) else rows
        motion = part.motion and part.motion.to(rows.means.device)
        return replace(self.placement, gaussians=rows, motion=motion)

    def scene_of(self, gaussians: Gaussians, motion: Motion | None = None) -> SplatScene:
        device = self.whole.means.device
        still = self.scene.with_model(on_device(gaussians, device))
        return still if motion is None else MovingScene.of(still, motion)

    def psnr(self, gaussians: Gaussians, motion: Motion | None = None) -> float:
        """Against the whole, uncompressed scene."""
        return mean_psnr(self._images(gaussians, motion), self._whole_images)

    def _placed(self, found: SplatFile) -> SplatFile:
        sound = found.sound()
        if self._transform is None:
            return sound
        motion = sound.motion and sound.motion.turned(self._transform.turn)
        return SplatFile(transformed(sound.gaussians, *self._transform), motion=motion).sound()

    @cached_property
    def _usage(self) -> ShUsage:
        return self.estimator.usage(self.whole)

    @cached_property
    def _by_importance(self) -> Tensor:
        return self.estimator.importance(self.whole).argsort(descending=True, stable=True)

    @cached_property
    def _ranking(self) -> tuple[Tensor, Tensor]:
        """The rows by pruning score, and each one's importance."""
        importance, cost = self.estimator.importance_and_cost(self.whole)
        scores = pruning_scores_of(importance, cost, self.whole)
        return scores.argsort(descending=True, stable=True), importance

    @cached_property
    def _whole_images(self) -> list[Tensor]:
        return self._images(self.whole, self._all.motion)

    def _images(self, gaussians: Gaussians, motion: Motion | None) -> list[Tensor]:
        scene = self.scene_of(gaussians, motion)
        cameras = (
            c.within(2 * SIDE) for c in spread_cameras(self.estimator.cameras, COMPARED_VIEWS)
        )
        options = RenderOptions(self.opened.background)
        return [scene.render(camera, options).colour.clamp_(0, 1) for camera in cameras]


def scene_keeping(opened: OpenedScene, options: ExportOptions) -> Scene:
    opened = opened.with_edits(Edits())  # which would move it away from its cameras
    export_source = ExportSource(opened, opened.scene(), {}, ExportOptions())
    file, _ = export_source.keeping(options.keep or 1.0, options.sh_degree)
    return export_source.scene_of(file.gaussians, file.motion)
