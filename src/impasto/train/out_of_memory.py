"""What a run does when memory runs out, and what it tells its user."""

from pathlib import Path

from impasto.core.callbacks import Notify
from impasto.core.distributed.group import Group
from impasto.core.errors import ImpastoError
from impasto.core.protocols import Method, State, ViewSource, is_prefetching
from impasto.core.system.out_of_memory import RepeatStepError
from impasto.run.checkpoints import Position
from impasto.run.folder import Run


class Stepper:
    """Takes a method's steps, and gives a second try to one that asks for it."""

    def __init__(self, method: Method, views: ViewSource, notify: Notify) -> None:
        self._method, self._views, self._notify = method, views, notify
        self._told = False

    def step(self, position: Position, deadline: float | None) -> dict[str, float]:
        try:
            return self._method.step(self._views, position.progress, deadline)
        except RepeatStepError:
            pass  # the failed step's arrays are freed only once its traceback has gone
        if is_prefetching(self._views):
            self._views.give_up_memory()
        figures = self._method.step(self._views, position.progress, deadline)
        if not self._told:
            self._told = True
            self._notify(
                f"The GPU ran out of memory at step {position.step:,}. Training goes on with the "
                f"{figures['gaussians']:,.0f} Gaussians that it has, and adds no more."
            )
        return figures


def can_be_saved(state: State, error: BaseException, group: Group) -> bool:
    """After a step that ran out of memory. A method keeps its state sound only on a GPU, and
    only `RepeatStepError` finds every rank at the same place."""
    on_a_gpu = not all(tensor.is_cpu for tensor in state.tensors.values())
    return on_a_gpu and (group.size == 1 or isinstance(error, RepeatStepError))


def out_of_memory_in_a_step(run: Run, position: Position, *, saved: bool) -> ImpastoError:
    config, most = run.config, run.config.plan.max_gaussians
    kept = "is saved at that step" if saved else "keeps its last checkpoint"
    batch = ", --batch-size" * (config.batch_size > 1)
    remedy = (
        f"--max-gaussians (now {most or 'no cap'}){batch} or --resolution in a new run, which can "
        f"start from this one with --init {run.folder}"
        if config.splat is not None
        else "--batch-size, --hash-bits or --boxes in a new run"
    )
    return ImpastoError(
        f"Out of memory at step {position.step:,}. {run.folder} {kept}, and --resume carries on "
        f"once there is more memory. Or lower {remedy}."
    )


def out_of_memory_outside_steps(folder: Path, *, resuming: bool) -> ImpastoError:
    if resuming:
        return ImpastoError(
            f"Out of memory while resuming {folder}, which keeps its last checkpoint. Close other "
            "programs, choose another --device, or start a smaller run from it with --init."
        )
    return ImpastoError(
        "Out of memory while setting up the run. Close other programs, choose another --device, "
        "or lower --max-gaussians or --resolution (for a radiance field, --hash-bits or --boxes)."
    )
