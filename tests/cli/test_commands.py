import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import count

import pytest

from impasto import TrainOptions
from impasto.api import load_scene, train
from impasto.cli import progress
from impasto.cli.main import run as impasto
from impasto.run.folder import Run

COMMAND = [sys.executable, "-m", "impasto"]


def test_train_eval_and_export(capture, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_A_LINE", 0)
    out, ply = str(tmp_path / "[red]my run"), str(tmp_path / "scene.ply")
    assert impasto(["train", str(capture), "--out", out, "--steps", "20", "--test-every", "8"]) == 0
    printed = capsys.readouterr()
    assert "21 photos (3 more held out) at 64×48" in printed.err
    assert re.search(r"\n 50%  0:\d\d left  step 10  loss 0\.\d+  [\d,]+ Gaussians\n", printed.err)
    assert "\x1b" not in printed.err and f"impasto view '{out}'" in printed.out

    assert impasto(["eval", out, "--json", "--no-sheets"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["views"], figures["split"]) == (3, "test")
    assert impasto(["eval", out]) == 0
    assert f"PSNR {figures['psnr']:.2f} dB, SSIM {figures['ssim']:.4f}" in capsys.readouterr().out
    assert impasto(["export", out, ply]) == 0
    assert f"{figures['gaussians']:,} Gaussians" in capsys.readouterr().out


@pytest.mark.parametrize("words", ["train {} --out {}/run", "eval {}", "export {} {}.ply"])
def test_bad_input_gives_one_line_that_names_it(tmp_path, capsys, words):
    missing = tmp_path / "[bold]\x1b[2J:smile:"
    assert impasto([word.format(missing) for word in words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: ") and r"[bold]\x1b[2J:smile:" in line


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--time-budget" in done.stdout and "tyro" in done.stderr
    assert not re.search(r"\| +(torch|numpy)$", done.stderr, re.MULTILINE)


def test_a_terminal_gets_a_bar(capture, tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "train", capture, "--out", tmp_path, "--steps", "5"]
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "LANG": "C.UTF-8"}
    subprocess.run(command, stderr=theirs, env=environment, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "━" in shown and "left  step 5  loss" in shown


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.exhaustive
def test_a_run_stopped_by_a_signal_resumes_to_the_same_bytes(capture, tmp_path, blow):
    out = tmp_path / "stopped"
    # The killed run saves after every step, so the signal is likely to land in a write.
    pace = "0" if blow == signal.SIGKILL else "1000"
    words = ["train", capture, "--out", out, "--steps", "1500", "--checkpoint-seconds", pace]
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, text=True) as process:
        log = out / "metrics.jsonl"
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.002)
        process.send_signal(blow)
        printed = process.communicate()[0]
    if blow == signal.SIGINT:
        assert process.returncode == 130 and "--resume" in printed
    assert 49 <= Run.open(out).load_shards()[1].step < 1500
    assert len(load_scene(out).gaussians().means) > 0

    assert impasto(["train", str(capture), "--out", str(out), "--resume"]) == 0
    train(capture, tmp_path / "whole", TrainOptions(steps=1500))
    ours, theirs = (folder / "checkpoint.safetensors" for folder in (out, tmp_path / "whole"))
    assert ours.read_bytes() == theirs.read_bytes()


def test_the_demo_makes_a_new_folder_with_a_scored_and_exported_scene(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs" / "demo").mkdir(parents=True)
    monkeypatch.setattr(time, "monotonic", partial(next, count(0, 0.002)))
    assert impasto(["demo", "--resolution", "32", "--time-budget", "1.5"]) == 0
    assert "on 8 held-out views" in capsys.readouterr().out
    assert (tmp_path / "runs" / "demo-2" / "demo.ply").stat().st_size > 10_000
    assert impasto(["demo", "--out", "runs"]) == 1


def test_without_a_gpu_the_doctor_and_device_cuda_say_why(capture, tmp_path, capsys):
    assert impasto(["doctor", "--json"]) == 0
    diagnosis = json.loads(capsys.readouterr().out)
    statuses = {finding["subject"]: finding["status"] for finding in diagnosis["findings"]}
    assert diagnosis["device"] == "cpu"
    assert (statuses["CPU kernels"], statuses["GPU"], statuses["gsplat"]) == ("ok", "absent", "ok")
    assert impasto(["train", str(capture), "--out", str(tmp_path), "--device", "cuda"]) == 1
    assert "Cannot use --device cuda: " in capsys.readouterr().err
