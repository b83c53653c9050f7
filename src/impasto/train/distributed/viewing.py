"""Lets the leader's viewer draw a scene that is spread over a group."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from impasto.core.camera import Array, Camera
from impasto.core.distributed.group import SINGLE_PROCESS, Group, WorkerLostError
from impasto.core.files.schema import convert, to_builtins
from impasto.core.protocols import Control, Render, RenderOptions, Scene
from impasto.core.trim import Trim

_PULSE, _GO_ON = "pulse", "go on"


class DistributedViewing:
    """While the leader is with its viewer, the other ranks draw what it asks for."""

    def __init__(self, group: Group, scene: Callable[[], Scene]) -> None:
        self._group, self._scene, self._lock = group, scene, threading.Lock()
        self._shared = group.size > 1

    @property
    def is_present(self) -> bool:
        return self._group.size > 1

    def scene(self) -> Scene:
        return _LedScene(self) if self._shared else self._scene()

    def disperse(self, saved: Callable[[], Scene]) -> None:
        """Once the other ranks have gone, the leader draws what they saved, when it is asked to."""
        if self.is_present:
            self._group, self._scene = SINGLE_PROCESS, cache(saved)

    def shard(self) -> Scene:
        return self._scene()

    @contextmanager
    def leading(self) -> Iterator[None]:
        """A pulse tells the others that a paused leader has not hung."""
        if not self.is_present:
            yield
            return
        done = threading.Event()

        def pulse() -> None:
            with suppress(WorkerLostError):  # the next call on the main thread will raise it
                while not done.wait(self._group.timeout / 4):
                    with self._lock:
                        self._group.broadcast(_PULSE)

        (thread := threading.Thread(target=pulse, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        self._group.broadcast(_GO_ON)

    def follow(self) -> None:
        while (request := self._group.broadcast()) != _GO_ON:
            if request != _PULSE:
                self._draw(request)

    def render(self, camera: Camera, options: RenderOptions, trim: Trim) -> Render:
        wanted = [options.background, dict(options.controls), options.layers]
        with self._lock:
            request = self._group.broadcast([camera.to_json(), to_builtins(trim), *wanted])
            try:
                return self._draw(request)
            except Exception as error:
                self._group.abandon(f"The viewer failed ({error!r:.200})")
                raise

    def _draw(self, request: list[Any]) -> Render:
        camera, trim, background, controls, layers = request
        options = RenderOptions(tuple(background), controls, tuple(layers))
        return self._scene().trimmed(convert(trim, Trim)).render(Camera.from_json(camera), options)


def is_spread(scene: Scene) -> bool:
    """While it is, no rank can tell which of its parts float, so floaters are left in."""
    return isinstance(scene, _LedScene) and scene.viewing.is_present


@dataclass(frozen=True)
class _LedScene:
    """No rank has all the Gaussians, so it offers none."""

    viewing: DistributedViewing
    trim: Trim = field(default_factory=Trim)

    @property
    def up(self) -> Array:
        return self.viewing.shard().up

    @property
    def time_range(self) -> tuple[float, float]:
        return self.viewing.shard().time_range

    def bounds(self) -> Array:
        return self.viewing.shard().bounds()

    def controls(self) -> Sequence[Control]:
        return self.viewing.shard().controls()

    def gaussians(self, controls: Mapping[str, float] | None = None) -> None:
        return None

    def trimmed(self, trim: Trim) -> _LedScene:
        return replace(self, trim=trim)

    def render(self, camera: Camera, options: RenderOptions) -> Render:
        if self.viewing.is_present:
            return self.viewing.render(camera, options, replace(self.trim, floaters=0))
        return self._saved.render(camera, options)

    @cached_property
    def _saved(self) -> Scene:
        return self.viewing.shard().trimmed(self.trim)
