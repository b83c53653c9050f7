"""Reading a posed capture does not wait for the libraries that only other captures need."""

import subprocess
import sys

READING = """
import pathlib, sys
import impasto.demo.moving_capture, impasto.data.poses.nerfstudio, impasto.data.prepare.cached
from impasto.data.read import read_capture
print(len(read_capture(pathlib.Path(sys.argv[1])).train), *sys.modules)
"""


def test_a_colmap_project_of_pinholes_needs_no_heavy_library(capture):
    count, *loaded = subprocess.check_output([sys.executable, "-c", READING, capture]).split()
    assert count == b"24" and not {b"av", b"plyfile", b"pycolmap", b"scipy"} & set(loaded)
