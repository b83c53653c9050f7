"""Makes .venv and installs impasto in it, or says plainly what the machine lacks.

This runs before anything is installed, so it uses only the standard library.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = ROOT / ".venv" / "bin" / "python"
TESTED_TORCH = "torch==2.13.0"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def succeeds(*command: str | Path) -> bool:
    try:
        return subprocess.run(command, capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def compiles(source: str, *flags: str) -> bool:
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "probe.cpp")
        path.write_text(source + "\nint main() {}\n")
        return succeeds(*compiler, *flags, path, "-o", Path(folder, "probe"))


def what_is_missing() -> str | None:
    if not (3, 11) <= sys.version_info < (3, 15):
        return "a Python from 3.11 to 3.14. Install one and name it: make PYTHON=python3.12"
    if not compiles("#include <bit>\nauto x = std::bit_cast<int>(1.f);", "-std=c++20"):
        return (
            "a C++20 compiler (GCC 11 or Clang 14, or newer). On Debian or Ubuntu: "
            "sudo apt install g++. To name one: CXX=g++-12 make"
        )
    if sys.platform == "linux" and not compiles("#include <omp.h>", "-fopenmp"):
        return "OpenMP for the C++ compiler. GCC has it: CXX=g++ make"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's C headers. On Debian or Ubuntu: sudo apt install python3-dev"
    if not succeeds(sys.executable, "-c", "import ensurepip, venv"):
        return "Python's venv module. On Debian or Ubuntu: sudo apt install python3-venv"
    return None


def install(python: Path, *arguments: str) -> None:
    if subprocess.run([python, "-m", "pip", "install", "-q", *arguments], check=False).returncode:
        sys.exit(f"pip could not install {shlex.join(arguments)}. Its own message is above.")


def install_torch(python: Path) -> None:
    """Without an NVIDIA GPU, prefer a CPU build: it is gigabytes smaller."""
    if succeeds(python, "-m", "pip", "show", "torch") or shutil.which("nvidia-smi"):
        return
    pip = (python, "-m", "pip", "install", "--no-deps", "--retries", "0", "--timeout", "10")
    for source in ([], ["--index-url", TORCH_CPU_INDEX]):
        if succeeds(*pip, *source, f"{TESTED_TORCH}+cpu"):
            return
    if sys.platform == "linux":
        print("No CPU build of torch is within reach, so pip will fetch the larger, default one.")


def main() -> None:
    if missing := what_is_missing():
        sys.exit(f"impasto needs {missing}")
    print("Setting up .venv and compiling the kernels. The first time takes a few minutes.")
    sys.stdout.flush()
    if not succeeds(PYTHON, "-m", "pip", "--version"):
        subprocess.run([sys.executable, "-m", "venv", ROOT / ".venv"], check=True)
    install_torch(PYTHON)
    install(PYTHON, "--editable", f"{ROOT}[dev]" if "--dev" in sys.argv else str(ROOT))


if __name__ == "__main__":
    main()
