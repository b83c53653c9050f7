"""Our files in other people's programs, which `make test-all` installs with npm."""

import subprocess

import pytest
import torch

from impasto import ExportOptions, api
from impasto.ops.reference.projection import factored
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import read_splat_file
from support.other_tools import PACKAGES, gltf_faults
from support.scenes import random_gaussians
from support.splat_files import worst_differences, write_splats

pytestmark = pytest.mark.exhaustive


def splat_transform(source, target, *options):
    """It keeps a PLY's axes in an SPZ, and does not say so there."""
    program = PACKAGES / "node_modules/.bin/splat-transform"
    subprocess.run([program, source, *options, target], check=True)
    return read_splat_file(target, "ply").gaussians


@pytest.mark.parametrize("coarseness", [0, 2])
@pytest.mark.parametrize("suffix", [".ply", ".compressed.ply", ".splat", ".spz", ".sog"])
def test_splat_transform_reads_the_same_values_as_we_do(tmp_path, suffix, coarseness):
    file = SplatFile(random_gaussians(700, degree=3 - coarseness), antialiased=True)
    path = write_splats(tmp_path / f"a{suffix}", file, coarseness=coarseness)
    found = worst_differences(
        splat_transform(path, tmp_path / "b.ply"), read_splat_file(path, "ply").gaussians
    )
    # It centres a .splat's rotations on 127.5, where that format's own converter has 128.
    assert (found < [1e-4, 1e-4, 0.02 if suffix == ".splat" else 1e-3, 1e-4, 1e-4, 1e-4]).all()


def test_an_spz_with_a_plys_axes_is_that_ply_to_splat_transform(tmp_path):
    gaussians = random_gaussians(300, degree=0)
    path = write_splats(tmp_path / "a.spz", SplatFile(gaussians), spz_axes="ply")
    found = worst_differences(splat_transform(path, tmp_path / "b.ply"), gaussians)
    assert (found < [0.01, 0.04, 0.01, 0.01, 0.02, 1e-6]).all()


@pytest.mark.parametrize("suffix", [".compressed.ply", ".spz", ".glb"])
def test_we_read_what_splat_transform_writes(tmp_path, suffix):
    gaussians = random_gaussians(300)
    gaussians.sh.clamp_(-0.9, 0.9)
    source = write_splats(tmp_path / "a.ply", SplatFile(gaussians))
    read = splat_transform(source, tmp_path / f"b{suffix}")
    # Its GLB has a half turn in a node, which leaves another quaternion for the same ellipsoid.
    turn = 4 if suffix == ".glb" else 0.01
    assert (worst_differences(read, gaussians) < [0.01, 0.04, turn, 0.01, 0.02, 0.07]).all()
    ours, theirs = (
        torch.einsum("nij,nkj->ik", *[factored(g).factors] * 2) for g in (gaussians, read)
    )
    assert torch.dist(ours, theirs) < 0.02 * ours.norm()


@pytest.mark.parametrize("degree", [0, 3])
def test_the_khronos_validator_passes_the_glb(tmp_path, degree):
    """It is older than the extension, and takes the names of its attributes for errors."""
    path = write_splats(tmp_path / "a.glb", SplatFile(random_gaussians(100, degree=degree), True))
    for fault in gltf_faults(path):
        assert fault["code"] == "MESH_PRIMITIVE_INVALID_ATTRIBUTE"
        assert "/attributes/KHR_gaussian_splatting:" in fault["pointer"]
    # Under names that mark them as an application's own, it checks their data too.
    path.write_bytes(
        path.read_bytes().replace(b"KHR_gaussian_splatting:", b"_HR_GAUSSIAN_SPLATTING_")
    )
    assert gltf_faults(path) == []


def test_splat_transform_reads_a_sized_sog_and_a_streamed_one(run, tmp_path, monkeypatch):
    monkeypatch.setattr("impasto.splat.formats.streamed_sog.LEAF", 500)
    sized = api.export(run, tmp_path / "a.sog", ExportOptions(max_size="25kB")).path
    streamed = api.export(run, tmp_path / "a/lod-meta.json").path
    for path, more in ((sized, ()), (streamed, ("--select-lod", "0"))):
        theirs = splat_transform(path, tmp_path / f"{path.stem}.ply", *more)
        ours = read_splat_file(path).gaussians
        torch.testing.assert_close(factored(theirs), factored(ours), atol=1e-3, rtol=1e-3)


def test_we_read_its_streamed_sog_as_it_does(tmp_path):
    def level(count):
        gaussians = random_gaussians(count, count, degree=0)
        gaussians.opacity_logits.clamp_(min=-4)  # it stores no colour for one that is invisible
        return write_splats(tmp_path / f"{count}.ply", SplatFile(gaussians))

    fine, coarse, sky = map(level, (3000, 500, 40))
    tags = "--tag-lod", "0", coarse, "--tag-lod", "1", sky, "--tag-lod=-1"
    ours = splat_transform(fine, tmp_path / "a/lod-meta.json", *tags, "--lod-chunk-count", "1")
    given = zip(*(read_splat_file(path).gaussians for path in (fine, sky)), strict=True)
    found = worst_differences(ours, type(ours)._make(map(torch.cat, given)))
    assert len(ours.means) == 3040 and (found < [0.01, 0.1, 0.03, 0.01, 0.05, 1e-6]).all()


def test_splat_transform_reads_an_spz_that_was_fitted_to_a_size(run, tmp_path):
    path = api.export(run, tmp_path / "a.spz", ExportOptions(max_size="20kB", spz_axes="ply")).path
    theirs = splat_transform(path, tmp_path / "b.ply")
    assert (worst_differences(theirs, read_splat_file(path, "ply").gaussians) < 1e-3).all()
