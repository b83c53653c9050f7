"""The table of methods, and the ways into and out of a run that depend on its method."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.frame import Frame
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.core.protocols import Method, Scene, State, ViewSource
from impasto.splat.method import SplatMethod
from impasto.splat.ply import SplatFile, read_ply
from impasto.splat.scene import SplatScene
from impasto.splat.starting import start_splats
from impasto.train.budget import Position
from impasto.train.events import Listener, Notice
from impasto.train.manifest import Manifest
from impasto.train.run import CHECKPOINT, Run, damaged


@dataclass(frozen=True)
class MethodKind:
    start: Callable[
        [ViewSource, SplatFile | None, TrainOptions, Plan, Frame, Callable[[str], None]], Method
    ]
    restore: Callable[[State, TrainOptions, Plan, Frame], Method]


METHODS = {"splat": MethodKind(start_splats, SplatMethod.from_state)}


def begin(
    manifest: Manifest, views: ViewSource, init: SplatFile | None, listener: Listener
) -> Method:
    start = METHODS[manifest.options.method].start
    return start(
        views, init, manifest.options, manifest.plan, manifest.frame, lambda s: listener(Notice(s))
    )


def restore(run: Run) -> tuple[Method, Position]:
    """The run's method as of its last checkpoint."""
    manifest, (state, position) = run.manifest, run.load_checkpoint()
    kind = METHODS[manifest.options.method]
    try:
        return kind.restore(state, manifest.options, manifest.plan, manifest.frame), position
    except (KeyError, TypeError) as error:
        raise damaged(run.folder / CHECKPOINT, error) from error


def scene_of(run: Run) -> Scene:
    return restore(run)[0].scene()


def read_splats(source: Path) -> SplatFile:
    """The Gaussians of a run folder or of a splat file."""
    if not source.exists():
        raise ImpastoError(f"{source} does not exist. Give a run folder or a splat PLY.")
    if not source.is_dir():
        return read_ply(source)
    run = Run.open(source)
    scene = scene_of(run)
    assert isinstance(scene, SplatScene)
    return SplatFile(scene.model, scene.antialiased, run.manifest.frame.origin)
