"""What `impasto prepare` poses and how fast, beside pycolmap's defaults if they are asked for.

    python benchmarks/posing.py INPUT [INPUT ...] [--pycolmap] [--dynamic]

Run it with nothing else on the machine. docs/performance.md explains each figure.
"""

import tempfile
from pathlib import Path

import tyro
from common.commands import time_python, trained
from common.tables import heading, row

from impasto import api
from impasto.data.read import has_poses, read_capture

DEFAULT_PIPELINE = """
import os, sys
from impasto.data.poses.colmap_library import pycolmap
photos, out = sys.argv[1:]
os.mkdir(out)
pycolmap.extract_features(f"{out}/database.db", photos)
pycolmap.match_exhaustive(f"{out}/database.db")
pycolmap.incremental_mapping(f"{out}/database.db", photos, f"{out}/sparse")
os.symlink(os.path.abspath(photos), f"{out}/images")
"""


def main(
    inputs: list[Path], /, pycolmap: bool = False, dynamic: bool = False, steps: int = 1500
) -> None:
    """Pose each input, and score a short run on its poses.

    Args:
        inputs: Folders of photos, or videos.
        pycolmap: Also run pycolmap's default pipeline, which matches every pair of photos.
        dynamic: Things move in the videos.
        steps: The length of each run; 0 skips them.
    """
    ours = "`impasto prepare" + " --dynamic" * dynamic + "`"
    small = "--steps", steps, "--resolution", 512, "--max-gaussians", 40_000
    method = "--method", "dynamic" if dynamic else "splat"
    heading("Input", "Pipeline", "Photos posed", "Took", *["Corrected PSNR"] * bool(steps))
    for source in inputs:
        pipelines = {ours: ("-m", "impasto", "prepare", source, *["--dynamic"] * dynamic, "--out")}
        pipelines |= {"pycolmap's defaults": ("-c", DEFAULT_PIPELINE, source)} if pycolmap else {}
        for pipeline, words in pipelines.items():
            with tempfile.TemporaryDirectory() as folder:
                project, run = Path(folder, "project"), Path(folder, "run")
                seconds = time_python(*words, project).seconds
                photos = read_capture(project, None).photos if has_poses(project) else ()
                cells = [len({photo.whole_name for photo in photos}), f"{seconds:.1f} s"]
                if steps and photos:
                    trained(project, run, *small, *method)
                    score = api.evaluate(run, sheets=False, lpips=False)
                    cells.append(f"{score.psnr_corrected:.2f} dB")
            row(source.parent.name if source.name == "images" else source.name, pipeline, *cells)


if __name__ == "__main__":
    tyro.cli(main)
