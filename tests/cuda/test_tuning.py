"""Culling and segments change how blending's work is split, and nothing else."""

import pytest
import torch

from impasto import ImpastoError
from impasto.core.arrays.splats import COLOUR, OPACITY, Layers
from impasto.cuda import tuning
from impasto.cuda.tuning import Tuning, save_tuning, tuning_for
from support.emulator import emulated_kernels
from support.scenes import (
    BACKGROUND,
    REFERENCE,
    assert_same_rows,
    lens_for,
    noise,
    random_gaussians,
)

CPU, WIDTH, HEIGHT = torch.device("cpu"), 40, 20
D_IMAGE = Layers(noise(1, 3, HEIGHT, WIDTH), noise(2, HEIGHT, WIDTH), noise(3, HEIGHT, WIDTH))


def crowd():
    """Faint, so that light reaches the end of lists that are several segments long."""
    splats = REFERENCE.project(random_gaussians(1200, size=-1.8), lens_for(WIDTH, HEIGHT)).splats
    splats[:, OPACITY] *= 0.05
    return splats


def gradient(kernels, splats, between=lambda tiles: None):
    tiles = kernels.bin_tiles(splats, WIDTH, 0, HEIGHT)
    image = kernels.blend(splats, tiles, BACKGROUND, depth=True)
    between(tiles)
    return kernels.blend_backward(splats, tiles, BACKGROUND, image, D_IMAGE, absgrad=True), tiles


@pytest.mark.exhaustive
@pytest.mark.parametrize(("culling", "segment"), [(False, 64), (True, 0), (True, 192), (True, 256)])
def test_every_tuning_gives_the_gradient_of_the_plain_kernels(culling, segment):
    plain, tuned = Tuning(culling=False, segment=0), Tuning(culling, segment)
    wanted, _ = gradient(emulated_kernels(CPU, tuning=plain), crowd())
    ours, tiles = gradient(emulated_kernels(CPU, "shuffled", tuned), crowd())
    assert_same_rows(ours, wanted.double())
    if segment:
        later_segments = ((tiles.starts.diff() - 1).clamp(min=0) // segment).sum()
        assert (tiles.checkpoints.owners >= 0).sum() == later_segments > 0


@pytest.mark.exhaustive
def test_the_backward_pass_blends_again_only_if_other_colours_came_between():
    launches, splats = [], crowd()
    kernels = emulated_kernels(CPU, tuning=Tuning(segment=64), launches=launches)
    wanted, _ = gradient(kernels, splats)
    assert launches.count("blend_culled") == 1
    others = splats.clone()
    others[:, COLOUR] = 0
    ours, _ = gradient(kernels, splats, lambda tiles: kernels.blend(others, tiles, BACKGROUND))
    assert_same_rows(ours, wanted.double())


def test_a_tuning_holds_for_one_kind_of_gpu_and_one_version_of_the_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path))
    measured = Tuning(culling=False, segment=512, fused_mlp=True)
    save_tuning("A", measured)
    assert (tuning_for("A"), tuning_for("B")) == (measured, Tuning())
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "headers", lambda: {"splat/walk.h": "// edited"})
        assert tuning_for("A") == Tuning()
    (path,) = tmp_path.iterdir()
    path.write_text('{"segment": 100}')
    with pytest.raises(ImpastoError, match=r"multiple of 64.*Delete it"):
        tuning_for("A")
