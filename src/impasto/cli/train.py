import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import Positional, UseAppendAction, arg

from impasto.cli import BEGAN
from impasto.cli.console import (
    INTERRUPTED,
    command,
    is_attended,
    report,
    report_json,
    say,
    was_typed,
)
from impasto.core.errors import ImpastoError
from impasto.core.options import (
    WORKER_TIMEOUT,
    BackendName,
    DeviceName,
    PresetName,
    ServerOptions,
    TrainOptions,
)

if TYPE_CHECKING:
    from impasto.run.config import Config


class _TypedOptions(TrainOptions):
    """An option that was typed overrules a config file, even if it has its default value."""

    def given(self) -> dict[str, Any]:
        return super().given() | {n: value for n, value in vars(self).items() if was_typed(n)}


def main(
    data: Positional[Path],
    options: TrainOptions,
    server: ServerOptions,
    out: Path | None = None,
    preset: PresetName = "default",
    config: Path | None = None,
    set: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="KEY=VALUE ...")] = (),
    plugin: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="MODULE|FILE.py")] = (),
    print_config: bool = False,
    view: bool = False,
    device: DeviceName = "auto",
    backend: BackendName = "auto",
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
    checkpoint_seconds: float = 60.0,
    workers: int | None = None,
    worker_timeout: float = WORKER_TIMEOUT,
) -> int:
    """Train a scene from photos or a video.

    Args:
        data: A folder of photos, a video, a capture with poses, or a zip of any of those.
        out: The run folder to make. Only --print-config does without one.
        preset: The settings to start from. 3dgs is the original paper's recipe.
        config: A JSON file of settings, or a run whose settings to repeat.
        set: Change any settings, such as splat.optimizer.means_lr=1e-4.
        plugin: Experimental: use the losses, regularizers or strategy in your own Python code.
        print_config: Print every setting of the run as JSON, and do not train.
        view: Watch in a browser. At a terminal, the viewer stays open afterwards.
        device: auto takes an NVIDIA GPU if there is one.
        backend: Whose kernels to use on a GPU; auto means our own.
        resume: Finish the interrupted run in --out.
        overwrite: Replace the run in --out.
        tensorboard: Also log to TensorBoard, in the run folder.
        checkpoint_seconds: Time between checkpoints.
        workers: Share the scene among this many processes, a GPU each if there are GPUs. By
            default, one. Under torchrun, leave it out.
        worker_timeout: Seconds after which a silent worker ends the job.
    """
    if out is None and (resume or not print_config):
        raise ImpastoError("--out is missing. Give the run folder.")
    options = _TypedOptions(**vars(options))
    overrides = dict(map(_setting, set))
    settings: dict[str, Any] = {"preset": preset, "config": config, "overrides": overrides}
    settings |= {"options": options, "plugins": plugin}

    from impasto import api
    from impasto.cli.progress import ProgressDisplay
    from impasto.train.distributed.workers import launched_ranks, launched_size

    if print_config:
        with closing(ProgressDisplay()) as display:
            if resume and out is not None:
                resolved = _stored_config(out, settings)
            else:
                size = launched_size() if workers is None else workers
                resolved = api.resolve_config(
                    data, **settings, device=device, backend=backend, workers=size, listener=display
                )
        report_json(resolved.to_json(), indent=2)
        return 0
    assert out is not None
    with (
        closing(ProgressDisplay()) as display,
        api.open_viewer(server, display)
        if view and launched_ranks()[0] == 0
        else nullcontext() as viewer,
    ):
        trained = api.train(
            data,
            out,
            **settings,
            device=device,
            backend=backend,
            resume=resume,
            overwrite=overwrite,
            tensorboard=tensorboard,
            checkpoint_seconds=checkpoint_seconds,
            listener=display,
            began=BEGAN,
            viewer=viewer,
            workers=workers,
            worker_timeout=worker_timeout,
        )
        display.close()
        if trained.rank > 0:
            return 0
        if not trained.finished:
            plugins = (word for source in plugin for word in ("--plugin", source))
            again = command("train", data, "--out", out, "--resume", *plugins)
            report(f"Stopped and saved at step {trained.steps:,}. To finish: {again}")
            if viewer is None or not viewer.stopped_training:
                return INTERRUPTED
            if is_attended():
                viewer.serve()
            return 0
        for line in trained.advice:
            say(line)
        report(f"Trained {out} in {trained.steps:,} steps. To see it: {command('view', out)}")
        if viewer is not None and is_attended():
            viewer.serve()
    return 0


def with_one_setting_each(words: Sequence[str]) -> Iterator[str]:
    """Repeats --set before each KEY=VALUE that follows one. The parser would take a path too."""
    listing = False
    for before, word in pairwise(["", *words]):
        listing = before == "--set" or (listing and bool(re.match(r"\w[\w.]*=", word)))
        yield from ("--set", word) if listing and before != "--set" else (word,)


def _setting(text: str) -> tuple[str, Any]:
    """The value is JSON, or else plain text."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ImpastoError(f"--set {text} is not KEY=VALUE. Try --set splat.refine.every=100.")
    try:
        return key, json.loads(value)
    except (ValueError, RecursionError):
        return key, value


def _stored_config(folder: Path, settings: dict[str, Any]) -> "Config":
    from impasto.run.folder import Run
    from impasto.train.config.request import Request

    Request.of(**settings).require_same_as(run := Run.open(folder))
    return run.config
