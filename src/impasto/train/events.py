"""What training tells its caller. Only the command line prints."""

from collections.abc import Callable
from dataclasses import dataclass, field

from impasto.core.callbacks import Notify, Report
from impasto.core.camera import Array
from impasto.core.config import Plan


@dataclass(frozen=True)
class Notice:
    """Something is not as the user may expect, but the work goes on."""

    text: str


@dataclass(frozen=True)
class Working:
    """On something other than training, such as posing photos."""

    stage: str
    progress: float  # of this stage


@dataclass(frozen=True, eq=False)
class Posed:
    """What posing has found so far. Its coordinates may change from one event to the next."""

    poses: Array = field(repr=False)  # [N, 3, 4], camera from world
    points: Array = field(repr=False)  # [M, 3], a sample


@dataclass(frozen=True)
class Started:
    plan: Plan
    kernels: str  # their name, such as "cuda"
    train_views: int
    test_views: int
    width: int  # of the largest image, as it is trained on
    height: int
    step: int  # above zero when resuming
    workers: int = 1


@dataclass(frozen=True)
class Stepped:
    step: int
    progress: float
    seconds_left: float
    figures: dict[str, float]  # the method's, of this step


@dataclass(frozen=True)
class Paused:
    """From the viewer, until the next step."""


@dataclass(frozen=True)
class Serving:
    address: str  # of the viewer


Event = Notice | Working | Posed | Started | Stepped | Paused | Serving
Listener = Callable[[Event], None]


def describe_step(event: Stepped) -> list[str]:
    minutes, seconds = divmod(round(event.seconds_left), 60)
    clock = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    parts = [
        f"{clock}:{seconds:02} left",
        f"step {event.step:,}",
        f"loss {event.figures['loss']:.4f}",
    ]
    if "gaussians" in event.figures:
        parts.append(f"{event.figures['gaussians']:,.0f} Gaussians")
    if "rays" in event.figures:
        parts.append(f"{event.figures['rays']:,.0f} rays")
    return parts


def reporter(listener: Listener) -> Report:
    """For the layers below, which know nothing of events."""
    return lambda stage, progress: listener(Working(stage, progress))


def notifier(listener: Listener) -> Notify:
    """The same, for their notices."""
    return lambda text: listener(Notice(text))


def ignore(event: Event) -> None:
    """The listener of a caller that has none."""
