"""From photos or a video with no poses."""

import json
import shutil
import sys
import threading

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from impasto import ImpastoError, PrepareOptions, TrainOptions, api
from impasto.cli.main import run as command
from impasto.data.poses.colmap_library import pycolmap
from impasto.data.read import read_capture
from impasto.run.folder import Run
from impasto.train.events import Notice, Stepped, Working
from support.captures import write_video
from support.resuming import stopping_at

pytestmark = pytest.mark.exhaustive

SHORT = TrainOptions(steps=300, test_every=5, max_gaussians=4000, resolution=160)


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def noise(path, seed):
    small = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (30, 40, 3), "u1"))
    small.resize((160, 120)).save(path)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_messy_folder_is_posed_upright_and_centred(walk, tmp_path):
    raw, exif = tmp_path / "my photos", Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    (raw / "día 2").mkdir(parents=True)
    for index, path in enumerate(sorted((walk / "images").iterdir())):
        with Image.open(path) as image:
            if index % 4 == 1:
                image.rotate(90, expand=True).save(raw / f"{index:02}.JPG", exif=exif, quality=95)
            elif index % 4 == 2:  # another camera, held upright
                image.crop((60, 0, 260, 240)).save(raw / f"día 2/v1.0 {index:02}.tif")
            else:
                image.save(raw / path.name)
    noise(raw / "stranger.png", 0)
    before, events = listing(raw), []
    prepared = api.prepare(raw, tmp_path / "project", listener=events.append, nerfstudio=True)
    assert len(read_capture(prepared.folder / "nerfstudio").train) == len(prepared.posed)

    assert (len(prepared.posed), prepared.left_out) == (12, ("stranger.png",))
    assert any(isinstance(event, Notice) and "stranger.png" in event.text for event in events)
    assert listing(raw) == before
    assert {path.name for path in prepared.folder.iterdir()} == {
        "cameras.png",
        "nerfstudio",
        "images",
        "sparse",
        "prepared.json",
    }
    assert pycolmap.Reconstruction(prepared.folder / "sparse/0").num_cameras() == 2

    capture, truth = read_capture(prepared.folder), read_capture(walk).train
    photos = sorted(capture.train, key=lambda photo: photo.name[-6:-4])
    ours, theirs = (np.array([p.camera.eye for p in part]) for part in (photos, truth))
    ours, theirs = ((e - e.mean(0)) / np.linalg.norm(e - e.mean(0)) for e in (ours, theirs))
    turn, residual = Rotation.align_vectors(theirs, ours)
    assert residual < 0.05
    assert turn.apply([0, -1, 0])[1] < -0.995
    np.testing.assert_allclose(np.median(capture.seeds.positions, axis=0), 0, atol=1e-9)
    assert capture.seeds.colours.std() > 20

    with pytest.raises(ImpastoError, match="--overwrite"):
        api.prepare(raw, prepared.folder)
    with pytest.raises(ImpastoError, match="holds the photos"):
        api.prepare(prepared.folder / "images", prepared.folder, overwrite=True)
    with pytest.raises(ImpastoError, match="not empty"):
        api.prepare(raw, raw, overwrite=True)
    assert command(["prepare", str(walk), "--out", str(prepared.folder), "--overwrite"]) == 0
    assert len(list((prepared.folder / "images").iterdir())) == 12


def test_one_video_gives_a_dynamic_run_its_times(walk, tmp_path, cache):
    pictures = [np.array(Image.open(path)) for path in sorted((walk / "images").iterdir())]
    video = write_video(tmp_path / "walk.mp4", pictures)
    project = api.prepare(video, tmp_path / "project", PrepareOptions(dynamic=True)).folder
    options = TrainOptions(method="dynamic", steps=20, max_gaussians=2000)
    for name, data in (("a", video), ("b", project)):
        run = Run.open(api.train(data, tmp_path / name, options).folder)
        times = [photo.camera.time for photo in run.manifest.train]
        assert times == pytest.approx([0.04 * index for index in range(len(pictures))])


