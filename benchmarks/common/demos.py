"""The built-in captures, which a benchmark takes by name in place of a folder."""

from pathlib import Path

from impasto.demo.moving_capture import make_moving_capture
from impasto.demo.still_capture import make_demo_capture

MAKERS = {"demo": make_demo_capture, "moving-demo": make_moving_capture}


def capture_of(scene: Path, runs: Path) -> Path:
    if str(scene) not in MAKERS:
        return scene
    if not (folder := runs / scene).exists():
        MAKERS[str(scene)](unfinished := runs / f"{scene}.unfinished")
        unfinished.rename(folder)
    return folder
