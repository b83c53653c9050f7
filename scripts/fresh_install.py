"""Installs the wheel in a new environment of this Python, and tests its main path.

    python3.11 scripts/fresh_install.py --lowest     each dependency at the bottom of its range
    python3.14 scripts/fresh_install.py              each at the top

`make wheel` must come first. Both take PyPI's own torch, which is 5 GB with its CUDA libraries. uv
installs that several times as fast as pip. This runs before anything is installed, so it has only
the standard library.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from set_up import ROOT, install

# Between them, these call on every library that impasto depends on.
TESTS = (
    "tests/test_main_path.py",
    "tests/test_promises.py",
    "tests/data",
    "tests/splat/formats",
    "tests/cpu/test_spinning.py",
    "tests/viewer/test_serving.py",
)
FOR_TESTS = "pytest", "playwright", "plyfile", "gsplat<1.6"
TRAINING = """
from pathlib import Path
from impasto import TrainOptions, api
from impasto.demo.still_capture import make_demo_capture
make_demo_capture(Path("capture"), views=8, width=32, height=24)
assert api.train("capture", "run", TrainOptions(steps=50)).steps == 50
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true")
    resolution = "lowest-direct" if parser.parse_args().lowest else "highest"
    (wheel,) = (ROOT / "dist").glob("*-abi3-*.whl")
    with tempfile.TemporaryDirectory(prefix="impasto-") as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        python = Path(folder, "bin", "python")
        install(python, "uv")
        uv = [python, "-m", "uv", "pip", "install", "--no-cache", "--python", python]
        ranges = ["--resolution", resolution, "-r", ROOT / "pyproject.toml"]
        subprocess.run([*uv, "--only-binary", ":all:", *ranges, wheel], check=True)
        no_compiler = os.environ | {"PATH": str(python.parent)}
        for words in (["-m", "impasto", "doctor"], ["-c", TRAINING]):
            subprocess.run([python, *words], env=no_compiler, cwd=folder, check=True)
        subprocess.run([*uv, "--quiet", *ranges, "--extra", "depth"], check=True)
        subprocess.run([*uv, "--quiet", *FOR_TESTS], check=True)
        tests = [python, "-m", "pytest", "-q", "-m", "not exhaustive", *TESTS]
        sys.exit(subprocess.run(tests, cwd=ROOT, check=False).returncode)


if __name__ == "__main__":
    main()
