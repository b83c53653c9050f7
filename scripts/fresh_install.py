"""Installs impasto as a user would, in a new environment of this Python, and tests its main path.

    python3.11 scripts/fresh_install.py --lowest     each dependency at the bottom of its range
    python3.14 scripts/fresh_install.py              each at the newest that pip finds

A CPU build of the usual torch is preferred, since any other is gigabytes. With --any-torch it is
treated like the rest. This runs before anything is installed, so it has only the standard library.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from set_up import ROOT, install, install_torch

# Between them, these call on every library that impasto depends on.
TESTS = (
    "tests/test_main_path.py",
    "tests/test_promises.py",
    "tests/data",
    "tests/splat/formats",
    "tests/cpu/test_spinning.py",
    "tests/viewer/test_serving.py",
)


def lowest_versions() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [re.sub(r">=([^,]+),<.+", r"==\1", each) for each in project["dependencies"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true")
    parser.add_argument("--any-torch", action="store_true")
    arguments = parser.parse_args()
    pins = lowest_versions() if arguments.lowest else []
    with tempfile.TemporaryDirectory(prefix="impasto-") as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        python = Path(folder, "bin", "python")
        if not arguments.any_torch:
            install_torch(python)
            pins = [pin for pin in pins if not pin.startswith("torch")]
        install(python, str(ROOT), *pins, "pytest", "playwright")
        subprocess.run([python, "-m", "impasto", "doctor"], check=True)
        tests = [python, "-m", "pytest", "-q", "-m", "not exhaustive", *TESTS]
        sys.exit(subprocess.run(tests, cwd=ROOT, check=False).returncode)


if __name__ == "__main__":
    main()
