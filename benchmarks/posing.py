"""`impasto prepare` beside pycolmap's default pipeline, which matches every pair of photos.

    python benchmarks/posing.py PHOTOS

Run it with nothing else on the machine.
"""

import tempfile
from pathlib import Path

import tyro
from common.commands import time_python

from impasto.data.poses.colmap import find_models, read_colmap

DEFAULT_PIPELINE = """
import sys
from impasto.data.poses.colmap_library import pycolmap
photos, out = sys.argv[1:]
pycolmap.extract_features(f"{out}/database.db", photos)
pycolmap.match_exhaustive(f"{out}/database.db")
pycolmap.incremental_mapping(f"{out}/database.db", photos, f"{out}/sparse")
"""


def main(photos: tyro.conf.Positional[Path]) -> None:
    """Time both on a folder of photos."""
    print("| Pipeline | Photos posed | Wall time |\n|---|---|---|")
    for name, words in {
        "impasto prepare": ("-m", "impasto", "prepare", photos, "--out"),
        "pycolmap's defaults": ("-c", DEFAULT_PIPELINE, photos),
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds, models = time_python(*words, folder).seconds, find_models(Path(folder))
            posed = len(read_colmap(Path(folder), models).train) if models else 0
        print(f"| {name} | {posed} | {seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
