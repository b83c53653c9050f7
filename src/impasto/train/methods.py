"""The table of methods, and the ways into and out of a run that depend on its method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.errors import ImpastoError
from impasto.core.options import BackendName, TrainOptions
from impasto.core.protocols import Method, Scene, State, ViewSource
from impasto.nerf.file import is_field_file
from impasto.nerf.method import FieldMethod, pooled
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.interfaces import (
    CurvatureKernels,
    FieldKernels,
    SlicingKernels,
    SplatKernels,
    SplittingKernels,
)
from impasto.ops.setup import Setup
from impasto.run.folder import CHECKPOINT, Run, damaged
from impasto.run.manifest import Manifest
from impasto.splat import shards
from impasto.splat.dynamic.model import DynamicMethod
from impasto.splat.dynamic.scene import MovingScene, plain
from impasto.splat.dynamic.start import start_dynamic
from impasto.splat.elastic.method import ElasticMethod
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import is_loose_sog, read_splat_file
from impasto.splat.lm.method import LmMethod
from impasto.splat.method import SplatMethod
from impasto.splat.scene import SplatScene
from impasto.splat.seeding.start import start_splats
from impasto.train.budget import Position
from impasto.train.events import Listener, notifier


@dataclass(frozen=True)
class MethodKind:
    start: Callable[[ViewSource, SplatFile | None, Setup, Callable[[str], None]], Method]
    restore: Callable[[State, Setup], Method]
    pool: Callable[[Sequence[State], Group], State] = shards.pooled


def _start_elastic(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> Method:
    return ElasticMethod(start_splats(views, init, setup, notify), setup)


def _start_lm(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> Method:
    return LmMethod(start_splats(views, init, setup, notify), setup)


def _start_field(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> Method:
    return FieldMethod.start(views, setup)


METHODS = {
    "splat": MethodKind(start_splats, SplatMethod.from_state),
    "elastic": MethodKind(_start_elastic, ElasticMethod.from_state),
    "dynamic": MethodKind(start_dynamic, DynamicMethod.from_state),
    "lm": MethodKind(_start_lm, LmMethod.from_state),
    "nerf": MethodKind(_start_field, FieldMethod.from_state, pooled),
}


def _kind(setup: Setup) -> MethodKind:
    options = setup.options
    return METHODS[
        "elastic" if options.elastic else "lm" if options.optimizer == "lm" else options.method
    ]


def _families(options: TrainOptions) -> list[type]:
    """Of the kernels that a run needs, so that a fault in one shows before anything is written."""
    needs = {
        FieldKernels: options.method == "nerf",
        SplatKernels: options.method != "nerf",
        SlicingKernels: options.method == "dynamic",
        SplittingKernels: options.density == "steep",
        CurvatureKernels: options.optimizer == "lm",
    }
    return [family for family, needed in needs.items() if needed]


def set_up(
    manifest: Manifest, device: torch.device, backend: BackendName, group: Group = SINGLE_PROCESS
) -> Setup:
    if backend == "gsplat" and manifest.options.method == "nerf":
        manifest.options.check_suit_gsplat()
    kernels = kernels_for(device, backend, _families(manifest.options))
    return Setup(manifest.options, manifest.plan, manifest.frame, device, kernels, group)


def begin(setup: Setup, views: ViewSource, init: SplatFile | None, listener: Listener) -> Method:
    start = _kind(setup).start
    return start(views, init, setup, notifier(listener))


def restore(run: Run, setup: Setup, only: int | None = None) -> tuple[Method, Position]:
    """This rank's part of the run as of its last checkpoint, on whichever device and workers that
    was trained; or `only` one of the shards that they saved."""
    (states, position), kind = run.load_shards(), _kind(setup)
    states = states if only is None else states[only : only + 1]
    try:
        alone = len(states) == setup.group.size == 1
        return kind.restore(states[0] if alone else kind.pool(states, setup.group), setup), position
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise damaged(run.folder / CHECKPOINT, error) from error


def can_restore(manifest: Manifest, state: State) -> bool:
    """Of one process. It is tried on the host."""
    setup = set_up(manifest, CPU, "auto")
    try:
        _kind(setup).restore(state, setup)
    except KeyError:
        return False
    return True


def shard_scene(run: Run, setup: Setup, shard: int, saved: Position) -> Scene:
    """Of the checkpoint at `saved`."""
    method, position = restore(run, setup, shard)
    if position != saved:
        raise ImpastoError(
            f"{run.folder} saved another checkpoint while its shards were being read. Try again "
            "when it has stopped training, or on a copy."
        )
    return method.scene()


def scene_of(run: Run, device: torch.device = CPU, backend: BackendName = "auto") -> Scene:
    return restore(run, set_up(run.manifest, device, backend))[0].scene()


def is_splat_file(source: Path) -> bool:
    """And not a run."""
    if not source.exists():
        raise ImpastoError(f"{source} does not exist. Give a run folder or a splat file.")
    return not source.is_dir() or is_loose_sog(source)


def read_splats(source: Path, group: Group = SINGLE_PROCESS) -> SplatFile:
    """This rank's part of the Gaussians of a run folder or of a splat file."""
    run = None if is_splat_file(source) else Run.open(source)
    if is_field_file(source) or (run is not None and run.manifest.options.method == "nerf"):
        raise ImpastoError(f"{source} is a radiance field. Give a run or a file of Gaussians.")
    if run is None:
        dealt = partial(shards.dealt_rows, group=group) if group.size > 1 else None
        return read_splat_file(source, choose=dealt)
    setup, (states, saved), parts = set_up(run.manifest, CPU, "auto"), run.load_shards(), []
    for shard in range(len(states)):
        scene = plain(shard_scene(run, setup, shard, saved))
        assert isinstance(scene, SplatScene)
        motion = scene.motion if isinstance(scene, MovingScene) else None
        file = SplatFile(scene.model, scene.antialiased, run.manifest.frame.origin, motion=motion)
        parts.append(shards.share_of(file, group))
    return shards.joined(parts)
