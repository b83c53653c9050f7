"""Installs impasto with no network, from `make gpu-bundle`, and runs benchmarks/gpu.py.

    python3 scripts/from_gpu_bundle.py check --out check.md

Other arguments go to the job. Nothing is written to the Python that runs this, and only what has
changed is installed again. This runs before anything is installed, so it has only the standard
library.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUNDLE = ROOT / "build" / "gpu-bundle"
REQUIREMENTS = "requirements.txt"  # among the wheels
_EXPECTED = {
    name: name.replace("_", "-")
    for name in ("pip", "torch", "numpy", "scipy", "rich", "safetensors", "psutil")
} | {"PIL": "Pillow", "scikit_build_core": "scikit-build-core"}
# CMakeLists.txt adds the AVX2 and AVX-512 modules on x86-64, which triples the time to build. Here
# the CPU's kernels only check poses and the GPU's kernels.
_BASELINE_ONLY = "set(CMAKE_SYSTEM_PROCESSOR generic)\n"


def digest_of(paths: Iterable[Path]) -> str:
    """By content, since copying a checkout changes its times."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(os.fsencode(path) + b"\0" + path.read_bytes())
    return digest.hexdigest()


def install(target: Path, inputs: Iterable[Path], *arguments: str | Path) -> None:
    """The stamp comes last, so an install that was cut off is done again."""
    stamp, digest = target / "inputs.sha256", digest_of(inputs)
    if stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Installing into {target}", flush=True)
    shutil.rmtree(target, ignore_errors=True)
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-cache-dir", *offline]
    if subprocess.run([*command, "--target", target, *arguments], check=False).returncode:
        sys.exit("pip could not install from the bundle. Its own message is above.")
    stamp.write_text(digest)


def put_first(variable: str, *folders: Path) -> None:
    os.environ[variable] = os.pathsep.join(map(str, filter(None, [*folders, os.getenv(variable)])))


def main() -> None:
    began = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--bundle", type=Path, default=BUNDLE)
    parser.add_argument("--into", type=Path, default=ROOT / "build" / "gpu-job")
    options, for_the_job = parser.parse_known_args()
    wheels = options.bundle.resolve() / "wheels"
    if not (wheels / REQUIREMENTS).exists():
        sys.exit(f"{options.bundle} is missing. Run `make gpu-bundle` where there is a network.")
    if missing := [package for module, package in _EXPECTED.items() if find_spec(module) is None]:
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}, which the bundle does not hold.")

    work = options.into.resolve() / sys.implementation.cache_tag
    work.mkdir(parents=True, exist_ok=True)
    put_first("PYTHONPATH", work / "impasto", work / "libraries")
    put_first("PATH", work / "libraries" / "bin")
    os.environ["IMPASTO_INSTRUCTION_SET"] = "baseline"
    os.environ.setdefault("TORCH_EXTENSIONS_DIR", str(work / "gsplat"))

    install(work / "libraries", wheels.iterdir(), "-f", wheels, "-r", wheels / REQUIREMENTS)
    (work / "baseline.cmake").write_text(_BASELINE_ONLY)
    install(
        work / "impasto",
        [ROOT / "pyproject.toml", ROOT / "CMakeLists.txt", *(ROOT / "src").rglob("*")],
        f"--config-settings=build-dir={work / 'cmake'}",
        f"--config-settings=cmake.define.CMAKE_PROJECT_INCLUDE={work / 'baseline.cmake'}",
        ROOT,
    )
    job = [ROOT / "benchmarks" / "gpu.py", "--scenes", options.bundle.resolve() / "scenes"]
    spent = f"--spent={time.monotonic() - began:.0f}"
    os.execv(sys.executable, [sys.executable, *map(str, job), spent, *for_the_job])


if __name__ == "__main__":
    main()
