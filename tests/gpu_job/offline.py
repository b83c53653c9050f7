"""The whole GPU job from its bundle, on the stand-in device. Only `make test-gpu-job` runs this.

The job's Python has none of viser, PyAV, pillow-heif, pycolmap, trimesh and websockets, so this
also shows that no method needs them. Nothing here looks at a time.
"""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from gpu_job.sizes import BLENDING, NETWORK, describe

from impasto.demo.moving_capture import make_moving_capture
from impasto.demo.still_capture import make_demo_capture
from support.device.borrowed_machine import ROOT, make_python, reusing_objects
from support.emulator import library

ABSENT = "viser av cv2 pillow_heif pycolmap trimesh websockets impasto tyro zstandard gsplat"
ABSENT += " cachetools lazy_loader msgspec platformdirs nanobind nanobind_backend"
NUMBER = r"[\d,.]+"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("borrowed")
    variables = reusing_objects(folder / "objects")
    make_demo_capture(folder / "still", views=4, width=32, height=24)
    make_moving_capture(folder / "moving", moments=2, width=16, height=12)
    packing = ROOT / "scripts" / "gpu_bundle.py", folder / "still", folder / "moving"
    subprocess.run([sys.executable, *packing, "--out", folder / "bundle"], check=True)
    library()  # or compiling the emulator would count against a deadline
    variables |= {
        "PYTHONPATH": str(ROOT / "tests" / "support" / "stand_in"),
        "PATH": f"{folder / 'python' / 'bin'}:{os.defpath}",
        "HOME": str(folder),
        "CUDA_HOME": str(folder),  # which has no compute-sanitizer
        "OMP_NUM_THREADS": "1",
        **({"CXX": os.environ["CXX"]} if "CXX" in os.environ else {}),
    }
    return SimpleNamespace(
        folder=folder, python=make_python(folder / "python"), variables=variables
    )


def report_of(machine, part):
    """Each part is a command of its own, and only the first installs."""
    folder, script = machine.folder, ROOT / "scripts" / "from_gpu_bundle.py"
    places = "--bundle", folder / "bundle", "--into", folder / "job", "--out", folder / "report.md"
    command, fresh = [machine.python, script, part, "--quick", *places], not places[3].exists()
    done = subprocess.run(command, env=machine.variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert ("Installing into" in done.stdout) == fresh
    report = (folder / "report.md").read_text()
    assert "This report is not from a GPU" in report and "Nothing failed" in report
    assert "not finished" not in report and str(folder) not in report
    return report


def test_the_machine_has_only_what_is_listed(machine):
    code = "import sys, importlib.util as u; print(*filter(u.find_spec, sys.argv[1:]))"
    command = [machine.python, "-c", code, *ABSENT.split(), "pytest", "torch"]
    assert subprocess.check_output(command, env=machine.variables).split() == [b"torch"]


@pytest.mark.parametrize("compiled", ["msgspec", "zstandard"])
def test_the_bundle_has_wheels_for_every_python(machine, compiled):
    wheels = (machine.folder / "bundle" / "wheels").glob(f"{compiled}-*")
    assert {wheel.name.split("-")[3] for wheel in wheels} == {"cp311", "cp312", "cp313", "cp314"}


def test_check(machine):
    report = report_of(machine, "check")
    assert "| `impasto doctor` | passed |" in report and "| built |" in report
    assert re.search(r"\| The conformance suite.* \| [1-9]\d* passed \|", report)
    assert report.count("not run: compute-sanitizer") == 4
    kernels = "`project`", "`blend_backward`", "`blend_normal`", "`slice`", "`mlp_backward_add`"
    for row in (*kernels, *map(describe, BLENDING + NETWORK)):
        assert re.search(rf"^\| {row} \| \d\.\de[-+]\d\d \|", report, re.MULTILINE), row
    modules = (machine.folder / "job").glob("*/impasto/impasto/cpu/*.so")
    assert [module.name.split(".")[0] for module in modules] == ["_baseline"]


def test_train(machine):
    report = report_of(machine, "train")
    scored = (
        rf"^\| (\w+) \| \w+ \| `.+` \| {NUMBER} s \| (\d+) \| (\d*) \| ({NUMBER}) \| -?0\.\d+ \|"
    )
    rows = {name: figures for name, *figures in re.findall(scored, report, re.MULTILINE)}
    fields = {"nerf", "compact", "cells"}
    splats = {"default", "long", "splat", "mcmc", "steep", "lm", "elastic", "corrections"}
    assert rows.keys() == splats | fields | {"dynamic", "gsplat"}
    assert {name for name, (_, gaussians, _) in rows.items() if not gaussians} == fields
    assert rows["long"][0] == "8" and "not run: one GPU" in report
    assert float(rows["gsplat"][2]) == pytest.approx(float(rows["splat"][2]), abs=0.3)
    assert float(rows["long"][2]) > 5


def test_speed(machine):
    report = report_of(machine, "speed")
    for name in map(describe, BLENDING + NETWORK):
        assert re.search(rf"^\| {name}[ (*a-z)]* \| {NUMBER} \|", report, re.MULTILINE), name
    blending, _ = re.findall(r"^\| ([^(|]+) (?:\(default\) )?\*\*\(chosen\)", report, re.MULTILINE)
    assert f"The kernels are tuned to {blending}." in report  # as read back from the cache
    stages = re.findall(rf"^\| ([A-Z*][^|]+)(?: \| {NUMBER}){{3}} \|$", report, re.MULTILINE)
    assert len(stages) == 7 and stages[-1] == "**Whole step**"
    assert "`rasterization` packed" in report and "The two pictures agree" in report
    assert report.count("not measured: the profiler saw no GPU") == 2
