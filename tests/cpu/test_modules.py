import hashlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from impasto.core.arrays.splats import Layers
from impasto.core.errors import ImpastoError
from impasto.cpu.modules import chosen_instruction_set, load_module, runnable_instruction_sets
from support.scenes import BACKGROUND, lens_for, noise, random_gaussians

PACKAGE = Path(__file__).parents[2] / "src" / "impasto"


@pytest.mark.parametrize("name", runnable_instruction_sets())
def test_the_built_module_is_not_older_than_its_sources(name):
    sources = [*PACKAGE.glob("cpu/kernels/**/*.*"), *PACKAGE.glob("core/math/*")]
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(sources, key=str)]
    expected = hashlib.sha256("".join(digests).encode()).hexdigest()
    assert load_module(name).source_digest == expected, "run `make test` to rebuild the kernels"


def test_the_widest_instruction_set_is_chosen_unless_one_is_named(monkeypatch):
    monkeypatch.delenv("IMPASTO_INSTRUCTION_SET", raising=False)
    widest = max(load_module(name).lanes for name in runnable_instruction_sets())
    assert load_module(chosen_instruction_set()).lanes == widest
    monkeypatch.setenv("IMPASTO_INSTRUCTION_SET", "baseline")
    assert chosen_instruction_set() == "baseline"
    monkeypatch.setenv("IMPASTO_INSTRUCTION_SET", "mmx")
    with pytest.raises(ImpastoError, match=r"choose from: .*baseline"):
        chosen_instruction_set()


def test_results_are_the_same_bits_on_any_number_of_threads(cpu_kernels):
    gaussians, raster, target = random_gaussians(9000), lens_for(150, 130), noise(0, 3, 130, 150)

    def results(threads):
        torch.set_num_threads(threads)
        rows, splats = cpu_kernels.project(gaussians, raster)
        tiles = cpu_kernels.bin_tiles(splats, 150, 0, 130)
        image = cpu_kernels.blend(splats, tiles, BACKGROUND)
        loss = cpu_kernels.photometric_loss(image.colour, target, 0.2)
        d_splats = cpu_kernels.blend_backward(
            splats, tiles, BACKGROUND, image, Layers(loss.gradient)
        )
        gradients, d_pose = cpu_kernels.project_backward(
            gaussians, raster, rows, d_splats, pose=True
        )
        return [image.colour, loss.figures, *gradients, d_pose]

    before = torch.get_num_threads()
    try:
        one, two, five = results(1), results(2), results(5)
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, one, two)) and all(map(torch.equal, one, five))


def test_kernels_leave_denormals_on_for_torch(cpu_kernels):
    cpu_kernels.project(random_gaussians(5000), lens_for())
    assert (torch.full((200_000,), 1e-40) * 0.5).view(torch.int32).all()


def test_tiles_that_outlive_the_interpreter_print_nothing():
    code = (
        "import ctypes, torch; from impasto.ops.backend import kernels_for;"
        "tiles = kernels_for().bin_tiles(torch.ones(1, 10), 8, 0, 8);"
        "ctypes.pythonapi.Py_IncRef(ctypes.py_object(tiles))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT) == b""
