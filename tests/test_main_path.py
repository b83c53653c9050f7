"""From a video, or from photos, to a page, through the installed command.

scripts/fresh_install.py runs this on the oldest and the newest Python.
"""

import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

from impasto.cpu.modules import runnable_instruction_sets
from support.captures import write_video


def impasto(*words):
    done = subprocess.run(
        [sys.executable, "-m", "impasto", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize("kind", ["video", "photos"])
def test_a_raw_capture_becomes_a_page_and_a_film(walk, tmp_path, kind):
    data, run = shutil.copytree(walk / "images", tmp_path / "photos"), tmp_path / "run"
    if kind == "video":
        pictures = [np.array(Image.open(path)) for path in sorted(data.iterdir())]
        data = write_video(tmp_path / "walk.mp4", pictures)
    options = "--steps 300 --resolution 160 --max-gaussians 4000 --test-every 5"
    trained = impasto("train", data, "--out", run, *options.split())
    assert f"using cpu ({runnable_instruction_sets()[0]})" in trained.stderr

    scores = json.loads(impasto("eval", run, "--json").stdout)
    assert scores["views"] == 3 and scores["psnr"] > 20
    assert (
        f"{scores['gaussians']:,} Gaussians" in impasto("export", run, tmp_path / "a.html").stdout
    )
    impasto("render", run, tmp_path / "a.mp4", "--seconds", "0.2", "--resolution", "160")
    with av.open(tmp_path / "a.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 6 and np.std(frames[0]) > 20
