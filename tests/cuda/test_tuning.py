"""Segments change how blending's work is split, and nothing else."""

import pytest
import torch

from impasto import ImpastoError
from impasto.core.arrays.splats import COLOUR, OPACITY, Layers
from impasto.cuda import tuning
from impasto.cuda.calling import aligned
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
@pytest.mark.parametrize("segment", [64, 100, 256])
def test_every_tuning_gives_the_gradient_of_the_plain_kernels(segment):
    plain, tuned = Tuning(segment=0), Tuning(segment)
    wanted, _ = gradient(emulated_kernels(CPU, tuning=plain), crowd())
    ours, tiles = gradient(emulated_kernels(CPU, "shuffled", tuned), crowd())
    assert_same_rows(ours, wanted.double())
    later_segments = ((tiles.starts.diff() - 1).clamp(min=0) // segment).sum()
    assert (tiles.checkpoints.owners >= 0).sum() == later_segments > 0


@pytest.mark.exhaustive
def test_the_backward_pass_blends_again_only_if_other_colours_came_between():
    launches, splats = [], crowd()
    kernels = emulated_kernels(CPU, tuning=Tuning(segment=64), launches=launches)
    wanted, _ = gradient(kernels, splats)
    assert launches.count("blend") == 1
    others = splats.clone()
    others[:, COLOUR] = 0
    ours, _ = gradient(kernels, splats, lambda tiles: kernels.blend(others, tiles, BACKGROUND))
    assert_same_rows(ours, wanted.double())


@pytest.mark.exhaustive
def test_splats_may_start_at_an_odd_float():
    splats, kernels = crowd(), emulated_kernels(CPU)
    shifted = torch.cat([torch.zeros(1), splats.flatten()])[1:].view_as(splats)
    assert aligned(shifted).data_ptr() % 8 == 0 != shifted.data_ptr() % 8
    assert_same_rows(gradient(kernels, shifted)[0], gradient(kernels, splats)[0].double())


def test_a_tuning_holds_for_one_kind_of_gpu_and_one_version_of_the_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path))
    measured = Tuning(segment=512, fused_mlp=True)
    save_tuning("A", measured)
    assert (tuning_for("A"), tuning_for("B")) == (measured, Tuning())
    with monkeypatch.context() as patch:
        patch.setattr(tuning, "headers", lambda: {"splat/walk.h": "// edited"})
        assert tuning_for("A") == Tuning()
    (path,) = tmp_path.iterdir()
    path.write_text('{"segment": -1}')
    with pytest.raises(ImpastoError, match=r"not be negative.*Delete it"):
        tuning_for("A")