def test_a_video_trains_and_its_run_outlives_the_cache(walk, tmp_path, cache):
    pictures = [np.array(Image.open(path)) for path in sorted((walk / "images").iterdir())]
    video = write_video(tmp_path / "walk.mov", [np.rot90(p).copy() for p in pictures], rotation=-90)
    api.train(video, tmp_path / "whole", SHORT)
    score = api.evaluate(tmp_path / "whole", sheets=False)
    assert (len(score.per_view), score.split) == (3, "test") and score.psnr > 20

    stop, events = threading.Event(), []

    def interrupt(event):
        events.append(event)
        if isinstance(event, Stepped) and event.step == 50:
            stop.set()

    api.train(video, tmp_path / "halted", SHORT, listener=interrupt, stop=stop)
    assert not any(isinstance(event, Working) for event in events)  # the poses were in the cache
    next(cache.rglob("frame_*.jpg")).unlink()
    moved = video.parent / "elsewhere" / video.name
    moved.parent.mkdir()
    video.rename(moved)
    api.train(moved, tmp_path / "halted", resume=True)
    assert api.evaluate(tmp_path / "halted", data=moved, sheets=False).psnr == score.psnr

    with pytest.raises(ImpastoError, match="--data"):
        api.evaluate(tmp_path / "whole")
    with pytest.raises(ImpastoError, match="not those"):
        api.evaluate(tmp_path / "whole", data=write_video(video, pictures))


def raw_photos(walk, folder, count):
    folder.mkdir(exist_ok=True)
    for path in sorted((walk / "images").iterdir())[:count]:
        shutil.copy(path, folder)
    return folder


def test_added_photos_start_from_the_first_run_which_still_scores(walk, tmp_path, cache):
    raw = raw_photos(walk, tmp_path / "raw", 9)
    first = api.train(raw, tmp_path / "first", SHORT).folder
    before = api.evaluate(first, sheets=False)
    options = TrainOptions(steps=60, resolution=160, init=first)
    more = api.train(raw_photos(walk, raw, 12), tmp_path / "more", options).folder
    after = {view.name: view.psnr for view in api.evaluate(more, sheets=False).per_view}
    assert sorted(after) == ["00.png", "05.png", "10.png"]
    assert all(after[view.name] > view.psnr - 1 for view in before.per_view)
    shutil.rmtree(cache)
    assert api.evaluate(first, sheets=False) == before


@pytest.mark.parametrize("kind", ["photos", "video"])
@pytest.mark.parametrize("stored_by", ["this version", "0.1.0"])
def test_a_run_outlives_any_change_to_preparing(
    walk, tmp_path, cache, monkeypatch, kind, stored_by
):
    data = raw_photos(walk, tmp_path / "raw", 7)
    if kind == "video":
        pictures = [np.array(Image.open(path)) for path in sorted(data.iterdir())]
        data = write_video(tmp_path / "walk.mp4", pictures)
    else:
        (data / "masks").mkdir()
        Image.fromarray(np.tri(240, 320, 200, "u1") * 255).save(data / "masks/05.png")
    if stored_by == "0.1.0":
        monkeypatch.setattr("impasto.data.prepare.cached._REVISION", 1)
    run = api.train(data, tmp_path / "run", SHORT, **stopping_at(20)).folder
    if stored_by == "0.1.0":
        fields = json.loads((run / "run.json").read_text())
        fields["digests"] = {}
        (run / "run.json").write_text(json.dumps(fields))
    before = api.evaluate(run, sheets=False)

    shutil.rmtree(cache)
    monkeypatch.setattr("impasto.data.prepare.cached._REVISION", 99)
    monkeypatch.setattr("impasto.data.prepare.frames.choose_frames", lambda *_: set())
    if kind == "photos":
        noise(data / "added.png", 0)
    assert api.evaluate(run, sheets=False) == before
    assert api.train(data, run, resume=True, **stopping_at(22)).steps == 22
    if kind == "photos":
        noise(data / "05.png", 1)
        shutil.rmtree(cache)
        with pytest.raises(ImpastoError, match="not those"):
            api.evaluate(run)
        shutil.copy(walk / "images/05.png", data)
        assert len(api.evaluate(run, sheets=False).per_view) == 2


