"""What a child process tells the server, as a line of JSON each."""

from typing import Literal

import msgspec


class Progress(msgspec.Struct, frozen=True, tag=True):
    phase: Literal["posing", "training"] = "posing"
    stage: str = "Starting"
    done: float = 0.0  # of the stage
    seconds_left: float | None = None  # of the stage
    gaussians: int | None = None


class Listening(msgspec.Struct, frozen=True, tag=True):
    port: int  # of its viewer, on loopback


class Note(msgspec.Struct, frozen=True, tag=True):
    text: str


class Ended(msgspec.Struct, frozen=True, tag=True):
    error: str | None = None
    advice: tuple[str, ...] = ()


Message = Progress | Listening | Note | Ended
