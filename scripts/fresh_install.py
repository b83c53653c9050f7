"""Installs impasto in a new environment of this Python, and tests its main path.

    python3.11 scripts/fresh_install.py --lowest     each dependency at the bottom of its range
    python3.14 scripts/fresh_install.py              each at the top

Both take PyPI's own torch, which is 5 GB with its CUDA libraries. uv installs that several times as
fast as pip. This runs before anything is installed, so it has only the standard library.
"""

import argparse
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true")
    resolution = "lowest-direct" if parser.parse_args().lowest else "highest"
    with tempfile.TemporaryDirectory(prefix="impasto-") as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        python = Path(folder, "bin", "python")
        install(python, "uv")
        uv = [python, "-m", "uv", "pip", "install", "--no-cache", "--python", python]
        build = f"--config-settings=build-dir={folder}/build"
        subprocess.run([*uv, build, "--resolution", resolution, ROOT], check=True)
        subprocess.run([*uv, "--quiet", "pytest", "playwright", "gsplat<1.6"], check=True)
        subprocess.run([python, "-m", "impasto", "doctor"], check=True)
        tests = [python, "-m", "pytest", "-q", "-m", "not exhaustive", *TESTS]
        sys.exit(subprocess.run(tests, cwd=ROOT, check=False).returncode)


if __name__ == "__main__":
    main()
