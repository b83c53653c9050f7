"""Markdown that is saved at every change, so that a job that is cut off leaves what it had."""

import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

_LOG_LINES, _LOG_COLUMNS = 40, 240


class Report:
    def __init__(self, path: Path) -> None:
        self._path, self._blocks, self._lock = path, [], threading.Lock()

    def add(self, text: str = "") -> int:
        """Returns the block's place, for `set`."""
        with self._lock:
            self._blocks.append("")
            place = len(self._blocks) - 1
        self.set(place, text)
        return place

    def set(self, place: int, text: str) -> None:
        with self._lock:
            self._blocks[place] = text
            partial = self._path.with_name(f".{self._path.name}.partial")
            partial.write_text(self.text(), encoding="utf-8")
            partial.replace(self._path)

    def text(self) -> str:
        return "\n\n".join(filter(None, self._blocks)) + "\n"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Short rows are filled out with empty cells."""
    lines = [
        "| " + " | ".join([*map(str, row), *[""] * (len(headings) - len(row))]) + " |"
        for row in (headings, *rows)
    ]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def excerpt(log: str) -> str:
    """Its beginning, which has a sanitiser's or a compiler's first error, and its end."""
    lines, half = log.strip().splitlines(), _LOG_LINES // 2
    if len(lines) > _LOG_LINES:
        lines = [*lines[:half], "[…]", *lines[-half:]]
    return "\n".join(["````", *(line[:_LOG_COLUMNS] for line in lines), "````"]) if lines else ""
