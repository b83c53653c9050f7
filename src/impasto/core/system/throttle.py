"""Keeps work that is only for show to a share of the time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Throttle:
    def __init__(self, least_pause: float, most_share: float) -> None:
        self._least_pause, self._most_share, self._due = least_pause, most_share, 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextmanager
    def working(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            pause = max(self._least_pause, (time.monotonic() - began) / self._most_share)
            self._due = began + pause
