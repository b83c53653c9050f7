"""Recognises other programs' pose files that impasto cannot read, so as to name them as unused."""

import re
from contextlib import suppress
from pathlib import Path

# Each maker, the name of its file, and something that the file's first bytes hold.
_KINDS = (
    ("Record3D", r"metadata(\.json)?", rb'"(poses|initPose|frameTimestamps)"'),
    ("Polycam", r".*\.json", rb'"t_00"'),
    ("Metashape", r".*\.xml", rb"<document[\s\S]*<sensors"),
    ("RealityCapture", r".*\.xmp", rb"xcr:Rotation"),
    ("RealityCapture", r".*\.csv", rb"#name,x,y,alt,"),
    ("Meshroom", r".*\.sfm", rb'"(views|poses)"'),
    ("OpenSfM", r"reconstruction.*\.json", rb'"(shots|cameras)"'),
    ("OpenMVG", r"sfm_data.*\.json", rb'"sfm_data_version"'),
    ("VisualSFM", r".*\.nvm", rb"NVM_V3"),
    ("Bundler", r".*\.out", rb"# Bundle file"),
)
_PLACES = ("*", "*/*", "keyframes/*cameras/*")
_BYTES_READ = 16_384


def maker_of(path: Path) -> str | None:
    for maker, name, mark in _KINDS:
        if re.fullmatch(name, path.name.lower()) and path.is_file():
            with suppress(OSError), path.open("rb") as file:
                if re.search(mark, file.read(_BYTES_READ)):
                    return maker
    return None


def unused_poses(folder: Path) -> tuple[str, ...]:
    """A note for each maker whose poses lie in a folder of photos."""
    firsts: dict[str, Path] = {}
    for path in (path for place in _PLACES for path in sorted(folder.glob(place))):
        if maker := maker_of(path):
            firsts.setdefault(maker, path)
    return tuple(
        f"{path} holds {maker} poses, which impasto cannot read yet. They are not used, nor is any "
        "depth: the photos are posed afresh, so the scene has another scale and other axes. To "
        "keep them, convert them to COLMAP or transforms.json."
        for maker, path in firsts.items()
    )
