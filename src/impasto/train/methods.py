"""The table of methods, and the ways into and out of a run that depend on its method."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from impasto.core.errors import ImpastoError
from impasto.core.options import BackendName
from impasto.core.protocols import Method, Scene, State, ViewSource
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.setup import Setup
from impasto.splat.dynamic.method import DynamicMethod
from impasto.splat.dynamic.scene import MovingScene, plain
from impasto.splat.dynamic.starting import start_dynamic
from impasto.splat.elastic.method import ElasticMethod
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import is_loose_sog, read_splat_file
from impasto.splat.lm.method import LmMethod
from impasto.splat.method import SplatMethod
from impasto.splat.scene import SplatScene
from impasto.splat.starting import start_splats
from impasto.train.budget import Position
from impasto.train.events import Listener, notifier
from impasto.train.manifest import Manifest
from impasto.train.run import CHECKPOINT, Run, damaged


@dataclass(frozen=True)
class MethodKind:
    start: Callable[[ViewSource, SplatFile | None, Setup, Callable[[str], None]], Method]
    restore: Callable[[State, Setup], Method]


def _start_elastic(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> Method:
    return ElasticMethod(start_splats(views, init, setup, notify), setup)


def _start_lm(
    views: ViewSource, init: SplatFile | None, setup: Setup, notify: Callable[[str], None]
) -> Method:
    return LmMethod(start_splats(views, init, setup, notify), setup)


METHODS = {
    "splat": MethodKind(start_splats, SplatMethod.from_state),
    "elastic": MethodKind(_start_elastic, ElasticMethod.from_state),
    "dynamic": MethodKind(start_dynamic, DynamicMethod.from_state),
    "lm": MethodKind(_start_lm, LmMethod.from_state),
}


def _kind(setup: Setup) -> MethodKind:
    options = setup.options
    return METHODS[
        "elastic" if options.elastic else "lm" if options.optimizer == "lm" else options.method
    ]


def set_up(manifest: Manifest, device: torch.device, backend: BackendName) -> Setup:
    return Setup(
        manifest.options, manifest.plan, manifest.frame, device, kernels_for(device, backend)
    )


def begin(setup: Setup, views: ViewSource, init: SplatFile | None, listener: Listener) -> Method:
    start = _kind(setup).start
    return start(views, init, setup, notifier(listener))


def restore(run: Run, setup: Setup) -> tuple[Method, Position]:
    """The run's method as of its last checkpoint, on whichever device that was trained."""
    state, position = run.load_checkpoint()
    try:
        return _kind(setup).restore(state, setup), position
    except (KeyError, TypeError) as error:
        raise damaged(run.folder / CHECKPOINT, error) from error


def scene_of(run: Run, device: torch.device = CPU, backend: BackendName = "auto") -> Scene:
    return restore(run, set_up(run.manifest, device, backend))[0].scene()


def is_splat_file(source: Path) -> bool:
    """And not a run."""
    if not source.exists():
        raise ImpastoError(f"{source} does not exist. Give a run folder or a splat file.")
    return not source.is_dir() or is_loose_sog(source)


def read_splats(source: Path) -> SplatFile:
    """The Gaussians of a run folder or of a splat file."""
    if is_splat_file(source):
        return read_splat_file(source)
    run = Run.open(source)
    scene = plain(scene_of(run))
    assert isinstance(scene, SplatScene)
    motion = scene.motion if isinstance(scene, MovingScene) else None
    return SplatFile(scene.model, scene.antialiased, run.manifest.frame.origin, motion=motion)
