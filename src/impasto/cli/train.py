from contextlib import closing, nullcontext
from pathlib import Path

from tyro.conf import Positional

from impasto.cli import BEGAN
from impasto.cli.console import INTERRUPTED, command, is_attended, report
from impasto.core.options import (
    WORKER_TIMEOUT,
    BackendName,
    DeviceName,
    ServerOptions,
    TrainOptions,
)


def main(
    data: Positional[Path],
    out: Path,
    options: TrainOptions,
    server: ServerOptions,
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
        data: A folder of photos, a video, or a capture with COLMAP, transforms.json or LLFF poses.
        out: The run folder to make.
        view: Watch in a browser. At a terminal, the viewer stays open afterwards.
        device: auto takes an NVIDIA GPU if there is one.
        backend: Whose kernels to use on a GPU; auto means our own.
        resume: Finish the interrupted run in --out.
        overwrite: Replace the run in --out.
        tensorboard: Also log to TensorBoard, in the run folder.
        checkpoint_seconds: Time between checkpoints.
        workers: Share the scene among this many processes, a GPU each if there are GPUs. Under
            torchrun, leave it out.
        worker_timeout: Seconds after which a silent worker ends the job.
    """
    from impasto import api
    from impasto.cli.progress import ProgressDisplay
    from impasto.train.distributed.workers import launched_ranks

    with (
        closing(ProgressDisplay()) as display,
        api.open_viewer(server, display)
        if view and launched_ranks()[0] == 0
        else nullcontext() as viewer,
    ):
        trained = api.train(
            data,
            out,
            options,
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
            again = command("train", data, "--out", out, "--resume")
            report(f"Stopped and saved at step {trained.steps:,}. To finish: {again}")
            return 0 if viewer is not None and viewer.stopped_training else INTERRUPTED
        report(f"Trained {out} in {trained.steps:,} steps. To see it: {command('view', out)}")
        if viewer is not None and is_attended():
            viewer.serve()
    return 0
