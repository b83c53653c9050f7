import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from impasto import ExportOptions, ImpastoError, RenderOptions, VideoOptions, api
from impasto.cli.main import run as impasto
from impasto.core.trim import Box, Trim
from impasto.core.view import psnr_of
from impasto.export.paths.camera_path import CameraPath, path_to_json
from impasto.run.pictures import as_pixels
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats import i4d
from impasto.splat.formats.table import read_splat_file
from impasto.train.events import Notice


def picture(source, time, camera=None):
    opened = OpenedScene.open(source)
    camera = replace(camera or opened.framing.camera(96, 72), time=time)
    return opened.scene().render(camera, RenderOptions()).colour


def psnr_between(first, second):
    return psnr_of((first - second).square().mean().item())


@pytest.fixture(scope="module")
def file(moving_run, tmp_path_factory):
    return api.export(moving_run, tmp_path_factory.mktemp("i4d") / "a.i4d").path


def test_a_slice_renders_as_the_model_does_then_and_only_then(moving_run, tmp_path):
    still = api.export(moving_run, tmp_path / "a.ply", ExportOptions(time=0.8)).path
    assert psnr_between(picture(still, 0), picture(moving_run, 0.8)) > 55
    assert psnr_between(picture(still, 0), picture(moving_run, 0.1)) < 35


def test_a_static_format_with_no_time_says_which_moment_it_got(moving_run, tmp_path):
    events = []
    still = api.export(moving_run, tmp_path / "a.ply", listener=events.append).path
    assert [e for e in events if isinstance(e, Notice) and "--time 0.5" in e.text]
    assert psnr_between(picture(still, 0), picture(moving_run, 0.5)) > 55


def test_a_sequence_is_numbered_and_replaces_nothing_unasked(file, tmp_path):
    assert (
        impasto(["export", str(file), str(tmp_path / "a.compressed.ply"), "--sequence", "3"]) == 0
    )
    for index in range(3):
        frame = picture(tmp_path / f"a_000{index}.compressed.ply", 0)
        assert psnr_between(frame, picture(file, index / 2)) > 36
    (tmp_path / "a_0000.compressed.ply").unlink()
    with pytest.raises(ImpastoError, match=r"a_0001\.compressed\.ply already exists"):
        api.export_sequence(file, tmp_path / "a.compressed.ply", 3)
    assert len(list(tmp_path.iterdir())) == 2


def test_the_4d_file_plays_as_the_model_does(moving_run, file):
    assert OpenedScene.open(file).scene().time_range == (0, 1)
    for time in (0, 0.3, 0.62, 1):
        assert psnr_between(picture(file, time), picture(moving_run, time)) > 38


def test_in_parts_it_is_the_same_scene(moving_run, file, tmp_path, monkeypatch):
    monkeypatch.setattr(i4d, "PART_ROWS", 20)
    parted = api.export(moving_run, tmp_path / "a.i4d").path
    ends = i4d.part_ends(content := parted.read_bytes())
    assert (
        len(ends) > 2 and ends[-1] == len(content) and (content[4], file.read_bytes()[4]) == (2, 1)
    )
    for time in (0, 0.5, 1):
        assert psnr_between(picture(parted, time), picture(file, time)) > 60
    parted.write_bytes(content[: ends[-2]])
    with pytest.raises(ImpastoError, match="cut short"):
        read_splat_file(parted)


@pytest.mark.exhaustive
def test_it_can_be_made_small_and_stood_upright(moving_run, file, tmp_path):
    limit = file.stat().st_size // 3
    small = api.export(file, tmp_path / "small.i4d", ExportOptions(max_size=str(limit)))
    assert 0.8 * limit < small.size <= limit and small.psnr > 28
    upright = api.export(moving_run, tmp_path / "up.i4d", ExportOptions(upright=True)).path
    assert psnr_between(picture(upright, 0.2), picture(moving_run, 0.2)) > 38
    assert api.evaluate(moving_run, keep=0.9, sheets=False).psnr == pytest.approx(
        api.evaluate(moving_run, sheets=False).psnr, abs=1
    )


def test_a_crop_keeps_the_motion_of_what_is_left(moving_run):
    scene, camera = api.load_scene(moving_run), OpenedScene.open(moving_run).framing.camera(96, 72)
    cropped = scene.trimmed(Trim(Box(np.zeros(3), np.eye(3), np.full(3, 4.2))))
    assert len(cropped.gaussians().means) < len(scene.gaussians().means)
    first, last = (cropped.render(replace(camera, time=t), RenderOptions()).colour for t in (0, 1))
    assert psnr_between(first, last) < 35


def test_what_makes_no_sense_is_refused(run, moving_run, tmp_path):
    for source, name, options, cause in (
        (run, "a.i4d", ExportOptions(), "for scenes that move"),
        (run, "a.ply", ExportOptions(time=0.5), "does not move"),
        (moving_run, "a.ply", ExportOptions(time=3), "runs from 0 to 1"),
    ):
        with pytest.raises(ImpastoError, match=cause):
            api.export(source, tmp_path / name, options)
    assert not any(tmp_path.iterdir())


def test_damage_is_read_or_refused(file, tmp_path):
    content, random, path = file.read_bytes(), np.random.default_rng(0), tmp_path / "a.i4d"
    path.write_bytes(content[:4] + struct.pack("<I", 3) + content[8:])
    with pytest.raises(ImpastoError, match="version 3"):
        read_splat_file(path)
    for length in (0, 3, 15, 40, 400, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(ImpastoError):
            read_splat_file(path)
    refused = 0
    for _ in range(300):
        damaged = bytearray(content)
        damaged[int(len(content) ** random.random())] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            assert picture(path, 0.5).isfinite().all()
        except ImpastoError:
            refused += 1
    assert 150 < refused < 300


@pytest.mark.parametrize("case", ["both", "time", "camera", "path"])
def test_a_video_moves_time_and_camera_or_freezes_either(moving_run, tmp_path, case):
    framing = OpenedScene.open(moving_run).framing
    eyes = framing.eye + np.outer([0, 0.2, 0.4], framing.axes()[0])
    cameras = [replace(framing, eye=eye).camera(96, 72) for eye in eyes]
    times = {"time": [0.7] * 3, "path": [0.9, 0.5, 0.4]}.get(case, [0, 0.5, 1])
    keyed = [replace(c, time=t * (case == "path")) for c, t in zip(cameras, times, strict=True)]
    (path := tmp_path / "path.json").write_bytes(
        path_to_json(CameraPath(keyed, 1), (0, 0, 0), (0, 1))
    )
    assert ("render_time" in json.loads(path.read_text())["camera_path"][0]) == (case == "path")

    options = VideoOptions(
        path=path, time=0.7 if case == "time" else None, still_camera=case == "camera"
    )
    api.render(moving_run, tmp_path / "frames", options)
    for index, time in enumerate(times):
        right = as_pixels(picture(moving_run, time, cameras[index * (case != "camera")]))
        ours = np.array(Image.open(tmp_path / "frames" / f"frame_0000{index}.png"))
        assert psnr_between(*(torch.from_numpy(image) / 255 for image in (ours, right))) > 50
