"""Packs what benchmarks/gpu.py needs on a machine that has torch but no network.

The bundle holds wheels and posed scenes. It travels with the checkout, and
scripts/from_gpu_bundle.py installs from it.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from from_gpu_bundle import BUNDLE, REQUIREMENTS, ROOT

from impasto import ImpastoError

sys.path.append(str(ROOT / "benchmarks"))
from gpu_job.device.scenes import pack, size_of
from gpu_job.sizes import FULL

MOST_BYTES = 60_000_000
PYTHONS = "3.11", "3.12", "3.13", "3.14"
# pip matches each of these exactly.
_PLATFORMS = "manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64"
# Each with those of its needs that torch, rich and scikit-build-core do not bring. gsplat declares
# jaxtyping but never imports it, and typeguard needs a newer typing-extensions than torch does.
_PACKAGES = {
    "tyro": ("docstring-parser", "typeguard", "typing-extensions"),
    "cachetools": (),
    "filelock": (),  # torch brings one, which may be too old
    "lazy-loader": (),
    "msgspec": (),
    "nanobind": (),  # the machine's may be too old
    "nanobind-backend": (),
    "platformdirs": (),
    "zstandard": (),
    "gsplat": ("ninja",),
    "pytest": ("iniconfig", "pluggy"),
}


def requirements() -> list[str]:
    """Within the project's own ranges."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = [*extras["dev"], *extras["gsplat"], *project["dependencies"]]
    ranges = {re.match(r"[\w-]+", each)[0]: each for each in declared}
    return [each for name, needs in _PACKAGES.items() for each in (ranges[name], *needs)]


def fetch_wheels(folder: Path, pythons: list[str]) -> None:
    folder.mkdir()
    (folder / REQUIREMENTS).write_text("\n".join(requirements()) + "\n")
    command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary", ":all:"]
    command += [f"--platform={name}" for name in _PLATFORMS]
    command += ["--implementation", "cp", "-d", folder, "-r", folder / REQUIREMENTS]
    for python in pythons:
        done = subprocess.run(
            [*command, "--python-version", python], capture_output=True, text=True
        )
        if done.returncode:
            raise ImpastoError(
                f"pip could not fetch the wheels for Python {python}:\n{done.stderr}"
            )


def make(out: Path, scenes: list[str], pythons: list[str]) -> None:
    """An earlier bundle is replaced only by a whole one."""
    if out.exists() and not (out / "wheels" / REQUIREMENTS).exists():
        raise ImpastoError(f"{out} exists and is not a bundle. Choose another --out.")
    with tempfile.TemporaryDirectory() as scratch:
        (staged := Path(scratch, "bundle")).mkdir()
        fetch_wheels(staged / "wheels", pythons)
        room = 0.99 * MOST_BYTES - size_of(staged)
        for scene in pack(scenes, str(staged / "scenes"), FULL.demos, room):
            print("{name}: {photos} photos of up to {width}×{height}".format(**scene))
        if (size := size_of(staged)) > MOST_BYTES:
            raise ImpastoError(
                f"The bundle would be {size / 1e6:.1f} MB, over its {MOST_BYTES / 1e6:.0f}. Give "
                "fewer scenes, or fewer Pythons."
            )
        shutil.rmtree(out, ignore_errors=True)
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(staged, out)
    print(f"{out} is {size / 1e6:.1f} MB. On the GPU's machine, in a copy of this folder:")
    print("  python3 scripts/from_gpu_bundle.py check --out check.md    (then train, and speed)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", help="posed captures; by default the demo's")
    parser.add_argument("--out", type=Path, default=BUNDLE)
    parser.add_argument("--pythons", nargs="*", choices=PYTHONS, help="fewer leave more for scenes")
    options = parser.parse_args()
    try:
        make(options.out, options.scenes, options.pythons or list(PYTHONS))
    except ImpastoError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
