"""Other people's programs, which `make test-all` installs."""

import json
import subprocess
from pathlib import Path

PACKAGES = Path(__file__).parents[2] / "build/node"
VALIDATE = """
const bytes = new Uint8Array(require("fs").readFileSync(process.argv[1]));
require("gltf-validator").validateBytes(bytes).then((r) => console.log(JSON.stringify(r.issues)));
"""


def gltf_faults(path):
    """The Khronos validator's errors and warnings."""
    issues = json.loads(subprocess.check_output(["node", "-e", VALIDATE, path], cwd=PACKAGES))
    return [message for message in issues["messages"] if message["severity"] < 2]


def colmap_camera(lens):
    from impasto.data.poses.colmap_library import pycolmap

    return pycolmap.Camera(
        model=lens.model.name, width=lens.width, height=lens.height, params=lens.parameters
    )