def test_posing_that_loses_most_photos_fails_and_leaves_a_project(walk, tmp_path, cache):
    raw = raw_photos(walk, tmp_path / "raw", 4)
    for seed in range(5):
        noise(raw / f"other {seed}.png", seed)
    (raw / "scan.rcproj").write_text("<RealityCapture/>")
    for make, left in ((api.prepare, "a"), (api.train, "b-posed")):
        events = []
        with pytest.raises(ImpastoError, match=rf"Only 4 of the 9.*other 4\.png.*/{left}$"):
            make(raw, tmp_path / left[0], listener=events.append)
        assert "scan.rcproj holds RealityCapture poses" in events[0].text
        run = api.train(tmp_path / left, tmp_path / f"{left} run", TrainOptions(steps=1)).folder
        assert len(Run.open(run).manifest.train) == 4
    assert not (tmp_path / "b").exists() and not list(cache.rglob("*.bin"))


def test_overwriting_a_project_removes_only_what_prepare_wrote(walk, tmp_path):
    raw, project = raw_photos(walk, tmp_path / "raw", 6), tmp_path / "project"
    (raw / "masks").mkdir()
    Image.new("L", (320, 240), 255).save(raw / "masks/05.png")
    api.prepare(raw, project, nerfstudio=True)
    mine = ["images/mine.png", "sparse/1/images.bin", "sparse/0/notes.txt", "masks/01.png.png"]
    mine.append("transforms.json")
    for name in [*mine, ".impasto-killed.partial/images/00.png"]:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("mine")
    (raw / "05.png").rename(raw / "mine.png")
    before = {path: path.read_bytes() for path in project.rglob("images/0[1-5].png")}
    with pytest.raises(ImpastoError, match=r"would replace .*images/mine\.png"):
        api.prepare(raw, project, overwrite=True)
    assert len(before) == 5 and all(path.read_bytes() == data for path, data in before.items())

    (raw / "mine.png").unlink()
    api.prepare(raw, project, overwrite=True)
    assert all((project / name).read_text() == "mine" for name in mine)
    (project / "masks/01.png.png").unlink()
    api.prepare(raw, project, overwrite=True, nerfstudio=True)
    assert len(list((project / "nerfstudio").glob("*/*.png"))) == 5
    gone = ("images/05.png", "masks/05.png.png", ".impasto-killed.partial")
    assert not any((project / name).exists() for name in gone)


@pytest.mark.parametrize(("count", "cause"), [(1, "1 usable photo"), (4, "overlap")])
def test_photos_that_cannot_be_posed_get_one_message_and_leave_nothing(tmp_path, count, cause):
    (tmp_path / "raw").mkdir()
    for seed in range(count):
        noise(tmp_path / f"raw/{seed}.png", seed)
    Image.new("RGB", (2, 1)).save(tmp_path / "raw/0.png")
    for make in (api.prepare, api.train):
        with pytest.raises(ImpastoError, match=cause):
            make(tmp_path / "raw", tmp_path / "out")
        assert not (tmp_path / "out").exists()


def test_an_abort_in_colmap_is_a_message(walk, tmp_path, monkeypatch):
    aborting = sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"
    monkeypatch.setattr("impasto.data.prepare.child._COMMAND", aborting)
    with pytest.raises(ImpastoError, match=r"COLMAP stopped.*Killed"):
        api.prepare(walk, tmp_path / "out")


def test_a_photo_that_is_cut_short_is_skipped_by_train_and_resume(capture, tmp_path):
    copy, events = shutil.copytree(capture, tmp_path / "capture"), []
    for name in ("view_000.png", "view_003.png"):
        path = copy / "images" / name
        path.write_bytes(path.read_bytes()[:-500])
    api.train(copy, tmp_path / "run", TrainOptions(steps=2, test_every=8), listener=events.append)
    assert "view_003.png, view_000.png" in events[0].text
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    assert (len(manifest["train"]), len(manifest["test"])) == (20, 2)
    assert api.train(copy, tmp_path / "run", resume=True).finished


def test_a_run_finds_photos_that_it_reached_through_a_link(capture, tmp_path):
    (tmp_path / "link").symlink_to(capture)
    api.train(tmp_path / "link/sparse/0", tmp_path / "run", TrainOptions(steps=1))
    assert len(api.evaluate(tmp_path / "run", sheets=False).per_view) == 24
