import json
import shutil

import numpy as np
import pytest

from impasto import ExportOptions, ImpastoError, TrainOptions, VideoOptions, api
from impasto.cli.main import run as command
from impasto.export.splat_file import SUFFIXES
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import read_splat_file
from support.captures import blender_capture
from support.scenes import random_gaussians
from support.splat_files import write_splats

LEAST_PSNR = {".ply": 99, ".glb": 70, ".splat": 28}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_format_reports_its_size_and_likeness_and_opens_again(run, tmp_path, suffix):
    made = api.export(run, tmp_path / f"a{suffix.upper()}")
    assert (made.gaussians, made.size, made.sidecar) == (3000, made.path.stat().st_size, None)
    assert made.lossless == (suffix == ".ply")
    assert made.psnr > LEAST_PSNR.get(suffix, 37) and (made.psnr < 60 or suffix in LEAST_PSNR)
    if suffix != ".html":
        assert api.export(made.path, tmp_path / "b.ply").gaussians == 3000
        assert api.render(
            made.path, tmp_path / "frames", VideoOptions(seconds=0.01, resolution=32)
        ).frames


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.exhaustive
def test_a_size_is_filled_and_never_passed(run, tmp_path, suffix):
    sizes = (65_000, 90_000) if suffix == ".html" else (25_000, 45_000)
    small, large = (
        api.export(run, tmp_path / f"{n}{suffix}", ExportOptions(max_size=str(n))) for n in sizes
    )
    for made, size in zip((small, large), sizes, strict=True):
        assert 0.9 * size < made.path.stat().st_size <= size
    assert small.psnr < large.psnr
    with pytest.raises(ImpastoError, match="fits in 20 bytes"):
        api.export(run, tmp_path / f"none{suffix}", ExportOptions(max_size="20B"))
    assert not (tmp_path / f"none{suffix}").exists()


def test_fitting_a_size_beats_pruning_to_it(run, tmp_path):
    pruned = api.export(run, tmp_path / "a.spz", ExportOptions(keep=0.3))
    fitted = api.export(run, tmp_path / "b.spz", ExportOptions(max_size=str(pruned.size)))
    assert pruned.gaussians == 900 and fitted.psnr > pruned.psnr + 3


@pytest.mark.parametrize(
    ("text", "size"),
    [("2MB", 2_000_000), ("0.29 kb", 290), ("1KiB", 1024), (".5G", 5 * 10**8), ("77", 77)],
)
def test_sizes_are_in_powers_of_ten(text, size):
    assert ExportOptions(max_size=text).max_bytes == size


@pytest.mark.parametrize(
    "changes",
    [
        {"max_size": "big"},
        {"max_size": "-1MB"},
        {"keep": 10},
        {"keep": np.nan},
        {"keep": 1, "max_size": "1MB"},
    ],
)
def test_bad_sizes_are_refused(changes):
    with pytest.raises(ImpastoError, match=r"--keep|--max-size"):
        ExportOptions(**changes)


def test_keep_takes_what_shows_in_a_foreign_file(tmp_path):
    gaussians = random_gaussians(100)
    gaussians.opacity_logits[50:] = -5
    gaussians.means[0, 0] = np.nan
    path = write_splats(tmp_path / "a.ply", SplatFile(gaussians))
    made = api.export(path, tmp_path / "b.ply", ExportOptions(keep=0.3))
    assert made.gaussians == 29 and (read_splat_file(made.path).gaussians.opacity_logits > -5).all()


@pytest.mark.parametrize("suffix", [".ply", ".glb"])
def test_upright_is_minus_y_up_and_knows_the_way_back(tmp_path, suffix):
    capture = blender_capture(tmp_path / "capture")  # which has z up
    run = api.train(capture, tmp_path / "run", TrainOptions(steps=400, max_gaussians=500)).folder
    made = api.export(run, tmp_path / f"a{suffix}", ExportOptions(upright=True))
    back = json.loads(made.sidecar.read_text())
    np.testing.assert_allclose(np.array(back["rotation"]) @ [0, -1, 0], [0, 0, 1], atol=0.02)
    means = read_splat_file(made.path).gaussians.means.numpy() @ np.transpose(back["rotation"])
    np.testing.assert_allclose(
        means + back["offset"], api.load_scene(run).gaussians().means, atol=1e-5
    )

    again = api.export(made.path, tmp_path / "b.ply", ExportOptions(upright=True))
    api.train(capture, tmp_path / "again", TrainOptions(steps=1, init=again.path, elastic=True))
    ours, theirs = (api.evaluate(folder).psnr_corrected for folder in (tmp_path / "again", run))
    assert ours == pytest.approx(theirs, abs=0.02)
    unturned = api.export(run, made.path, up="minus-y", overwrite=True)
    assert unturned.sidecar is None and not made.sidecar.exists()


def test_the_command_prints_size_and_psnr(run, tmp_path, capsys):
    assert command(["export", str(run), str(tmp_path / "a.sog"), "--max-size", "30kB"]) == 0
    assert " kB, PSNR " in capsys.readouterr().out
    shutil.copy(tmp_path / "a.sog", tmp_path / "a.spz")
    assert command(["export", str(tmp_path / "a.spz"), str(tmp_path / "b.ply")]) == 1
    assert "holds a .sog file" in capsys.readouterr().err
