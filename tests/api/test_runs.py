"""A run survives interruptions and full disks, and nothing is overwritten unasked."""

import json
import os
import resource
import shutil
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest

from impasto import ImpastoError, TrainOptions
from impasto.api import evaluate, export, load_scene, prepare, train
from impasto.core.files.atomic import atomic_write, clear_partials
from impasto.run.folder import Run
from impasto.train.events import Notice, Stepped

SHORT = TrainOptions(steps=330, max_gaussians=2000)


def checkpoint(folder):
    return (folder / "checkpoint.safetensors").read_bytes()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def train_until(step, *arguments, **options):
    stop = threading.Event()

    def listener(event):
        if isinstance(event, Stepped) and event.step == step:
            stop.set()

    return train(*arguments, **options, listener=listener, stop=stop)


@contextmanager
def no_room_for(size):
    """Writes past this size fail in the kernel, part way through a file, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("changes", [{}, {"density": "mcmc"}, {"batch_size": 2}], ids=str)
def test_an_interrupted_run_ends_with_the_same_bytes(capture, tmp_path, changes):
    options = replace(SHORT, **changes)
    train(capture, tmp_path / "whole", options)
    assert not train_until(100, capture, tmp_path / "parts", options).finished
    assert train_until(157, capture, tmp_path / "parts", resume=True).steps == 157
    assert train(capture, tmp_path / "parts", options, resume=True).finished
    assert checkpoint(tmp_path / "parts") == checkpoint(tmp_path / "whole")


def test_another_seed_gives_another_run(capture, tmp_path):
    for seed in (0, 1):
        train(capture, tmp_path / str(seed), TrainOptions(steps=3, seed=seed))
    assert checkpoint(tmp_path / "0") != checkpoint(tmp_path / "1")


def test_a_full_disk_keeps_the_last_checkpoint_and_the_log_forgets_lost_steps(capture, tmp_path):
    train_until(60, capture, tmp_path, SHORT)
    before, events = checkpoint(tmp_path), []
    with no_room_for(100_000), pytest.raises(ImpastoError, match=r"Cannot write .*checkpoint"):
        train(capture, tmp_path, resume=True, checkpoint_seconds=0.05, listener=events.append)
    assert checkpoint(tmp_path) == before and not list(tmp_path.glob(".*"))
    assert [e.text.endswith("Training goes on.") for e in events if isinstance(e, Notice)] == [True]

    assert train(capture, tmp_path, resume=True).finished
    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == [50, 60, 100, 150, 200, 250, 300, 330]


def test_a_run_killed_before_its_first_checkpoint_resumes_from_the_start(capture, tmp_path):
    train(capture, tmp_path, TrainOptions(steps=5))
    whole = checkpoint(tmp_path)
    (tmp_path / "checkpoint.safetensors").rename(tmp_path / ".checkpoint.safetensors.1.partial")
    with pytest.raises(ImpastoError, match="no checkpoint yet"):
        load_scene(tmp_path)
    train(capture, tmp_path, resume=True)
    assert checkpoint(tmp_path) == whole and not list(tmp_path.glob(".*"))


def test_resuming_a_finished_run_changes_nothing(capture, run):
    before, events = contents(run), []
    assert train(capture, run, resume=True, listener=events.append).finished
    assert contents(run) == before and "already finished" in events[-1].text


def test_resume_refuses_other_options_and_other_photos(capture, run, tmp_path):
    with pytest.raises(ImpastoError, match="began with --steps 700"):
        train(capture, run, TrainOptions(steps=9), resume=True)
    copy = shutil.copytree(capture, tmp_path / "capture")
    sorted((copy / "images").iterdir())[3].unlink()
    with pytest.raises(ImpastoError, match="not those that"):
        train(copy, run, resume=True)


def test_an_earlier_run_is_replaced_only_when_asked_and_when_the_new_one_can_start(
    capture, run, tmp_path
):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / "notes.txt").write_text("mine")
    before, options = contents(copy), TrainOptions(steps=2)
    with pytest.raises(ImpastoError, match="already holds a run"):
        train(capture, copy, options)
    with pytest.raises(ImpastoError, match="does not exist"):
        train(tmp_path / "nowhere", copy, options, overwrite=True)
    with pytest.raises(ImpastoError, match="itself"):
        train(capture, copy, replace(options, init=copy), overwrite=True)
    assert contents(copy) == before
    train(capture, copy, options, overwrite=True)
    assert Run.open(copy).load_shards()[1].step == 2
    assert (copy / "notes.txt").read_text() == "mine"


def test_overwriting_removes_all_that_the_old_run_wrote_and_nothing_else(capture, tmp_path):
    train(capture, tmp_path, TrainOptions(steps=2, test_every=8), workers=2, tensorboard=True)
    evaluate(tmp_path)
    shards = next((tmp_path / "shards").iterdir()).relative_to(tmp_path)
    mine = ["eval/0007-mine.png", "thumbnails/train-9999.jpg", "tensorboard/notes.txt"]
    mine += [f"{shards}/notes.txt", "shards/best-of-all/0.safetensors", ".notes.partial"]
    for name in [*mine, ".trim.json.7.partial", "eval/.scores.json.7.partial"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    train(capture, tmp_path, TrainOptions(steps=2), overwrite=True)
    new = ["run.json", "checkpoint.safetensors", "points.safetensors", "metrics.jsonl"]
    new += [f"thumbnails/train-{index:04}.jpg" for index in range(24)]
    assert set(contents(tmp_path)) == {tmp_path / name for name in mine + new}


def test_a_write_clears_what_a_killed_one_left_but_not_a_live_one(tmp_path):
    (tmp_path / ".a[1].ply.7.partial").touch()
    with atomic_write(tmp_path / "a[1].ply") as file:
        clear_partials(tmp_path)
        file.write(b"whole")
    assert contents(tmp_path) == {tmp_path / "a[1].ply": b"whole"}


def test_a_name_that_is_not_utf8_is_refused_before_training(capture, run, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    for make in (train, prepare):
        with pytest.raises(ImpastoError, match="not UTF-8"):
            make(capture, folder)
        assert not folder.exists()
    with pytest.raises(ImpastoError, match="not UTF-8"):
        load_scene(shutil.copytree(run, folder))


def test_scoring_an_unfinished_run_says_how_far_it_got(capture, run, tmp_path):
    train_until(33, capture, tmp_path, SHORT)
    events = []
    evaluate(run, sheets=False, listener=events.append)
    evaluate(tmp_path, listener=events.append)
    (note,) = events
    assert "step 33, 10% of the way" in note.text
    assert note.text.endswith(f"impasto train {capture} --out {tmp_path} --resume")


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_a_folder_of_other_things_is_never_used(capture, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ImpastoError):
        train(capture, tmp_path, TrainOptions(steps=1), overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


def test_two_trainers_cannot_share_a_run(capture, tmp_path):
    def intrude(event):
        if isinstance(event, Stepped):
            train(capture, tmp_path, resume=True)

    with pytest.raises(ImpastoError, match="Another process is training"):
        train(capture, tmp_path, SHORT, listener=intrude)


def test_a_run_exports_without_its_capture_and_scores_once_told_where_it_went(capture, tmp_path):
    copy = shutil.copytree(capture, tmp_path / "capture")
    train(copy, tmp_path / "run", TrainOptions(steps=2, test_every=8))
    copy.rename(tmp_path / "elsewhere")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert len(list((moved / "thumbnails").iterdir())) == 24
    assert export(moved, tmp_path / "scene.ply").gaussians > 0
    with pytest.raises(ImpastoError, match="--data"):
        evaluate(moved)
    assert len(evaluate(moved, data=tmp_path / "elsewhere").per_view) == 3


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda data: data[:200], r"Cannot read .*run\.json"),
        ("run.json", lambda data: b"[]", r"Cannot read .*run\.json"),
        ("run.json", lambda data: data.replace(b'"version": 2', b'"version": 3'), "Upgrade"),
        ("checkpoint.safetensors", lambda data: data[:-9], r"Cannot read .*checkpoint"),
        ("checkpoint.safetensors", lambda data: data.replace(b'"quats"', b'"other"'), "'quats'"),
    ],
)
def test_a_damaged_or_newer_run_gets_a_message(run, tmp_path, name, damage, message):
    copy = shutil.copytree(run, tmp_path / "run")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(ImpastoError, match=message):
        load_scene(copy)
